//! Adds a `pre-refactor` checkpoint of the state before a burst of edits.

mod detect;

use ckpt_api::{Kind, text};
use ckpt_core::history::{Committed, Label};
use ckpt_core::model::{Origin, Record};
use ckpt_core::working_copy::capture::Capture;
use detect::{Burst, BurstStart};

use crate::error::Result;
use crate::repos::{CapturedState, LockedRepo};

/// Counts a checkpoint's edits. An agent's turn is one burst, however long its pauses are.
pub fn after_commit(repo: &mut LockedRepo<'_>, committed: &Committed, is_in_turn: bool) {
    let Some(transition) = &committed.transition else { return };
    let record = &committed.record;
    let by_git =
        repo.last_capture().is_some_and(|live| was_made_by_git(live, &transition.parent, record));
    let by_restore = record.details.origin == Origin::Restore && record.kind == Kind::Auto;
    if by_git || by_restore {
        return end(repo);
    }
    let threshold = repo.settings.config.triggers.refactor_files;
    let observed = repo.observed_paths();
    let edited = transition.changes.iter().filter(|change| !observed.is_byproduct(&change.path));
    let burst = repo.state::<Burst>();
    if is_in_turn {
        burst.extend_to(transition.edits);
    }
    if let Some(start) = burst.observe(&transition.parent.id, transition.edits, edited, threshold)
        && let Err(error) = label_start(repo, &start, threshold)
    {
        tracing::warn!("cannot label the state before a burst: {error}");
    }
}

/// Makes the next edit begin a new burst.
pub fn end(repo: &mut LockedRepo<'_>) {
    *repo.state() = Burst::default();
}

/// Whether a merge, a rebase, a checkout or a reset changed the files between two checkpoints.
fn was_made_by_git(live: &Capture, parent: &Record, record: &Record) -> bool {
    let Some(git) = live.git() else { return false };
    let head_moved = match (&parent.details.head, &record.details.head) {
        (Some(before), Some(now)) => before.head != now.head,
        _ => false,
    };
    let merge_began = parent.snapshot.git != record.snapshot.git
        && live.git_state().is_some_and(|state| state.is_merging());
    merge_began || git.dirs.is_rebasing() || (head_moved && !git.dirs.last_move_was_a_commit())
}

fn label_start(repo: &mut LockedRepo<'_>, burst: &BurstStart, threshold: u64) -> Result<()> {
    let guard = repo.store.gc_guard();
    let Some(base) = guard.checkpoint(&burst.base)? else { return Ok(()) };
    if base.kind == Kind::PreRefactor {
        return Ok(());
    }
    let mut state = CapturedState::of_checkpoint(repo, &guard, base);
    state.saved.at = burst.first_edit;
    let files = text::count(threshold, "file");
    let label = Label::new(Kind::PreRefactor, Origin::Burst)
        .described(format!("before a burst of edits to {files} or more"));
    state.commit(repo, label).map(drop)
}
