//! Takes a repo's two locks. Waiting for them is limited in time and in the number of threads, so a
//! repo that is stuck cannot take the threads that the others need.
//!
//! Whoever needs both takes the history first, and the repo second. Debug builds assert it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use ckpt_api::Code;
use ckpt_core::store::HistoryLock;
use parking_lot::MutexGuard;

use super::daemon::Daemon;
use super::locked::LockedRepo;
use super::repo::{Repo, State};
use crate::error::{Error, Result};

/// A request gives up after waiting this long, unless a scan or a restore is making progress.
const MAX_WAIT: Duration = Duration::from_secs(60);
const SHORT_WAIT: Duration = Duration::from_secs(1);
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(250);
const MAX_WAITING_PER_REPO: usize = 128;
/// Tokio has 512 threads for requests. Past this number, each repo may have only a short queue.
const MAX_WAITING_TOTAL: usize = 384;
const SHORT_QUEUE: usize = 2;

/// Counts one waiting thread until it is dropped.
struct Waiting<'a> {
    count: &'a AtomicUsize,
    ahead: usize,
}

impl<'a> Waiting<'a> {
    fn join(count: &'a AtomicUsize) -> Self {
        Self { count, ahead: count.fetch_add(1, SeqCst) }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.count.fetch_sub(1, SeqCst);
    }
}

impl Repo {
    /// Waits for the exclusive right to scan, checkpoint and restore.
    pub fn lock<'a>(self: &'a Arc<Self>, daemon: &'a Arc<Daemon>) -> Result<LockedRepo<'a>> {
        let state = self.wait_for(daemon, MAX_WAIT, |wait| self.state.try_lock_for(wait))?;
        Ok(self.locked(daemon, state))
    }

    /// For a loop over all repos, which must not wait for any one of them.
    pub fn try_lock<'a>(self: &'a Arc<Self>, daemon: &'a Arc<Daemon>) -> Option<LockedRepo<'a>> {
        Some(self.locked(daemon, self.state.try_lock()?))
    }

    /// Waits for the right to pin, delete and rewrite this repo's checkpoints.
    pub fn lock_history(&self, daemon: &Daemon) -> Result<HistoryLock<'_>> {
        self.wait_for_history(daemon, MAX_WAIT)
    }

    /// The same for a prune, which skips a busy repo so as not to keep the others waiting.
    pub fn lock_history_soon(&self, daemon: &Daemon) -> Result<HistoryLock<'_>> {
        self.wait_for_history(daemon, SHORT_WAIT)
    }

    /// Makes the start-up checkpoint if the scheduler has not yet, so that "the newest checkpoint"
    /// does not depend on which thread is quicker. The caller must not hold the repo's lock.
    pub fn ensure_startup_checkpoint(self: &Arc<Self>, daemon: &Arc<Daemon>) {
        if self.needs_startup_checkpoint.load(SeqCst)
            && self.is_watched()
            && self.row().missing_since.is_none()
        {
            // History stays readable even if nothing can be saved. The scheduler reports why.
            let _ = self.lock(daemon).and_then(|mut repo| repo.ensure_startup_checkpoint());
        }
    }

    fn locked<'a>(
        self: &'a Arc<Self>,
        daemon: &'a Arc<Daemon>,
        state: MutexGuard<'a, State>,
    ) -> LockedRepo<'a> {
        let start_scheduler = Box::new(|| daemon.start_scheduler(self));
        LockedRepo::new(&daemon.services, daemon.features, self, state, start_scheduler)
    }

    fn wait_for_history(&self, daemon: &Daemon, max_wait: Duration) -> Result<HistoryLock<'_>> {
        debug_assert!(!LockedRepo::exists_on_this_thread(), "lock the history before the repo");
        self.wait_for(daemon, max_wait, |wait| self.history.try_lock_for(wait))
    }

    fn wait_for<T>(
        &self,
        daemon: &Daemon,
        max_wait: Duration,
        try_lock_for: impl Fn(Duration) -> Option<T>,
    ) -> Result<T> {
        if let Some(guard) = try_lock_for(Duration::ZERO) {
            return Ok(guard);
        }
        let here = Waiting::join(&self.waiting);
        let total = Waiting::join(&daemon.waiting);
        let limit =
            if total.ahead < MAX_WAITING_TOTAL { MAX_WAITING_PER_REPO } else { SHORT_QUEUE };
        if here.ahead >= limit {
            return Err(self.busy("too many requests are waiting for it"));
        }
        let mut deadline = Instant::now() + max_wait;
        let mut progress = self.progress.current();
        while Instant::now() < deadline {
            if let Some(guard) = try_lock_for(STOP_CHECK_INTERVAL) {
                return Ok(guard);
            }
            daemon.stop.check_waiting()?;
            let now = self.progress.current();
            let has_advanced = now.is_some_and(|now| now.done > progress.map_or(0, |job| job.done));
            if has_advanced && max_wait == MAX_WAIT {
                deadline = Instant::now() + max_wait;
            }
            progress = now;
        }
        Err(self.busy("an earlier job there has not ended"))
    }

    fn busy(&self, cause: &str) -> Error {
        let message = format!("{} is busy: {cause}; nothing was done", self.root().display());
        let hint = "Try again in a minute. If it stays busy, check its disk and run `ckptctl daemon restart`.";
        Error::new(Code::Busy, message, hint)
    }
}
