//! Lets long jobs notice that the daemon is stopping, and makes it wait for those that write files.

use ckpt_core::cancellation::Cancellation;
use tokio::sync::watch;

use crate::error::Result;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    #[default]
    Running,
    /// Requests under way go on. Those that wait for a repo fail.
    Requested,
    /// The last checkpoints are being made, and may have to wait for their repos.
    FinalSave,
}

#[derive(Default)]
pub struct StopSignal {
    phase: watch::Sender<Phase>,
    /// Ends scans and sweeps.
    pub cancellation: Cancellation,
    /// Has one receiver for each [`Delay`].
    delays: watch::Sender<()>,
}

/// While it lives, a daemon that is stopping cancels no job and does not exit.
pub struct Delay {
    _receiver: watch::Receiver<()>,
}

impl StopSignal {
    /// Asks the daemon to stop. Work under way goes on until `cancellation` ends it.
    pub fn request(&self) {
        self.advance_to(Phase::Requested);
    }

    pub fn begin_final_save(&self) {
        self.advance_to(Phase::FinalSave);
    }

    fn advance_to(&self, next: Phase) {
        self.phase.send_modify(|phase| *phase = next.max(*phase));
    }

    fn phase(&self) -> Phase {
        *self.phase.borrow()
    }

    pub fn is_requested(&self) -> bool {
        self.phase() != Phase::Running
    }

    pub async fn requested(&self) {
        let _ = self.phase.subscribe().wait_for(|&phase| phase != Phase::Running).await;
    }

    /// Fails once long jobs should give up.
    pub fn check(&self) -> Result<()> {
        Ok(self.cancellation.check()?)
    }

    /// Fails once a thread that waits for a repo should give up.
    pub fn check_waiting(&self) -> Result<()> {
        if self.phase() == Phase::Requested {
            return Err(ckpt_core::Error::Cancelled.into());
        }
        self.check()
    }

    /// For a job that must not be left half done. It fails if it is too late to begin one.
    pub fn delay(&self) -> Result<Delay> {
        // Counted first, so that either the stop sees the job or the job sees the stop.
        let delay = Delay { _receiver: self.delays.subscribe() };
        if self.phase() == Phase::FinalSave {
            return Err(ckpt_core::Error::Cancelled.into());
        }
        Ok(delay)
    }

    pub async fn delays_ended(&self) {
        self.delays.closed().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_phase_ends_its_own_kind_of_work() {
        let stop = StopSignal::default();
        let allowed = || [stop.check_waiting().is_ok(), stop.delay().is_ok(), stop.check().is_ok()];
        assert_eq!(allowed(), [true, true, true]);
        stop.request();
        assert_eq!(allowed(), [false, true, true]);
        stop.begin_final_save();
        stop.request();
        assert_eq!(allowed(), [true, false, true]);
        stop.cancellation.cancel();
        assert_eq!(allowed(), [false, false, false]);
    }
}
