//! Each watched repo's thread, which makes the checkpoints that nobody asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ckpt_api::{Code, Kind, Result, WatchMode};

use super::{Depth, Label, Repo, Work};
use crate::daemon::Daemon;
use crate::disk::Folder;
use crate::restore::apply::remove_temporaries;
use crate::store::Filter;
use crate::triggers::Edits;
use crate::{clock, process};

const LONG_SLEEP: Duration = Duration::from_secs(3600);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
const WHILE_GIT_IS_BUSY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Task {
    /// The first capture since the daemon, the watch or the settings began.
    Begin,
    Settle,
    Rescan,
    EndSession,
}

pub(super) fn start(daemon: &Arc<Daemon>, repo: &Arc<Repo>) {
    repo.timer.call_once(|| {
        let (daemon, repo) = (daemon.clone(), repo.clone());
        process::spawn("repo", move || run(&daemon, &repo));
    });
}

impl Repo {
    /// Picks a repo up when the daemon starts.
    pub fn resume(self: &Arc<Self>, daemon: &Arc<Daemon>) {
        if let Ok(Some(journal)) = daemon.store.unfinished_restore(&self.id) {
            tracing::warn!("a restore in {} was interrupted", self.root().display());
            self.health.lock().restore_interrupted = true;
            if let Ok(Some(root)) = Folder::open_root(&self.root()) {
                remove_temporaries(&root, &journal.steps, journal.nonce);
            }
        }
        // A session that was open when the daemon stopped still has to end.
        if let Ok(Some(last)) = daemon.store.newest(Filter::repo(&self.id))
            && last.kind != Kind::SessionEnd
            && last.parent.is_some()
            && last.details.step.files_changed > 0
        {
            let age = (clock::now() - last.created_at).to_std().unwrap_or_default();
            self.state.lock().active_until =
                Instant::now().checked_sub(age).or(Some(Instant::now()));
        }
        if self.is_watched() {
            start(daemon, self);
        }
    }

    /// Saves the edits that had not settled when the daemon was told to stop.
    pub fn wind_down(self: &Arc<Self>, daemon: &Arc<Daemon>) -> Result<()> {
        let mut work = self.work(daemon);
        if work.state.sight.live.is_some() && self.is_watched() && work.open_root()?.is_some() {
            work.checkpoint(Label::new(Kind::Auto, "shutdown"), Depth::Changes)?;
        }
        drop(work);
        self.save_stat_cache(daemon)
    }
}

fn run(daemon: &Arc<Daemon>, repo: &Arc<Repo>) {
    let mut retry = Duration::from_secs(1);
    while !daemon.stop.is_requested() {
        match tick(daemon, repo) {
            Ok(next) => {
                retry = Duration::from_secs(1);
                repo.inbox.sleep_until(next);
            }
            Err(error) if error.code == Code::Stopping => return,
            Err(error) => {
                tracing::warn!("no checkpoint in {}: {error}", repo.root().display());
                repo.health.lock().capture =
                    Some(error.within("automatic checkpoints are failing"));
                std::thread::sleep(retry);
                retry = (retry * 2).min(LONGEST_RETRY);
            }
        }
    }
}

/// Does what is due, and says when to look again.
fn tick(daemon: &Arc<Daemon>, repo: &Arc<Repo>) -> Result<Instant> {
    if repo.is_watched() {
        daemon.reconcile(repo)?;
    }
    let mut work = repo.work(daemon);
    let now = Instant::now();
    if !repo.is_watched() {
        return Ok(now + LONG_SLEEP);
    }
    if repo.row().missing_since.is_some() {
        work.state.sight.watcher = None;
        let health = &mut *repo.health.lock();
        (health.watcher, health.capture) = (None, None);
        return Ok(now + work.settings.config.capture.poll_interval);
    }
    let (due, task) = work.next_task(now);
    if due <= now {
        work.perform(task)?;
    }
    repo.health.lock().capture = None;
    let save_cache = work.stat_cache_is_far_behind();
    drop(work);
    if save_cache {
        repo.save_stat_cache(daemon)?;
    }
    if save_cache || due <= now {
        process::release_memory();
    }
    Ok(due)
}

impl Work<'_> {
    fn next_task(&self, now: Instant) -> (Instant, Task) {
        let (config, sight) = (&self.settings.config, &self.state.sight);
        let (Some(watcher), Some(live), Some((walked_at, took))) =
            (&sight.watcher, &sight.live, sight.last_walk)
        else {
            return (now, Task::Begin);
        };
        if !self.rules_are_current() {
            return (now, Task::Begin);
        }
        let settle = Edits::join(self.state.edits, self.repo.inbox.edits()).map(|edits| {
            let settled = edits.settled_at(&config.triggers);
            // Half a checkout is no state that anyone wants back.
            let git_is_busy = settled <= now && live.git().is_some_and(|git| git.dirs.is_busy());
            if git_is_busy {
                (now + WHILE_GIT_IS_BUSY).min(edits.overdue_at(&config.triggers))
            } else {
                settled
            }
        });
        let polls = watcher.mode() == WatchMode::Poll;
        let interval =
            if polls { config.capture.poll_interval } else { config.capture.rescan_interval };
        // However large the repo, walking takes at most a tenth of the time.
        let rescan = (walked_at + interval.max(took * 10), Task::Rescan);
        let idle = self
            .state
            .active_until
            .filter(|_| settle.is_none())
            .map(|last| last + config.triggers.session_idle);
        let others = [settle.map(|at| (at, Task::Settle)), idle.map(|at| (at, Task::EndSession))];
        others
            .into_iter()
            .flatten()
            .fold(rescan, |first, next| if next.0 < first.0 { next } else { first })
    }

    fn perform(&mut self, task: Task) -> Result<()> {
        let (label, depth) = match task {
            Task::Begin => (Label::new(Kind::Auto, "watch"), Depth::Changes),
            Task::Settle => (Label::new(Kind::Auto, "settle"), Depth::Changes),
            Task::Rescan => (Label::new(Kind::Auto, "rescan"), Depth::Walk),
            Task::EndSession => (Label::new(Kind::SessionEnd, "idle"), Depth::Changes),
        };
        self.checkpoint(label, depth)?;
        self.state.active_until.take_if(|_| task == Task::EndSession);
        Ok(())
    }
}
