//! What makes a directory a nested repo or a submodule.

use crate::sandbox::{Sandbox, assert_says};

const ADD_SUBMODULE: &str =
    "git init -q ../lib; echo 1 >../lib/x; git -C ../lib add x; git -C ../lib commit -qm x
                             git submodule -q add ../lib libs/sub; git commit -qm sub";
const IS_A_REPO: &str = "test \"$(git -C libs/sub rev-parse --show-toplevel)\" = \"$PWD/libs/sub\"";

fn with_submodule() -> Sandbox {
    let t = Sandbox::new();
    t.sh(&format!("{ADD_SUBMODULE}; save A"));
    t
}

#[test]
fn a_deleted_submodule_returns_with_its_git_file_and_undo_takes_it_away() {
    for paths in ["", "-- libs/sub"] {
        let t = with_submodule();
        t.sh(&format!("rm -rf libs; restore A {paths}; {IS_A_REPO}"));
        assert_eq!(t.sh("git status --porcelain"), "");
        t.sh("undo");
        assert!(!t.has("libs"));
        t.sh(&format!("undo; {IS_A_REPO}"));
    }
}

#[test]
fn a_submodules_git_file_returns_when_nothing_else_has_changed() {
    let t = with_submodule();
    assert_says(&t.sh("rm libs/sub/.git; restore A"), &["libs/sub/.git"]);
    t.sh(IS_A_REPO);
}

#[test]
fn a_submodule_returns_in_a_plain_folder() {
    let t = Sandbox::empty();
    t.sh(&format!(
        "ckptctl watch; git init -q app; cd app; {ADD_SUBMODULE}; save A; rm -rf libs; restore A; {IS_A_REPO}"
    ));
}

#[test]
fn after_a_deinit_the_plan_names_the_command_that_is_left() {
    let t = with_submodule();
    let said = t.sh("git submodule -q deinit libs/sub; restore A");
    assert_says(&said, &["`git submodule init libs/sub`"]);
    t.sh(&format!("git submodule -q init libs/sub; {IS_A_REPO}"));
    assert_eq!(t.json("restore A --dry-run")["plan"]["warnings"], serde_json::json!([]));
}

#[test]
fn a_submodule_whose_git_directory_is_gone_is_rebuilt() {
    with_submodule().sh(&format!("rm -rf libs .git/modules; restore A; {IS_A_REPO}"));
}

#[test]
fn a_submodule_whose_git_directory_is_in_use_elsewhere_is_named() {
    let t = with_submodule();
    let said = t.sh("git mv libs/sub moved; restore A");
    assert_says(&said, &["libs/sub/.git is gone", "git submodule update --init libs/sub"]);
    assert!(t.has("libs/sub/x") && !t.has("libs/sub/.git"));
}

#[test]
fn a_nested_repo_that_is_gone_or_has_moved_is_named_where_the_restore_reaches_it() {
    let t = Sandbox::empty();
    let commit = t
        .sh("git init -q in; echo 1 >in/x; echo 1 >y; git -C in add x; git -C in commit -qm x
                       save A >/dev/null; git -C in rev-parse --short=7 HEAD");
    let said = t.sh("echo 2 >in/x; git -C in commit -qam 2; restore A");
    assert_says(&said, &[&format!("`git -C in reset {}`", commit.trim())]);
    assert_says(&t.sh("rm -rf in; restore A -- in/x"), &["in/.git is gone", "git clone URL in"]);
    assert_eq!(t.json("restore A --dry-run -- y")["plan"]["warnings"], serde_json::json!([]));
}

#[test]
fn a_linked_worktree_without_its_git_file_is_named() {
    let t = Sandbox::new();
    let said = t.sh("git worktree add -q w; save A; rm w/.git; restore A");
    assert_says(&said, &["linked worktree w", "git worktree repair"]);
    t.sh("git worktree repair; test -f w/.git");
}

#[test]
fn a_nested_repos_index_and_operation_are_named_where_they_differ() {
    let t = Sandbox::new();
    t.sh(
        "git clone -q . inner; cd inner; git checkout -qb side; echo side >a; git commit -qam side
          git checkout -q main; echo main >a; git commit -qam main; cd ..; save before
          fails git -C inner merge side; save during",
    );
    assert_says(
        &t.sh("restore before"),
        &["the merge in inner stays in progress", "staged in inner"],
    );
    t.sh("git -C inner reset -q --hard");
    assert_says(
        &t.sh("restore during"),
        &["in progress in inner is not resumed", "staged in inner"],
    );
    assert!(!t.sh("restore before").contains("Note:"));
}
