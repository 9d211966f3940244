//! The lock under which a repo's checkpoints are pinned, deleted and rewritten.

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use crate::model::RepoId;

/// Keep exactly one for each repo.
pub struct HistoryMutex {
    repo: RepoId,
    mutex: Mutex<()>,
}

/// The exclusive right to pin, delete and rewrite one repo's checkpoints. Adding one does not need it.
#[must_use]
pub struct HistoryLock<'a> {
    repo: &'a RepoId,
    _locked: MutexGuard<'a, ()>,
}

impl HistoryMutex {
    pub fn new(repo: RepoId) -> Self {
        Self { repo, mutex: Mutex::new(()) }
    }

    pub fn try_lock_for(&self, timeout: Duration) -> Option<HistoryLock<'_>> {
        Some(HistoryLock { repo: &self.repo, _locked: self.mutex.try_lock_for(timeout)? })
    }
}

impl HistoryLock<'_> {
    pub fn repo(&self) -> &RepoId {
        self.repo
    }
}
