//! How long ago each checkpoint's files or refs were replaced.
//!
//! Retention goes by that, and not by when a checkpoint was made. Work that lay untouched for a
//! month is needed most on the day that it is overwritten.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use ckpt_api::Kind;

use crate::model::Outline;

/// The age is zero for files that are still the current ones.
pub fn ages(newest_first: &[Arc<Outline>], now: DateTime<Utc>) -> Vec<TimeDelta> {
    let mut ages = Vec::new();
    // When the files last seen were replaced by any change, and when by one that was somebody's work.
    let mut replaced_at = now;
    let mut work_replaced_at = now;
    let mut newer: Option<&Outline> = None;
    for record in newest_first {
        if let Some(newer) = newer.filter(|newer| replaces(newer, record)) {
            replaced_at = newer.created_at;
            if !newer.step.only_busy_files {
                work_replaced_at = newer.created_at;
            }
        }
        let since = if adds_no_work(record) { replaced_at } else { work_replaced_at };
        // After the clock has been put back, a checkpoint can seem to be older than its parent.
        ages.push((now - since.max(record.created_at)).max(TimeDelta::zero()));
        newer = Some(record);
    }
    ages
}

/// Commits that a checkpoint names must expire too, even if the files stay as they are.
fn replaces(newer: &Outline, older: &Outline) -> bool {
    newer.snapshot.tree != older.snapshot.tree || newer.refs_digest != older.refs_digest
}

/// Whether it was made only because a file such as a log had grown.
pub(super) fn adds_no_work(record: &Outline) -> bool {
    record.kind == Kind::Auto && record.step.only_busy_files
}
