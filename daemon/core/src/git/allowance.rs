//! How long git may take.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::GitDirs;
use crate::error::{Error, Result};

const TO_READ: Duration = Duration::from_secs(10);
const TO_WRITE: Duration = Duration::from_secs(60);
/// After a timeout each answer gets only this long, so that queued requests do not each wait
/// out the whole allowance. A git that has recovered still gets through.
const SHORT_WAIT: Duration = Duration::from_millis(250);
/// After this long, git gets its whole allowance again, in case it is merely slow.
const SHORT_WAITS_LAST: Duration = Duration::from_secs(60);

/// By git directory, when git last used up a whole allowance.
static TIMEOUTS: Mutex<BTreeMap<PathBuf, Instant>> = Mutex::new(BTreeMap::new());

/// The time that git has left for one job. Only time spent waiting for it counts.
pub struct Allowance {
    git_dir: PathBuf,
    total: Duration,
    left: Cell<Duration>,
    is_short: bool,
    /// Whether waits add up. If not, each may take all that is left.
    is_counting: Cell<bool>,
    has_run_out: Cell<bool>,
}

impl Allowance {
    pub fn to_read(git: &GitDirs) -> Self {
        let mut timeouts = TIMEOUTS.lock();
        timeouts.retain(|_, at| at.elapsed() < SHORT_WAITS_LAST);
        Self { is_short: timeouts.contains_key(&git.own), ..Self::new(git, TO_READ) }
    }

    /// The limit is for each command, since a restore may need any number of them.
    pub fn to_write(git: &GitDirs) -> Self {
        Self { is_counting: Cell::new(false), ..Self::new(git, TO_WRITE) }
    }

    /// For a last try, after git has had its time.
    pub fn short(git: &GitDirs) -> Self {
        Self { is_short: true, ..Self::new(git, TO_READ) }
    }

    fn new(git: &GitDirs, total: Duration) -> Self {
        Self {
            git_dir: git.own.clone(),
            total,
            left: Cell::new(total),
            is_short: false,
            is_counting: Cell::new(true),
            has_run_out: Cell::new(false),
        }
    }

    /// Waits for git's next answer. None if there will be no more.
    pub fn wait_for<T>(&self, answers: &Receiver<T>) -> Result<Option<T>> {
        self.check()?;
        let left = self.left.get();
        let began = Instant::now();
        let answer = answers.recv_timeout(if self.is_short { left.min(SHORT_WAIT) } else { left });
        if self.is_counting.get() {
            self.left.set(left.saturating_sub(began.elapsed()));
        }
        if matches!(answer, Err(RecvTimeoutError::Timeout)) {
            self.has_run_out.set(true);
            if !self.is_short {
                TIMEOUTS.lock().insert(self.git_dir.clone(), Instant::now());
            }
        }
        self.check().map(|()| answer.ok())
    }

    /// Copying blobs takes as long as their size needs, provided that git keeps delivering.
    pub fn while_copying<T>(&self, copy: impl FnOnce() -> T) -> T {
        let was_counting = self.is_counting.replace(false);
        let outcome = copy();
        self.is_counting.set(was_counting);
        outcome
    }

    pub fn has_run_out(&self) -> bool {
        self.has_run_out.get()
    }

    pub fn check(&self) -> Result<()> {
        if !self.has_run_out() {
            return Ok(());
        }
        Err(Error::GitTimedOut { limit: self.total })
    }

    /// Git has answered everything, so the next job gets a whole allowance.
    pub fn note_recovery(&self) {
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
        let dir = PathBuf::from("/allowance-test");
        let git = GitDirs { worktree: dir.clone(), own: dir.clone(), common: dir };
        let (sender, answers) = channel();
        assert!(!Allowance::to_read(&git).is_short);
        assert!(Allowance::new(&git, Duration::ZERO).wait_for(&answers).is_err());

        let next = Allowance::to_read(&git);
        assert!(next.is_short);
        sender.send(1).unwrap();
        assert_eq!(next.wait_for(&answers).unwrap(), Some(1));
        next.note_recovery();
        assert!(!Allowance::to_read(&git).is_short);
    }
}
