//! What every part of the running daemon shares.

use std::any::Any;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use ckpt_api::config::{Config, REPO_FILE, Source};
use ckpt_api::{DaemonInfo, Dirs, Problem, StreamEvent};
use ckpt_core::clock;
use ckpt_core::commits::copy::CopyQueue;
use ckpt_core::store::Store;
use parking_lot::Mutex;

use super::events::EventLog;
use super::registry::Registry;
use super::repo::Repo;
use crate::error::Result;
use crate::settings::{ConfigFile, Loaded, Location};
use crate::stop::StopSignal;

pub struct Services {
    pub dirs: Dirs,
    pub store: Store,
    /// The commits that are to be copied into the store.
    pub copies: Arc<CopyQueue>,
    pub registry: Registry,
    pub stop: StopSignal,
    pub events: EventLog,
    /// How many scans have begun, in all repos.
    pub scans: AtomicU64,
    /// How many threads wait for a lock of any repo.
    pub waiting: AtomicUsize,
    config: Mutex<ConfigFile>,
    shared_state: Mutex<anymap3::Map<dyn Any + Send>>,
    started_at: DateTime<Utc>,
}

impl Services {
    /// Loads the known repos. It starts no thread.
    pub fn new(dirs: Dirs, store: Store) -> Result<Self> {
        Ok(Self {
            registry: Registry::new(store.repos()?),
            dirs,

            store,
            copies: Arc::default(),
            stop: StopSignal::default(),
            events: EventLog::default(),
            scans: AtomicU64::default(),
            waiting: AtomicUsize::default(),
            config: Mutex::default(),
            shared_state: Mutex::default(),
            started_at: clock::now(),
        })
    }

    /// A feature's state that belongs to no one repo. There is one value of each type.
    pub fn shared_state<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.shared_state.lock().entry::<Arc<T>>().or_default().clone()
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

    /// The user's settings, overridden by the repo's own.
    pub fn repo_settings(&self, repo: &Repo) -> Arc<Loaded> {
        let location = Location {
            file: repo.root().join(REPO_FILE),
            copy: self.dirs.last_good_config(Some(&repo.id.0)),
            source: Source::Repo,
        };
        let user = self.settings();
        repo.config.lock().load(&location, &user.config)
    }

    /// The problems to mention to someone who has just saved.
    pub fn warnings(&self, repo: &Repo) -> Vec<String> {
        let user_config = self.settings().broken.clone();
        let repo_config = self.repo_settings(repo).broken.clone();
        let errors = [user_config, repo_config, repo.health().git].into_iter().flatten();
        errors.map(|error| Problem::from(error).to_string()).collect()
    }

    /// Returns whether the commits that the repo's last scan found are stored by then. It does not
    /// wait for the first copy of a large history. The caller should not hold the repo's lock.
    pub fn wait_for_new_commits(&self, repo: &Repo, max_wait: Duration) -> bool {
        self.copies.wait_for_new_commits(&repo.git_keys(), Instant::now() + max_wait)
    }

    /// The same for a hook, which needs its answer by the deadline.
    pub fn wait_for_new_commits_until(&self, repo: &Repo, deadline_ms: Option<i64>) {
        const MAX_WAIT: Duration = Duration::from_secs(30);
        const TIME_TO_ANSWER: Duration = Duration::from_millis(200);
        let left = deadline_ms.map_or(MAX_WAIT, |deadline_ms| {
            let left_ms = deadline_ms.saturating_sub(chrono::Utc::now().timestamp_millis());
            Duration::from_millis(left_ms.try_into().unwrap_or(0)).saturating_sub(TIME_TO_ANSWER)
        });
        self.wait_for_new_commits(repo, left.min(MAX_WAIT));
    }

    pub fn publish(&self, repo: &Repo, event: StreamEvent) {
        self.events.publish(Some(repo.to_wire()), event);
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
