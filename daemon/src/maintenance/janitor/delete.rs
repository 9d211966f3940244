//! Takes checkpoints out of a history, and joins the steps on either side.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

use ckpt_api::StreamEvent;
use ckpt_core::model::diff::diff;
use ckpt_core::model::{ChangeSummary, CheckpointId, Record, Scope};
use ckpt_core::store::{GcGuard, HistoryLock};

use crate::error::Result;
use crate::repos::Daemon;

/// Deletes checkpoints out of `history`, which must hold the whole of the locked repo's. Each child
/// takes the survivor before it for its parent.
pub fn delete<'a>(
    daemon: &Daemon,
    history_lock: &HistoryLock<'_>,
    guard: &GcGuard<'_>,
    history: impl Iterator<Item = &'a Record>,
    doomed: &[CheckpointId],
) -> Result<()> {
    if doomed.is_empty() {
        return Ok(());
    }
    let is_doomed: HashSet<_> = doomed.iter().collect();
    let mut history: Vec<&Record> = history.collect();
    history.sort_by_key(|record| record.order);
    let mut adopted = Vec::new();
    // The last survivor, and how many steps have been lost since.
    let (mut parent, mut steps, mut last_tree): (Option<&Record>, u64, _) = (None, 0, None);
    let mut only_busy_files = true;
    for record in history {
        let step = &record.details.step;
        only_busy_files &= step.only_busy_files || step.preview.is_empty();
        if !record.is_bisect_checkout()
            && last_tree.replace(record.snapshot.tree) != Some(record.snapshot.tree)
        {
            steps += 1 + record.details.step.merged;
        }
        if is_doomed.contains(&record.id) {
            continue;
        }
        if record.parent.as_ref().is_some_and(|parent| is_doomed.contains(parent)) {
            let step = ChangeSummary {
                merged: steps.saturating_sub(1),
                only_busy_files: only_busy_files && parent.is_some() && steps > 0,
                ..step_between(guard, parent, record)
            };
            adopted.push((record.id.clone(), parent.map(|parent| parent.id.clone()), step));
        }
        (parent, steps, only_busy_files) = (Some(record), 0, true);
    }
    daemon.store.delete_checkpoints(history_lock, doomed, &adopted)?;
    daemon.janitor.has_garbage.store(true, Relaxed);
    daemon.publish(|| StreamEvent::Deleted {
        checkpoints: doomed.iter().map(|id| id.0.clone()).collect(),
    });
    Ok(())
}

/// A tree that is damaged must not keep history from being deleted.
pub fn step_between(guard: &GcGuard<'_>, parent: Option<&Record>, child: &Record) -> ChangeSummary {
    let changes = parent.map(|parent| {
        diff(guard, Some(parent.snapshot.tree), Some(child.snapshot.tree), &Scope::default())
    });
    changes.and_then(Result::ok).map_or_else(
        || ChangeSummary::first(child.details.files),
        |changes| {
            ChangeSummary::of(&changes, &guard.json(child.snapshot.context).unwrap_or_default())
        },
    )
}
