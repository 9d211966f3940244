//! Every kind of git repo is recovered.

use super::*;

/// Loses refs, and then all of `.git`.
#[track_caller]
fn assert_recovers(t: &Sandbox) {
    t.git_sh(&format!("ckptctl watch; {BUSY_REPO}; save"));
    let before = t.git_facts();
    t.git_sh("git branch -qD feature/x; git tag -d annotated; git stash drop -q; expire; recover");
    assert_eq!(t.git_facts(), before);
    t.git_sh("rm -rf .git; recover");
    assert_eq!(t.git_facts(), before);
}

fn has_reftable() -> bool {
    Sandbox::empty().attempt("git init -q --ref-format=reftable").0 == 0
}

#[test]
fn sha256_and_reftable() {
    assert_recovers(&Sandbox::empty().with_repo("--object-format=sha256"));
    // Reftable came with git 2.45. `scripts/test-integrations` requires that.
    if has_reftable() {
        let t = Sandbox::empty().with_repo("--ref-format=reftable");
        assert_recovers(&t);
        assert_eq!(t.sh("git rev-parse --show-ref-format"), "reftable\n");
        assert_worktrees_recover(&Sandbox::empty().with_repo("--ref-format=reftable"));
    }
}

#[test]
fn shallow_and_partial_clones_download_nothing() {
    for flags in ["--depth 1", "--filter=blob:none", "--filter=tree:0"] {
        let t = Sandbox::cloned(flags, "");
        t.sh("mv ../origin ../offline");
        let objects = t.sh("find .git/objects -type f | sort");
        t.sh("save");
        assert_eq!(t.sh("find .git/objects -type f | sort"), objects, "{flags}");
        assert_recovers(&t);
    }
}

#[test]
fn a_clone_that_was_deepened_returns_whole() {
    let t = Sandbox::cloned("--depth 1", "");
    t.git_sh("ckptctl watch; git fetch -q --unshallow; commit mine; save");
    let before = t.git_facts();
    t.git_sh("rm -rf .git ../origin; recover");
    assert_eq!(t.git_facts(), before);
}

#[test]
fn a_sparse_checkout_stays_sparse() {
    let t = Sandbox::cloned("--sparse", "");
    t.sh("save");
    let before = t.git_facts();
    t.git_sh("rm -rf .git; recover");
    assert_eq!(
        (t.git_facts(), t.sh("git sparse-checkout add d; cat d/b")),
        (before, "d/b\n".into())
    );
}

#[track_caller]
fn assert_worktrees_recover(t: &Sandbox) {
    t.git_sh("git worktree add -q ../tree; save; cd ../tree; commit work; save; cd ../repo; save");
    let facts = || (t.git_facts(), t.git_facts_in("../tree"), t.sh("git worktree list"));
    let before = facts();
    let accidents = [
        "rm -rf .git; recover",
        "rm -rf .git; recover -C ../tree",
        "git worktree remove ../tree; git branch -qD tree; expire; restore -C ../tree latest",
    ];
    for accident in accidents {
        t.git_sh(accident);
        assert_eq!(facts(), before, "{accident}");
    }
}

#[test]
fn worktrees_share_one_copy_and_are_linked_again() {
    let t = Sandbox::new();
    assert_worktrees_recover(&t);
    assert_eq!(t.sql("SELECT count(DISTINCT git_repo) || ' ' || count(*) FROM git_packs"), ["1 2"]);
}

#[test]
fn nested_repos_and_submodules() {
    let t = Sandbox::new();
    t.git_sh("git init -q ../lib; (cd ../lib; commit l); git submodule -q add ../lib deps/lib; git commit -qm lib
        (cd deps/lib; commit unpushed); git init -q inner; (cd inner; commit i; git branch side); save A; rm -rf ../lib");
    let facts = || {
        (
            t.git_facts(),
            t.git_facts_in("deps/lib"),
            t.git_facts_in("inner"),
            t.sh("git submodule status"),
        )
    };
    let before = facts();
    let accidents = [
        "git -C inner branch -qD side; recover",
        "rm -rf inner/.git; recover",
        "rm -rf inner; restore A -- inner",
        "rm -rf .git; recover",
        "dir=$PWD; rm -rf $dir; restore -C $dir A",
        "dir=$PWD; rm -rf $dir; recover -C $dir",
    ];
    for accident in accidents {
        t.git_sh(accident);
        assert_eq!(facts(), before, "{accident}");
    }
}

#[test]
fn a_restore_makes_no_second_copy_of_a_main_repo_that_was_moved() {
    let t = Sandbox::new();
    let said = t.sh(
        "git worktree add -q ../tree; cd ../tree; save A; mv ../repo ../moved; rm a; restore A",
    );
    crate::sandbox::assert_says(&said, &["git worktree repair"]);
    assert!(!t.repo.exists());
}
