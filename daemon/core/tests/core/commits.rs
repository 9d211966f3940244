//! Copies of commits, in each order with a sweep or a failed scan that could lose one.

use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use ckpt_core::cancellation::Cancellation;
use ckpt_core::commits::copy::CopyQueue;
use ckpt_core::commits::pack_contents::PackContents;
use ckpt_core::commits::recover::{Recovery, RecoveryInput};
use ckpt_core::model::Record;
use ckpt_core::progress::Progress;
use ckpt_core::working_copy::WorkingCopyConfig;

use crate::fixture::Fixture;

struct GitFixture {
    repo: Fixture,
    copies: Arc<CopyQueue>,
}

impl GitFixture {
    fn new() -> Self {
        let mut fixture = Self { repo: Fixture::new(), copies: Arc::default() };
        fixture.repo.working_copy.configure(WorkingCopyConfig {
            root: fixture.repo.root.clone(),
            copies: Some(fixture.copies.clone()),
            max_store_size: u64::MAX,
            ..Default::default()
        });
        fixture.sh("git init -qb main; git commit -q --allow-empty -m one");
        fixture.save();
        fixture
    }

    /// The branch `topic` has two commits, whose packs are stored and no longer needed.
    fn with_garbage() -> (Self, String) {
        let mut fixture = Self::new();
        fixture.sh("git switch -qc topic; git commit -q --allow-empty -m two");
        let first = fixture.save();
        let tip = fixture.sh("git commit -q --allow-empty -m three; git rev-parse HEAD");
        let second = fixture.save();
        fixture.sh("git switch -q main; git branch -qD topic");
        fixture.save();
        [first, second].iter().for_each(|checkpoint| fixture.repo.delete(checkpoint));
        (fixture, tip)
    }

    fn sh(&self, script: &str) -> String {
        let output = Command::new("sh")
            .args(["-ec", script])
            .current_dir(&self.repo.root)
            .envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")])
            .envs([
                ("GIT_AUTHOR_NAME", "t"),
                ("GIT_COMMITTER_NAME", "t"),
                ("EMAIL", "t@example.com"),
            ])
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    fn run_copies(&self) {
        let keys: Vec<_> =
            self.repo.working_copy.git_repos().into_iter().map(|(_, key)| key).collect();
        while !self.copies.wait_for_all_commits(&keys, Instant::now()) {
            self.copies.next_job().run(&self.repo.store, &Cancellation::default()).unwrap();
        }
    }

    fn save(&mut self) -> Record {
        let record = self.repo.save();
        self.run_copies();
        record
    }

    /// Deletes `.git`, recovers it, and lists the subjects on the branch `topic`.
    fn topic_after_a_rebuild(&self) -> String {
        self.sh("rm -rf .git");
        let (guard, progress) = (self.repo.store.gc_guard(), Progress::default());
        let input = RecoveryInput {
            repo: &self.repo.id,
            root: &self.repo.root,
            other_worktrees: &[],
            names: &[],
            fetched: &Default::default(),
            files_from: None,
        };
        let mut recovery = Recovery::plan(&guard, &progress, &input).unwrap();
        recovery.gather(&guard, &progress, input.fetched).unwrap();
        assert_eq!(recovery.apply(&guard, &progress).unwrap(), [""; 0]);
        self.sh("git fsck --no-dangling; git log --format=%s topic | xargs")
    }
}

#[test]
fn packs_that_come_back_into_use_after_a_sweep_has_marked_are_kept() {
    let (mut fixture, tip) = GitFixture::with_garbage();
    let (store, cancellation) = (fixture.repo.store.clone(), Cancellation::default());
    let mut sweep = store.begin_sweep().unwrap();
    let garbage = sweep.mark(&cancellation).unwrap().unwrap();
    fixture.sh(&format!("git branch topic {tip}"));
    fixture.save();
    garbage.delete(&cancellation).unwrap();

    assert_eq!(fixture.topic_after_a_rebuild(), "three two one");
}

#[test]
fn a_pack_that_is_added_during_a_sweep_keeps_the_packs_of_its_parents() {
    let (mut fixture, tip) = GitFixture::with_garbage();
    let (store, cancellation) = (fixture.repo.store.clone(), Cancellation::default());
    let mut sweep = store.begin_sweep().unwrap();
    let garbage = sweep.mark(&cancellation).unwrap().unwrap();
    fixture.sh(&format!("git switch -qc topic {tip}; git commit -q --allow-empty -m four"));
    fixture.save();
    garbage.delete(&cancellation).unwrap();

    assert_eq!(fixture.topic_after_a_rebuild(), "four three two one");
}

#[test]
fn a_sweep_spares_the_packs_that_a_purge_has_begun_to_read() {
    let (fixture, tip) = GitFixture::with_garbage();
    let (store, cancellation) = (&fixture.repo.store, Cancellation::default());
    let (_, key) = fixture.repo.working_copy.git_repos()[0];
    let mut sweep = store.begin_sweep().unwrap();
    let garbage = sweep.mark(&cancellation).unwrap().unwrap();
    let guard = store.gc_guard();
    PackContents::of_repo(&guard, key).unwrap();
    garbage.delete(&cancellation).unwrap();

    let contents = PackContents::of_repo(&guard, key).unwrap().unwrap();
    let found = contents.search(0, &|text| text.ends_with(b"three\n\n")).unwrap();
    assert_eq!(found.messages, [tip]);
}

#[test]
fn commits_that_were_swept_are_copied_again() {
    let (mut fixture, tip) = GitFixture::with_garbage();
    fixture.repo.sweep();
    fixture.sh(&format!("git branch topic {tip}"));
    fixture.save();

    assert_eq!(fixture.topic_after_a_rebuild(), "three two one");
}

#[test]
fn commits_of_a_scan_that_was_never_committed_are_copied_again() {
    let mut fixture = GitFixture::new();
    fixture.sh("git switch -qc topic; git commit -q --allow-empty -m two");
    let store = fixture.repo.store.clone();
    drop(fixture.repo.scan(&store.batch()));
    fixture.run_copies();
    fixture.repo.sweep();
    fixture.save();

    assert_eq!(fixture.topic_after_a_rebuild(), "two one");
}

#[test]
fn commits_that_pile_up_before_a_copy_runs_are_all_copied() {
    let mut fixture = GitFixture::new();
    for script in [
        "git switch -qc topic; git commit -q --allow-empty -m two",
        "git commit -q --allow-empty -m three",
    ] {
        fixture.sh(script);
        fixture.repo.save();
    }
    fixture.run_copies();

    assert_eq!(fixture.topic_after_a_rebuild(), "three two one");
}
