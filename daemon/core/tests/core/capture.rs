//! What a checkpoint holds. Each save here relies on the watcher, as the daemon's saves do.

use std::process::Command;

use ckpt_api::Kind;
use ckpt_core::cancellation::Cancellation;
use ckpt_core::fs::DirHandle;
use ckpt_core::history::Label;
use ckpt_core::model::{Origin, Record, RelPath, Scope};
use ckpt_core::tree::{Trees, diff};
use ckpt_core::working_copy::{Depth, ScanRequest};

use crate::fixture::Fixture;

/// A git repo that tracks the files `a` and `b`, and has none of the user's ignore rules.
fn git_repo() -> Fixture {
    let repo = Fixture::new();
    repo.write("a", "a");
    repo.write("b", "b");
    git(&repo, "init -q");
    git(&repo, "config core.excludesFile /dev/null");
    git(&repo, "add a b");
    repo
}

fn git(repo: &Fixture, args: &str) {
    let mut git = Command::new("git");
    git.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH"));
    assert!(git.current_dir(&repo.root).args(args.split(' ')).status().unwrap().success());
}

fn save(repo: &mut Fixture) -> Record {
    let store = repo.store.clone();
    let batch = store.batch();
    let root = DirHandle::open_root(&repo.root).unwrap();
    let request = ScanRequest {
        root: root.as_ref(),
        depth: Depth::Changes,
        should_watch: true,
        cancellation: &Cancellation::default(),
    };
    let scanned = repo.working_copy.snapshot(&batch, request).unwrap();
    repo.commit(&batch, scanned, Label::new(Kind::Manual, Origin::Save)).record
}

/// Saves, and returns the checkpoint's files and directories, separated by spaces.
fn saved_paths(repo: &mut Fixture) -> String {
    let tree = save(repo).snapshot.tree;
    let changes = diff(&repo.store.gc_guard(), None, Some(tree), &Scope::default()).unwrap();
    changes.iter().map(|change| change.path.to_string()).collect::<Vec<_>>().join(" ")
}

fn saved_content(repo: &mut Fixture, path: &str) -> Vec<u8> {
    let tree = save(repo).snapshot.tree;
    let guard = repo.store.gc_guard();
    let entry = guard.entry_at(tree, &RelPath::new(path)).unwrap().unwrap();
    guard.bytes(entry.id).unwrap()
}

#[test]
fn ignore_rules_are_gits_and_a_change_to_any_takes_effect() {
    let mut repo = git_repo();
    repo.write(".gitignore", "\u{feff}*.log\r\nbuild/\r\n{x,y}\r\n");
    repo.write("sub/.gitignore", "!keep.log\n");
    let files = "x 1.log sub/2.log sub/keep.log build/out build/tracked tracked.log i.tmp g.bak";
    files.split(' ').for_each(|file| repo.write(file, ""));
    git(&repo, "add -f build/tracked tracked.log");
    assert_eq!(
        saved_paths(&mut repo),
        ".gitignore a b build build/tracked g.bak i.tmp sub sub/.gitignore sub/keep.log tracked.log x"
    );

    repo.write(".git/info/exclude", "*.tmp\n");
    let paths = saved_paths(&mut repo);
    assert!(!paths.contains("i.tmp") && paths.contains("g.bak"), "{paths}");

    repo.write("../ignore", "*.bak\n");
    git(&repo, "config core.excludesFile ../ignore");
    assert!(!saved_paths(&mut repo).contains("g.bak"));
    repo.write("../ignore", "");
    assert!(saved_paths(&mut repo).contains("g.bak"));

    git(&repo, "rm -q --cached build/tracked");
    git(&repo, "add -f 1.log");
    repo.remove("sub/.gitignore");
    assert_eq!(saved_paths(&mut repo), ".gitignore 1.log a b g.bak sub tracked.log x");
}

#[test]
fn a_rescue_pattern_takes_no_large_file_and_none_in_an_ignored_directory() {
    let mut repo = git_repo();
    repo.write(".gitignore", ".env\nnotes/\n*.local\n");
    repo.write(".env", "K=1");
    repo.write("notes/n", "n");
    repo.write("notes/.env", "hidden");
    repo.write("big.local", vec![0; 1_100_000]);
    assert_eq!(saved_paths(&mut repo), ".env .gitignore a b");
    let skipped = repo.checkpoints().remove(0).details.skipped;
    assert_eq!(Vec::from_iter(skipped.iter().map(|file| file.path.to_string())), ["big.local"]);
}

#[test]
fn a_write_through_another_hard_link_is_seen() {
    let mut repo = git_repo();
    std::fs::hard_link(repo.root.join("a"), repo.root.join("../outside")).unwrap();
    save(&mut repo);
    repo.write("../outside", "far");
    assert_eq!(saved_content(&mut repo, "a"), b"far");

    std::fs::hard_link(repo.root.join("b"), repo.root.join("twin")).unwrap();
    repo.write("twin", "near");
    assert_eq!(saved_content(&mut repo, "b"), b"near");
}

#[test]
fn a_small_edit_to_a_large_file_stores_little() {
    let mut repo = Fixture::new();
    let mut content = vec![0; 20_000_000];
    fastrand::fill(&mut content);
    repo.write("big", &content);
    save(&mut repo);
    let before = repo.store.used_bytes().unwrap();

    let edited = [&b"inserted\n"[..], &content].concat();
    repo.write("big", &edited);
    assert!(saved_content(&mut repo, "big") == edited);
    assert!(repo.store.used_bytes().unwrap() - before < 1 << 20);
}
