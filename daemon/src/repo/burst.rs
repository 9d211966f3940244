//! Names the state before a burst of edits `pre-refactor`.

use ckpt_api::{Kind, Result, text};

use super::{Label, Work};
use crate::capture::Capture;
use crate::model::Record;
use crate::model::diff::Change;
use crate::reports::is_byproduct;
use crate::triggers::{BurstStart, Edits};

impl Work<'_> {
    pub(super) fn follow_burst(
        &mut self,
        capture: &Capture,
        parent: &Record,
        record: &Record,
        edits: Edits,
        changes: &[Change],
    ) {
        let commit_of =
            |record: &Record| record.details.head.as_ref().map(|head| head.head.clone());
        let head_moved =
            commit_of(parent).zip(commit_of(record)).is_some_and(|(before, now)| before != now);
        let by_git = capture.git().is_some_and(|git| {
            let merge_began = parent.snapshot.git != record.snapshot.git
                && capture.git_state().is_some_and(|state| state.is_merging());
            merge_began
                || git.dirs.is_rebasing()
                || (head_moved && !git.dirs.last_move_was_a_commit())
        });
        if by_git || record.details.created_by == "restore" && record.kind == Kind::Auto {
            return self.state.burst.end();
        }
        if self.state.sessions.0.values().any(|open| open.in_turn) {
            self.state.burst.bridge_to(edits);
        }
        let threshold = self.settings.config.triggers.refactor_files;
        let markers = self.state.sight.policy.markers.clone();
        let edited = changes.iter().filter(|change| !is_byproduct(&markers, &change.path));
        if let Some(start) = self.state.burst.observe(&parent.id, edits, edited, threshold)
            && let Err(error) = self.name_start_of(&start, threshold)
        {
            tracing::warn!("cannot name the state before a burst: {error}");
        }
    }

    fn name_start_of(&self, burst: &BurstStart, threshold: u64) -> Result<()> {
        let Some(base) = self
            .daemon
            .store
            .checkpoint(&burst.base)?
            .filter(|base| base.kind != Kind::PreRefactor)
        else {
            return Ok(());
        };
        let description =
            format!("before a burst of edits to {} or more", text::count(threshold, "file"));
        let mut moment = self.moment_of(base);
        moment.at = burst.first_edit;
        self.name_moment(&moment, Label::new(Kind::PreRefactor, "burst").described(description))
            .map(drop)
    }
}
