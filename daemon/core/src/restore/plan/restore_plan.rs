//! What a restore would do, as a value that a dry run shows and a real run executes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use ckpt_api::{Head, Hunk, Reason};

use crate::commits::recover::{DroppedCommits, Rebuild};
use crate::error::{Error, Result};
use crate::model::{
    Change, CheckpointId, Entry, GitChange, ObjectId, Operation, Record, RelPath, worth_showing,
};
use crate::progress::Progress;
use crate::restore::journal::JournalPolicy;
use crate::store::{FILES_PER_READ, GcGuard};

const MAX_CONFLICTS_IN_ERROR: usize = 10;

#[non_exhaustive]
pub struct RestorePlan {
    pub target: Record,
    /// Sorted by path.
    pub changes: Vec<Change>,
    pub left_alone: BTreeMap<RelPath, Reason>,
    pub git: Option<GitChange>,
    /// The git directories to make again. The caller does that, once the files are in place.
    pub rebuilds: Vec<Rebuild>,
    pub warnings: Vec<Warning>,
    /// For an undo: the paths that have been edited since the restore.
    pub edited_since: Vec<RelPath>,
    /// For a revert: the paths whose later edits conflict with it, and how.
    pub conflicts: BTreeMap<RelPath, &'static str>,
    /// Empty unless they were asked for.
    pub hunks: Vec<Hunk>,
    pub review: Vec<ckpt_api::ReviewFile>,
    /// The checkpoint of the current note. Set it if the restore makes another note current, so
    /// that an undo can bring this one back.
    pub replaced_note: Option<CheckpointId>,
    pub(in crate::restore) dropped_commits: Option<DroppedCommits>,
    pub(super) allows_conflicts: bool,
    /// The files in the way that the capture lacks. The safety checkpoint must hold them too.
    pub(in crate::restore) uncaptured: BTreeMap<RelPath, Entry>,
    /// The files that are in use, and are replaced anyway because the user named them.
    pub(in crate::restore) forced: BTreeSet<RelPath>,
    pub(in crate::restore) journal: JournalPolicy,
}

/// What the user should know of a plan. Where an option would help, the wording is the caller's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Warning {
    Text(String),
    /// Only files are restored, since HEAD has moved and the plan may not move it back.
    HeadMoved {
        then: Head,
        now: Head,
    },
    /// The git repo in `dir` is gone, and a restore cannot make it again: the store does not hold
    /// all of its history, or its git directory was `outside` the tree.
    GitDirectoryNotRebuilt {
        dir: RelPath,
        outside: Option<PathBuf>,
    },
    /// The target is from the middle of a rebase. This checkpoint is the last from before it.
    RebaseBeganAfter(CheckpointId),
    /// A git directory is made as the target saw it, and later checkpoints saw other refs.
    LaterRefsLeftOut,
    /// The git operation in progress is not ended.
    OperationStays(Operation, Obstacle),
    /// The git operation that was in progress at the checkpoint is not resumed.
    OperationNotResumed(Operation, Obstacle),
}

/// Why the git operation in progress is not replaced by the checkpoint's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// HEAD or a branch would have to move.
    HeadDiffers,
    KeepIndex,
    /// Git's state is left alone, for a reason that has a warning of its own.
    FilesOnly,
    CommitGone,
    /// One of the two was too large to save, or was purged.
    Unsaved,
    /// The checkpoint is from a release that did not record such an operation.
    Unknown,
}

impl RestorePlan {
    /// A plan that changes nothing.
    pub(super) fn new(target: &Record) -> Self {
        Self {
            target: target.clone(),
            changes: Vec::new(),
            left_alone: BTreeMap::new(),
            git: None,
            rebuilds: Vec::new(),
            dropped_commits: None,
            warnings: Vec::new(),
            edited_since: Vec::new(),
            conflicts: BTreeMap::new(),
            hunks: Vec::new(),
            review: Vec::new(),
            replaced_note: None,
            allows_conflicts: false,
            uncaptured: BTreeMap::new(),
            forced: BTreeSet::new(),
            journal: JournalPolicy::default(),
        }
    }

    pub(super) fn warn(&mut self, text: String) {
        self.warnings.push(Warning::Text(text));
    }

    pub(crate) fn is_empty(&self) -> bool {
        let changes_git = self.git.as_ref().is_some_and(|git| {
            !git.index.is_empty() || git.merge || git.from != git.to || !git.git_files.is_empty()
        });
        worth_showing(&self.changes).next().is_none() && !changes_git
    }

    /// A hash of what would be done. It ignores what the forced files hold now, which keeps changing.
    pub fn id(&self) -> String {
        // A directory's id also changes with files in it that the plan does not touch.
        let effect = |entry: Entry| (entry.mode, (!entry.is_dir()).then_some(entry.id));
        let mut effects = Vec::new();
        for change in &self.changes {
            let before = change.before.filter(|_| !self.forced.contains(&change.path));
            effects.push((&change.path, before.map(effect), change.after.map(effect)));
        }
        let git_effects = self.git.as_ref().map(|change| {
            let GitChange { index, merge, from, to, branches, git_files, .. } = change;
            (index, merge, from, to, branches, git_files)
        });
        let rebuilds: Vec<_> = self.rebuilds.iter().map(|rebuild| &rebuild.dir).collect();
        let json = serde_json::to_vec(&(&self.target.id, effects, git_effects, rebuilds))
            .unwrap_or_default();
        format!("{:.16}", ObjectId::of(&json))
    }

    /// Checks the stored copies of the files that would be replaced, on which the safety checkpoint
    /// relies. Call it before [`crate::restore::execute`]. If it fails, scan and plan again: the
    /// scan stores a fresh copy of each damaged file.
    pub fn verify_old_files(&self, guard: &GcGuard<'_>, progress: &Progress) -> Result<()> {
        self.verify(guard, progress, Change::file_before)
    }

    pub(in crate::restore) fn verify_new_files(
        &self,
        guard: &GcGuard<'_>,
        progress: &Progress,
    ) -> Result<()> {
        self.verify(guard, progress, Change::file_after).map_err(in_checkpoint(&self.target))
    }

    fn verify(
        &self,
        guard: &GcGuard<'_>,
        progress: &Progress,
        side: fn(&Change) -> Option<&Entry>,
    ) -> Result<()> {
        let _job = progress.start("checking", Some(self.changes.len() as u64));
        // It goes on after an error, so that one pass finds all the damage.
        let mut first_error = None;
        for some in self.changes.chunks(FILES_PER_READ) {
            let intact = guard.small_contents(some.iter().filter_map(side))?;
            for change in some {
                if let Some(entry) = side(change).filter(|entry| !intact.contains_key(&entry.id))
                    && let Err(error) = guard.verify(entry.id)
                {
                    first_error.get_or_insert(error.context(&change.path));
                }
            }
            progress.advance(some.len());
        }
        first_error.map_or(Ok(()), Err)
    }

    pub(in crate::restore) fn require_no_conflict(&self) -> Result<()> {
        if self.conflicts.is_empty() || self.allows_conflicts {
            return Ok(());
        }
        let first = self.conflicts.iter().take(MAX_CONFLICTS_IN_ERROR);
        let conflicts = first.map(|(path, why)| format!("{path} ({why})")).collect();
        Err(Error::RevertConflicts { conflicts })
    }
}

/// Adds the checkpoint's id to an error from reading it.
pub(super) fn in_checkpoint(target: &Record) -> impl Fn(Error) -> Error {
    |error| error.context(format_args!("nothing was changed: checkpoint {}", target.short_id()))
}
