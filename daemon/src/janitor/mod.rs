//! The thread that prunes: at start-up, on a timer, and as the store outgrows its cap.

mod prune;

use std::sync::Arc;
use std::sync::atomic::{
    AtomicBool, AtomicU64,
    Ordering::{Relaxed, SeqCst},
};
use std::time::{Duration, Instant};

use ckpt_api::{Code, Consent, Error, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

pub use prune::{delete, prune, step_between};

use crate::daemon::Daemon;
use crate::process;
use crate::store::Store;

/// How soon a change to `config.toml` reaches the timers.
const TICK: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Janitor {
    /// Held while checkpoints are pinned or deleted. Take it before a repo's work, never after.
    pub history: Mutex<()>,
    /// Held during a sweep. It has the number of the last one that ended well.
    sweeping: Mutex<u64>,
    sweeps_begun: AtomicU64,
    called: Mutex<bool>,
    bell: Condvar,
    /// The count of bytes written at which the store may have reached its cap.
    check_size_at: AtomicU64,
    swept_at: AtomicU64,
    has_garbage: AtomicBool,
    failure: Mutex<Option<Error>>,
}

impl Janitor {
    pub fn note_growth(&self, store: &Store) {
        if store.bytes_written() >= self.check_size_at.load(Relaxed) {
            self.call();
        }
    }

    /// Asks for a sweep soon.
    pub fn note_garbage(&self) {
        self.has_garbage.store(true, Relaxed);
        self.call();
    }

    fn call(&self) {
        *self.called.lock() = true;
        self.bell.notify_one();
    }

    /// Why the last prune failed, if it did.
    pub fn failure(&self) -> Option<Error> {
        self.failure.lock().clone()
    }

    /// Sweeps, unless nothing was written or deleted since the last time. All who wait for one
    /// sweep to end share the next.
    pub fn sweep(&self, daemon: &Daemon) -> Result<()> {
        let begun_before = self.sweeps_begun.load(SeqCst);
        let mut last_done = self.sweeping.lock();
        let (written, is_owed) = (daemon.store.bytes_written(), daemon.store.owes_a_wipe()?);
        if *last_done > begun_before && !is_owed {
            return Ok(());
        }
        let number = self.sweeps_begun.fetch_add(1, SeqCst) + 1;
        if self.has_garbage.swap(false, Relaxed)
            || self.swept_at.load(Relaxed) != written
            || is_owed
        {
            let is_thorough = daemon
                .store
                .sweep(&daemon.stop)
                .map_err(|error| error.within("cannot free space"))?;
            self.swept_at.store(written, Relaxed);
            if is_owed {
                if !is_thorough {
                    let message = "purged bytes are still in the store's files, since damage hides what else needs them";
                    return Err(Error::new(
                        Code::Damaged,
                        message,
                        "Run `ckptctl check`, mend what it names, then `ckptctl prune`.",
                    ));
                }
                daemon
                    .store
                    .wipe()
                    .map_err(|error| error.within("purged bytes are still in the store's files"))?;
            }
            process::release_memory();
            *last_done = number;
        }
        Ok(())
    }

    /// Frees what a purge has released, and wipes its bytes from the store's files. The caller
    /// must hold no lock and no hold on the store.
    pub fn finish_purge(&self, daemon: &Daemon) -> Result<()> {
        self.sweep(daemon)
    }

    /// Keeps sweeps off, since one takes a checkpoint's objects for fixed.
    pub fn pause_sweeps(&self) -> MutexGuard<'_, u64> {
        self.sweeping.lock()
    }
}

pub fn start(daemon: &Arc<Daemon>) {
    let daemon = daemon.clone();
    process::spawn("janitor", move || run(&daemon));
}

fn run(daemon: &Arc<Daemon>) {
    let janitor = &daemon.janitor;
    let mut pruned_at: Option<Instant> = None;
    let mut settings = daemon.settings();
    let mut size = SizeWatch::default();
    while !daemon.stop.is_requested() {
        let earlier = std::mem::replace(&mut settings, daemon.settings());
        if !Arc::ptr_eq(&earlier, &settings) {
            daemon.registry.all().iter().for_each(|repo| repo.rouse());
            size = SizeWatch::default();
        }
        let policy = &settings.config.retention;
        let timer_is_due = pruned_at.is_none_or(|at| at.elapsed() >= policy.interval);
        let outcome = if settings.broken.is_none()
            && (size.is_over(daemon, policy.max_store_size) || timer_is_due)
        {
            pruned_at = Some(Instant::now());
            let outcome = prune(daemon, None, &Consent::default()).map(drop);
            size.after_prune(daemon, policy.max_store_size);
            Some(outcome)
        } else {
            janitor.has_garbage.load(Relaxed).then(|| janitor.sweep(daemon))
        };
        if let Some(outcome) = outcome {
            let failure = outcome
                .err()
                .filter(|error| !matches!(error.code, Code::Stopping | Code::PlanChanged));
            failure.iter().for_each(|error| tracing::warn!("pruning failed: {error}"));
            *janitor.failure.lock() = failure;
        }
        let mut called = janitor.called.lock();
        janitor.bell.wait_while_for(&mut called, |called| !*called, TICK.min(policy.interval));
        *called = false;
    }
}

#[derive(Default)]
struct SizeWatch {
    /// The count of bytes written when the size was last read.
    checked_at: Option<u64>,
    /// Where what must be kept is over the cap, pruning again is useless below this size.
    floor: u64,
}

impl SizeWatch {
    fn is_over(&mut self, daemon: &Daemon, cap: u64) -> bool {
        let written = daemon.store.bytes_written();
        if self.checked_at.replace(written) == Some(written) {
            return false;
        }
        let (used, limit) = (daemon.store.used_bytes().unwrap_or(0), cap.max(self.floor));
        daemon.janitor.check_size_at.store(written + limit.saturating_sub(used) / 2, Relaxed);
        used > limit
    }

    fn after_prune(&mut self, daemon: &Daemon, cap: u64) {
        // What was saved while the prune ran is no proof that it could do no more.
        let meanwhile = daemon.store.bytes_written() - self.checked_at.unwrap_or(0);
        let left = daemon.store.used_bytes().unwrap_or(0).saturating_sub(meanwhile + meanwhile / 8);
        self.floor = if left > cap { left + cap / 20 } else { 0 };
    }
}
