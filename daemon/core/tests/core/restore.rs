//! Restore, undo and revert.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use ckpt_api::Kind;
use ckpt_api::config::Capture;
use ckpt_core::fs::DirHandle;
use ckpt_core::history::{History, Label, NewCommit};
use ckpt_core::model::{Origin, Record, RelPath, Scope};
use ckpt_core::progress::Progress;
use ckpt_core::restore::plan::{
    GitOptions, Planner, PlannerOptions, RestorePlan, RevertStep, Warning,
};
use ckpt_core::restore::{Host, Originals, Outcome, WorkTree, execute};
use ckpt_core::store::Batch;
use ckpt_core::working_copy::WorkingCopyConfig;
use ckpt_core::{Error, Result};

use crate::fixture::{Fixture, files};

struct TestHost<'a> {
    history: &'a mut History,
    originals: &'a mut Originals,
}

impl Host for TestHost<'_> {
    type Error = Error;

    fn commit_safety(&mut self, batch: &Batch<'_>, new: NewCommit<'_>) -> Result<Record> {
        let label = Label::new(Kind::PreRestoreSafety, Origin::Restore);
        Ok(self.history.commit(batch, new, None, label)?.record)
    }

    fn originals(&mut self) -> &mut Originals {
        self.originals
    }
}

/// A directory that starts with the files `a` and `b`.
struct Repo {
    fixture: Fixture,
    originals: Originals,
}

impl Repo {
    fn new() -> Self {
        let repo = Self { fixture: Fixture::new(), originals: Originals::default() };
        repo.sh("echo a >a; echo b >b");
        repo
    }

    #[track_caller]
    fn sh(&self, script: &str) {
        let mut shell = std::process::Command::new("sh");
        let status = shell.args(["-ec", script]).current_dir(&self.fixture.root).status().unwrap();
        assert!(status.success(), "{script}");
    }

    fn save_after(&mut self, script: &str) -> Record {
        self.sh(script);
        self.fixture.save()
    }

    /// Scans, plans and executes.
    fn run(
        &mut self,
        make_plan: impl FnOnce(Planner<'_>) -> Result<RestorePlan>,
    ) -> Result<(RestorePlan, Outcome)> {
        let store = self.fixture.store.clone();
        let batch = store.batch();
        let scanned = self.fixture.scan(&batch);
        batch.flush()?;
        let Fixture { working_copy, history, id, root: path, .. } = &mut self.fixture;
        let root = DirHandle::open_root(path).unwrap();
        let work_tree = WorkTree {
            guard: &batch.guard,
            repo: id,
            path,
            root: root.as_ref(),
            capture: &working_copy.adopt(&batch, scanned),
            progress: &Progress::default(),
        };
        let options = PlannerOptions {
            dry_run: false,
            events: &Default::default(),
            observed: &Default::default(),
            changing: &BTreeSet::new(),
            is_note_file: &|_| false,
        };
        let plan = make_plan(Planner::new(work_tree, options))?;
        let mut host = TestHost { history, originals: &mut self.originals };
        let outcome = execute(&plan, work_tree, &mut host)?;
        Ok((plan, outcome))
    }

    fn run_to_end(
        &mut self,
        make_plan: impl FnOnce(Planner<'_>) -> Result<RestorePlan>,
    ) -> Result<RestorePlan> {
        let (plan, outcome) = self.run(make_plan)?;
        assert!(matches!(outcome, Outcome::Done { .. }), "{outcome:?}");
        Ok(plan)
    }

    fn restore(&mut self, target: &Record) {
        self.restore_paths(target, &[]);
    }

    fn restore_paths(&mut self, target: &Record, paths: &[&str]) {
        let scope = Scope(paths.iter().map(RelPath::new).collect());
        self.run_to_end(|planner| planner.restore(target, &scope, GitOptions::default())).unwrap();
    }

    fn undo(&mut self) {
        let Fixture { store, id, .. } = &self.fixture;
        let journal = store.last_restore(id).unwrap().unwrap();
        let safety = store.checkpoint(&journal.safety[0]).unwrap().unwrap();
        self.run_to_end(|planner| planner.undo(&safety, &journal)).unwrap();
    }

    fn revert(&mut self, before: &Record, after: &Record) -> Result<RestorePlan> {
        let whole = Scope::default();
        let step =
            RevertStep::between(&self.fixture.store.gc_guard(), before, after, whole.clone())?;
        self.run_to_end(|planner| planner.revert(after, &[step], &whole, false))
    }

    fn path(&self, path: &str) -> PathBuf {
        self.fixture.root.join(path)
    }

    fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap().trim_end().into()
    }

    fn are_linked(&self, one: &str, other: &str) -> bool {
        let inode = |path| self.path(path).metadata().unwrap().ino();
        inode(one) == inode(other)
    }

    /// The mode and contents of every path, ignored or not.
    fn on_disk(&self) -> BTreeMap<PathBuf, (u32, Option<Vec<u8>>)> {
        let mut found = BTreeMap::new();
        let mut dirs = vec![self.fixture.root.clone()];
        while let Some(dir) = dirs.pop() {
            for path in dir.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
                let metadata = path.symlink_metadata().unwrap();
                found.insert(path.clone(), (metadata.mode(), std::fs::read(&path).ok()));
                dirs.extend(metadata.is_dir().then_some(path));
            }
        }
        found
    }
}

#[test]
fn a_restore_brings_the_files_back_and_saves_what_it_replaces() {
    let mut repo = Repo::new();
    let saved = repo.save_after("mkdir d; echo x >d/x");
    let as_saved = repo.on_disk();
    repo.sh("echo 2 >a; rm -r b d; echo new >c");
    let as_edited = repo.on_disk();

    repo.restore(&saved);
    assert_eq!(repo.on_disk(), as_saved);
    let safety = &repo.fixture.checkpoints()[0];
    assert_eq!(safety.kind, Kind::PreRestoreSafety);
    assert_eq!(repo.fixture.files(safety), files(&[("a", "2\n"), ("c", "new\n")]));

    repo.undo();
    assert_eq!(repo.on_disk(), as_edited);
}

#[test]
fn an_edit_after_the_plan_rolls_the_restore_back_and_leaves_no_journal() {
    let mut repo = Repo::new();
    let saved = repo.fixture.save();
    repo.sh("echo 2 >a; echo 2 >b");
    let b = repo.path("b");
    let plan_then_edit = |planner: Planner<'_>| {
        let plan = planner.restore(&saved, &Scope::default(), GitOptions::default());
        std::fs::write(b, "late").unwrap();
        plan
    };

    let (_, outcome) = repo.run(plan_then_edit).unwrap();
    let Outcome::RolledBack { changed, .. } = outcome else { panic!("{outcome:?}") };
    assert_eq!(changed, Some(RelPath::new("b")));
    assert_eq!([repo.read("a"), repo.read("b")], ["2", "late"]);
    let Fixture { store, id, .. } = &repo.fixture;
    assert_eq!(store.unfinished_restore(id).unwrap(), None);
    assert_eq!(store.last_restore(id).unwrap(), None);
}

#[test]
fn ignored_files_survive_a_restore_that_changes_the_ignore_rules() {
    let mut repo = Repo::new();
    let without_rule = repo.fixture.save();
    repo.sh("echo data/ >.gitignore; mkdir data; echo k >data/x");
    repo.restore(&without_rule);
    assert!(repo.path("data/x").exists() && !repo.path(".gitignore").exists());
    repo.restore(&without_rule);
    repo.undo();
    assert_eq!(repo.read("data/x"), "k");

    let with_rule = repo.save_after("echo data/ >.gitignore");
    repo.sh("rm .gitignore");
    repo.restore(&with_rule);
    assert_eq!(repo.read("data/x"), "k", "the target's own rules ignored it");
}

#[test]
fn what_is_now_ignored_or_too_large_is_saved_before_it_is_replaced() {
    let mut repo = Repo::new();
    let root = repo.fixture.root.clone();
    let mut capture = Capture::default();
    capture.max_file_size = 1024;
    repo.fixture.working_copy.configure(WorkingCopyConfig { root, capture, ..Default::default() });
    let saved = repo.save_after("echo 1 >gen; echo 1 >grown; echo 1 >swap");
    let as_saved = repo.on_disk();
    repo.sh("printf 'gen\\n*.o\\n' >.gitignore; echo precious >gen");
    repo.sh("head -c 5000 /dev/urandom >grown; rm swap; mkdir -p swap/d; echo o >swap/d/x.o");
    let as_edited = repo.on_disk();

    repo.restore(&saved);
    assert_eq!(repo.on_disk(), as_saved);
    repo.undo();
    assert_eq!(repo.on_disk(), as_edited);
}

#[test]
fn hard_links_stay_linked_through_a_restore_and_its_undo() {
    let mut repo = Repo::new();
    let saved = repo.save_after("mkdir d; ln a d/twin");
    repo.sh("echo 2 >a");
    repo.restore(&saved);
    assert!(repo.read("a") == "a" && repo.are_linked("a", "d/twin"));
    repo.undo();
    assert!(repo.read("a") == "2" && repo.are_linked("a", "d/twin"));
}

#[test]
fn hard_links_stay_linked_with_thousands_of_files_between_them() {
    let mut repo = Repo::new();
    let saved = repo.save_after("ln a z; mkdir many; cd many; seq 2100 | xargs touch");
    repo.sh("rm -r many; echo 2 >a");
    repo.restore(&saved);
    assert!(repo.read("z") == "a" && repo.are_linked("a", "z"));
}

#[test]
fn hard_links_that_get_different_bytes_are_split() {
    let mut repo = Repo::new();
    let saved = repo.fixture.save();
    repo.sh("echo 2 >a; ln -f a b");
    repo.restore(&saved);
    assert_eq!([repo.read("a"), repo.read("b")], ["a", "b"]);
}

#[test]
fn a_hard_link_that_is_not_in_the_plan_keeps_its_content() {
    let mut repo = Repo::new();
    let saved =
        repo.save_after("echo ignored >.gitignore; ln a ignored; ln a unnamed; ln a ../outside");
    repo.sh("echo 2 >a");
    repo.restore_paths(&saved, &["a"]);
    let contents = ["a", "ignored", "unnamed", "../outside"].map(|path| repo.read(path));
    assert_eq!(contents, ["a", "2", "2", "2"]);
}

#[test]
fn a_revert_spares_what_only_a_change_of_ignore_rules_added_or_removed() {
    let mut repo = Repo::new();
    let before = repo.save_after("echo x >.gitignore; echo x >x; echo y >y");
    let after = repo.save_after("echo y >.gitignore");
    repo.sh("echo later >y");
    repo.revert(&before, &after).unwrap();
    assert_eq!([".gitignore", "x", "y"].map(|file| repo.read(file)), ["x", "x", "later"]);
}

#[test]
fn a_revert_follows_a_later_rename_unless_a_copy_makes_it_a_guess() {
    let mut repo = Repo::new();
    let before = repo.save_after("mkdir src; seq 20 >src/f");
    let after = repo.save_after("echo new >src/new; seq 20 | sed s/^3/three/ >src/f");
    repo.sh("mv src lib");
    let plan = repo.revert(&before, &after).unwrap();
    assert!(
        plan.warnings.contains(&Warning::Text("src/f seems to have been renamed to lib/f".into()))
    );
    assert!(!repo.path("lib/new").exists());

    repo.undo();
    repo.sh("cp lib/f f.bak; echo 21 >>lib/f");
    let error = repo.revert(&before, &after).err().unwrap();
    assert!(error.to_string().contains("two files could be it"), "{error}");
}
