//! What the maintenance thread shares with the rest of the daemon.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use ckpt_core::store::Store;
use parking_lot::{Condvar, Mutex};

use crate::error::Error;
use crate::repos::Services;

#[derive(Default)]
pub struct Maintenance {
    /// Why the thread's last prune or sweep failed, if it did.
    pub failure: Mutex<Option<Error>>,
    /// What takes the space, if the last prune could not bring the store under its cap.
    pub over_cap: Mutex<Option<String>>,
    /// The count of bytes written at which the store may have reached its cap.
    pub(super) check_size_at: AtomicU64,
    /// Something has been deleted since the last sweep.
    pub(super) has_garbage: AtomicBool,
    should_wake: Mutex<bool>,
    wakeup: Condvar,
}

impl Maintenance {
    pub fn of(services: &Services) -> Arc<Self> {
        services.shared_state()
    }

    /// Wakes the thread if the store may have reached its cap.
    pub fn after_commit(&self, store: &Store) {
        if store.bytes_written() >= self.check_size_at.load(Relaxed) {
            self.wake();
        }
    }

    /// Makes the thread sweep soon.
    pub(super) fn request_sweep(&self) {
        self.has_garbage.store(true, Relaxed);
        self.wake();
    }

    fn wake(&self) {
        *self.should_wake.lock() = true;
        self.wakeup.notify_one();
    }

    pub(super) fn sleep_until_woken(&self, timeout: Duration) {
        let mut should_wake = self.should_wake.lock();
        self.wakeup.wait_while_for(&mut should_wake, |should_wake| !*should_wake, timeout);
        *should_wake = false;
    }
}
