//! What can be known of a repo without waiting for its lock.

use std::any::Any;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use ckpt_api::config::{REPO_FILE, Source};
use ckpt_api::{Problem, RepoRef};
use ckpt_core::fs::Folder;
use ckpt_core::model::{CheckpointId, RelPath, RepoId, RepoRow, sqlite};
use ckpt_core::progress::Progress;
use ckpt_core::store::HistoryMutex;
use ckpt_core::working_copy::capture::{self, is_database_on_disk};
use ckpt_core::working_copy::watch::{EventQueue, WatcherStatus};
use parking_lot::Mutex;

use super::Daemon;
use super::locked::State;
use crate::error::{Error, Result};
use crate::settings::{ConfigFile, Loaded, Location};

/// How long optional work waits for the repo before it is skipped.
const BRIEF_WAIT: Duration = Duration::from_millis(200);

pub struct Repo {
    pub id: RepoId,
    pub progress: Arc<Progress>,
    pub event_queue: Arc<EventQueue>,
    pub health: Mutex<Health>,
    pub saving_stat_cache: Mutex<()>,
    pub(super) row: Mutex<RepoRow>,
    config: Mutex<ConfigFile>,
    pub(super) state: Mutex<State>,
    pub(super) history: HistoryMutex,
    /// How many threads wait for `state` or `history`.
    pub(super) waiting: AtomicUsize,
    shared_state: Mutex<anymap3::Map<dyn Any + Send>>,
    /// The checkpoints at which open tool calls and test runs began.
    in_use: Mutex<Vec<Weak<CheckpointId>>>,
    scheduler_started: Once,
    /// Set until a checkpoint holds what changed while the daemon was stopped.
    pub(super) needs_startup_checkpoint: AtomicBool,
}

/// What `status` reports of a repo.
#[derive(Clone, Default)]
pub struct Health {
    pub watcher: Option<WatcherStatus>,
    pub git: Option<Error>,
    /// Why the last automatic checkpoint failed.
    pub capture: Option<Error>,
    /// Why an unfinished restore or the open sessions could not be read at start-up.
    pub resume: Option<Error>,
    pub restore_interrupted: bool,
    /// How many hooks stopped waiting before their capture had ended.
    pub missed_hooks: u64,
}

impl Repo {
    pub(super) fn new(row: RepoRow) -> Arc<Self> {
        let progress = Arc::default();
        let event_queue = Arc::default();
        Arc::new(Self {
            id: row.id.clone(),
            state: Mutex::new(State::new(&row.id, &event_queue, &progress)),
            history: HistoryMutex::new(row.id.clone()),
            row: Mutex::new(row),
            progress,
            event_queue,
            health: Mutex::default(),
            saving_stat_cache: Mutex::default(),
            config: Mutex::default(),
            waiting: AtomicUsize::default(),
            shared_state: Mutex::default(),
            in_use: Mutex::default(),
            scheduler_started: Once::new(),
            needs_startup_checkpoint: AtomicBool::default(),
        })
    }

    pub fn row(&self) -> RepoRow {
        self.row.lock().clone()
    }

    pub fn root(&self) -> PathBuf {
        self.row.lock().root.clone()
    }

    pub fn is_watched(&self) -> bool {
        let row = self.row.lock();
        row.watched && !row.replaced
    }

    pub fn health(&self) -> Health {
        self.health.lock().clone()
    }

    pub fn to_wire(&self) -> RepoRef {
        RepoRef { id: self.id.0.clone(), root: (&self.root()).into() }
    }

    /// A feature's state for this repo, for when it must be read without the repo's lock. There is
    /// one value of each type. See also [`super::LockedRepo::state`].
    pub fn shared_state<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.shared_state.lock().entry::<Arc<T>>().or_default().clone()
    }

    /// The user's settings, overridden by the repo's own.
    pub fn settings(&self, daemon: &Daemon) -> Arc<Loaded> {
        let location = Location {
            file: self.root().join(REPO_FILE),
            copy: daemon.dirs.last_good_config(Some(&self.id.0)),
            source: Source::Repo,
        };
        let users = daemon.settings();
        self.config.lock().load(&location, &users.config)
    }

    /// The problems to mention to someone who has just saved.
    pub fn warnings(&self, daemon: &Daemon) -> Vec<String> {
        let broken = [
            daemon.settings().broken.clone(),
            self.settings(daemon).broken.clone(),
            self.health().git,
        ];
        broken.into_iter().flatten().map(|error| Problem::from(error).to_string()).collect()
    }

    /// Changes the repo's row: first in the store, then in memory.
    pub fn update(&self, daemon: &Daemon, change: impl FnOnce(&mut RepoRow)) -> Result<()> {
        let mut row = self.row.lock();
        let mut changed = row.clone();
        change(&mut changed);
        if changed != *row {
            daemon.store.put_repo(&changed)?;
            *row = changed;
            self.wake_scheduler();
        }
        Ok(())
    }

    /// Does nothing if the scheduler runs already.
    pub fn start_scheduler(self: &Arc<Self>, daemon: &Arc<Daemon>) {
        self.scheduler_started.call_once(|| daemon.features.start_scheduler(daemon, self));
    }

    /// Makes the scheduler work out its next task again, as after a change of settings.
    pub fn wake_scheduler(&self) {
        self.event_queue.wake_scheduler();
    }

    pub fn require_startup_checkpoint(&self) {
        self.needs_startup_checkpoint.store(true, SeqCst);
    }

    /// Makes the start-up checkpoint if the scheduler has not yet, so that "the newest checkpoint"
    /// does not depend on which thread is quicker. The caller must not hold the repo's lock.
    pub fn ensure_startup_checkpoint(self: &Arc<Self>, daemon: &Arc<Daemon>) {
        if self.needs_startup_checkpoint.load(SeqCst)
            && self.is_watched()
            && self.row().missing_since.is_none()
        {
            // History stays readable even if nothing can be saved. The scheduler reports why.
            let _ = self.lock(daemon).and_then(|mut repo| repo.ensure_startup_checkpoint());
        }
    }

    pub fn checkpoints_in_use(&self) -> Vec<CheckpointId> {
        let in_use = self.in_use.lock();
        in_use.iter().filter_map(|id| id.upgrade().as_deref().cloned()).collect()
    }

    /// Retention keeps the checkpoint while the result lives.
    pub(super) fn mark_in_use(&self, id: &CheckpointId) -> Arc<CheckpointId> {
        let id = Arc::new(id.clone());
        let mut in_use = self.in_use.lock();
        in_use.retain(|other| other.strong_count() > 0);
        in_use.push(Arc::downgrade(&id));
        id
    }

    /// The saved files that are written all the time. It is empty while a long job has the repo.
    pub fn busy_files(&self) -> Vec<RelPath> {
        let mut busy = self.event_queue.busy_files();
        if busy.is_empty() {
            return busy;
        }
        let Some(state) = self.state.try_lock_for(BRIEF_WAIT) else { return Vec::new() };
        let Some(live) = state.working_copy.last_capture() else { return Vec::new() };
        busy.retain(|path| {
            capture::why(live, state.working_copy.policy(), path, Some(false))
                .is_ok_and(|protection| protection.is_protected())
        });
        // SQLite's log cannot be excluded without its database, so the database is named instead.
        let root = Folder::open_root(&self.root()).ok().flatten();
        for path in &mut busy {
            if let Some(database) = sqlite::database_of(path)
                && is_database_on_disk(root.as_ref(), &database)
            {
                *path = database;
            }
        }
        busy.sort();
        busy.dedup();
        busy
    }

    /// Saves the stat cache if it has changed. It does nothing while the repo is busy.
    pub fn save_stat_cache(&self, daemon: &Daemon) -> Result<()> {
        let Some(mut state) = self.state.try_lock_for(BRIEF_WAIT) else { return Ok(()) };
        // Taken before the repo is unlocked, so that a purge cannot run in between.
        let Some(_saving) = self.saving_stat_cache.try_lock() else { return Ok(()) };
        let Some(cache) = state.working_copy.pending_stat_cache(&daemon.store) else {
            return Ok(());
        };
        drop(state);
        Ok(cache.save()?)
    }
}
