//! Lets the caller end a long job early.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, Result};

/// A flag that scans and sweeps check between their steps.
#[derive(Default)]
pub struct Cancellation(AtomicBool);

impl Cancellation {
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Fails once [`Self::cancel`] has been called.
    pub fn check(&self) -> Result<()> {
        if self.0.load(Relaxed) {
            return Err(Error::Cancelled);
        }
        Ok(())
    }
}
