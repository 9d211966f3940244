//! What every part of the running daemon shares.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use chrono::{DateTime, Utc};
use ckpt_api::config::{Config, Source};
use ckpt_api::{DaemonInfo, Dirs, Result, StreamEvent};
use parking_lot::Mutex;
use tokio::sync::broadcast;

use crate::janitor::Janitor;
use crate::repo::Registry;
use crate::settings::{ConfigFile, Loaded, Location};
use crate::stop::Stop;
use crate::store::Store;
use crate::{capture, clock, janitor, process};

/// How far a reader of the event stream may fall behind before it misses events.
const STREAM_BACKLOG: usize = 256;

pub struct Daemon {
    pub dirs: Dirs,
    pub store: Store,
    pub registry: Registry,
    pub janitor: Janitor,
    pub stop: Stop,
    pub events: broadcast::Sender<StreamEvent>,
    /// Grows with each scan of any repo.
    pub scans: AtomicU64,
    /// How many threads wait for a lock of any repo.
    pub waiting: AtomicUsize,
    config: Mutex<ConfigFile>,
    started_at: DateTime<Utc>,
}

impl Daemon {
    /// Picks up the known repos and starts their timers.
    pub fn start(dirs: Dirs, store: Store) -> Result<Arc<Self>> {
        let daemon = Arc::new(Self {
            registry: Registry::new(store.repos()?),
            dirs,
            store,
            janitor: Janitor::default(),
            stop: Stop::default(),
            events: broadcast::channel(STREAM_BACKLOG).0,
            scans: AtomicU64::default(),
            waiting: AtomicUsize::default(),
            config: Mutex::default(),
            started_at: clock::now(),
        });
        // Without it repos are polled, and `status` says so.
        let _ = std::fs::remove_dir_all(daemon.cookies());
        let _ = std::fs::create_dir(daemon.cookies());
        for repo in daemon.registry.all() {
            repo.resume(&daemon);
        }
        janitor::start(&daemon);
        Ok(daemon)
    }

    /// Saves what has not settled, and the stat caches.
    pub fn wind_down(self: &Arc<Self>) {
        // A file that is read any sooner after a write would be read again at the next start.
        std::thread::sleep(capture::CLOCK_TICK);
        // Side by side, so that a repo that is stuck does not use up the time of the others.
        let (running, all_ended) = std::sync::mpsc::channel::<()>();
        for repo in self.registry.all() {
            let (daemon, running) = (self.clone(), running.clone());
            process::spawn("wind-down", move || {
                if let Err(error) = repo.wind_down(&daemon) {
                    tracing::warn!("no last checkpoint in {}: {error}", repo.root().display());
                }
                drop(running);
            });
        }
        drop(running);
        // Nothing is ever sent, so this returns when the last sender has been dropped.
        let _ = all_ended.recv();
        if let Err(error) = self.store.flush_log() {
            tracing::warn!("{error}");
        }
    }

    /// The user's settings, as the file has them now.
    pub fn settings(&self) -> Arc<Loaded> {
        let location = Location {
            file: self.dirs.config_file(),
            copy: self.dirs.last_good_config(None),
            source: Source::User,
        };
        self.config.lock().load(&location, &Config::default())
    }

    pub fn cookies(&self) -> PathBuf {
        self.dirs.state.join("cookies")
    }

    pub fn publish(&self, event: impl FnOnce() -> StreamEvent) {
        if self.events.receiver_count() > 0 {
            let _ = self.events.send(event());
        }
    }

    pub fn info(&self) -> DaemonInfo {
        DaemonInfo {
            running: true,
            pid: std::process::id(),
            version: ckpt_api::VERSION.into(),
            started_at: self.started_at,
            socket: self.dirs.socket().display().to_string(),
            store: self.dirs.store().display().to_string(),
            log: self.dirs.log().display().to_string(),
        }
    }
}
