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
use crate::reports::Markers;
use crate::triggers::Edits;

/// Past this many paths a walk is as cheap, and takes no memory.
const MAX_DIRTY: usize = 200_000;
const MAX_QUIET: usize = 10_000;

#[derive(Default)]
pub struct Inbox {
    mail: Mutex<Mail>,
    cookie_arrived: Condvar,
    alarm: Condvar,
}

#[derive(Default)]
struct Mail {
    dirty: Dirty,
    dirty_paths: usize,
    /// Events were missed, so no watch can be trusted.
    lost: bool,
    edits: Option<Edits>,
    activity: Activity,
    /// Paths known to be ignored. A log that grows all day must not keep edits from settling.
    quiet: HashSet<RelPath>,
    markers: Arc<Markers>,
    /// When test reports, or their directories, were touched.
    report_activity: Option<Edits>,
    /// For each report, when it was last opened for writing, and whether it has been closed since.
    reports_opened: HashMap<RelPath, (DateTime<Utc>, bool)>,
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

impl Mail {
    fn note_report_write(&mut self, path: &RelPath, is_new: bool, is_close: bool) {
        if self.reports_opened.len() > MAX_QUIET {
            self.reports_opened.clear();
        }
        let now = DateTime::from_timestamp_nanos(super::event_time_ns());
        let (opened, closed) = self.reports_opened.entry(path.clone()).or_insert((now, false));
        if (std::mem::replace(closed, is_close) && !is_close) || is_new {
            *opened = now;
        }
    }
}

impl Inbox {
    pub(super) fn changed(&self, path: &RelPath, hint: Hint, touch: Touch) {
        let mut mail = self.mail.lock();
        let is_report = mail.markers.is_report(path);
        if is_report && hint != Hint::Look {
            mail.note_report_write(path, hint == Hint::Replaced, touch == Touch::Closed);
        }
        if is_report || (hint == Hint::Replaced && mail.markers.leads_to_reports(path)) {
            if mail.report_activity.is_none() {
                mail.roused = true;
                self.alarm.notify_all();
            }
            mail.report_activity =
                Edits::join(mail.report_activity, Some(Edits::at(Instant::now())));
        }
        if mail.dirty_paths < MAX_DIRTY {
            mail.dirty_paths += mail.dirty.mark(path, hint);
        } else {
            mail.lost = true;
        }
        let is_quiet = !mail.quiet.is_empty()
            && ((hint != Hint::Replaced && mail.quiet.contains(path))
                || path.ancestors().any(|dir| mail.quiet.contains(&dir)));
        // Even so it is looked at once things are quiet: it may have been added to git since.
        if !is_quiet {
            mail.activity.record(path, touch, Instant::now());
        }
        if !is_quiet || mail.edits.is_none() {
            self.note_edit(&mut mail);
        }
    }

    pub fn lose_track(&self) {
        let mut mail = self.mail.lock();
        mail.lost = true;
        mail.activity.record_other(Instant::now());
        self.note_edit(&mut mail);
        self.cookie_arrived.notify_all();
    }

    fn note_edit(&self, mail: &mut Mail) {
        if mail.edits.is_none() {
            mail.roused = true;
            self.alarm.notify_all();
        }
        mail.edits = Edits::join(mail.edits, Some(Edits::at(Instant::now())));
    }

    pub(super) fn cookie_seen(&self, watcher: u64) {
        self.mail.lock().cookie = Some(watcher);
        self.cookie_arrived.notify_all();
    }

    /// Sends a cookie and waits for it. If it does not come, events count as lost.
    pub(super) fn await_cookie(
        &self,
        watcher: u64,
        patience: Duration,
        send: impl FnOnce() -> bool,
    ) {
        self.mail.lock().cookie = None;
        let sent = send();
        let mut mail = self.mail.lock();
        if sent {
            self.cookie_arrived.wait_while_for(
                &mut mail,
                |mail| mail.cookie != Some(watcher) && !mail.lost,
                patience,
            );
        }
        mail.lost |= mail.cookie != Some(watcher);
    }

    /// With `may_reuse`, a busy file that was read a short while ago need not be read again.
    pub fn take(&self, triggers: &Triggers, may_reuse: bool) -> Delivery {
        let mut mail = self.mail.lock();
        mail.dirty_paths = 0;
        mail.activity.configure(triggers);
        let (busy, unsaved) = mail.activity.begin_scan(Instant::now(), may_reuse);
        Delivery {
            dirty: std::mem::take(&mut mail.dirty),
            lost: std::mem::take(&mut mail.lost),
            edits: std::mem::replace(&mut mail.edits, unsaved),
            busy,
        }
    }

    pub fn look_out_for(&self, markers: Arc<Markers>) {
        self.mail.lock().markers = markers;
    }

    pub fn report_activity(&self) -> Option<Edits> {
        self.mail.lock().report_activity
    }

    /// Call it before the capture from which reports will be read.
    pub fn clear_report_activity(&self) {
        self.mail.lock().report_activity = None;
    }

    pub fn report_opened(&self, path: &RelPath) -> Option<DateTime<Utc>> {
        self.mail.lock().reports_opened.get(path).map(|(opened, _)| *opened)
    }

    /// The edits that the next automatic checkpoint waits for, given those that a scan has already
    /// seen. Files that do not settle are waited for only if nothing else has changed.
    pub fn edits_to_settle(&self, scanned: Option<Edits>, triggers: &Triggers) -> Option<Edits> {
        let mut mail = self.mail.lock();
        mail.activity.configure(triggers);
        let last = mail.activity.last_ordinary_edit(Instant::now());
        let ordinary = mail.edits.zip(last).map(|(all, last)| Edits { last, ..all });
        Edits::join(scanned, ordinary).or(mail.edits)
    }

    pub fn busy_files(&self) -> Vec<RelPath> {
        self.mail.lock().activity.busy_files(Instant::now())
    }

    pub fn next_writes_due(&self) -> HashMap<RelPath, Instant> {
        self.mail.lock().activity.next_writes_due()
    }

    /// Notes ignored paths. Forget the earlier ones whenever the rules may have changed.
    pub fn quieten(&self, ignored: Vec<RelPath>, forget_earlier: bool) {
        let mut mail = self.mail.lock();
        if forget_earlier || mail.quiet.len() > MAX_QUIET {
            mail.quiet.clear();
        }
        mail.quiet.extend(ignored.into_iter().take(MAX_QUIET));
    }

    /// Makes the repo's timer look at its deadlines again.
    pub fn rouse(&self) {
        self.mail.lock().roused = true;
        self.alarm.notify_all();
    }

    pub fn sleep_until(&self, deadline: Instant) {
        let mut mail = self.mail.lock();
        self.alarm.wait_while_until(&mut mail, |mail| !mail.roused, deadline);
        mail.roused = false;
    }
}
