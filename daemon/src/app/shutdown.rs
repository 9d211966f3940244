//! The steps of a stop. Each has a time limit, so that a repo that is stuck cannot keep the daemon alive.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ckpt_core::history::Label;
use ckpt_core::model::Origin;
use ckpt_core::working_copy::Depth;
use ckpt_core::working_copy::capture::CLOCK_TICK;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::error::Result;
use crate::repos::reservations::work_tree_holder;
use crate::repos::{Daemon, Repo};
use crate::{process, test_runs};

/// How long requests under way get before the last checkpoints begin.
const REQUESTS: Duration = Duration::from_secs(5);
/// How long a request that writes files may go without progress.
const STALLED_RESTORE: Duration = Duration::from_secs(60);
/// How long the last checkpoints get before scans are cut short. A git that hangs takes 10 s of it.
const LAST_CHECKPOINTS: Duration = Duration::from_secs(12);
/// How long the rest may then go without progress. It may be putting a bisect's work tree back.
const STALLED_WIND_DOWN: Duration = Duration::from_secs(5);
const LAST_REPLIES: Duration = Duration::from_secs(2);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// Stops a daemon. `server` holds the task that serves the socket, unless that has ended.
pub async fn shut_down(daemon: &Arc<Daemon>, mut server: JoinSet<()>) {
    let last_steps = LAST_CHECKPOINTS + STALLED_WIND_DOWN + LAST_REPLIES;
    let deadline = Instant::now() + ckpt_api::MAX_STOP_TIME - last_steps;
    daemon.stop.request();
    let _ = timeout(REQUESTS, server.join_next()).await;
    let _ = std::fs::remove_file(daemon.dirs.socket());

    // Not after the restores, so that the other repos' last checkpoints do not wait for them.
    daemon.stop.begin_wind_down();
    let mut wound_down = start_wind_down(daemon);
    if !wait_while_progressing(daemon, daemon.stop.delays_ended(), STALLED_RESTORE, deadline).await
    {
        tracing::warn!("stopping although a request is still writing files");
    }

    let is_in_time = timeout(LAST_CHECKPOINTS, &mut wound_down).await.is_ok();
    daemon.stop.cut_short();
    if !is_in_time && !wait_while_progressing(daemon, wound_down, STALLED_WIND_DOWN, deadline).await
    {
        tracing::warn!("stopping although a repo is stuck and has no last checkpoint");
    }
    let _ = timeout(LAST_REPLIES, server.join_next()).await;
}

/// On a thread of its own, since requests that are stuck may hold all of tokio's.
fn start_wind_down(daemon: &Arc<Daemon>) -> oneshot::Receiver<()> {
    let (done, wound_down) = oneshot::channel();
    let daemon = daemon.clone();
    process::spawn("wind-down", move || {
        save_all_repos(&daemon);
        let _ = done.send(());
    });
    wound_down
}

/// Waits for `job` until `deadline`, or until no repo has made progress for `patience`.
/// Returns whether the job ended.
async fn wait_while_progressing(
    daemon: &Daemon,
    job: impl Future,
    patience: Duration,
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
        if last_change.elapsed() >= patience || Instant::now() >= deadline {
            return false;
        }
    }
    true
}

fn save_all_repos(daemon: &Arc<Daemon>) {
    // A file that is read any sooner after a write would be read again at the next start.
    std::thread::sleep(CLOCK_TICK);
    // In parallel, so that a stuck repo does not use up the time of the others.
    let (running, all_ended) = std::sync::mpsc::channel::<()>();
    for repo in daemon.registry.all() {
        let daemon = daemon.clone();
        let running = running.clone();
        crate::process::spawn("wind-down", move || {
            if let Err(error) = save_repo(&daemon, &repo) {
                tracing::warn!("no last checkpoint in {}: {error}", repo.root().display());
            }
            drop(running);
        });
    }
    drop(running);
    // Nothing is ever sent, so this returns when the last sender has been dropped.
    let _ = all_ended.recv();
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
    if locked.live().is_some() && repo.is_watched() && locked.open_root()?.is_some() {
        locked.working_copy_mut().mark_racy_files_dirty();
        locked.checkpoint(Label::auto(Origin::Shutdown), Depth::Changes)?;
        test_runs::read_new_reports(&mut locked)?;
        test_runs::record_reported_run(&mut locked)?;
    }
    drop(locked);
    repo.save_stat_cache(&daemon.store)
}
