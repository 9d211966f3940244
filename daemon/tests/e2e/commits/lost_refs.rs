//! `recover` in a repo that still works.

use super::*;
use crate::sandbox::{assert_says, describe};

#[test]
fn branches_tags_and_stashes_return_after_gc() {
    let t = Sandbox::cloned("", "");
    t.git_sh(&format!("ckptctl watch; {BUSY_REPO}; git branch -qu origin/main feature/x; save"));
    let before = t.git_facts();
    t.git_sh("git branch -qD feature/x; git tag -d light annotated; git stash clear; expire");

    let git_dir = describe(&t.repo.join(".git"));
    let expected =
        ["branch feature/x", "tag annotated", "tag light", "stash stash@{0}", "stash stash@{1}"];
    assert_eq!(t.lost(), expected);
    assert_says(&t.fails("ckptctl recover"), &["needs your consent"]);
    assert_eq!(describe(&t.repo.join(".git")), git_dir);

    assert_says(&t.git_sh("recover"), &["Recovered 1 branch, 2 tags, 2 stashes."]);
    assert_eq!(t.git_facts(), before);
    assert_says(&t.git_sh("recover"), &["has lost no branch"]);
}

#[test]
fn a_stash_returns_to_its_place() {
    let t = Sandbox::watched();
    t.sh("for n in 1 2 3; do echo $n >a; git stash push -qm $n; done; save");
    let before = t.git_facts();
    for accident in [
        "git stash drop -q 'stash@{1}'",
        "git stash drop -q",
        "git reflog expire --expire=now --all",
    ] {
        t.git_sh(&format!("{accident}; expire; recover stash"));
        assert_eq!(t.git_facts(), before, "{accident}");
    }
    t.git_sh("git stash drop -q 'stash@{1}'; git stash drop -q; git reflog expire --expire=now --all; recover");
    assert_eq!(t.git_facts(), before);
}

#[test]
fn a_stash_that_only_its_ref_names_is_saved() {
    let t = Sandbox::new();
    t.git_sh("echo 2 >a; git stash -q; git reflog expire --expire=now --all; git gc -q; save; rm -rf .git; recover");
    assert_eq!(t.sh("git stash pop -q; cat a"), "2\n");
}

#[test]
fn commits_without_a_ref_get_a_branch() {
    let t = Sandbox::watched();
    // No checkpoint is made while HEAD is detached.
    let tip = t.git_sh(
        "git switch -q --detach; commit 1; commit 2; git rev-parse HEAD; git switch -q main 2>&-",
    );
    t.git_sh(&format!("save; expire; gone {tip}"));
    let name = format!("recovered/{}", ckpt_api::text::short_commit(&tip));
    assert_eq!(t.lost(), [format!("commit {name}")]);
    t.git_sh("recover");
    assert_eq!(t.sh(&format!("git rev-parse {name}")), tip);
    assert_eq!(t.lost(), [""; 0]);
}

#[test]
fn only_what_is_named_returns() {
    let t = Sandbox::watched();
    let middle = t.git_sh("git switch -qc one; commit 1; git rev-parse HEAD; commit 2; git switch -qc two main; commit 3");
    t.git_sh("git switch -q main; save; git branch -qD one two; expire");
    assert_says(&t.fails("ckptctl recover -y onee two"), &["`onee`", "Did you mean `one`"]);
    assert_eq!(t.lost().len(), 2);
    t.git_sh(&format!("recover refs/heads/two {}", &middle[..10]));
    assert_eq!(t.lost(), ["branch one"]);
    assert_eq!(t.sh("git for-each-ref --format='%(objectname)' refs/heads/recovered"), middle);
}

#[test]
fn a_ref_that_exists_is_never_moved() {
    let t = Sandbox::watched();
    let tips = t.git_sh("for name in reused a/b; do git switch -qc $name main; commit $(basename $name)2; git rev-parse HEAD; done");
    t.git_sh("git switch -q main; save; git branch -qD reused a/b; git branch reused; git branch a; expire");
    let refs = t.sh("git for-each-ref");
    assert!(t.lost().iter().all(|lost| lost.starts_with("commit recovered/")));
    t.git_sh("recover; git fsck");
    assert_eq!(t.sh("git for-each-ref | grep -v recovered/"), refs);
    tips.lines()
        .for_each(|tip| assert_says(&t.sh("git for-each-ref refs/heads/recovered"), &[tip]));
}

#[test]
fn the_branch_of_a_removed_worktree_returns() {
    // Either of the two may be the one that saw the commit.
    for dir in ["../repo", "../tree"] {
        let t = Sandbox::watched();
        let tip =
            t.git_sh("git worktree add -q ../tree; cd ../tree; commit work; git rev-parse HEAD");
        t.git_sh(&format!("ckptctl -C {dir} save; git worktree remove ../tree; git branch -qD tree; expire; gone {tip}"));
        t.git_sh("recover; git fsck");
        assert_eq!(t.sh("git rev-parse tree"), tip);
    }
}

#[test]
fn status_and_doctor_notice_an_unpushed_branch_that_is_gone() {
    let t = Sandbox::cloned("", "");
    t.git_sh("git branch merged; for name in pushed unpushed; do git switch -qc $name main; commit $name; done
        git push -q origin pushed; git switch -q main; save; ckptctl status
        git branch -qD merged pushed; git push -q origin :pushed; ckptctl doctor; git branch -qD unpushed");
    let hint = "`ckptctl recover unpushed`";
    assert_says(&t.sh("ckptctl status"), &["the branch unpushed is gone", hint]);
    assert_says(&t.git_sh("expire; save; ckptctl daemon restart; fails ckptctl doctor"), &[hint]);
    t.move_clock(2);
    assert_says(&t.sh("ckptctl doctor"), &[hint]);
    assert!(!t.git_sh("recover unpushed; ckptctl status").contains("is gone"));
}

#[test]
fn commits_made_while_the_daemon_was_stopped_are_saved() {
    let t = Sandbox::watched();
    let tip = t.git_sh("ckptctl daemon stop >/dev/null; git switch -qc topic; commit 1; git switch -q main; git rev-parse topic");
    t.git_sh("save; git branch -qD topic; expire; recover");
    assert_eq!(t.sh("git rev-parse topic"), tip);
}

#[test]
fn head_stays_on_a_new_orphan_branch() {
    let t = Sandbox::watched();
    t.git_sh("git checkout -q --orphan fresh; git branch -qD main; recover; git rev-parse main");
    assert_eq!(t.sh("git branch --show-current"), "fresh\n");
}

#[test]
fn a_renamed_branch_raises_no_alarm() {
    let t = Sandbox::watched();
    t.git_sh("git switch -qc old; commit 1; save; git branch -m new; save; git commit -q --amend -m 2; save; ckptctl doctor");
}

#[test]
fn a_stash_without_a_message_is_not_disturbed() {
    let t = Sandbox::watched();
    t.sh("for n in 1 2; do echo $n >a; git stash push -qm $n; done
        echo 3 >a; git update-ref refs/stash $(git stash create); git checkout -q a; save");
    let list = "git stash list --format=%H";
    let before = t.sh(list);
    t.git_sh("git stash drop -q 'stash@{2}'; recover");
    assert_eq!(t.sh(list), before);
}

#[test]
fn a_branch_whose_copy_was_cut_short_is_copied_after_it_is_deleted() {
    let t = Sandbox::watched();
    let tip = t.git_sh("ckptctl daemon stop >/dev/null; git branch topic $(git commit-tree -m t -p HEAD HEAD^{tree}); git rev-parse topic");
    t.sh("ckptctl daemon start; save; ckptctl daemon stop");
    // As if the daemon had died between the checkpoint and the copy.
    t.sql("DELETE FROM git_packs WHERE id > 1 RETURNING ''");
    t.git_sh("git branch -qD topic; save; expire; recover");
    assert_eq!(t.sh("git rev-parse topic"), tip);
}
