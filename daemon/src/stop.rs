//! Lets long jobs notice that the daemon is stopping.

use std::sync::atomic::{AtomicBool, Ordering};

use ckpt_api::{Code, Error, Result};

#[derive(Default)]
pub struct Stop {
    requested: tokio::sync::watch::Sender<bool>,
    cut_short: AtomicBool,
}

impl Stop {
    /// Asks the daemon to stop. Work under way goes on until [`Stop::cut_short`].
    pub fn request(&self) {
        self.requested.send_replace(true);
    }

    pub fn is_requested(&self) -> bool {
        *self.requested.borrow()
    }

    pub async fn requested(&self) {
        let _ = self.requested.subscribe().wait_for(|&requested| requested).await;
    }

    pub fn cut_short(&self) {
        self.cut_short.store(true, Ordering::Relaxed);
    }

    /// Fails once long jobs should give up.
    pub fn check(&self) -> Result<()> {
        if self.cut_short.load(Ordering::Relaxed) {
            return Err(Error::new(
                Code::Stopping,
                "the daemon is stopping",
                "Run the command again.",
            ));
        }
        Ok(())
    }
}
