//! Polls for spooled hook events, note files and new worktrees. They may be in ignored directories or
//! outside any repo, where no watcher sees them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinHandle, spawn_blocking};

use crate::notes;
use crate::repos::{Daemon, new_worktrees};
use crate::sessions::spool;

const INTERVAL: Duration = Duration::from_secs(2);
/// A job that takes longer goes on in the background, so that a stuck repo holds up no other.
const MAX_WAIT: Duration = Duration::from_millis(500);

pub async fn poll(daemon: Arc<Daemon>) {
    let mut spool_jobs = Jobs::default();
    let mut repo_jobs = Jobs::default();
    while !daemon.stop.is_requested() {
        let dir = daemon.dirs.spool();
        // The panic hook logs a job that panics, and the next round tries again.
        for spooled in spawn_blocking(move || spool::read(&dir)).await.unwrap_or_default() {
            let daemon = daemon.clone();
            spool_jobs.run(spooled.directory(), move || spooled.handle(&daemon)).await;
        }
        for repo in daemon.registry.all().into_iter().filter(|repo| repo.is_watched()) {
            let daemon = daemon.clone();
            let id = repo.id.0.clone();
            let look = move || {
                new_worktrees::watch_new(&daemon, &repo);
                if let Err(error) = notes::import_if_idle(&daemon, &repo) {
                    tracing::warn!("cannot import a note: {error}");
                }
            };
            repo_jobs.run(id, look).await;
        }
        let shared = daemon.clone();
        let _ = spawn_blocking(move || shared.update_watched_roots()).await;
        tokio::time::sleep(INTERVAL).await;
    }
}

/// The jobs that went on in the background, by key.
#[derive(Default)]
struct Jobs(HashMap<String, JoinHandle<()>>);

impl Jobs {
    /// Runs a job, unless an earlier one with this key has not ended.
    async fn run(&mut self, key: String, job: impl FnOnce() + Send + 'static) {
        self.0.retain(|_, job| !job.is_finished());
        if self.0.contains_key(&key) {
            return;
        }
        let mut job = spawn_blocking(job);
        if tokio::time::timeout(MAX_WAIT, &mut job).await.is_err() {
            self.0.insert(key, job);
        }
    }
}
