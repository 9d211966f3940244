//! States of the repo that are named after the fact.

use std::sync::Arc;
use std::time::Instant;

use chrono::{DateTime, Utc};
use ckpt_api::{Head, Result};

use super::{Depth, Label, Recorded, Repo, Work};
use crate::capture::{Dir, LiveTrees};
use crate::clock;
use crate::model::diff::{Change, diff};
use crate::model::{CheckpointId, Details, Order, Record, Scope, Snapshot, Step};
use crate::store::Filter;

/// A state of the repo that may earn a label later, as the start of a test run does.
#[derive(Clone)]
pub(super) struct Moment {
    /// The newest checkpoint at the time. It has the same tree, but may have an older git state.
    pub record: Record,
    snapshot: Arc<Snapshot>,
    /// Tells retention that `record` is in use.
    _in_use: Arc<CheckpointId>,
    head: Option<Head>,
    live: Option<Arc<Dir>>,
    pub at: Instant,
    pub wall_time: DateTime<Utc>,
    pub last_edit: DateTime<Utc>,
}

impl Repo {
    pub fn checkpoints_in_use(&self) -> Vec<CheckpointId> {
        let in_use = self.in_use.lock();
        in_use.iter().filter_map(|id| id.upgrade().as_deref().cloned()).collect()
    }

    fn begin_using(&self, id: &CheckpointId) -> Arc<CheckpointId> {
        let id = Arc::new(id.clone());
        let mut in_use = self.in_use.lock();
        in_use.retain(|other| other.strong_count() > 0);
        in_use.push(Arc::downgrade(&id));
        id
    }
}

impl Work<'_> {
    /// Makes an `auto` checkpoint if the tree has changed, and remembers the state.
    pub(super) fn moment(&mut self, label: Label, depth: Depth) -> Result<Moment> {
        let wall_time = DateTime::from_timestamp_nanos(crate::watch::event_time_ns());
        let _hold = self.daemon.store.hold();
        let record = self.checkpoint(label, depth)?.record;
        let (stored, sight) = (self.moment_of(record), &self.state.sight);
        let Some((live, snapshot)) = sight.live.as_ref().zip(sight.retained.clone()) else {
            return Ok(stored);
        };
        let head = live.git_state().map(|git| git.head.clone());
        Ok(Moment { snapshot, head, live: Some(live.root.clone()), wall_time, ..stored })
    }

    /// The state that a checkpoint holds. Keep a hold on the store from before `record` was read.
    pub(super) fn moment_of(&self, record: Record) -> Moment {
        Moment {
            snapshot: self.daemon.store.retain(&self.repo.id, record.snapshot),
            _in_use: self.repo.begin_using(&record.id),
            head: record.details.head.clone(),
            live: None,
            at: Instant::now(),
            wall_time: record.created_at,
            last_edit: self.state.last_edit,
            record,
        }
    }

    pub(super) fn changes_between(&self, from: &Moment, to: &Moment) -> Result<Vec<Change>> {
        let trees = LiveTrees::new(&self.daemon.store, from.live.iter().chain(&to.live));
        diff(&trees, Some(from.snapshot.tree), Some(to.snapshot.tree), &Scope::default())
    }

    /// Gives a state a name. If the repo has moved on, the new checkpoint takes that
    /// state's place in history, and its time.
    pub(super) fn name_moment(&self, moment: &Moment, label: Label) -> Result<Recorded> {
        let (store, base) = (&self.daemon.store, &moment.record);
        let batch = store.batch();
        if let Some(record) = self.earlier_twin(None, &moment.snapshot, &label)? {
            return Ok(Recorded { record, duplicate: true });
        }
        let newest = store.newest(Filter::repo(&self.repo.id))?;
        let is_current =
            newest.as_ref().is_some_and(|newest| newest.snapshot.tree == moment.snapshot.tree);
        let just_after = Order { seq: i64::MAX, ..base.order };
        let parent = if is_current {
            newest
        } else {
            store.newest(Filter { before: Some(just_after), ..Filter::repo(&self.repo.id) })?
        };
        let has_parents_tree =
            parent.as_ref().is_some_and(|parent| parent.snapshot.tree == moment.snapshot.tree);
        let step = if has_parents_tree { Step::default() } else { base.details.step.clone() };
        let details = Details { step, head: moment.head.clone(), ..base.details.clone() };
        let mut new = self.draft(label, parent.as_ref(), *moment.snapshot, details);
        if !is_current {
            (new.position, new.created_at) = (
                Some(base.order.position),
                (clock::now() - moment.at.elapsed()).max(base.created_at),
            );
        }
        let record = batch.add_checkpoint(new)?;
        self.announce(&record);
        Ok(Recorded { record, duplicate: false })
    }
}
