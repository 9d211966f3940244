//! What git does shows in the history, and a restore goes back to before it.

use super::*;
use crate::sandbox::{assert_says, describe, strings, wait_for};

#[test]
fn each_git_command_makes_one_described_checkpoint() {
    let t = Sandbox::watched_with("triggers.settle = '2s'");
    let steps = [
        ("git commit -q --allow-empty -m 'No file changes'", "commit: No file changes"),
        ("git switch -qc topic", "switch to topic"),
        ("commit c", "commit: c"),
        ("git commit -q --amend -m better", "amend: better"),
        ("git tag v1", "tag v1 created"),
        ("git reset -q --hard HEAD~", "reset to HEAD~"),
        ("git merge -q v1", "merge v1"),
        ("git rebase -q --force-rebase main", "rebase onto main"),
        ("echo 2 >a; git stash push -qm half", "stash: On topic: half"),
        ("git stash drop -q", "stash popped or dropped: On topic: half"),
        ("git branch -m renamed", "branch topic renamed to renamed"),
        ("git branch -qD main", "branch main deleted"),
    ];
    for (n, (command, description)) in steps.into_iter().enumerate() {
        // Each command has another time, so that a rebase makes new commits.
        t.git_sh(&format!("export GIT_COMMITTER_DATE='{} +0000'; {command}", 2_000_000_000 + n));
        wait_for(command, || t.list()[0]["description"] == description);
        assert_eq!(t.list().len(), n + 2, "{command}");
    }
    assert_says(&t.sh("ckptctl list"), &["commit: No file changes", "amend: better"]);
    assert_says(&t.sh("ckptctl show latest~5"), &["Git did", "merge v1"]);
}

#[test]
fn a_fetch_makes_no_checkpoint() {
    let t = Sandbox::cloned("", "");
    t.git_sh("ckptctl watch; (cd ../origin; commit more); git fetch -q; ckptctl event auto");
    assert_eq!(t.list().len(), 1);
}

#[test]
fn a_checkpoint_in_a_rebase_says_so_and_resumes_after_gc() {
    let t = Sandbox::watched();
    t.git_sh(
        "git switch -qc topic; echo t >a; git commit -qam t; commit later; git switch -q main
        echo m >a; git commit -qam m; git switch -q topic; echo dirty >b; save before
        fails git rebase --autostash main; save middle",
    );
    assert_says(&t.sh("ckptctl list"), &["[rebase in progress] rebase onto main"]);
    let before = &t.json("show before")["id"].as_str().unwrap()[..8].to_owned();
    assert_says(&t.sh("git rebase --abort; ckptctl restore 'latest^' --head --dry-run"), &[before]);
    t.git_sh(
        " git reset -q --hard main; expire; restore middle --head --force
        echo both >a; git add a; GIT_EDITOR=true git rebase --continue; git fsck --no-dangling",
    );
    assert_eq!(t.sh("git log --format=%s; cat b"), "later\nt\nm\none\ndirty\n");
}

#[test]
fn a_reset_and_a_forced_amend_are_taken_back_after_gc() {
    for accident in ["git reset -q --hard HEAD~3", "git commit -q --amend -m worse; git push -qf"] {
        let t = Sandbox::cloned("", "");
        t.git_sh("ckptctl watch; commit 1; commit 2; commit 3; git push -q; save");
        let (head, files) = (t.sh("git rev-parse HEAD"), t.files());
        t.git_sh(&format!(
            "{accident}; git update-ref refs/remotes/origin/main HEAD; expire; gone {head}"
        ));
        let after_accident = t.git_facts();

        let git_dir = describe(&t.repo.join(".git"));
        assert_says(&t.sh("ckptctl restore 'latest^' --head --dry-run"), &["is reset from"]);
        assert_eq!(describe(&t.repo.join(".git")), git_dir);
        t.sh("restore 'latest^' --head");
        assert_eq!((t.sh("git rev-parse HEAD"), t.files()), (head, files));
        assert_eq!(t.sh("git fsck --no-dangling; git status --porcelain"), "");

        // The undo needs commits that git has dropped in turn.
        t.git_sh("git update-ref refs/remotes/origin/main HEAD; expire; undo");
        t.sh("git update-ref refs/remotes/origin/main HEAD");
        assert_eq!(t.git_facts(), after_accident);
    }
}

#[test]
fn a_caret_skips_checkpoints_of_the_same_state_and_yields_to_a_name() {
    let t = Sandbox::watched();
    t.sh("echo 2 >a; save two; save same; git commit -qam 2; save committed; git tag v; save 'x^'; echo 3 >a");
    let names = ["latest^", "latest^^", "x^", "x^^", "committed^~1"];
    let found: Vec<_> = names.iter().map(|name| t.json(&format!("show '{name}'"))).collect();
    assert_eq!(strings(&found.into(), "name"), ["x^", "same", "x^", "same", "two"]);
    assert_says(&t.fails("ckptctl show 'two^^'"), &["further back"]);
}

#[test]
fn watching_writes_nothing_in_the_git_directory() {
    let t = Sandbox::new();
    t.git_sh(BUSY_REPO);
    let listing = "find .git -printf '%p %T@ %C@\\n' | sort";
    let listing = if cfg!(target_os = "linux") { listing } else { "ls -lRT .git" };
    let before = t.sh(listing);
    t.sh("ckptctl watch; save; ckptctl status; ckptctl why .git; ckptctl recover --dry-run");
    assert_eq!(t.sh(listing), before);
}

#[test]
fn a_commit_among_many_refs_stores_little() {
    let t = Sandbox::new();
    t.sh(r"seq 20000 | sed 's|.*|'$(git rev-parse HEAD)' refs/tags/t&|' | sort >.git/packed-refs; ckptctl watch");
    let stored = || t.sql("SELECT sum(length(data)) || '' FROM objects")[0].parse::<u64>().unwrap();
    let before = stored();
    t.git_sh("commit c; save");
    assert!(stored() - before < 30_000, "{}", stored() - before);
    let refs = t.sh("git for-each-ref");
    t.git_sh("git tag -d t777; save");
    assert_eq!(t.lost(), ["tag t777"]);
    t.git_sh("recover; rm -rf .git; recover");
    assert_eq!(t.sh("git for-each-ref"), refs);
}
