//! Limits how long to wait for git.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::dirs::GitDirs;
use crate::error::{Error, Result};

const READ_LIMIT: Duration = Duration::from_secs(10);
const WRITE_LIMIT: Duration = Duration::from_secs(60);
/// Git sends nothing while it looks for the objects of a large pack.
const COPY_LIMIT: Duration = Duration::from_secs(20 * 60);
/// After a timeout each answer gets only this long, so that queued requests do not each wait
/// out the whole budget. A git that has recovered still gets through.
const SHORT_WAIT: Duration = Duration::from_millis(250);
/// After this long, git gets its whole budget again, in case it is merely slow.
const SHORT_WAIT_PERIOD: Duration = Duration::from_secs(60);

/// By git directory, when git last used up a whole budget.
static TIMEOUTS: Mutex<BTreeMap<PathBuf, Instant>> = Mutex::new(BTreeMap::new());

/// The time that git has left for one job. Only time spent waiting for it counts.
pub struct TimeBudget {
    git_dir: PathBuf,
    total: Duration,
    left: Cell<Duration>,
    is_short: bool,
    /// If false, each wait may take all that is left.
    waits_add_up: Cell<bool>,
    is_spent: Cell<bool>,
}

impl TimeBudget {
    pub fn for_reading(git: &GitDirs) -> Self {
        let mut timeouts = TIMEOUTS.lock();
        timeouts.retain(|_, at| at.elapsed() < SHORT_WAIT_PERIOD);
        Self { is_short: timeouts.contains_key(&git.own), ..Self::new(git, READ_LIMIT) }
    }

    /// The limit is for each command, since a restore may need any number of them.
    pub fn for_writing(git: &GitDirs) -> Self {
        Self { waits_add_up: Cell::new(false), ..Self::new(git, WRITE_LIMIT) }
    }

    /// For making or reading a pack. The limit is for each wait.
    pub fn for_copying(git: &GitDirs) -> Self {
        Self { waits_add_up: Cell::new(false), ..Self::new(git, COPY_LIMIT) }
    }

    /// For a last try after a timeout.
    pub fn short(git: &GitDirs) -> Self {
        Self { is_short: true, ..Self::new(git, READ_LIMIT) }
    }

    fn new(git: &GitDirs, total: Duration) -> Self {
        Self {
            git_dir: git.own.clone(),
            total,
            left: Cell::new(total),
            is_short: false,
            waits_add_up: Cell::new(true),
            is_spent: Cell::new(false),
        }
    }

    /// Waits for git's next answer. None if there will be no more.
    pub fn wait_for<T>(&self, answers: &Receiver<T>) -> Result<Option<T>> {
        self.check()?;
        let left = self.left.get();
        let began = Instant::now();
        let answer = answers.recv_timeout(if self.is_short { left.min(SHORT_WAIT) } else { left });
        if self.waits_add_up.get() {
            self.left.set(left.saturating_sub(began.elapsed()));
        }
        if matches!(answer, Err(RecvTimeoutError::Timeout)) {
            self.is_spent.set(true);
            if !self.is_short {
                TIMEOUTS.lock().insert(self.git_dir.clone(), Instant::now());
            }
        }
        self.check().map(|()| answer.ok())
    }

    /// Runs `copy` without a limit on its total time, provided that git keeps sending data.
    pub fn while_copying<T>(&self, copy: impl FnOnce() -> T) -> T {
        let added_up = self.waits_add_up.replace(false);
        let outcome = copy();
        self.waits_add_up.set(added_up);
        outcome
    }

    pub fn is_spent(&self) -> bool {
        self.is_spent.get()
    }

    pub fn check(&self) -> Result<()> {
        if !self.is_spent() {
            return Ok(());
        }
        Err(Error::GitTimedOut { limit: self.total })
    }

    /// Git has answered everything, so the next job gets a whole budget.
    pub fn record_recovery(&self) {
        if self.is_short {
            TIMEOUTS.lock().remove(&self.git_dir);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn waits_are_short_from_a_timeout_until_git_recovers() {
        let dir = PathBuf::from("/budget-test");
        let git = GitDirs { worktree: dir.clone(), own: dir.clone(), common: dir };
        let (sender, answers) = channel();
        assert!(!TimeBudget::for_reading(&git).is_short);
        assert!(TimeBudget::new(&git, Duration::ZERO).wait_for(&answers).is_err());

        let next = TimeBudget::for_reading(&git);
        assert!(next.is_short);
        sender.send(1).unwrap();
        assert_eq!(next.wait_for(&answers).unwrap(), Some(1));
        next.record_recovery();
        assert!(!TimeBudget::for_reading(&git).is_short);
    }
}
