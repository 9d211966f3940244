//! `.git` is deleted or damaged, or the whole project is.

use super::*;
use crate::sandbox::assert_says;

fn busy_clone() -> Sandbox {
    let t = Sandbox::cloned("", "");
    t.git_sh(&format!("ckptctl watch; {BUSY_REPO}; save A"));
    t
}

#[test]
fn a_deleted_git_directory_returns_offline() {
    let t = busy_clone();
    let (before, files) = (t.git_facts(), t.files());
    t.sh("mv ../origin ../offline");
    for command in ["recover", "restore A", "restore latest", "git init -q; recover"] {
        t.sh("rm -rf .git; ckptctl event auto");
        assert_says(
            &t.sh("ckptctl status; fails ckptctl doctor"),
            &[".git is gone", "`ckptctl recover`"],
        );
        assert_eq!(t.lost(), ["repository .git"]);
        t.sh("ckptctl restore A --dry-run; test ! -e .git");
        t.git_sh(command);
        assert_eq!((t.git_facts(), t.files()), (before.clone(), files.clone()), "{command}");
        assert_eq!(
            t.sh("cat scratch; ckptctl doctor >/dev/null; ls .git/hooks | grep -v sample || true"),
            "ignored\n"
        );
    }
}

#[test]
fn a_damaged_git_directory_gets_what_it_lacks() {
    let t = busy_clone();
    let before = t.git_facts();
    for damage in [
        "rm -rf .git/objects",
        "rm -rf .git/objects/*",
        "rm .git/HEAD",
        "rm -rf .git/refs .git/packed-refs .git/logs",
    ] {
        t.git_sh(&format!("git config my.setting kept; {damage}; recover; git config my.setting"));
        assert_eq!(t.git_facts(), before, "{damage}");
    }
}

#[test]
fn a_project_that_an_agent_deletes_after_a_commit_returns() {
    let t = Sandbox::cloned("", "");
    t.claude_prompt("s1", "Commit, then clean up");
    t.claude_runs("s1", "git commit", "echo work >work; git add work; git commit -qm work");
    let (before, files) = (t.git_facts(), t.files());
    t.claude_runs("s1", "rm -rf ../repo", "rm -rf ../repo ../origin");
    t.sh("ckptctl -C repo restore --yes pre-refactor");
    assert_eq!((t.git_facts(), t.files()), (before, files));
    assert_eq!(t.repo_status()["problems"], serde_json::json!([]));
}

#[test]
fn recover_brings_back_the_files_of_a_deleted_project_too() {
    let t = busy_clone();
    t.sh("rm scratch");
    let (before, files) = (t.git_facts(), t.files());
    for deletion in ["rm -rf ../repo", "rm -rf .git ./*; ckptctl event auto"] {
        t.sh(&format!("dir=$PWD; {deletion}; ckptctl -C $dir recover --yes"));
        assert_eq!((t.git_facts(), t.files()), (before.clone(), files.clone()), "{deletion}");
    }
}

#[test]
fn a_restore_of_an_older_checkpoint_points_to_the_later_commits() {
    let t = Sandbox::watched();
    let tip = t.git_sh("save A >/dev/null; commit later; save >/dev/null; git rev-parse HEAD");
    assert_says(&t.sh("rm -rf .git; restore A"), &["later branches and commits"]);
    assert_eq!(t.sh("git log --format=%s; git status --porcelain"), "one\n");
    assert_says(&t.git_sh("recover; git for-each-ref"), &[tip.trim()]);
}

#[test]
fn an_operation_in_progress_returns() {
    let t = Sandbox::watched();
    t.git_sh("git switch -qc side; echo s >a; git commit -qam s; git switch -q main; echo m >a; git commit -qam m
        fails git merge side; git branch -qD side; save");
    let before = t.git_facts();
    t.git_sh("rm -rf .git; recover");
    assert_eq!(t.git_facts(), before);
    assert_eq!(t.sh("git commit -qam merged; git log --format=%s -1 HEAD^2"), "s\n");
}

#[test]
fn no_credential_and_no_program_is_saved() {
    let t = Sandbox::new();
    t.sh("git remote add origin https://me:hunter2hunter2@example.invalid/x.git
        git config remote.origin.uploadpack evil; git config core.pager evil; echo evil >.git/hooks/post-commit; save");
    assert!(!t.store_has("hunter2"));
    t.git_sh("rm -rf .git; recover; fails grep -r evil .git");
    assert_eq!(t.sh("git remote get-url origin"), "https://example.invalid/x.git\n");
    assert_eq!(t.repo_status()["state"], "watched");
}

#[test]
fn a_recovery_that_is_killed_can_be_run_again() {
    for accident in ["rm -rf .git", "git branch -qD feature/x; git stash clear; expire"] {
        for point in ["recover-objects:1", "recover-refs:1", "recover-drafted:1"] {
            if point.contains("drafted") && accident != "rm -rf .git" {
                continue;
            }
            let t = busy_clone();
            let (before, files) = (t.git_facts(), t.files());
            t.git_sh(&format!("{accident}; ckptctl daemon stop; CKPT_TEST_ABORT={point} ckptctl daemon start; fails recover"));
            t.git_sh("test ! -e .git || git fsck; recover");
            assert_eq!((t.git_facts(), t.files()), (before, files), "{accident} {point}");
        }
    }
}

#[test]
fn the_empty_files_of_a_power_cut_are_replaced() {
    let t = busy_clone();
    let before = t.git_facts();
    let head = "$(git rev-parse HEAD | sed 's|..|.git/objects/&/|')";
    for file in [head, ".git/HEAD", ".git/refs/heads/feature/x"] {
        t.git_sh(&format!("git update-ref refs/heads/feature/x feature/x; file={file}; rm -f $file; : >$file; recover"));
        assert_eq!(t.git_facts(), before, "{file}");
    }
    assert_says(
        &t.fails("echo junk >.git/HEAD; ckptctl recover -y"),
        &["move it out of the project"],
    );
}

#[test]
fn retention_keeps_the_last_checkpoint_that_has_git() {
    let t = Sandbox::watched_with("retention.max_auto = 1");
    t.git_sh("commit precious; ckptctl event auto; ckptctl why .git");
    let before = t.sh("git rev-parse HEAD");
    t.sh("rm -rf .git; for n in 1 2 3; do echo $n >a; ckptctl event auto; done");
    t.move_clock(20);
    assert_says(&t.sh("ckptctl prune -y; ckptctl why .git"), &["is protected", "ckptctl recover"]);
    assert_eq!(t.git_sh("recover >/dev/null; git rev-parse HEAD"), before);
}

#[test]
fn a_checkpoint_from_the_middle_of_a_deletion_is_not_what_returns() {
    let t = Sandbox::watched();
    t.git_sh("echo build >.gitignore; mkdir build; echo o >build/o; echo u >untracked; commit c; ckptctl event auto; ckptctl why .git");
    t.sh("rm a untracked; ckptctl event auto; rm -rf .git .gitignore; ckptctl event auto; rm -rf ../repo");
    t.sh("ckptctl -C repo recover --yes");
    assert_eq!(
        t.sh("ls; git status --porcelain"),
        "a\nb\nc\nuntracked\n?? .gitignore\n?? untracked\n"
    );
}

#[test]
fn a_repo_that_was_made_again_gets_the_old_history_and_its_remote() {
    let t = Sandbox::cloned("", "");
    let tip = t.git_sh("commit mine; save >/dev/null; git rev-parse HEAD");
    t.git_sh("rm -rf .git; git init -q; git add .; git commit -qm anew; recover");
    assert_says(
        &t.sh("git for-each-ref refs/heads/recovered; git remote"),
        &[tip.trim(), "origin"],
    );
}
