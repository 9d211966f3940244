//! Carries out a plan. The order of these steps is what keeps a restore from losing work:
//!
//! 1. Verify every object that is to be written, and give git the commits that it has dropped.
//! 2. Commit a safety checkpoint, with the ignored files that are in the way.
//! 3. Write the journal, from which `undo` can invert a restore that a crash cut short.
//! 4. Write the files, and then git's state. If either fails, roll both back.
//! 5. Mark the journal finished.

use super::apply::{Applier, Originals};
use super::directory::create_root;
use super::journal::JournalWriter;
use super::plan::RestorePlan;
use super::work_tree::WorkTree;
use crate::error::{Error, Result};
use crate::history::NewCommit;
use crate::model::{Record, RelPath, RestoreJournal, Snapshot};
use crate::store::Batch;
use crate::tree::overlay;
use crate::working_copy::capture::LiveTrees;
use crate::{git, test_hooks};

/// What [`execute`] needs from the owner of the repo.
pub trait Host {
    type Error: From<Error>;

    /// Commits the safety checkpoint, as with [`crate::history::History::commit`].
    fn commit_safety(
        &mut self,
        batch: &Batch<'_>,
        new: NewCommit<'_>,
    ) -> Result<Record, Self::Error>;

    /// Keep this from one restore to the next, so that an undo brings back owners and hard links.
    fn originals(&mut self) -> &mut Originals;

    /// Runs just before the first write, when the root exists. It may have just been created.
    fn claim_root(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }

    /// The repo has no unfinished restore any more.
    fn on_journal_finished(&mut self) {}

    /// The journal of an interrupted restore could not be read, and has been deleted.
    fn on_damaged_journal_dropped(&mut self) {}
}

/// How a restore ended. It is exhaustive, so that no caller can overlook a failure.
#[must_use]
#[derive(Debug)]
pub enum Outcome {
    Done {
        /// None if there was nothing to change.
        safety: Option<Box<Record>>,
        /// An earlier restore was interrupted, and this one does not cover all of it.
        earlier_is_unfinished: bool,
        /// What was not restored, and what replaced files did not keep.
        warnings: Vec<String>,
    },
    /// It failed, and the work tree is as it was before.
    RolledBack {
        cause: Error,
        /// The path that made it fail by changing since the plan. A new plan can leave it out.
        changed: Option<RelPath>,
        warnings: Vec<String>,
    },
    /// The work tree is partly restored. The journal stays unfinished, so an undo repairs it.
    RollbackFailed { cause: Error, rollback: Error },
}

/// An `Err` means that no file was written, or else that all were and the journal is unfinished.
pub fn execute<H: Host>(
    plan: &RestorePlan,
    work_tree: WorkTree<'_>,
    host: &mut H,
) -> Result<Outcome, H::Error> {
    let WorkTree { guard, repo, progress, .. } = work_tree;
    plan.require_no_conflict()?;
    let interrupted = match guard.unfinished_restore(repo) {
        // Its safety checkpoint is still there, and restoring everything is the way to recover.
        Err(error) if error.is_damaged() && plan.journal.can_drop_damaged_journal() => {
            guard.abandon_restore(repo)?;
            host.on_damaged_journal_dropped();
            None
        }
        interrupted => interrupted?,
    };
    let journal = JournalWriter { work_tree, policy: &plan.journal, interrupted };
    let earlier_is_unfinished = journal.leaves_earlier_unfinished();
    if plan.is_empty() {
        if let Some(interrupted) = &journal.interrupted
            && journal.will_finish()
        {
            guard.finish_restore(repo, interrupted)?;
            host.on_journal_finished();
        }
        return Ok(Outcome::Done { safety: None, earlier_is_unfinished, warnings: Vec::new() });
    }

    plan.verify_new_files(guard, progress)?;
    // This only adds objects, so a restore that fails later need not take it back.
    if let Some(commits) = plan.dropped_commits.as_ref().filter(|_| plan.git.is_some()) {
        commits.install(work_tree.path)?;
    }
    let safety = save_safety_checkpoint(plan, work_tree, host)?;
    let own = RestoreJournal {
        target: plan.target.id.clone(),
        safety: vec![safety.id.clone()],
        changes: plan.changes.clone(),
        nonce: fastrand::u32(..),
        git: plan.git.clone(),
        note: plan.replaced_note.clone(),
        is_bisect: plan.journal.is_bisect,
    };
    journal.begin(&own)?;

    let created;
    let root = match work_tree.root {
        Some(root) => root,
        None => {
            created = create_root(guard, work_tree.path, &plan.target)
                .inspect_err(|_| drop(journal.abandon()))?;
            &created
        }
    };
    host.claim_root().inspect_err(|_| drop(journal.abandon()))?;
    let mut applier = Applier::new(guard, root, progress, own.nonce);
    applier.forced.clone_from(&plan.forced);
    let originals = std::mem::take(host.originals());
    if journal.inverts_earlier() {
        applier.reuse_originals(originals);
    }
    if let Err(cause) = applier.apply(&plan.changes) {
        return Ok(roll_back(applier, &journal, cause, Ok(())));
    }
    if let Some(change) = &plan.git
        && let Err(cause) = git::apply(guard, work_tree.path, change)
    {
        let git_rollback = git::apply(guard, work_tree.path, &change.inverted());
        return Ok(roll_back(applier, &journal, cause, git_rollback));
    }
    let warnings = std::mem::take(&mut applier.warnings);
    *host.originals() = applier.into_originals();
    test_hooks::point("restore-applied");

    if journal.will_finish() {
        journal.finish(&own)?;
        host.on_journal_finished();
    }
    Ok(Outcome::Done { safety: Some(Box::new(safety)), earlier_is_unfinished, warnings })
}

fn save_safety_checkpoint<H: Host>(
    plan: &RestorePlan,
    WorkTree { guard, capture, .. }: WorkTree<'_>,
    host: &mut H,
) -> Result<Record, H::Error> {
    let batch = guard.batch();
    let trees = LiveTrees::new(&batch.guard, [&capture.root]);
    let mut put = |bytes| batch.put(bytes);
    let (tree, files) = overlay(&trees, capture.snapshot.tree, &plan.uncaptured, &mut put)?;
    batch.flush()?;
    let snapshot = Snapshot { tree, ..capture.snapshot };
    host.commit_safety(&batch, NewCommit { capture, snapshot, files })
}

/// Rolls the files back. The journal is abandoned only if both they and git are as they were.
fn roll_back(
    mut applier: Applier<'_>,
    journal: &JournalWriter<'_>,
    cause: Error,
    git_rollback: Result<()>,
) -> Outcome {
    let changed = applier.changed.take();
    match applier.roll_back().and(git_rollback).and_then(|()| journal.abandon()) {
        Ok(()) => Outcome::RolledBack { cause, changed, warnings: applier.warnings },
        Err(rollback) => Outcome::RollbackFailed { cause, rollback },
    }
}
