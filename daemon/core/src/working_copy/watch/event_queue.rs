//! Collects a watcher's events until the next scan, and wakes the repo's scheduler for them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use ckpt_api::config::Triggers;
use parking_lot::Mutex;

use super::activity::{Activity, BusyFiles, FileEvent};
use super::dirty::{Dirty, Hint, event_time_ns};
use crate::model::RelPath;
use crate::working_copy::edits::Edits;
use crate::working_copy::observed::ObservedPaths;

/// Past this many paths a walk is as cheap, and takes no memory.
const MAX_DIRTY: usize = 200_000;
const MAX_IGNORED: usize = 10_000;
const MAX_OBSERVED_WRITES: usize = 10_000;

#[derive(Default)]
pub struct EventQueue {
    pending: Mutex<PendingEvents>,
    wake_scheduler: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

#[derive(Default)]
struct PendingEvents {
    dirty: Dirty,
    dirty_paths: usize,
    /// Events were missed, so no watch can be trusted.
    lost: bool,
    edits: Option<Edits>,
    /// Git's refs may have changed since the last scan.
    has_git_change: bool,
    activity: Activity,
    /// Paths known to be ignored. A log that grows all day must not keep edits from settling.
    ignored: HashSet<RelPath>,
    observed: Arc<ObservedPaths>,
    /// When observed files, or their directories, changed.
    observed_activity: Option<Edits>,
    observed_writes: HashMap<RelPath, ObservedWrite>,
    /// The repo has caused more events than a shared queue can safely hold.
    #[cfg(target_os = "linux")]
    has_flooded: bool,
    last_event: Option<Instant>,
}

/// The last time that an observed file was opened for writing.
struct ObservedWrite {
    opened_at: DateTime<Utc>,
    is_closed: bool,
}

/// Everything that has happened since the last scan.
pub(crate) struct Events {
    pub dirty: Dirty,
    pub lost: bool,
    pub edits: Option<Edits>,
    pub busy: BusyFiles,
}

impl PendingEvents {
    fn record_observed_write(&mut self, path: &RelPath, hint: Hint, event: FileEvent) {
        if self.observed_writes.len() > MAX_OBSERVED_WRITES {
            self.observed_writes.clear();
        }
        let now = DateTime::from_timestamp_nanos(event_time_ns());
        let first = ObservedWrite { opened_at: now, is_closed: false };
        let write = self.observed_writes.entry(path.clone()).or_insert(first);
        let is_reopened = write.is_closed && event != FileEvent::Closed;
        if is_reopened || hint == Hint::Replaced {
            write.opened_at = now;
        }
        write.is_closed = event == FileEvent::Closed;
    }

    fn is_ignored(&self, path: &RelPath, hint: Hint) -> bool {
        !self.ignored.is_empty()
            && ((hint != Hint::Replaced && self.ignored.contains(path))
                || path.ancestors().any(|dir| self.ignored.contains(&dir)))
    }
}

impl EventQueue {
    pub(super) fn push(&self, path: &RelPath, hint: Hint, event: FileEvent) {
        let pending = &mut *self.pending.lock();
        let now = Instant::now();
        let is_observed = pending.observed.matches(path);
        if is_observed && hint != Hint::Stat {
            pending.record_observed_write(path, hint, event);
        }
        if is_observed || (hint == Hint::Replaced && pending.observed.may_match_below(path)) {
            if pending.observed_activity.is_none() {
                self.wake_scheduler();
            }
            pending.observed_activity =
                Edits::join(pending.observed_activity, Some(Edits::at(now)));
        }
        if pending.dirty_paths < MAX_DIRTY {
            pending.dirty_paths += pending.dirty.mark(path, hint);
        } else {
            pending.lost = true;
        }
        if !pending.is_ignored(path, hint) {
            pending.activity.record(path, event, now);
            self.record_edit(pending);
        } else if pending.edits.is_none() {
            // It may have been added to git since, so it causes a scan, but never delays one.
            self.record_edit(pending);
        }
    }

    pub(super) fn push_git_change(&self) {
        let pending = &mut *self.pending.lock();
        let now = Instant::now();
        if !std::mem::replace(&mut pending.has_git_change, true) {
            self.wake_scheduler();
        }
        pending.activity.record_untracked_edit(now);
        self.record_edit(pending);
    }

    /// Whether git's refs may have changed since the last scan.
    pub fn has_git_change(&self) -> bool {
        self.pending.lock().has_git_change
    }

    pub fn mark_events_lost(&self) {
        let mut pending = self.pending.lock();
        pending.lost = true;
        pending.activity.record_untracked_edit(Instant::now());
        self.record_edit(&mut pending);
    }

    #[cfg(target_os = "linux")]
    pub(super) fn mark_flooded(&self) {
        self.pending.lock().has_flooded = true;
        self.mark_events_lost();
    }

    #[cfg(target_os = "linux")]
    pub(super) fn has_flooded(&self) -> bool {
        self.pending.lock().has_flooded
    }

    pub fn has_had_event_within(&self, time: Duration) -> bool {
        self.pending.lock().last_event.is_some_and(|at| at.elapsed() < time)
    }

    fn record_edit(&self, pending: &mut PendingEvents) {
        if pending.edits.is_none() {
            self.wake_scheduler();
        }
        let now = Instant::now();
        pending.last_event = Some(now);
        pending.edits = Edits::join(pending.edits, Some(Edits::at(now)));
    }

    /// With `may_reuse`, a busy file that was read a short while ago need not be read again.
    pub(crate) fn take(&self, triggers: &Triggers, may_reuse: bool) -> Events {
        let mut pending = self.pending.lock();
        pending.dirty_paths = 0;
        pending.has_git_change = false;
        pending.activity.configure(triggers);
        let (busy, unsaved) = pending.activity.begin_scan(Instant::now(), may_reuse);
        Events {
            dirty: std::mem::take(&mut pending.dirty),
            lost: std::mem::take(&mut pending.lost),
            edits: std::mem::replace(&mut pending.edits, unsaved),
            busy,
        }
    }

    pub(crate) fn observe(&self, observed: Arc<ObservedPaths>) {
        self.pending.lock().observed = observed;
    }

    pub fn observed_activity(&self) -> Option<Edits> {
        self.pending.lock().observed_activity
    }

    /// Call it before the capture from which the observed files will be read.
    pub fn clear_observed_activity(&self) {
        self.pending.lock().observed_activity = None;
    }

    pub fn observed_opened_at(&self, path: &RelPath) -> Option<DateTime<Utc>> {
        self.pending.lock().observed_writes.get(path).map(|write| write.opened_at)
    }

    /// The edits that the next automatic checkpoint waits for, given those that a scan has already
    /// seen. Files that do not settle are waited for only if nothing else has changed.
    pub fn edits_to_settle(&self, scanned: Option<Edits>, triggers: &Triggers) -> Option<Edits> {
        let mut pending = self.pending.lock();
        pending.activity.configure(triggers);
        let last = pending.activity.last_ordinary_edit(Instant::now());
        let ordinary = pending.edits.zip(last).map(|(all, last)| Edits { last, ..all });
        Edits::join(scanned, ordinary).or(pending.edits)
    }

    pub fn busy_files(&self) -> Vec<RelPath> {
        self.pending.lock().activity.busy_files(Instant::now())
    }

    pub(crate) fn next_writes_due(&self) -> HashMap<RelPath, Instant> {
        self.pending.lock().activity.next_writes_due()
    }

    /// Records paths as ignored. Pass `forget_earlier` whenever the rules may have changed.
    pub(crate) fn mark_ignored(&self, ignored: Vec<RelPath>, forget_earlier: bool) {
        let mut pending = self.pending.lock();
        if forget_earlier || pending.ignored.len() > MAX_IGNORED {
            pending.ignored.clear();
        }
        pending.ignored.extend(ignored.into_iter().take(MAX_IGNORED));
    }

    /// Sets what [`Self::wake_scheduler`] calls. It must be quick, and must not use this queue.
    pub fn set_scheduler(&self, wake: impl Fn() + Send + Sync + 'static) {
        self.wake_scheduler.get_or_init(|| Box::new(wake));
    }

    /// Makes the scheduler work out its deadlines again.
    pub fn wake_scheduler(&self) {
        if let Some(wake) = self.wake_scheduler.get() {
            wake();
        }
    }
}
