//! Where events wait for the repo's next capture.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::{Dirty, Hint};
use crate::model::RelPath;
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
    /// Paths known to be ignored. A log that grows all day must not keep edits from settling.
    quiet: HashSet<RelPath>,
    cookie: Option<u64>,
    roused: bool,
}

/// Everything since the last time that it was taken.
pub struct Delivery {
    pub dirty: Dirty,
    pub lost: bool,
    pub edits: Option<Edits>,
}

impl Inbox {
    pub(super) fn changed(&self, path: &RelPath, hint: Hint) {
        let mut mail = self.mail.lock();
        if mail.dirty_paths < MAX_DIRTY {
            mail.dirty_paths += mail.dirty.mark(path, hint);
        } else {
            mail.lost = true;
        }
        let is_quiet = !mail.quiet.is_empty()
            && ((hint != Hint::Replaced && mail.quiet.contains(path))
                || path.ancestors().any(|dir| mail.quiet.contains(&dir)));
        if !is_quiet {
            self.note_edit(&mut mail);
        }
    }

    pub fn lose_track(&self) {
        let mut mail = self.mail.lock();
        mail.lost = true;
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

    pub fn take(&self) -> Delivery {
        let mut mail = self.mail.lock();
        mail.dirty_paths = 0;
        Delivery {
            dirty: std::mem::take(&mut mail.dirty),
            lost: std::mem::take(&mut mail.lost),
            edits: mail.edits.take(),
        }
    }

    pub fn edits(&self) -> Option<Edits> {
        self.mail.lock().edits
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
