//! The steps of a stop. Each has a time limit, so that a repo that is stuck cannot keep the daemon alive.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ckpt_core::fs::timestamps::CLOCK_TICK;
use ckpt_core::history::Label;
use ckpt_core::model::Origin;
use ckpt_core::working_copy::Depth;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::error::Result;
use crate::repos::reservations::work_tree_holder;
use crate::repos::{Daemon, Repo};
use crate::{process, test_runs};

/// How long requests under way get before the last checkpoints begin.
const REQUESTS_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a request that writes files may go without progress.
const RESTORE_STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the last checkpoints get before scans are cancelled. A git that hangs takes 10 s of it.
const FINAL_SAVE_TIMEOUT: Duration = Duration::from_secs(12);
/// How long they may then go without progress. One may be putting a bisect's work tree back.
const FINAL_STALL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long new commits get to be copied. The next start copies those that were not.
const COMMITS_TIMEOUT: Duration = Duration::from_secs(3);
const REPLIES_TIMEOUT: Duration = Duration::from_secs(2);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// Stops a daemon. `server` holds the task that serves the socket, unless that has ended.
pub async fn shut_down(daemon: &Arc<Daemon>, mut server: JoinSet<()>) {
    let last_steps = FINAL_SAVE_TIMEOUT + FINAL_STALL_TIMEOUT + REPLIES_TIMEOUT;
    let deadline = Instant::now() + ckpt_api::MAX_STOP_TIME - last_steps;
    daemon.stop.request();
    let _ = timeout(REQUESTS_TIMEOUT, server.join_next()).await;
    let _ = std::fs::remove_file(daemon.dirs.socket());

    // This starts before restores have ended, so that the other repos do not wait for them.
    daemon.stop.begin_final_save();
    let mut saved = spawn_final_save(daemon);
    let restores = daemon.stop.delays_ended();
    if !wait_unless_stalled(daemon, restores, RESTORE_STALL_TIMEOUT, deadline).await {
        tracing::warn!("stopping although a request is still writing files");
    }

    let is_in_time = timeout(FINAL_SAVE_TIMEOUT, &mut saved).await.is_ok();
    daemon.stop.cancellation.cancel();
    if !is_in_time && !wait_unless_stalled(daemon, saved, FINAL_STALL_TIMEOUT, deadline).await {
        tracing::warn!("stopping although a repo is stuck and has no last checkpoint");
    }
    let _ = timeout(REPLIES_TIMEOUT, server.join_next()).await;
}

/// On a thread of its own, since requests that are stuck may hold all of tokio's.
fn spawn_final_save(daemon: &Arc<Daemon>) -> oneshot::Receiver<()> {
    let (done, saved) = oneshot::channel();
    let daemon = daemon.clone();
    process::spawn("final-save", move || {
        save_all_repos(&daemon);
        let _ = done.send(());
    });
    saved
}

/// Waits for `job` until `deadline`, or until no repo has made progress for `max_stall`.
/// Returns whether the job ended.
async fn wait_unless_stalled(
    daemon: &Daemon,
    job: impl Future,
    max_stall: Duration,
    deadline: Instant,
) -> bool {
    let mut job = std::pin::pin!(job);
    let mut last_progress = Vec::new();
    let mut last_change = Instant::now();
    while timeout(PROGRESS_INTERVAL, &mut job).await.is_err() {
        let repos = daemon.registry.all();
        let progress: Vec<_> = repos.iter().map(|repo| repo.progress.current()).collect();
        if progress != last_progress {
            last_progress = progress;
            last_change = Instant::now();
        }
        if last_change.elapsed() >= max_stall || Instant::now() >= deadline {
            return false;
        }
    }
    true
}

fn save_all_repos(daemon: &Arc<Daemon>) {
    // A file that is read any sooner after a write would be read again at the next start.
    std::thread::sleep(CLOCK_TICK);
    // In parallel, so that a stuck repo does not use up the time of the others.
    let for_threads = daemon.clone();
    process::run_in_parallel("final-save", daemon.registry.all(), Duration::MAX, move |repo| {
        if let Err(error) = save_repo(&for_threads, &repo) {
            tracing::warn!("no last checkpoint in {}: {error}", repo.root().display());
        }
    });
    crate::transcripts::copy_waiting(daemon);
    if let Err(error) = daemon.store.flush_log() {
        tracing::warn!("{error}");
    }
}

/// Saves the edits that have not settled yet, and the stat cache.
fn save_repo(daemon: &Arc<Daemon>, repo: &Arc<Repo>) -> Result<()> {
    if let Some(pid) = work_tree_holder(repo) {
        crate::bisect::finish(daemon, repo, pid)?;
    }
    let mut locked = repo.lock(daemon)?;
    if locked.last_capture().is_some() && repo.is_watched() && locked.open_root()?.is_some() {
        locked.working_copy_mut().mark_racy_files_dirty();
        locked.checkpoint(Label::auto(Origin::Shutdown), Depth::Changes)?;
        test_runs::read_new_reports(&mut locked)?;
        test_runs::record_reported_run(&mut locked)?;
    }
    drop(locked);
    daemon.wait_for_new_commits(repo, COMMITS_TIMEOUT);
    repo.save_stat_cache(&daemon.store)
}
