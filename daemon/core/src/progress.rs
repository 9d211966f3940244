//! How far a repo's current job has come, in a form that can be read without the repo's lock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

#[derive(Default)]
pub struct Progress {
    job: Mutex<Option<JobStatus>>,
    /// Kept outside `job`, so that the threads of a scan advance it without a lock.
    done: AtomicU64,
    files_read: AtomicU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobStatus {
    pub activity: &'static str,
    pub done: u64,
    pub total: Option<u64>,
}

/// Ends the job when dropped.
pub struct Job<'a>(&'a Progress);

impl Progress {
    pub(crate) fn start(&self, activity: &'static str, total: Option<u64>) -> Job<'_> {
        self.done.store(0, Relaxed);
        *self.job.lock() = Some(JobStatus { activity, done: 0, total });
        Job(self)
    }

    pub(crate) fn advance(&self, by: usize) {
        self.done.fetch_add(by as u64, Relaxed);
    }

    pub(crate) fn count_read(&self) {
        self.files_read.fetch_add(1, Relaxed);
    }

    pub fn files_read(&self) -> u64 {
        self.files_read.load(Relaxed)
    }

    /// None while no job runs.
    pub fn current(&self) -> Option<JobStatus> {
        let job = (*self.job.lock())?;
        Some(JobStatus { done: self.done.load(Relaxed), ..job })
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        *self.0.job.lock() = None;
    }
}
