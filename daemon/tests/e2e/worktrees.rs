//! `restore --worktree`, and checkpoints that pass between the worktrees of one repo.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_says, describe_worktree, strings, wait_for};

#[test]
fn a_new_worktree_has_the_files_the_staging_area_and_the_rescued_files() {
    let t = Sandbox::new();
    t.sh("echo .env >.gitignore; echo K=1 >.env; echo staged >a; git add a; echo later >a; git rm -q b; save A");
    let (files, status) = (t.files(), t.sh("git status -s; git diff --cached"));
    t.sh("git commit -qam next; ckptctl restore A --worktree ../try --dry-run; test ! -e ../try");
    assert_says(&t.sh("ckptctl restore A --worktree ../try"), &["A new worktree", "Done"]);
    assert_eq!(describe_worktree(&t.top.join("try")), files);
    assert_eq!(t.sh("cd ../try; git status -s; git diff --cached; git fsck"), status);
    assert_eq!(t.json("-C ../try status")["repo"]["state"], "watched");
    assert_says(&t.fails("ckptctl restore A --worktree ../try"), &["does not exist yet"]);
}

#[test]
fn the_winner_comes_home_even_after_its_worktree_is_removed() {
    let t = Sandbox::new();
    t.sh("save A; echo loser >a; ckptctl restore A --worktree ../try; cd ../try; echo winner >b; git add b");
    let winner = t.json("-C ../try save")["id"].take();
    t.sh("git worktree remove --force ../try");
    t.sh(&format!("restore {winner}"));
    assert_eq!(t.sh("git branch --show-current; git status -s; cat b"), "main\nM  b\nwinner\n");
    t.sh("undo");
    assert_eq!(t.read("a"), "loser");
}

#[test]
fn a_worktree_gets_a_commit_that_git_has_dropped() {
    let t = Sandbox::new();
    t.sh("git commit -q --allow-empty -m lost; save A; git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now");
    assert_eq!(
        t.sh(
            "ckptctl restore A --worktree '../a b' >/dev/null; git -C '../a b' log -1 --format=%s"
        ),
        "lost\n"
    );
}

#[test]
fn without_a_commit_there_is_no_worktree_and_nothing_is_written() {
    let t = Sandbox::empty();
    assert_says(
        &t.fails("touch a; save A; ckptctl restore A --worktree ../try"),
        &["not a git repo", "--to"],
    );
    assert!(!t.top.join("try").exists());
}

#[test]
fn only_a_worktree_that_was_deleted_behind_gits_back_is_a_problem() {
    let t = Sandbox::new();
    t.sh("save A; ckptctl restore A --worktree ../try; rm -r ../try");
    let problems = || t.sh("ckptctl status").contains("its directory is gone");
    assert!(problems());
    t.sh("git worktree prune");
    assert!(!problems());
    assert_eq!(t.json("-C ../try status")["repo"]["state"], json!("missing"));
}

#[test]
fn a_merge_goes_on_in_the_worktree_and_a_rebase_does_not() {
    let t = Sandbox::new();
    t.sh("git checkout -qb side; echo side >a; git commit -qam side; git checkout -q main; echo main >a; git commit -qam main
        fails git merge side; save merging; git merge --abort; fails git rebase side; save rebasing; git rebase --abort");
    t.sh("ckptctl restore merging --worktree ../merge; cd ../merge; git commit -qam merged; git rev-parse HEAD^2");
    assert_says(
        &t.sh("ckptctl restore rebasing --worktree ../rebase"),
        &["rebase that was in progress is not resumed"],
    );
    t.sh("cd ../rebase; fails git rebase --abort");
}

#[test]
fn a_new_worktree_is_watched_but_not_an_old_or_a_forgotten_one() {
    let t = Sandbox::new();
    t.sh("git worktree add -q ../old; save A; ckptctl restore A --worktree ../try; ckptctl unwatch ../try --forget --yes");
    t.sh("git worktree add -q ../job; echo precious >../job/work");
    wait_for("its checkpoint", || t.attempt("ckptctl -C ../job cat latest work").1 == "precious\n");
    assert_eq!(strings(&t.json("status")["repos"], "state"), ["watched", "unwatched", "watched"]);
}
