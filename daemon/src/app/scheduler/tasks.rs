//! What a repo does by itself, and when.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ckpt_api::{WatchMode, is_alive};
use ckpt_core::history::Label;
use ckpt_core::model::Origin;
use ckpt_core::test_hooks;
use ckpt_core::working_copy::{Depth, is_command_running};

use crate::error::Result;
use crate::repos::reservations::work_tree_holder;
use crate::repos::{Daemon, LockedRepo, Repo};
use crate::{process, sessions, terminals, test_runs};

/// For a repo that has nothing to do until something wakes it.
const LONG_SLEEP: Duration = Duration::from_secs(3600);
const GIT_BUSY_RETRY: Duration = Duration::from_millis(100);
/// How often to check that the processes of sessions, test runs and bisects still exist.
const LIVENESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum Task {
    /// The first scan since the daemon or the watch began, or the settings changed.
    FirstScan,
    SaveSettledEdits,
    Rescan,
    ReadReports,
    RecordReportedRun,
    EndDeadSessions,
    /// A bisect's process died while it had an old state in the work tree.
    EndDeadBisect,
    EndIdleSessions,
}

/// Runs the task that is due, if there is one, and returns when to look again.
pub fn tick(daemon: &Arc<Daemon>, repo: &Arc<Repo>) -> Result<Instant> {
    if repo.is_watched() {
        daemon.reconcile(repo)?;
    }
    if let Some(pid) = work_tree_holder(repo)
        && !is_alive(pid)
    {
        crate::bisect::finish(daemon, repo, pid)?;
    }
    let mut locked = repo.lock(daemon)?;
    test_hooks::panic_point("timer");
    let now = Instant::now();
    if !repo.is_watched() {
        return Ok(now + LONG_SLEEP);
    }
    if repo.row().missing_since.is_some() {
        locked.working_copy_mut().stop_watcher();
        let mut health = repo.health.lock();
        health.watcher = None;
        health.capture = None;
        // The poll wakes it when its directory is back.
        return Ok(now + LONG_SLEEP);
    }
    locked.ensure_startup_checkpoint()?;
    let (due, task) = next_task(&locked, now);
    if due <= now {
        perform(&mut locked, task)?;
    }
    repo.health.lock().capture = None;
    let should_save_cache = locked.working_copy().stat_cache_is_far_behind();
    drop(locked);
    if should_save_cache {
        repo.save_stat_cache(&daemon.store)?;
    }
    if should_save_cache || due <= now {
        process::release_memory();
    }
    Ok(due)
}

/// The task that is due first, and when.
fn next_task(repo: &LockedRepo<'_>, now: Instant) -> (Instant, Task) {
    let Some(rescan) = rescan_time(repo) else { return (now, Task::FirstScan) };
    let next_check = now + LIVENESS_INTERVAL;
    let check_time = |pid| if is_alive(pid) { next_check } else { now };
    let session_pids = sessions::open_sessions(repo).filter_map(|session| session.row.pid);
    let expects_status = sessions::is_running_tests(repo) || terminals::is_running_tests(repo);
    let record_run = test_runs::record_time(repo, expects_status, next_check);
    // Of two tasks that are due at the same time, the one listed first wins.
    let others = [
        (test_runs::read_time(repo), Task::ReadReports),
        (settle_time(repo, now), Task::SaveSettledEdits),
        (record_run, Task::RecordReportedRun),
        (session_pids.map(check_time).min(), Task::EndDeadSessions),
        (work_tree_holder(repo.repo).map(check_time), Task::EndDeadBisect),
        (sessions::idle_time(repo), Task::EndIdleSessions),
    ];
    let mut first = (rescan, Task::Rescan);
    for (due, task) in others {
        if let Some(due) = due
            && due < first.0
        {
            first = (due, task);
        }
    }
    first
}

/// None if the repo has not been scanned with the current settings.
fn rescan_time(repo: &LockedRepo<'_>) -> Option<Instant> {
    let working_copy = repo.working_copy();
    if working_copy.last_capture().is_none() || working_copy.rules_changed() {
        return None;
    }
    let settings = &repo.settings.config.capture;
    let polls = working_copy.watcher()?.mode() == WatchMode::Poll;
    let interval = if polls { settings.poll_interval } else { settings.rescan_interval };
    let (walked_at, took) = working_copy.last_walk()?;
    // However large the repo, walking takes at most a tenth of the time.
    Some(walked_at + interval.max(took * 10))
}

fn settle_time(repo: &LockedRepo<'_>, now: Instant) -> Option<Instant> {
    let triggers = &repo.settings.config.triggers;
    let scanned = repo.working_copy().unsaved_edits();
    let edits = repo.repo.event_queue.edits_to_settle(scanned, triggers)?;
    let git = repo.last_capture()?.git();
    // A rebase moves HEAD at each step, and `rm -rf` deletes refs long before it is done.
    let ends_git_command = repo.repo.event_queue.has_git_change()
        && !git.is_some_and(|git| git.dirs.is_rebasing() || !git.dirs.is_whole());
    let settled = if ends_git_command {
        edits.settled_after_git_at(triggers)
    } else {
        edits.settled_at(triggers)
    };
    // Nobody wants half a checkout back, so wait for git.
    if settled <= now && git.is_some_and(|git| git.dirs.is_busy()) {
        return Some((now + GIT_BUSY_RETRY).min(edits.overdue_at(triggers)));
    }
    Some(settled)
}

fn perform(repo: &mut LockedRepo<'_>, task: Task) -> Result<()> {
    match task {
        Task::FirstScan => save(repo, Origin::Watch, Depth::Changes),
        Task::SaveSettledEdits => save(repo, Origin::Settle, Depth::Quick),
        Task::Rescan => save(repo, Origin::Rescan, Depth::Walk),
        Task::ReadReports => {
            repo.repo.event_queue.clear_observed_activity();
            repo.refresh(Depth::Quick)?;
            test_runs::read_new_reports(repo)
        }
        Task::RecordReportedRun => test_runs::record_reported_run(repo),
        Task::EndDeadSessions => sessions::end_dead(repo),
        // The next tick does it, because the history must be locked before the repo.
        Task::EndDeadBisect => Ok(()),
        Task::EndIdleSessions => sessions::end_idle(repo),
    }
}

fn save(repo: &mut LockedRepo<'_>, origin: Origin, depth: Depth) -> Result<()> {
    let committed = repo.checkpoint(Label::auto(origin), depth)?;
    if committed.transition.is_some_and(|it| is_command_running(&repo.root, it.edits.first)) {
        repo.history_mut().command_is_still_running();
    }
    test_runs::read_new_reports(repo)
}
