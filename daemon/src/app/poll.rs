//! Looks for what no watcher reports: spooled hook events, note files, new worktrees and repos that
//! are back. It is nearly all that an idle daemon does, so it must cost little however many repos
//! there are.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, TryRecvError, channel};
use std::time::{Duration, Instant};

use ckpt_api::RepoState;

use crate::repos::{Daemon, Repo, new_worktrees};
use crate::sessions::spool;
use crate::{notes, process};

const INTERVAL: Duration = Duration::from_secs(2);
/// A job that takes longer goes on in the background, so that a stuck repo holds up no other.
const MAX_WAIT: Duration = Duration::from_millis(500);
/// A repo is looked at in every round for this long after an event. The others take turns.
const ACTIVE_TIME: Duration = Duration::from_secs(20);
/// For each this many repos, a look at quiet or missing ones is put off by one more interval.
const REPOS_PER_INTERVAL: usize = 50;

#[derive(Default)]
struct Poll {
    jobs: Jobs,
    round: usize,
    missing_checked_at: Option<Instant>,
    needs_announcement: bool,
    scans_at_last_round: u64,
    scans_at_last_release: u64,
}

/// Returns when the daemon stops.
pub fn run(daemon: &Arc<Daemon>) {
    let mut poll = Poll { needs_announcement: true, ..Poll::default() };
    while !daemon.stop.is_requested() {
        let repos = daemon.registry.all();
        poll.handle_spool(daemon);
        poll.look_into_repos(daemon, &repos);
        poll.look_for_missing_repos(daemon, &repos);
        poll.announce_changed_repos(daemon, &repos);
        poll.release_memory_if_idle(daemon);
        poll.round += 1;
        std::thread::sleep(INTERVAL);
    }
}

impl Poll {
    fn handle_spool(&mut self, daemon: &Arc<Daemon>) {
        for spooled in spool::read(&daemon.dirs.spool()) {
            let daemon = daemon.clone();
            self.jobs.run(Job::Spool(spooled.directory()), move || spooled.handle(&daemon));
        }
    }

    fn look_into_repos(&mut self, daemon: &Arc<Daemon>, repos: &[Arc<Repo>]) {
        let watched: Vec<_> = repos.iter().filter(|it| it.state() == RepoState::Watched).collect();
        let rounds_per_turn = 1 + repos.len() / REPOS_PER_INTERVAL;
        for (n, &repo) in watched.iter().enumerate() {
            let has_its_turn =
                n * rounds_per_turn == self.round % (watched.len() * rounds_per_turn);
            if !has_its_turn && !repo.event_queue.has_had_event_within(ACTIVE_TIME) {
                continue;
            }
            let (daemon, repo) = (daemon.clone(), repo.clone());
            self.jobs.run(Job::Repo(repo.id.0.clone()), move || {
                new_worktrees::watch_new(&daemon, &repo);
                if let Err(error) = notes::import_if_idle(&daemon, &repo) {
                    tracing::warn!("cannot import a note: {error}");
                }
            });
        }
    }

    fn look_for_missing_repos(&mut self, daemon: &Daemon, repos: &[Arc<Repo>]) {
        let is_missing = |repo: &&Arc<Repo>| repo.state() == RepoState::Missing;
        let missing: Vec<Arc<Repo>> = repos.iter().filter(is_missing).cloned().collect();
        let intervals = 1 + (missing.len() / REPOS_PER_INTERVAL) as u32;
        let is_too_soon =
            |at: Instant| at.elapsed() < daemon.settings().config.capture.poll_interval * intervals;
        if missing.is_empty() || self.missing_checked_at.is_some_and(is_too_soon) {
            return;
        }
        self.missing_checked_at = Some(Instant::now());
        self.jobs.run(Job::Missing, move || {
            for repo in missing.iter().filter(|repo| repo.root().symlink_metadata().is_ok()) {
                repo.wake_scheduler();
            }
        });
    }

    fn announce_changed_repos(&mut self, daemon: &Daemon, repos: &[Arc<Repo>]) {
        for repo in repos {
            self.needs_announcement |= repo.take_row_changed();
        }
        // After a failure, such as a full disk, the next round tries again.
        self.needs_announcement = self.needs_announcement && !daemon.update_watched_roots();
    }

    /// Once scans pause, returns the memory that they have freed to the system.
    fn release_memory_if_idle(&mut self, daemon: &Daemon) {
        let scans = daemon.scans.load(Relaxed);
        let is_idle = std::mem::replace(&mut self.scans_at_last_round, scans) == scans;
        if is_idle && std::mem::replace(&mut self.scans_at_last_release, scans) != scans {
            process::release_memory();
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Job {
    /// A hook from this directory.
    Spool(String),
    /// The repo with this id.
    Repo(String),
    Missing,
}

/// The jobs that went on in the background. A job's channel closes when it ends.
#[derive(Default)]
struct Jobs(HashMap<Job, Receiver<()>>);

impl Jobs {
    /// Runs a job, unless an earlier one of the same kind has not ended. The panic hook logs a job
    /// that panics, and a later round tries again.
    fn run(&mut self, job: Job, work: impl FnOnce() + Send + 'static) {
        self.0.retain(|_, ended| ended.try_recv() == Err(TryRecvError::Empty));
        if self.0.contains_key(&job) {
            return;
        }
        let (running, ended) = channel();
        process::spawn("poll", move || {
            work();
            drop(running);
        });
        if ended.recv_timeout(MAX_WAIT) == Err(RecvTimeoutError::Timeout) {
            self.0.insert(job, ended);
        }
    }
}
