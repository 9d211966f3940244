//! Takes checkpoints out of a history, and joins the steps on either side.

use std::collections::HashSet;

use crate::error::Result;
use crate::model::{ChangeSummary, CheckpointId, ObjectId, Outline, Scope, Snapshot};
use crate::store::{GcGuard, HistoryLock, NewParent, Store};
use crate::tree::diff;

/// A checkpoint whose parent is deleted gets the one before that as its parent. The objects stay
/// until a sweep.
pub fn delete(store: &Store, history: &HistoryLock<'_>, ids: &[CheckpointId]) -> Result<()> {
    let guard = store.gc_guard();
    let records = store.outlines(history.repo())?;
    let deleted: HashSet<_> = ids.iter().collect();
    let mut new_parents = Vec::new();
    let mut last_kept: Option<&Outline> = None;
    let mut last_tree = None;
    // These two describe the steps since `last_kept`.
    let mut steps: u64 = 0;
    let mut only_busy_files = true;
    for record in records.iter().rev() {
        last_kept = last_kept.filter(|kept| kept.order.source() == record.order.source());
        let step = &record.step;
        only_busy_files &= step.only_busy_files || step.is_empty;
        if !record.is_bisect_checkout && last_tree != Some(record.snapshot.tree) {
            last_tree = Some(record.snapshot.tree);
            steps += 1 + step.merged;
        }
        if deleted.contains(&record.id) {
            continue;
        }
        if record.parent.as_ref().is_some_and(|parent| deleted.contains(parent)) {
            let step = ChangeSummary {
                merged: steps.saturating_sub(1),
                only_busy_files: only_busy_files && last_kept.is_some() && steps > 0,
                ..step_between(
                    &guard,
                    last_kept.map(|parent| parent.snapshot.tree),
                    record.snapshot,
                    record.files,
                )
            };
            let parent = last_kept.map(|parent| &parent.id);
            new_parents.push(NewParent { child: &record.id, parent, step });
        }
        last_kept = Some(record);
        steps = 0;
        only_busy_files = true;
    }
    store.delete_checkpoints(history, ids, &new_parents)
}

/// A parent that cannot be read counts as none, so that damage cannot prevent a deletion.
pub(super) fn step_between(
    guard: &GcGuard<'_>,
    parent_tree: Option<ObjectId>,
    child: Snapshot,
    files: u64,
) -> ChangeSummary {
    if parent_tree.is_some()
        && let Ok(changes) = diff(guard, parent_tree, Some(child.tree), &Scope::default())
    {
        return ChangeSummary::of(&changes, &guard.json(child.context).unwrap_or_default());
    }
    ChangeSummary::first(files)
}
