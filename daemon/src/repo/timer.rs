//! Each watched repo's thread, which makes the checkpoints that nobody asks for.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use ckpt_api::{Code, IoContext, Kind, Result, WatchMode, is_alive};

use super::sessions::Open;
use super::{Depth, Label, Repo, Work};
use crate::daemon::Daemon;
use crate::disk::Folder;
use crate::restore::apply::remove_temporaries;
use crate::store::Filter;
use crate::{clock, process};

const LONG_SLEEP: Duration = Duration::from_secs(3600);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
const WHILE_GIT_IS_BUSY: Duration = Duration::from_millis(100);

/// How often to see whether the processes of open sessions are still there.
const PULSE: Duration = Duration::from_secs(2);
/// Reports are read soon, while the tree is still the one that was tested.
const REPORT_QUIET: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Task {
    /// The first capture since the daemon, the watch or the settings began.
    Begin,
    Settle,
    Rescan,
    ReadReports,
    FileReports,
    /// Some session's process has died.
    Bereaved,
    /// A bisect has died with the work tree in its hands.
    PutBack,
    Idle,
}

pub(super) fn start(daemon: &Arc<Daemon>, repo: &Arc<Repo>) {
    repo.timer.call_once(|| {
        let (daemon, repo) = (daemon.clone(), repo.clone());
        process::keep_running("repo", move || run(&daemon, &repo));
    });
}

impl Repo {
    /// Picks a repo up when the daemon starts.
    pub fn resume(self: &Arc<Self>, daemon: &Arc<Daemon>) {
        if let Err(error) = self.resume_from_store(daemon) {
            let error = error.within("what was under way when the daemon stopped cannot be read");
            tracing::warn!("{}: {error}", self.root().display());
            self.health.lock().resume = Some(error);
        }
        if self.is_watched() {
            self.is_behind.store(true, SeqCst);
            start(daemon, self);
        }
    }

    fn resume_from_store(&self, daemon: &Daemon) -> Result<()> {
        let sessions = self.resume_sessions(daemon);
        let unfinished = daemon.store.unfinished_restore(&self.id);
        // Even a journal that cannot be read shows that a restore was begun.
        self.health.lock().restore_interrupted = !matches!(unfinished, Ok(None));
        if let Some(journal) = unfinished? {
            tracing::warn!("a restore in {} was interrupted", self.root().display());
            if let Some(root) = Folder::open_root(&self.root()).cannot("open", self.root())? {
                remove_temporaries(&root, &journal.steps, journal.nonce);
            }
        }
        sessions
    }

    fn resume_sessions(&self, daemon: &Daemon) -> Result<()> {
        // A session that was open when the daemon stopped still has to end.
        if let Some(last) = daemon.store.newest(Filter::repo(&self.id))?
            && last.kind != Kind::SessionEnd
            && last.parent.is_some()
            && last.details.step.files_changed > 0
        {
            self.state.lock().active_until = Some(moment_of(last.created_at));
        }
        for row in daemon.store.open_sessions(&self.id)? {
            let heard_at = moment_of(row.active_at);
            self.state.lock().sessions.0.insert(row.id.clone(), Open::new(row, heard_at));
        }
        Ok(())
    }

    /// Sees that the start-up checkpoint is made, so that "the newest" does not depend on who is
    /// quicker. The caller must not hold the repo's work.
    pub fn catch_up(self: &Arc<Self>, daemon: &Arc<Daemon>) {
        if self.is_behind.load(SeqCst) && self.is_watched() && self.row().missing_since.is_none() {
            // History stays readable where nothing can be saved. The timer reports why.
            let _ = self.work(daemon).and_then(|mut work| work.catch_up());
        }
    }

    /// Saves the edits that had not settled when the daemon was told to stop.
    pub fn wind_down(self: &Arc<Self>, daemon: &Arc<Daemon>) -> Result<()> {
        self.bisector().map(|pid| self.end_bisect(daemon, pid)).transpose()?;
        let mut work = self.work(daemon)?;
        if work.state.sight.live.is_some() && self.is_watched() && work.open_root()?.is_some() {
            work.doubt_racy_files();
            work.checkpoint(Label::new(Kind::Auto, "shutdown"), Depth::Changes)?;
            work.notice_reports()?;
            work.file_reported()?;
        }
        drop(work);
        self.save_stat_cache(daemon)
    }
}

fn moment_of(time: DateTime<Utc>) -> Instant {
    Instant::now()
        .checked_sub((clock::now() - time).to_std().unwrap_or_default())
        .unwrap_or_else(Instant::now)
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
    repo.bisector()
        .filter(|&pid| !is_alive(pid))
        .map(|pid| repo.end_bisect(daemon, pid))
        .transpose()?;
    let mut work = repo.work(daemon)?;
    crate::abort::panic_point("timer");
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
    work.catch_up()?;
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
    pub fn catch_up(&mut self) -> Result<()> {
        if !self.repo.is_behind.load(SeqCst) {
            return Ok(());
        }
        let outcome = self.perform(Task::Begin);
        self.repo.is_behind.store(false, SeqCst);
        outcome
    }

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
        let settle =
            self.repo.inbox.edits_to_settle(self.state.edits, &config.triggers).map(|edits| {
                let settled = edits.settled_at(&config.triggers);
                // Half a checkout is no state that anyone wants back.
                let git_is_busy =
                    settled <= now && live.git().is_some_and(|git| git.dirs.is_busy());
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
        let sessions = &self.state.sessions;
        let last_active =
            sessions.0.values().map(|open| open.heard_at).chain(self.state.active_until).max();
        let idle = last_active.map(|last| last + config.triggers.session_idle);
        let pulse = sessions
            .with_process()
            .map(|(_, pid)| if is_alive(pid) { now + PULSE } else { now })
            .min();
        let put_back =
            self.repo.bisector().map(|pid| if is_alive(pid) { now + PULSE } else { now });
        let read =
            self.repo.inbox.report_activity().map(|touched| {
                (touched.last + REPORT_QUIET).min(touched.first + 20 * REPORT_QUIET)
            });
        let file = self.state.desk.waiting_since().map(|since| {
            self.patience_with_reports().map_or(now + PULSE, |patience| since + patience)
        });
        let others = [
            (read, Task::ReadReports),
            (settle, Task::Settle),
            (file, Task::FileReports),
            (pulse, Task::Bereaved),
            (put_back, Task::PutBack),
            (idle, Task::Idle),
        ];
        let others = others.into_iter().filter_map(|(at, task)| Some((at?, task)));
        others.fold(rescan, |first, next| if next.0 < first.0 { next } else { first })
    }

    fn perform(&mut self, task: Task) -> Result<()> {
        let auto = |work: &mut Self, created_by, depth| {
            work.checkpoint(Label::new(Kind::Auto, created_by), depth)?;
            work.notice_reports()
        };
        match task {
            Task::Begin => auto(self, "watch", Depth::Changes),
            Task::Settle => auto(self, "settle", Depth::Quick),
            Task::Rescan => auto(self, "rescan", Depth::Walk),
            Task::ReadReports => {
                self.repo.inbox.clear_report_activity();
                self.refresh(Depth::Quick)?;
                self.notice_reports()
            }
            Task::FileReports => self.file_reported(),
            Task::Bereaved => {
                let dead = self.state.sessions.with_process().filter(|(_, pid)| !is_alive(*pid));
                let dead: Vec<String> = dead.map(|(id, _)| id.clone()).collect();
                dead.iter().try_for_each(|id| self.end_session(id, "exit").map(drop))
            }
            // The next tick does it, since it takes the lock on history first.
            Task::PutBack => Ok(()),
            Task::Idle => self.end_idle_sessions(),
        }
    }

    /// Only a stretch of work that changed something earns a checkpoint.
    fn end_idle_sessions(&mut self) -> Result<()> {
        let idle_since = self.state.active_until;
        self.checkpoint(Label::new(Kind::Auto, "idle"), Depth::Changes)?;
        if self.state.active_until != idle_since {
            return Ok(());
        }
        let had_edits = idle_since.is_some();
        let open: Vec<String> = self.state.sessions.0.keys().cloned().collect();
        if had_edits && open.is_empty() {
            self.checkpoint(Label::new(Kind::SessionEnd, "idle"), Depth::Changes)?;
        }
        for id in open {
            if had_edits {
                self.end_session(&id, "idle").map(drop)?
            } else {
                self.close_session(&id)?
            }
        }
        self.state.active_until = None;
        Ok(())
    }
}
