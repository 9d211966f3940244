//! Writes a restore's journal, and merges it with that of an earlier restore that did not finish.

use super::work_tree::WorkTree;
use crate::error::Result;
use crate::model::{RestoreJournal, Scope};

/// How a plan is journalled. The default leaves an interrupted restore unfinished.
#[derive(Clone, Default)]
pub(super) struct JournalPolicy {
    /// The paths that the plan puts into a known state, whatever an interrupted restore left there.
    pub overrides: Option<Scope>,
    /// The plan inverts the journal that it finds.
    pub is_undo: bool,
    /// The journal stays unfinished, so that after a crash `undo` returns to where the bisect began.
    pub is_bisect: bool,
}

impl JournalPolicy {
    /// Whether the plan can go ahead without knowing what an interrupted restore did.
    pub fn can_drop_damaged_journal(&self) -> bool {
        !self.is_undo && self.overrides.as_ref().is_some_and(Scope::is_whole)
    }

    /// Whether the plan leaves nothing of the interrupted restore.
    fn completes(&self, interrupted: &RestoreJournal) -> bool {
        let Some(scope) = &self.overrides else { return false };
        let has_all_files = interrupted.changes.iter().all(|change| scope.reaches(&change.path));
        scope.is_whole() || (has_all_files && interrupted.git.is_none())
    }
}

pub(super) struct JournalWriter<'a> {
    pub work_tree: WorkTree<'a>,
    pub policy: &'a JournalPolicy,
    /// The unfinished journal from before this restore.
    pub interrupted: Option<RestoreJournal>,
}

impl JournalWriter<'_> {
    /// Whether a restore that should have finished is still unfinished after this one.
    pub fn leaves_earlier_unfinished(&self) -> bool {
        !self.policy.is_bisect && !self.will_finish()
    }

    pub fn will_finish(&self) -> bool {
        let earlier = self.interrupted.as_ref();
        !self.policy.is_bisect && earlier.is_none_or(|earlier| self.policy.completes(earlier))
    }

    /// Whether this restore brings back files that the ones just before it replaced.
    pub fn inverts_earlier(&self) -> bool {
        self.policy.is_undo || (self.policy.is_bisect && self.interrupted.is_some())
    }

    /// Must come before the first change to the work tree.
    pub fn begin(&self, own: &RestoreJournal) -> Result<()> {
        self.work_tree.guard.begin_restore(self.work_tree.repo, &self.merged(own))
    }

    /// Puts the journal back as it was, after a restore that has changed nothing in the end.
    pub fn abandon(&self) -> Result<()> {
        let WorkTree { guard, repo, .. } = self.work_tree;
        match &self.interrupted {
            Some(earlier) => guard.begin_restore(repo, earlier),
            None => guard.abandon_restore(repo),
        }
    }

    /// Makes this the restore that the next undo inverts.
    pub fn finish(&self, own: &RestoreJournal) -> Result<()> {
        let WorkTree { guard, repo, .. } = self.work_tree;
        if self.policy.is_undo {
            // Merged with the restore that it inverts, an undo would cancel out.
            return guard.finish_restore(repo, own);
        }
        guard.finish_restore(repo, &self.merged(own))
    }

    fn merged(&self, own: &RestoreJournal) -> RestoreJournal {
        match self.interrupted.clone() {
            Some(earlier) => own.clone().after_interrupted(earlier),
            None => own.clone(),
        }
    }
}
