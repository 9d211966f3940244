//! Git's operations in progress, index flags, nested repos, and a git that hangs.

mod nested;
mod reading;
mod writing;

use crate::git_state::in_every_format;
use crate::sandbox::{Sandbox, assert_says};

/// `topic` has two commits, of which the first conflicts with `main`.
const DIVERGE: &str =
    "git switch -qc topic; echo t >a; git commit -qam t1; echo t >b; git commit -qam t2
                       git switch -q main; echo m >a; git commit -qam m";
const STATE: &str = "git status; git ls-files -sv; git for-each-ref; git rev-parse HEAD";
const RESOLVE: &str = "export GIT_EDITOR=true; echo both >a; git add a";

/// Starts an operation that stops half-way. Restores and undoes between the states before it and
/// in the middle of it, and then finishes it.
fn assert_round_trip(t: &Sandbox, start: &str, flags: &str, finish: &str) {
    t.sh(&format!("{DIVERGE}; save before"));
    let before = t.sh(STATE);
    t.sh(&format!("{start} || :; save middle"));
    let middle = t.sh(STATE);
    assert_ne!(before, middle);
    for (step, expected) in [
        (format!("restore before {flags}"), &before),
        ("undo".into(), &middle),
        (format!("restore before {flags}; restore middle {flags}"), &middle),
        ("undo".into(), &before),
        (format!("restore middle {flags}"), &middle),
    ] {
        let said = t.sh(&step);
        assert_eq!(&t.sh(STATE), expected, "{step}: {said}");
    }
    t.sh(&format!("{RESOLVE}; {finish}"));
    assert_eq!(t.sh("git status --porcelain -b"), "## main\n");
}

#[test]
fn a_series_of_picks_can_be_left_and_resumed() {
    in_every_format(|t| {
        assert_round_trip(t, "git cherry-pick main..topic", "", "git cherry-pick --continue");
        assert_eq!(t.sh("git log -3 --format=%s"), "t2\nt1\nm\n");
    });
}

#[test]
fn a_series_of_reverts_can_be_left_and_resumed() {
    let t = Sandbox::new();
    let finish = "git revert --continue || git revert --skip";
    assert_round_trip(&t, "git revert --no-edit topic~ main", "", finish);
}

#[test]
fn a_squash_merge_can_be_left_and_resumed() {
    let t = Sandbox::new();
    assert_round_trip(&t, "git merge --squash topic", "", "git commit -q");
    assert_says(&t.sh("git log -1"), &["Squashed commit"]);
}

#[test]
fn a_rebase_can_be_left_and_resumed() {
    in_every_format(|t| {
        assert_round_trip(t, "git rebase --rebase-merges topic", "--head", "git rebase --continue");
        assert_eq!(t.sh("git log -3 --format=%s"), "m\nt2\nt1\n");
    });
}

#[test]
fn a_rebase_by_patches_can_be_left_and_resumed() {
    let t = Sandbox::new();
    assert_round_trip(&t, "git rebase --apply topic", "--head", "git rebase --continue");
    assert_eq!(t.sh("git log -3 --format=%s"), "m\nt2\nt1\n");
}

#[test]
fn an_am_can_be_left_and_resumed() {
    let t = Sandbox::new();
    assert_round_trip(
        &t,
        "git format-patch --stdout main..topic | git am -3",
        "",
        "git am --continue",
    );
    assert_eq!(t.sh("git log -3 --format=%s"), "t2\nt1\nm\n");
}

#[test]
fn a_git_bisect_can_be_left_and_resumed() {
    let t = Sandbox::new();
    t.sh("for n in 1 2 3 4; do git commit -q --allow-empty -m $n; done; save before");
    let before = t.sh(STATE);
    let middle = t.sh(&format!("git bisect start main main~4 >/dev/null; {STATE}; git bisect log"));
    t.sh("save middle; restore before --head");
    assert_eq!(t.sh(STATE), before);
    t.sh("restore middle --head");
    assert_eq!(t.sh(&format!("{STATE}; git bisect log")), middle);
}

#[test]
fn without_the_head_flag_a_rebase_is_left_as_it_is_with_a_warning() {
    let t = Sandbox::new();
    t.sh(&format!("{DIVERGE}; save before; git rebase topic || :; save middle"));
    assert_says(
        &t.sh("restore before"),
        &["rebase stays in progress", "git rebase --quit", "--head"],
    );
    assert_says(&t.sh("git rebase --abort; restore middle"), &["rebase is not resumed", "--head"]);
}

#[test]
fn a_rebase_that_has_ended_can_be_resumed_and_ended_again() {
    let t = Sandbox::new();
    t.sh(&format!(
        "{DIVERGE}; git rebase topic || :; save middle; {RESOLVE}; git rebase --continue"
    ));
    let ended = t.sh(STATE);
    t.sh("restore middle --head; undo");
    assert_eq!(t.sh(STATE), ended);
    t.sh("restore middle --head; echo again >a; git add a; GIT_EDITOR=true git rebase --continue");
    assert_eq!(t.sh("git show main:a"), "again\n");
}

#[test]
fn resuming_a_rebase_names_its_exec_steps_and_runs_none() {
    let t = Sandbox::new();
    t.sh(&format!(
        "{DIVERGE}; git rebase -x 'touch ../ran' topic || :; save middle; git rebase --abort"
    ));
    assert_says(&t.sh("restore middle --head"), &["`exec` steps"]);
    assert!(!t.has("../ran") && t.has(".git/rebase-merge"));
}

#[test]
fn a_series_whose_next_commit_is_gone_is_not_resumed() {
    let t = Sandbox::new();
    t.sh(&format!(
        "{DIVERGE}; git cherry-pick main..topic || :; save middle; git cherry-pick --abort
         git branch -f topic topic~; git reflog expire --expire=now --all; git gc -q --prune=now"
    ));
    assert_says(&t.sh("restore middle"), &["cherry-pick is not resumed", "is gone"]);
    assert!(!t.has(".git/sequencer"));
}

#[test]
fn an_operation_too_large_to_save_is_named_and_left_in_progress() {
    let t = Sandbox::new();
    t.sh("git switch -qc topic; echo t >a; seq 300000 >big; git add .; git commit -qm t; git switch -q main
          echo m >a; git commit -qam m; save before; git format-patch --stdout main..topic | git am || :");
    assert_says(&t.sh("restore before"), &["`git am` stays in progress", "too large"]);
    assert!(t.has(".git/rebase-apply/0001"));
}

#[test]
fn flags_return_on_entries_that_did_not_change() {
    in_every_format(|t| {
        t.sh("git update-index --assume-unchanged a");
        // In a sparse checkout, git clears this flag on a file that is present.
        t.sh("git config core.sparseCheckout || git update-index --skip-worktree b; save A");
        let saved = t.sh("git ls-files -sv");
        t.sh("git update-index --no-assume-unchanged a; git update-index --no-skip-worktree b; git update-index --assume-unchanged b");
        let later = t.sh("git ls-files -sv");
        assert_eq!(t.sh("restore A >/dev/null; git ls-files -sv"), saved);
        assert_eq!(t.sh("undo >/dev/null; git ls-files -sv"), later);
    });
}

#[test]
fn a_rewritten_entry_keeps_its_flags() {
    let t = Sandbox::new();
    let flag = "git update-index --assume-unchanged a; git update-index --skip-worktree a";
    t.sh(&format!("echo s >a; git add a; {flag}; save A"));
    let saved = t.sh("git ls-files -sv");
    t.sh(&format!("git update-index --cacheinfo 100644,$(git rev-parse :b),a; {flag}; restore A"));
    assert_eq!(t.sh("git ls-files -sv"), saved);
}
