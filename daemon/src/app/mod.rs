//! Starts the daemon, runs its background tasks, and stops it.

mod features;
mod logging;
mod poll;
mod scheduler;
mod shutdown;
mod startup;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use std::time::Duration;

use ckpt_api::{Dirs, Place, Salvaged, WatchRequest, text};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{JoinSet, spawn_blocking};

use crate::error::{Error, IoContext, Result};
use crate::repos::{Daemon, WatchCause, save};
use crate::{process, server, wire};

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Directories to start watching.
    pub watch: Vec<PathBuf>,
    /// Leave the caller's session, and log to the file only.
    pub detached: bool,
}

/// Runs the daemon until it is told to stop.
pub fn run(options: Options) -> ckpt_api::Result<()> {
    if options.detached {
        // It fails only in a process group leader, which then stays in its session.
        let _ = rustix::process::setsid();
    }
    process::keep_heaps_small();
    let dirs = Dirs::from_env()?;
    refuse_sudo(&dirs, &options.watch)?;
    ckpt_api::create_private_dir(&dirs.state)?;
    let _lock = if is_service() { take_over(&dirs)? } else { process::lock(&dirs)? };
    logging::start(dirs.log(), !options.detached);
    process::never_download_files();
    process::raise_open_file_limit();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_stack_size(ckpt_core::STACK_SIZE)
        .enable_all()
        .build()
        .map_err(Error::internal)?;
    let outcome = runtime.block_on(serve_until_stopped(dirs, options.watch));
    runtime.shutdown_background();
    Ok(outcome?)
}

/// Whether systemd or launchd has started this process as ckpt's service.
fn is_service() -> bool {
    std::env::var_os("NOTIFY_SOCKET").is_some()
        || std::env::var_os("XPC_SERVICE_NAME").is_some_and(|name| name == "dev.ckpt.ckptd")
}

/// Takes the store's lock from a daemon that a command started outside any login, as from cron.
fn take_over(dirs: &Dirs) -> Result<File> {
    process::lock(dirs).or_else(|_| {
        ckpt_client::Client::new(dirs.clone())?.stop_daemon()?;
        process::lock(dirs)
    })
}

/// Refuses to run as root for another user's directories: those to watch, or else the current one.
fn refuse_sudo(dirs: &Dirs, watch: &[PathBuf]) -> Result<()> {
    let here = [PathBuf::from(".")];
    let given = if watch.is_empty() { &here } else { watch };
    // One that cannot be found is reported when its watch begins.
    let found: Vec<PathBuf> = given.iter().filter_map(|dir| dir.canonicalize().ok()).collect();
    let found: Vec<&Path> = found.iter().map(PathBuf::as_path).collect();
    Ok(ckpt_api::refuse_root_for_another_user(dirs, &found)?)
}

/// Copies what can be read of a damaged store into a new one. No daemon may be running.
pub fn salvage() -> ckpt_api::Result<Salvaged> {
    let dirs = Dirs::from_env()?;
    ckpt_api::refuse_root_for_another_user(&dirs, &[])?;
    let _lock = process::lock(&dirs)?;
    Ok(wire::salvaged(ckpt_core::store::salvage(&dirs.store()).map_err(Error::from)?))
}

async fn serve_until_stopped(dirs: Dirs, watch: Vec<PathBuf>) -> Result<()> {
    let listen = |kind| signal(kind).map_err(Error::internal);
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut hangup = listen(SignalKind::hangup())?;
    let socket = dirs.socket();
    let daemon = spawn_blocking(|| startup::start(dirs)).await.map_err(Error::internal)??;
    let listener = server::bind(&socket)?;
    let starting = daemon.clone();
    let started =
        spawn_blocking(move || watch.iter().try_for_each(|dir| begin_watching(&starting, dir)));
    let mut outcome = started.await.map_err(Error::internal)?;

    let mut serving = JoinSet::new();
    let mut background = JoinSet::new();
    if outcome.is_ok() {
        tracing::info!("ckptd {} is listening on {}", ckpt_api::VERSION, socket.display());
        let _ = sd_notify::notify(&[NotifyState::Ready]);
        serving.spawn(with_panic_point("server", server::serve(daemon.clone(), listener)));
        let polling = daemon.clone();
        let poll = async { drop(spawn_blocking(move || poll::run(&polling)).await) };
        background.spawn(with_panic_point("poll", poll));
        if let Some(period) = sd_notify::watchdog_enabled() {
            background.spawn(feed_watchdog(period));
        }
        let has_task_ended = tokio::select! {
            _ = terminate.recv() => false,
            _ = interrupt.recv() => false,
            _ = hangup.recv() => false,
            () = daemon.stop.requested() => false,
            _ = serving.join_next() => true,
            _ = background.join_next() => true,
        };
        if has_task_ended && !daemon.stop.is_requested() {
            // The service manager restarts a daemon that fails. The panic hook has logged the cause.
            let error = Error::internal("a task that the daemon needs has died");
            tracing::error!("{error}");
            outcome = Err(error);
            background.abort_all();
        }
        let _ = sd_notify::notify(&[NotifyState::Stopping]);
    }
    shutdown::shut_down(&daemon, serving).await;
    outcome.inspect(|()| tracing::info!("stopped"))
}

/// In a test build, `CKPT_TEST_PANIC_TASK=NAME` makes the task of that name panic.
async fn with_panic_point(name: &str, task: impl Future<Output = ()>) {
    if cfg!(feature = "test-hooks")
        && std::env::var("CKPT_TEST_PANIC_TASK").is_ok_and(|wanted| wanted == name)
    {
        panic!("a test ends the {name} task");
    }
    task.await;
}

/// Registers a directory at once, so that a wrong path ends the daemon with an error, and captures it in the background.
fn begin_watching(daemon: &Arc<Daemon>, dir: &PathBuf) -> Result<()> {
    let place = Place::at(&dir.canonicalize().cannot("watch", dir)?);
    daemon.start_watching(&place, WatchCause::Watch { force: false })?;
    let daemon = daemon.clone();
    process::spawn("watch", move || {
        match save::watch(&daemon, WatchRequest { place, force: false }) {
            Ok(reply) => {
                let files = text::count(reply.checkpoint.files, "file");
                tracing::info!("watching {} ({files})", reply.repo.root);
            }
            Err(error) => tracing::warn!("{error}"),
        }
    });
    Ok(())
}

/// Runs on the thread that serves the socket, so that systemd restarts a daemon that no longer answers.
async fn feed_watchdog(period: Duration) {
    loop {
        let _ = sd_notify::notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(period / 2).await;
    }
}
