//! Runs one sweep at a time, and the vacuum that must follow a purge.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use ckpt_api::Code;
use ckpt_core::store::Swept;
use parking_lot::Mutex;

use super::state::Maintenance;
use crate::error::{Error, Result};
use crate::process;
use crate::repos::Daemon;

/// How long the maintenance thread and a purge wait for older work before they postpone a sweep.
pub const LONG_WAIT: Duration = Duration::from_secs(60);
const PURGE_UNFINISHED: &str = "purged bytes are still in the store's files";

#[derive(Default)]
struct Sweeps {
    /// The number of the last sweep that succeeded. It is locked during a sweep.
    last_completed: Mutex<u64>,
    begun: AtomicU64,
    /// The count of bytes written when the last sweep began.
    written_at_last: AtomicU64,
    /// Set while the running sweep waits for older work.
    blocked_since: Mutex<Option<Instant>>,
}

/// Sweeps, unless nothing was written or deleted since the last time. All who wait for one sweep to
/// end share the next. Returns false if other work blocked it for `max_wait`; the maintenance
/// thread then tries again. The caller must have no lock and no GC guard.
pub fn sweep(daemon: &Daemon, max_wait: Duration) -> Result<bool> {
    let store = &daemon.store;
    let maintenance = Maintenance::of(daemon);
    let sweeps = daemon.shared_state::<Sweeps>();
    let begun_before = sweeps.begun.load(SeqCst);
    let mut last_completed = loop {
        if let Some(locked) = sweeps.last_completed.try_lock_for(Duration::from_millis(50)) {
            break locked;
        }
        daemon.stop.check()?;
        if sweeps.blocked_since.lock().is_some_and(|since| since.elapsed() >= max_wait) {
            maintenance.request_sweep();
            return Ok(false);
        }
    };
    let written = store.bytes_written();
    let pending_vacuum = store.pending_vacuum()?;
    if *last_completed > begun_before && pending_vacuum.is_none() {
        return Ok(true);
    }
    let number = sweeps.begun.fetch_add(1, SeqCst) + 1;
    let has_garbage = maintenance.has_garbage.swap(false, Relaxed);
    if !has_garbage && sweeps.written_at_last.load(Relaxed) == written && pending_vacuum.is_none() {
        return Ok(true);
    }
    let outcome = run_sweep(daemon, &sweeps, max_wait);
    let Some(swept) = outcome.map_err(|error| error.context("cannot free space"))? else {
        maintenance.request_sweep();
        return Ok(false);
    };
    sweeps.written_at_last.store(written, Relaxed);
    if let Some(pending) = pending_vacuum {
        if swept == Swept::AroundDamage {
            let message = "the store is damaged, so it is not known whether other files need them";
            let hint = "Run `ckptctl check`, repair what it names, then run `ckptctl prune`.";
            return Err(Error::new(Code::Damaged, message, hint).context(PURGE_UNFINISHED));
        }
        store.vacuum(pending).map_err(|error| error.context(PURGE_UNFINISHED))?;
    }
    process::release_memory();
    *last_completed = number;
    Ok(true)
}

/// None if older work did not end in time.
fn run_sweep(daemon: &Daemon, sweeps: &Sweeps, max_wait: Duration) -> Result<Option<Swept>> {
    let cancellation = &daemon.stop.cancellation;
    let mut sweep = daemon.store.begin_sweep()?;
    let began = Instant::now();
    *sweeps.blocked_since.lock() = Some(began);
    while sweep.is_blocked() && began.elapsed() < max_wait && !daemon.stop.is_requested() {
        std::thread::sleep(Duration::from_millis(5));
    }
    *sweeps.blocked_since.lock() = None;
    cancellation.check()?;
    let Some(garbage) = sweep.mark(cancellation)? else { return Ok(None) };
    Ok(Some(garbage.delete(cancellation)?))
}

/// Deletes what a purge has released, and clears its bytes out of the store's files.
pub fn finish_purge(daemon: &Daemon) -> Result<()> {
    if sweep(daemon, LONG_WAIT)? { Ok(()) } else { Err(postponed().context(PURGE_UNFINISHED)) }
}

pub fn postponed() -> Error {
    let message = "space is not freed yet, because a job in some repo is still using the store";
    let hint = "It is freed when that job ends. If that takes long, run `ckptctl daemon restart`.";
    Error::new(Code::Busy, message, hint)
}
