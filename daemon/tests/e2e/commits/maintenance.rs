//! Saved commits are pruned, capped, checked and purged like all else in the store.

use super::*;
use crate::sandbox::assert_says;

/// Commits a megabyte on the branch `big`, which is never in a checkpoint's files.
const BIG_BRANCH: &str = "git switch -qc big; head -c 1500000 /dev/urandom >big; git add big; git commit -qm big; git switch -q main";

fn stored_bytes(t: &Sandbox) -> u64 {
    t.sql("SELECT sum(length(data)) || '' FROM objects")[0].parse().unwrap()
}

#[test]
fn saved_commits_expire_with_the_last_checkpoint_that_names_them() {
    let t = Sandbox::watched();
    t.git_sh(&format!(
        "commit kept; {BIG_BRANCH}; save A; git branch -qD big; expire; save B; ckptctl prune -y"
    ));
    assert!(stored_bytes(&t) > 1_500_000);
    assert_eq!(t.lost(), ["branch big"]);
    t.sh("ckptctl delete A -y; ckptctl prune -y; ckptctl check --deep");
    assert!(stored_bytes(&t) < 100_000);
    assert_eq!((t.lost(), t.repo_status()["problems"].to_string()), (vec![], "[]".into()));
    let before = t.git_facts();
    t.git_sh("rm -rf .git; recover");
    assert_eq!(t.git_facts(), before);
}

#[test]
fn age_and_the_size_cap_free_the_commits_of_a_deleted_branch() {
    for (settings, days) in [("", 8), ("retention.max_store_size = '1MiB'", 1)] {
        let t = Sandbox::watched_with(settings);
        t.git_sh(&format!("{BIG_BRANCH}; ckptctl event auto; ckptctl why .git; git branch -qD big; ckptctl event auto; ckptctl prune -y"));
        assert_eq!(t.lost(), ["branch big"]);
        t.move_clock(days);
        t.sh("ckptctl prune -y");
        assert!(stored_bytes(&t) < 100_000, "{settings}");
    }
}

#[test]
fn check_finds_a_damaged_pack_and_copies_it_again() {
    let t = Sandbox::watched();
    t.git_sh("git switch -qc topic; commit t; git switch -q main; save");
    let before = t.git_facts();
    let damage = |pack: &str| {
        t.sql(&format!("UPDATE objects SET data = x'21' WHERE hash = (SELECT data FROM git_packs ORDER BY id {pack} LIMIT 1) RETURNING ''"))
    };
    damage("ASC");
    assert_says(&t.sh("fails ckptctl check --deep"), &["saved commits of .git"]);
    t.git_sh("ckptctl check --repair; ckptctl check --deep; rm -rf .git; recover");
    assert_eq!(t.git_facts(), before);

    t.git_sh("git switch -qc lost; commit l; git switch -q main; save; git branch -qD lost; expire; save");
    damage("DESC");
    assert_says(&t.fails("ckptctl recover -y"), &["damaged"]);
    t.sh("fails ckptctl check --repair; ckptctl check --repair --drop-lost --yes; ckptctl check --deep");
    assert_eq!(t.git_facts(), before);
}

#[test]
fn purge_names_and_drops_only_the_commits_that_hold_the_path() {
    let t = Sandbox::new();
    // These all go into one pack, and the secret into no checkpoint's files.
    let leak = t.git_sh(
        "git switch -qc topic; commit before; echo hunter2 >key; git add key; git commit -qm Leak
        git rev-parse --short=7 HEAD; git rm -q key; git commit -qm after; git switch -q main",
    );
    t.git_sh("save; git branch -qD topic; expire");
    assert_says(&t.sh("ckptctl purge --text hunter2 --dry-run"), &["ckptctl purge key"]);
    let said = t.sh("ckptctl purge key --yes");
    assert_says(&said, &[leak.trim(), "Leak"]);
    assert!(!said.contains("before") && !said.contains("after"), "{said}");
    assert!(!t.sh("ckptctl purge --text hunter2 --dry-run").contains("key"));
    t.git_sh(
        "ckptctl check --deep; ckptctl prune -y; rm -rf .git; recover; fails recover; git fsck",
    );
    assert_eq!(t.sh("git log --all --topo-order --format=%s"), "before\none\n");
    assert!(!t.sh("git cat-file --batch-all-objects --batch").contains("hunter2"));
}

#[test]
fn purged_commits_that_git_still_has_are_not_saved_again() {
    let t = Sandbox::watched();
    t.git_sh("echo hunter2 >key; git add key; git commit -qm leak; git rm -q key; git commit -qm fix; save
        ckptctl purge key --yes; ckptctl daemon restart; git switch -qc topic; commit t; git switch -q main; save");
    assert!(!t.sh("ckptctl purge --text hunter2 --dry-run").contains("key"));
    assert_says(&t.sh("ckptctl status"), &["commits that `purge` dropped"]);
    let before = t.git_facts();
    t.git_sh("git branch -qD topic; expire; recover");
    assert_eq!(t.git_facts(), before);
    assert_says(&t.fails("rm -rf .git; ckptctl recover -y"), &["a purge has dropped"]);
}

#[test]
fn a_store_of_the_first_release_starts_to_hold_commits() {
    let t = Sandbox::new();
    let fixture =
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/releases/0.1.0/store.sqlite");
    t.configure("retention.max_age = '100years'");
    std::fs::copy(fixture, t.ckpt_home.join("ckpt.db")).unwrap();
    t.sql(&format!(
        "UPDATE repos SET root = CAST('{}' AS BLOB), identity = '{{}}' RETURNING ''",
        t.repo.display()
    ));
    let before = t.git_facts();
    t.git_sh("mv .git ..; ckptctl watch; mv ../.git .; save; ckptctl show first; rm -rf .git; recover; ckptctl check --deep");
    assert_eq!(t.git_facts(), before);
}

#[test]
fn a_commit_that_shares_a_file_with_a_purged_one_stays_whole() {
    let t = Sandbox::watched();
    // The merge and `sibling` go into one pack, which leaves out `shared` because `leak` has it.
    t.git_sh("git switch -qc leak; echo hunter2 >key; git add key; commit shared; save
        git switch -qc sibling main; commit shared; git switch -q leak; git merge -q --no-edit sibling
        git reflog expire --expire=now --all; save; git switch -q main; git branch -qD leak
        ckptctl purge key --yes; rm -rf .git; recover; git fsck");
    assert_eq!(t.sh("git show sibling:shared"), "shared\n");
}

#[test]
fn the_side_of_a_merge_that_was_not_purged_returns() {
    let t = Sandbox::watched();
    // No ref ever names the clean side, so only the merge leads to it.
    let clean = t.git_sh("git commit-tree -m clean -p HEAD HEAD^{tree}");
    t.git_sh(&format!(
        "git switch -qc topic; commit secret
        git reset -q --hard $(git commit-tree -m merge -p HEAD -p {} main^{{tree}}); commit later
        git switch -q main; save; ckptctl purge secret --yes; git branch -qD topic; expire; gone {clean}",
        clean.trim()
    ));
    assert_says(&t.git_sh("fails recover"), &["is missing:\n  topic"]);
    assert_says(&t.sh("git fsck --no-dangling; git rev-list --branches"), &[clean.trim()]);
}

/// Makes `topic`, a merge of the branch `old` and of a new commit that has the same file as `old`.
/// No ref names that commit, so it is copied together with the merge. Prints its id.
const MERGE_WITH_OLD: &str = "
tree=$( (git ls-tree main; git ls-tree old shared) | git mktree); side=$(git commit-tree -m side -p main $tree)
git branch topic $(git commit-tree -m merge -p old -p $side $tree); save >/dev/null; echo $side";

#[test]
fn a_commit_does_not_rely_on_the_files_of_one_that_was_purged_earlier() {
    let t = Sandbox::watched();
    t.git_sh("git switch -qc old; echo hunter2 >key; git add key; commit shared; git switch -q main; save; ckptctl purge key --yes");
    let side = t.git_sh(MERGE_WITH_OLD);
    t.git_sh("git branch -qD topic old; expire; fails recover; git fsck");
    assert_eq!(t.sh(&format!("git show {}:shared", side.trim())), "shared\n");
}

#[test]
fn a_commit_does_not_rely_on_the_files_of_one_that_was_too_large_to_copy() {
    let t = Sandbox::new();
    t.configure("capture.max_git_size = '100KiB'");
    t.git_sh(&format!("{BIG_BRANCH}; git switch -qc old big; commit shared; git switch -q main; git branch -qD big; save"));
    let side = t.git_sh(MERGE_WITH_OLD);
    t.git_sh("git branch -qD topic old; expire; fails recover; git fsck");
    assert_eq!(t.sh(&format!("git show {}:shared", side.trim())), "shared\n");
}

#[test]
fn a_commit_that_lacks_a_file_keeps_no_other_from_being_recovered() {
    let t = Sandbox::watched();
    // With so many purged parents the pack is not split, and `side` relies on their `shared`.
    t.git_sh(
        "git switch -qc old; echo hunter2 >key; git add key; commit shared; git switch -q main
        for n in $(seq 101); do echo -p $(git commit-tree -m $n -p old old^{tree}); done >../parents
        git branch -f old $(git commit-tree -m all $(cat ../parents) old^{tree}); save; ckptctl purge key --yes
        tree=$( (git ls-tree main; git ls-tree old shared) | git mktree); side=$(git commit-tree -m side -p main $tree)
        git branch topic $(git commit-tree -m merge $(cat ../parents) -p $side $tree)
        git switch -qc fine; commit f; git switch -q main; save
        git branch -qD topic old fine; expire; fails recover; git fsck",
    );
    assert_eq!(t.sh("git show fine:f"), "f\n");
}

#[test]
fn an_undo_gets_back_the_commit_of_a_branch_that_the_restore_moved() {
    let t = Sandbox::watched();
    let tip = t.git_sh(
        "git switch -qc topic; save A >/dev/null; commit t; git rev-parse HEAD; git switch -q main",
    );
    t.git_sh(&format!("restore A --head --force; expire; gone {tip}"));
    assert_eq!(t.sh("undo >/dev/null; git rev-parse topic"), tip);
}

#[test]
fn an_undo_to_a_purged_commit_puts_back_the_files() {
    let t = Sandbox::watched();
    t.git_sh("save A; commit key; commit work; restore A --head; ckptctl purge key --yes; expire");
    assert_says(&t.sh("undo"), &["only files are put back"]);
    assert_eq!(t.sh("cat work; git log --format=%s"), "work\none\n");
}
