//! The thread that prunes: at start-up, on a timer, and as the store outgrows its cap.

mod delete;
mod prune;
mod size_cap;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use ckpt_api::{Code, Consent};
use ckpt_core::store::{PendingWipe, Store, Swept};
pub use delete::{delete, step_between};
use parking_lot::{Condvar, Mutex};
pub use prune::prune;

use crate::error::{Error, Result};
use crate::process;
use crate::repos::Daemon;

/// How soon a change to `config.toml` reaches the timers.
const TICK: Duration = Duration::from_secs(2);
/// How long a sweep waits for older work, where nobody waits for the sweep, and where a purge does.
const MAX_SWEEP_WAIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Janitor {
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
    /// What takes the space, if the last prune could not bring the store under its cap.
    over_cap: Mutex<Option<String>>,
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

    pub fn over_cap(&self) -> Option<String> {
        self.over_cap.lock().clone()
    }

    /// Sweeps, unless nothing was written or deleted since the last time. All who wait for one
    /// sweep to end share the next. Returns false if work in some repo held it up for `max_wait`,
    /// and the janitor then tries again by itself.
    pub fn sweep(&self, daemon: &Daemon, max_wait: Duration) -> Result<bool> {
        let store = &daemon.store;
        let begun_before = self.sweeps_begun.load(SeqCst);
        let mut last_done = loop {
            if let Some(last_done) = self.sweeping.try_lock_for(Duration::from_millis(50)) {
                break last_done;
            }
            daemon.stop.check()?;
            if store.sweep_has_waited() >= max_wait {
                self.note_garbage();
                return Ok(false);
            }
        };
        let written = store.bytes_written();
        let pending_wipe = store.pending_wipe()?;
        if *last_done > begun_before && pending_wipe.is_none() {
            return Ok(true);
        }
        let number = self.sweeps_begun.fetch_add(1, SeqCst) + 1;
        let has_garbage = self.has_garbage.swap(false, Relaxed);
        if !has_garbage && self.swept_at.load(Relaxed) == written && pending_wipe.is_none() {
            return Ok(true);
        }
        let swept = store
            .sweep(&daemon.stop.cancellation, &|waited| {
                waited >= max_wait || daemon.stop.is_requested()
            })
            .map_err(|error| error.within("cannot free space"))?;
        if swept == Swept::Postponed {
            self.note_garbage();
            return Ok(false);
        }
        self.swept_at.store(written, Relaxed);
        if let Some(pending) = pending_wipe {
            wipe(store, swept, pending).map_err(|error| error.within(NOT_WIPED))?;
        }
        process::release_memory();
        *last_done = number;
        Ok(true)
    }

    /// Frees what a purge has released, and wipes its bytes from the store's files. The caller
    /// must have no lock and no GC guard.
    pub fn finish_purge(&self, daemon: &Daemon) -> Result<()> {
        if self.sweep(daemon, MAX_SWEEP_WAIT)? {
            return Ok(());
        }
        Err(sweep_postponed().within(NOT_WIPED))
    }
}

const NOT_WIPED: &str = "purged bytes are still in the store's files";

fn wipe(store: &Store, swept: Swept, pending: PendingWipe) -> Result<()> {
    if swept == Swept::AroundDamage {
        let hint = "Run `ckptctl check`, mend what it names, then `ckptctl prune`.";
        return Err(Error::new(Code::Damaged, "damage hides what else needs them", hint));
    }
    Ok(store.wipe(pending)?)
}

fn sweep_postponed() -> Error {
    Error::new(
        Code::Busy,
        "space is not freed yet, because a job in some repo is still using the store",
        "It is freed when that job ends. If that takes long, run `ckptctl daemon restart`.",
    )
}

pub fn start(daemon: &Arc<Daemon>) {
    let daemon = daemon.clone();
    process::keep_running("janitor", move || run(&daemon));
}

fn run(daemon: &Arc<Daemon>) {
    let janitor = &daemon.janitor;
    let mut pruned_at: Option<Instant> = None;
    let mut settings = daemon.settings();
    let mut size = SizeWatch::default();
    while !daemon.stop.is_requested() {
        ckpt_core::test_hooks::panic_point("janitor");
        let earlier = std::mem::replace(&mut settings, daemon.settings());
        if !Arc::ptr_eq(&earlier, &settings) {
            daemon.registry.all().iter().for_each(|repo| repo.wake_scheduler());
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
            janitor.has_garbage.load(Relaxed).then(|| {
                match janitor.sweep(daemon, MAX_SWEEP_WAIT)? {
                    true => Ok(()),
                    false if daemon.stop.is_requested() => Ok(()),
                    false => Err(sweep_postponed()),
                }
            })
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
