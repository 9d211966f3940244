//! States of a repo that may get a named checkpoint later, as the start of a test run does.

use std::sync::Arc;
use std::time::Instant;

use chrono::{DateTime, Utc};
use ckpt_api::Kind;
use ckpt_api::shell::Intent;
use ckpt_core::history::{Committed, Label, SavedState};
use ckpt_core::model::{Change, CheckpointId, Record, Scope};
use ckpt_core::store::{GcGuard, Store};
use ckpt_core::tree::diff;
use ckpt_core::working_copy::Depth;
use ckpt_core::working_copy::capture::{Dir, LiveTrees};
use ckpt_core::working_copy::watch::event_time_ns;

use super::locked::LockedRepo;
use crate::error::Result;

/// While it lives, its checkpoint is not pruned and its objects are not swept.
#[derive(Clone)]
pub struct CapturedState {
    pub saved: SavedState,
    pub wall_time: DateTime<Utc>,
    /// When a captured file had last changed.
    pub last_edit: DateTime<Utc>,
    live: Option<Arc<Dir>>,
    _in_use: Arc<CheckpointId>,
}

impl CapturedState {
    /// Captures the files now, with a checkpoint if they have changed.
    pub fn capture(repo: &mut LockedRepo<'_>, label: Label, depth: Depth) -> Result<Self> {
        let wall_time = DateTime::from_timestamp_nanos(event_time_ns());
        let guard = repo.store.gc_guard();
        let record = repo.checkpoint(label, depth)?.record;
        let mut state = Self::of_checkpoint(repo, &guard, record);
        if let Some((live, snapshot)) =
            repo.last_capture().zip(repo.working_copy().retained_snapshot())
        {
            state.saved.snapshot = snapshot;
            state.saved.head = live.git_state().map(|git| git.head.clone());
            state.live = Some(live.root.clone());
            state.wall_time = wall_time;
        }
        Ok(state)
    }

    /// The state that a checkpoint holds. `guard` must be from before `record` was read.
    pub fn of_checkpoint(repo: &LockedRepo<'_>, guard: &GcGuard<'_>, record: Record) -> Self {
        Self {
            wall_time: record.created_at,
            last_edit: repo.working_copy().last_edit(),
            live: None,
            _in_use: repo.repo.mark_in_use(&record.id),
            saved: SavedState {
                snapshot: guard.retain(repo.id, record.snapshot),
                head: record.details.head.clone(),
                at: Instant::now(),
                record,
            },
        }
    }

    pub fn record(&self) -> &Record {
        &self.saved.record
    }

    pub fn changes_to(&self, store: &Store, later: &Self) -> Result<Vec<Change>> {
        let guard =
            store.guard_retained(vec![self.saved.snapshot.clone(), later.saved.snapshot.clone()]);
        let trees = LiveTrees::new(&guard, self.live.iter().chain(&later.live));
        let from = self.saved.snapshot.tree;
        Ok(diff(&trees, Some(from), Some(later.saved.snapshot.tree), &Scope::default())?)
    }

    /// Adds a checkpoint of this state, at its place in the history.
    pub fn commit(&self, repo: &mut LockedRepo<'_>, label: Label) -> Result<Committed> {
        let label = repo.complete_label(label);
        let committed = repo.history().commit_earlier(repo.store, &self.saved, label)?;
        if !committed.duplicate {
            repo.announce(&committed.record);
        }
        Ok(committed)
    }

    /// Adds the `pre-*` checkpoints that a command calls for, and returns the last.
    pub fn commit_before_command(
        &self,
        repo: &mut LockedRepo<'_>,
        intent: &Intent,
        label: &Label,
    ) -> Result<Option<Record>> {
        let kinds = [(intent.refactors, Kind::PreRefactor), (intent.deploys, Kind::PreDeploy)];
        let mut last = None;
        for (_, kind) in kinds.into_iter().filter(|(is_due, _)| *is_due) {
            last = Some(self.commit(repo, Label { kind, ..label.clone() })?.record);
        }
        Ok(last)
    }
}
