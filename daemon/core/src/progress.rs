//! How far a repo's current job has come, readable while the job holds the repo.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ckpt_api::ProgressReply;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Progress {
    job: Mutex<Option<(&'static str, Option<u64>)>>,
    done: AtomicU64,
    files_read: AtomicU64,
}

/// Ends the job when dropped.
pub struct Job<'a>(&'a Progress);

impl Progress {
    pub fn start(&self, activity: &'static str, total: Option<u64>) -> Job<'_> {
        self.done.store(0, Relaxed);
        *self.job.lock() = Some((activity, total));
        Job(self)
    }

    pub fn advance(&self, by: usize) {
        self.done.fetch_add(by as u64, Relaxed);
    }

    pub fn count_read(&self) {
        self.files_read.fetch_add(1, Relaxed);
    }

    pub fn files_read(&self) -> u64 {
        self.files_read.load(Relaxed)
    }

    pub fn to_wire(&self) -> ProgressReply {
        self.job.lock().map_or_else(ProgressReply::default, |(activity, total)| ProgressReply {
            activity: Some(activity.into()),
            done: self.done.load(Relaxed),
            total,
        })
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        *self.0.job.lock() = None;
    }
}
