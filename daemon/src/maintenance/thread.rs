//! The thread that prunes: at start-up, on a timer, and when the store outgrows its cap.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ckpt_api::{Code, Consent};

use super::prune::prune;
use super::state::Maintenance;
use super::sweep::{self, sweep};
use crate::error::Result;
use crate::process;
use crate::repos::Daemon;

/// How soon a change to `config.toml` reaches the timers.
const TICK: Duration = Duration::from_secs(2);

pub fn start(daemon: &Arc<Daemon>) {
    let daemon = daemon.clone();
    process::keep_running("maintenance", move || run(&daemon));
}

fn run(daemon: &Arc<Daemon>) {
    let maintenance = Maintenance::of(daemon);
    let mut pruned_at: Option<Instant> = None;
    let mut settings = daemon.settings();
    let mut size = SizeMonitor::default();
    while !daemon.stop.is_requested() {
        ckpt_core::test_hooks::panic_point("maintenance");
        let earlier = std::mem::replace(&mut settings, daemon.settings());
        if !Arc::ptr_eq(&earlier, &settings) {
            daemon.registry.all().iter().for_each(|repo| repo.wake_scheduler());
            size = SizeMonitor::default();
        }
        let policy = &settings.config.retention;
        let cap = policy.max_store_size;
        let timer_is_due = pruned_at.is_none_or(|at| at.elapsed() >= policy.interval);
        if settings.broken.is_none() && (size.needs_prune(daemon, cap) || timer_is_due) {
            pruned_at = Some(Instant::now());
            let outcome = prune(daemon, None, &Consent::default());
            size.after_prune(daemon, cap);
            record_outcome(&maintenance, outcome.map(drop));
        } else if maintenance.has_garbage.load(Relaxed) {
            let outcome = match sweep(daemon, sweep::LONG_WAIT) {
                Ok(false) if !daemon.stop.is_requested() => Err(sweep::postponed()),
                outcome => outcome.map(drop),
            };
            record_outcome(&maintenance, outcome);
        }
        maintenance.sleep_until_woken(TICK.min(policy.interval));
    }
}

fn record_outcome(maintenance: &Maintenance, outcome: Result<()>) {
    let failure = outcome.err();
    let failure = failure.filter(|error| !matches!(error.code, Code::Stopping | Code::PlanChanged));
    if let Some(error) = &failure {
        tracing::warn!("pruning failed: {error}");
    }
    *maintenance.failure.lock() = failure;
}

/// Decides when the store's size calls for a prune.
#[derive(Default)]
struct SizeMonitor {
    /// The count of bytes written when the size was last read.
    checked_at: Option<u64>,
    /// If the last prune could not get under the cap, another is useless below this size.
    next_prune_at: u64,
}

impl SizeMonitor {
    fn needs_prune(&mut self, daemon: &Daemon, cap: u64) -> bool {
        let written = daemon.store.bytes_written();
        if self.checked_at.replace(written) == Some(written) {
            return false;
        }
        let used = daemon.store.used_bytes().unwrap_or(0);
        let limit = cap.max(self.next_prune_at);
        let room = limit.saturating_sub(used);
        Maintenance::of(daemon).check_size_at.store(written + room / 2, Relaxed);
        used > limit
    }

    fn after_prune(&mut self, daemon: &Daemon, cap: u64) {
        // What was saved while the prune ran does not count as something that it had to keep.
        let meanwhile = daemon.store.bytes_written() - self.checked_at.unwrap_or(0);
        let left = daemon.store.used_bytes().unwrap_or(0).saturating_sub(meanwhile + meanwhile / 8);
        self.next_prune_at = if left > cap { left + cap / 20 } else { 0 };
    }
}
