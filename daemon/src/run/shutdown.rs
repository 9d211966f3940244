//! The steps of a stop. Each has a time limit, so that a repo that is stuck cannot keep the daemon alive.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::daemon::Daemon;
use crate::process;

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
        daemon.wind_down();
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
        let progress: Vec<_> = repos.iter().map(|repo| repo.progress.to_wire()).collect();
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
