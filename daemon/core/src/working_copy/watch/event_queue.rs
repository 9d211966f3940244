//! Where events wait for the repo's next capture.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use ckpt_api::config::Triggers;
use parking_lot::{Condvar, Mutex};

use super::activity::{Activity, BusyFiles, Touch};
use super::{Dirty, Hint};
use crate::model::RelPath;
use crate::working_copy::{Edits, ObservedPaths};

/// Past this many paths a walk is as cheap, and takes no memory.
const MAX_DIRTY: usize = 200_000;
const MAX_QUIET: usize = 10_000;

#[derive(Default)]
pub struct EventQueue {
    pending: Mutex<PendingEvents>,
    cookie_arrived: Condvar,
    alarm: Condvar,
}

#[derive(Default)]
struct PendingEvents {
    dirty: Dirty,
    dirty_paths: usize,
    /// Events were missed, so no watch can be trusted.
    lost: bool,
    edits: Option<Edits>,
    activity: Activity,
    /// Paths known to be ignored. A log that grows all day must not keep edits from settling.
    quiet: HashSet<RelPath>,
    observed: Arc<ObservedPaths>,
    /// When test observed, or their directories, were touched.
    observed_activity: Option<Edits>,
    /// For each report, when it was last opened for writing, and whether it has been closed since.
    observed_opened: HashMap<RelPath, (DateTime<Utc>, bool)>,
    cookie: Option<u64>,
    roused: bool,
}

/// Everything since the last time that it was taken.
pub struct Delivery {
    pub dirty: Dirty,
    pub lost: bool,
    pub edits: Option<Edits>,
    pub busy: BusyFiles,
}

impl PendingEvents {
    fn note_observed_write(&mut self, path: &RelPath, is_new: bool, is_close: bool) {
        if self.observed_opened.len() > MAX_QUIET {
            self.observed_opened.clear();
        }
        let now = DateTime::from_timestamp_nanos(super::event_time_ns());
        let (opened, closed) = self.observed_opened.entry(path.clone()).or_insert((now, false));
        if (std::mem::replace(closed, is_close) && !is_close) || is_new {
            *opened = now;
        }
    }
}

impl EventQueue {
    pub(super) fn changed(&self, path: &RelPath, hint: Hint, touch: Touch) {
        let mut pending = self.pending.lock();
        let is_observed = pending.observed.matches(path);
        if is_observed && hint != Hint::Look {
            pending.note_observed_write(path, hint == Hint::Replaced, touch == Touch::Closed);
        }
        if is_observed || (hint == Hint::Replaced && pending.observed.may_match_below(path)) {
            if pending.observed_activity.is_none() {
                pending.roused = true;
                self.alarm.notify_all();
            }
            pending.observed_activity =
                Edits::join(pending.observed_activity, Some(Edits::at(Instant::now())));
        }
        if pending.dirty_paths < MAX_DIRTY {
            pending.dirty_paths += pending.dirty.mark(path, hint);
        } else {
            pending.lost = true;
        }
        let is_quiet = !pending.quiet.is_empty()
            && ((hint != Hint::Replaced && pending.quiet.contains(path))
                || path.ancestors().any(|dir| pending.quiet.contains(&dir)));
        // Even so it is looked at once things are quiet: it may have been added to git since.
        if !is_quiet {
            pending.activity.record(path, touch, Instant::now());
        }
        if !is_quiet || pending.edits.is_none() {
            self.note_edit(&mut pending);
        }
    }

    pub fn mark_events_lost(&self) {
        let mut pending = self.pending.lock();
        pending.lost = true;
        pending.activity.record_other(Instant::now());
        self.note_edit(&mut pending);
        self.cookie_arrived.notify_all();
    }

    fn note_edit(&self, pending: &mut PendingEvents) {
        if pending.edits.is_none() {
            pending.roused = true;
            self.alarm.notify_all();
        }
        pending.edits = Edits::join(pending.edits, Some(Edits::at(Instant::now())));
    }

    pub(super) fn cookie_seen(&self, watcher: u64) {
        self.pending.lock().cookie = Some(watcher);
        self.cookie_arrived.notify_all();
    }

    /// Sends a cookie and waits for it. If it does not come, events count as lost.
    pub(super) fn await_cookie(
        &self,
        watcher: u64,
        patience: Duration,
        send: impl FnOnce() -> bool,
    ) {
        self.pending.lock().cookie = None;
        let sent = send();
        let mut pending = self.pending.lock();
        if sent {
            self.cookie_arrived.wait_while_for(
                &mut pending,
                |pending| pending.cookie != Some(watcher) && !pending.lost,
                patience,
            );
        }
        pending.lost |= pending.cookie != Some(watcher);
    }

    /// With `may_reuse`, a busy file that was read a short while ago need not be read again.
    pub fn take(&self, triggers: &Triggers, may_reuse: bool) -> Delivery {
        let mut pending = self.pending.lock();
        pending.dirty_paths = 0;
        pending.activity.configure(triggers);
        let (busy, unsaved) = pending.activity.begin_scan(Instant::now(), may_reuse);
        Delivery {
            dirty: std::mem::take(&mut pending.dirty),
            lost: std::mem::take(&mut pending.lost),
            edits: std::mem::replace(&mut pending.edits, unsaved),
            busy,
        }
    }

    pub fn observe(&self, observed: Arc<ObservedPaths>) {
        self.pending.lock().observed = observed;
    }

    pub fn observed_activity(&self) -> Option<Edits> {
        self.pending.lock().observed_activity
    }

    /// Call it before the capture from which reports will be read.
    pub fn clear_observed_activity(&self) {
        self.pending.lock().observed_activity = None;
    }

    pub fn observed_opened_at(&self, path: &RelPath) -> Option<DateTime<Utc>> {
        self.pending.lock().observed_opened.get(path).map(|(opened, _)| *opened)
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

    pub fn next_writes_due(&self) -> HashMap<RelPath, Instant> {
        self.pending.lock().activity.next_writes_due()
    }

    /// Notes ignored paths. Forget the earlier ones whenever the rules may have changed.
    pub fn quieten(&self, ignored: Vec<RelPath>, forget_earlier: bool) {
        let mut pending = self.pending.lock();
        if forget_earlier || pending.quiet.len() > MAX_QUIET {
            pending.quiet.clear();
        }
        pending.quiet.extend(ignored.into_iter().take(MAX_QUIET));
    }

    /// Makes the repo's timer look at its deadlines again.
    pub fn wake_scheduler(&self) {
        self.pending.lock().roused = true;
        self.alarm.notify_all();
    }

    pub fn sleep_until(&self, deadline: Instant) {
        let mut pending = self.pending.lock();
        self.alarm.wait_while_until(&mut pending, |pending| !pending.roused, deadline);
        pending.roused = false;
    }
}
