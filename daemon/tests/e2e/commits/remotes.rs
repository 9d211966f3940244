//! Histories that are too large to hold whole.

use super::*;
use crate::sandbox::{assert_says, wait_for};

const LARGE_FILE: &str =
    "head -c 600000 /dev/urandom >large; git add large; git commit -qm large; git rm -q large";

fn large_clone() -> Sandbox {
    let t = Sandbox::cloned("", LARGE_FILE);
    t.configure("capture.max_git_size = '300KiB'");
    t
}

#[test]
fn a_large_clone_is_recovered_with_a_fetch() {
    let t = large_clone();
    t.git_sh(&format!("{BUSY_REPO}; rm scratch; git switch -qc pushed; commit p; git push -q origin pushed; commit q; save
        git push -q origin :pushed; git -C ../origin gc -q --prune=now; save"));
    assert!(
        t.store_size() < 600_000 + 4_000_000
            && t.sql("SELECT sum(length(data)) || '' FROM objects")[0].len() < 6
    );
    assert_says(&t.sh("ckptctl why .git"), &["is protected", "only the unpushed commits"]);
    let (before, files) = (t.git_facts(), t.files());

    t.sh("rm -rf ../repo; mv ../origin ../offline");
    let error = t.fails("ckptctl -C repo recover --yes");
    assert_says(
        &error,
        &["the store does not hold", "the fetch from file://", "nothing was changed"],
    );
    assert!(!t.repo.exists());
    t.sh("mv offline origin; ckptctl -C repo recover --yes");
    assert_eq!((t.git_facts(), t.files()), (before.clone(), files));

    assert_says(
        &t.sh("rm -rf .git; restore latest; test ! -e .git"),
        &["`ckptctl recover` fetches"],
    );
    t.git_sh("recover");
    assert_eq!(t.git_facts(), before);
}

#[test]
fn a_base_that_a_force_push_removed_is_named() {
    let t = large_clone();
    let base = t
        .git_sh("git rev-parse --short=7 HEAD; git switch -qc topic; commit t; git switch -q main");
    t.git_sh(
        "save; (cd ../origin; git commit -q --amend -m other; expire)
        git fetch -q; git reset -q --hard origin/main; git branch -qD topic; expire",
    );
    let before = t.git_facts();
    let (status, said, _) = t.attempt("ckptctl recover --yes");
    assert_says(&said, &["Not recovered", "topic", base.trim()]);
    assert_eq!((status, t.git_facts()), (1, before));
}

#[test]
fn past_the_limit_only_new_commits_are_held_and_that_is_said() {
    let t = Sandbox::new();
    t.configure("capture.max_git_size = '300KiB'");
    t.git_sh(&format!("{LARGE_FILE}; git commit -qm small; ckptctl watch; git switch -qc topic; commit t; git switch -q main; save"));
    assert_says(&t.sh("ckptctl status"), &["since watching began"]);
    assert_says(&t.sh("ckptctl why .git"), &["not protected", "since watching began"]);
    let before = t.git_facts();
    t.git_sh("git branch -qD topic; expire; recover");
    assert_eq!(t.git_facts(), before);
    assert_says(&t.fails("mv .git ../kept; ckptctl recover -y"), &["does not hold"]);
    assert!(!t.has(".git"));

    t.configure("");
    t.sh("mv ../kept .git; save");
    wait_for("the copy", || t.sh("ckptctl why .git").contains("whole history is held"));
    t.git_sh("rm -rf .git; recover");
    assert_eq!(t.git_facts(), before);
}

#[test]
fn commits_that_are_pulled_into_a_small_clone_are_held() {
    let t = Sandbox::cloned("", "");
    t.git_sh("ckptctl watch; (cd ../origin; commit more; git switch -qc theirs; commit theirs); git pull -q; commit mine; save");
    let before = t.git_facts();
    t.git_sh("rm -rf .git ../origin; recover");
    assert_eq!(t.git_facts(), before);
}

#[test]
fn commits_that_a_rewound_default_branch_has_lost_are_held() {
    let t = large_clone();
    t.git_sh(
        "save; (cd ../origin; git reset -q --hard HEAD~; expire); git fetch -q; commit mine; save",
    );
    let before = t.git_facts();
    t.git_sh("rm -rf .git; recover");
    assert_eq!(t.git_facts(), before);
}

#[test]
fn a_commit_over_the_limit_is_named_and_keeps_no_other_from_being_saved() {
    let t = Sandbox::watched_with("capture.max_git_size = '300KiB'");
    let said = t.git_sh(&format!(
        "git switch -qc small; commit s; git switch -q main; {LARGE_FILE}; save 2>&1"
    ));
    assert_says(&said, &["is not saved: it is larger than"]);
    let tip = t.sh("git rev-parse small");
    assert_eq!(
        t.git_sh("git branch -qD small; expire; recover >/dev/null; git rev-parse small"),
        tip
    );
}
