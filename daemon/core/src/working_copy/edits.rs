//! When edits were made, and when they count as settled.

use std::time::{Duration, Instant};

use ckpt_api::config::Triggers;

/// When the edits that no checkpoint holds yet were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edits {
    pub first: Instant,
    pub last: Instant,
}

impl Edits {
    pub fn at(moment: Instant) -> Self {
        Self { first: moment, last: moment }
    }

    pub(crate) fn join(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        let (Some(a), Some(b)) = (a, b) else { return a.or(b) };
        Some(Self { first: a.first.min(b.first), last: a.last.max(b.last) })
    }

    /// When they count as settled: after a pause of `settle`, or at the latest after `settle_max`.
    pub fn settled_at(self, config: &Triggers) -> Instant {
        (self.last + config.settle).min(self.overdue_at(config))
    }

    /// The same, if they include a change to git's refs. That is the end of a command and not a pause
    /// in typing, and the next command may undo it, so it is saved sooner. It still waits long
    /// enough for one command to give one checkpoint.
    pub fn settled_after_git_at(self, config: &Triggers) -> Instant {
        const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
        (self.last + (config.settle / 8).max(SHORTEST_PAUSE)).min(self.overdue_at(config))
    }

    pub fn overdue_at(self, config: &Triggers) -> Instant {
        self.first + config.settle_max.max(config.settle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_settle_after_quiet_or_at_the_limit() {
        let (start, config) = (Instant::now(), Triggers::default());
        let after = |seconds| start + Duration::from_secs(seconds);
        assert_eq!(Edits { first: start, last: after(5) }.settled_at(&config), after(7));
        assert_eq!(Edits { first: start, last: after(29) }.settled_at(&config), after(30));
    }
}
