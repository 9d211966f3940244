//! One known repo, and all that is kept in memory about it.

use std::any::Any;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use ckpt_api::{RepoRef, RepoState};
use ckpt_core::fs::DirHandle;
use ckpt_core::history::History;
use ckpt_core::model::{CheckpointId, GitRepoKey, RelPath, RepoId, RepoRow, sqlite};
use ckpt_core::progress::Progress;
use ckpt_core::store::{HistoryMutex, Store};
use ckpt_core::working_copy::WorkingCopy;
use ckpt_core::working_copy::capture::{self, is_database_on_disk};
use ckpt_core::working_copy::watch::{EventQueue, WatcherStatus};
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::settings::{ConfigFile, Loaded};

/// How long optional work waits for the repo before it is skipped.
const BRIEF_WAIT: Duration = Duration::from_millis(200);

pub struct Repo {
    pub id: RepoId,
    pub progress: Arc<Progress>,
    pub event_queue: Arc<EventQueue>,
    pub health: Mutex<Health>,
    pub saving_stat_cache: Mutex<()>,
    pub(super) row: Mutex<RepoRow>,
    pub(super) config: Mutex<ConfigFile>,
    pub(super) state: Mutex<State>,
    pub(super) history: HistoryMutex,
    /// How many threads wait for `state` or `history`.
    pub(super) waiting: AtomicUsize,
    shared_state: Mutex<anymap3::Map<dyn Any + Send>>,
    /// The checkpoints at which open tool calls and test runs began.
    in_use: Mutex<Vec<Weak<CheckpointId>>>,
    row_changed: AtomicBool,
    pub(super) scheduler_started: Once,
    /// Set until a checkpoint holds what changed while the daemon was stopped.
    pub(super) needs_startup_checkpoint: AtomicBool,
}

/// What the repo's lock protects. It is reset when the repo is no longer watched.
pub(super) struct State {
    pub working_copy: WorkingCopy,
    pub history: History,
    /// The root and the settings that `working_copy` was last configured with.
    pub configured_with: Option<(PathBuf, Arc<Loaded>)>,
    pub features: anymap3::Map<dyn Any + Send>,
}

impl State {
    pub fn new(id: &RepoId, events: &Arc<EventQueue>, progress: &Arc<Progress>) -> Self {
        Self {
            working_copy: WorkingCopy::new(id.clone(), events.clone(), progress.clone()),
            history: History::new(id.clone()),
            configured_with: None,
            features: anymap3::Map::new(),
        }
    }
}

/// What `status` reports of a repo.
#[derive(Clone, Default)]
pub struct Health {
    pub watcher: Option<WatcherStatus>,
    pub git: Option<Error>,
    /// The git repos that the last scan found, by their directories.
    pub git_repos: Vec<(RelPath, GitRepoKey)>,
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
            row_changed: AtomicBool::new(true),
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

    pub fn state(&self) -> RepoState {
        let row = self.row.lock();
        match row.missing_since {
            _ if row.replaced => RepoState::Replaced,
            _ if !row.watched => RepoState::Unwatched,
            Some(_) => RepoState::Missing,
            None => RepoState::Watched,
        }
    }

    pub fn health(&self) -> Health {
        self.health.lock().clone()
    }

    pub fn git_keys(&self) -> Vec<GitRepoKey> {
        self.health.lock().git_repos.iter().map(|(_, key)| *key).collect()
    }

    pub fn to_wire(&self) -> RepoRef {
        RepoRef { id: self.id.0.clone(), root: (&self.root()).into() }
    }

    /// A feature's state for this repo, for when it must be read without the repo's lock. There is
    /// one value of each type. See also [`super::LockedRepo::state`].
    pub fn shared_state<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.shared_state.lock().entry::<Arc<T>>().or_default().clone()
    }

    /// Changes the repo's row: first in the store, then in memory.
    pub fn update(&self, store: &Store, change: impl FnOnce(&mut RepoRow)) -> Result<()> {
        let mut row = self.row.lock();
        let mut changed = row.clone();
        change(&mut changed);
        if changed != *row {
            store.put_repo(&changed)?;
            *row = changed;
            self.row_changed.store(true, SeqCst);
            self.wake_scheduler();
        }
        Ok(())
    }

    /// Whether its row has changed since the last call.
    pub fn take_row_changed(&self) -> bool {
        self.row_changed.swap(false, SeqCst)
    }

    /// Makes the scheduler work out its next task again, as after a change of settings.
    pub fn wake_scheduler(&self) {
        self.event_queue.wake_scheduler();
    }

    pub fn require_startup_checkpoint(&self) {
        self.needs_startup_checkpoint.store(true, SeqCst);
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

    /// The saved files that are written all the time. It is empty while a long job holds the lock.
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
        let root = DirHandle::open_root(&self.root()).ok().flatten();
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
    pub fn save_stat_cache(&self, store: &Store) -> Result<()> {
        let Some(mut state) = self.state.try_lock_for(BRIEF_WAIT) else { return Ok(()) };
        // Taken before the repo is unlocked, so that a purge cannot run in between.
        let Some(_saving) = self.saving_stat_cache.try_lock() else { return Ok(()) };
        let Some(cache) = state.working_copy.pending_stat_cache(store) else { return Ok(()) };
        drop(state);
        Ok(cache.save()?)
    }
}
