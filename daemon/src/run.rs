//! The daemon's life, from taking the lock to a clean stop.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ckpt_api::{Dirs, Error, IoContext, Place, Result, Salvaged, WatchRequest, text};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;

use crate::daemon::Daemon;
use crate::repo::Start;
use crate::store::Store;
use crate::{log, process, requests, server};

/// How long the last checkpoints may take before scans are cut short. A restore always finishes.
const WIND_DOWN: Duration = Duration::from_secs(5);

const REST: Duration = Duration::from_secs(2);
const MAIL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Directories to start watching.
    pub watch: Vec<PathBuf>,
    /// Leave the caller's session, and log to the file only. It closes every
    /// inherited file, so [`run`] must then be the first thing that the process does.
    pub detached: bool,
}

/// Runs the daemon until it is told to stop.
pub fn run(options: Options) -> Result<()> {
    if options.detached {
        process::detach();
    }
    process::keep_heaps_small();
    let dirs = Dirs::from_env()?;
    ckpt_api::create_private_dir(&dirs.state)?;
    let _lock = process::lock(&dirs)?;
    log::start(dirs.log(), !options.detached);
    process::raise_open_file_limit();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime
        .worker_threads(1)
        .thread_stack_size(crate::STACK_SIZE)
        .enable_all()
        .build()
        .map_err(Error::internal)?;
    let outcome = runtime.block_on(live(dirs, options.watch));
    runtime.shutdown_background();
    outcome
}

/// Copies what can be read of a damaged store into a new one. No daemon may be running.
pub fn salvage() -> Result<Salvaged> {
    let dirs = Dirs::from_env()?;
    let _lock = process::lock(&dirs)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(Error::internal)?.block_on(crate::store::salvage(&dirs.store()))
}

async fn live(dirs: Dirs, watch: Vec<PathBuf>) -> Result<()> {
    let listen = |kind| signal(kind).map_err(Error::internal);
    let (mut terminate, mut interrupt, mut hangup) = (
        listen(SignalKind::terminate())?,
        listen(SignalKind::interrupt())?,
        listen(SignalKind::hangup())?,
    );
    let (store, socket) = (Store::open(&dirs.store()).await?, dirs.socket());
    let daemon = spawn_blocking(|| Daemon::start(dirs, store)).await.map_err(Error::internal)??;
    let (starting, listener) = (daemon.clone(), server::bind(&socket)?);
    let started =
        spawn_blocking(move || watch.iter().try_for_each(|dir| begin_watching(&starting, dir)));
    let outcome = started.await.map_err(Error::internal)?;

    if outcome.is_ok() {
        tracing::info!("ckptd {} is listening on {}", ckpt_api::VERSION, socket.display());
        let _ = sd_notify::notify(&[NotifyState::Ready]);
        tokio::spawn(feed_watchdog());
        tokio::spawn(look_for_mail(daemon.clone()));
        tokio::spawn(shrink_at_rest(daemon.clone()));
        let serving = tokio::spawn(server::serve(daemon.clone(), listener));
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
            () = daemon.stop.requested() => {}
        }
        daemon.stop.request();
        let _ = sd_notify::notify(&[NotifyState::Stopping]);
        let _ = serving.await;
    }
    daemon.stop.request();
    let _ = std::fs::remove_file(&socket);
    let impatient = daemon.clone();
    tokio::spawn(async move {
        tokio::time::sleep(WIND_DOWN).await;
        impatient.stop.cut_short();
    });
    spawn_blocking(move || daemon.wind_down()).await.map_err(Error::internal)?;
    outcome.inspect(|()| tracing::info!("stopped"))
}

/// Registers a directory at once, so that a slip ends the daemon with an error, and captures it in the background.
fn begin_watching(daemon: &Arc<Daemon>, dir: &PathBuf) -> Result<()> {
    let place = Place::at(&dir.canonicalize().cannot("watch", dir)?);
    daemon.start_watching(&place, Start::Watch { force: false })?;
    let daemon = daemon.clone();
    process::spawn("watch", move || {
        match requests::save::watch(&daemon, WatchRequest { place, force: false }) {
            Ok(reply) => tracing::info!(
                "watching {} ({})",
                reply.repo.root,
                text::count(reply.checkpoint.files, "file")
            ),
            Err(error) => tracing::warn!("{error}"),
        }
    });
    Ok(())
}

/// Runs on the thread that serves the socket, so that systemd restarts a daemon that no longer answers.
async fn feed_watchdog() {
    let Some(period) = sd_notify::watchdog_enabled() else { return };
    loop {
        let _ = sd_notify::notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(period / 2).await;
    }
}

/// Hands back what walks and reads of git's index have freed, once scans pause.
async fn shrink_at_rest(daemon: Arc<Daemon>) {
    let (mut seen, mut shrunk_at) = (0, 0);
    loop {
        tokio::time::sleep(REST).await;
        let scans = daemon.scans.load(Ordering::Relaxed);
        if std::mem::replace(&mut seen, scans) == scans && shrunk_at != scans {
            shrunk_at = scans;
            let _ = spawn_blocking(process::release_memory).await;
        }
    }
}

/// Picks up what others leave in files: the ends of sessions, and notes. Those may
/// lie in ignored directories or outside any repo, where nothing is watched.
async fn look_for_mail(daemon: Arc<Daemon>) {
    while !daemon.stop.is_requested() {
        let daemon = daemon.clone();
        let collect = move || {
            requests::sessions::drain_spool(&daemon);
            for error in daemon
                .registry
                .all()
                .iter()
                .filter_map(|repo| repo.import_notes_if_free(&daemon).err())
            {
                tracing::warn!("cannot import a note: {error}");
            }
        };
        let _ = spawn_blocking(collect).await;
        tokio::time::sleep(MAIL_INTERVAL).await;
    }
}
