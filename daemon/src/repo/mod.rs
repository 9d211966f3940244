//! One repo. It does one thing at a time: whoever holds its [`Work`].

mod bisect;
mod burst;
mod drift;
mod follow_ups;
mod identify;
mod lock;
mod markers;
mod moment;
mod notes;
mod paths;
mod present;
mod purge;
mod purge_text;
mod record;
mod registry;
mod restore_aim;
mod restore_files;
mod restore_git;
mod restore_in_use;
mod restore_into;
mod restore_report;
mod scan;
mod sessions;
mod test_runs;
mod timer;
mod tool_calls;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Once, Weak};
use std::time::Instant;

use ckpt_api::config::{REPO_FILE, Source};
use ckpt_api::{Error, Problem, RepoRef, Result};
use parking_lot::{Mutex, MutexGuard};

pub use present::Present;
pub use record::{Label, Recorded};
pub use registry::{Registry, Start};
pub use restore_aim::{Aim, Revert};
pub use restore_in_use::scope_for_copy;
pub use restore_into::restore_into;
pub use scan::Depth;
pub use tool_calls::site_of;

use crate::daemon::Daemon;
use crate::model::{CheckpointId, RepoId, RepoRow};
use crate::progress::Progress;
use crate::settings::{ConfigFile, Loaded, Location};
use crate::triggers::{Burst, Edits};
use crate::watch::{Inbox, Report};

pub struct Repo {
    pub id: RepoId,
    pub progress: Progress,
    row: Mutex<RepoRow>,
    inbox: Arc<Inbox>,
    config: Mutex<ConfigFile>,
    health: Mutex<Health>,
    /// The note files as they were when last imported from.
    note_files: Mutex<notes::Listing>,
    /// By process. Retention reads them without waiting for the repo's work.
    bisects: Mutex<std::collections::HashMap<u32, bisect::Lease>>,
    state: Mutex<State>,
    history: Mutex<()>,
    /// How many threads wait for one of those two locks.
    waiting: AtomicUsize,
    saving_stat_cache: Mutex<()>,
    /// The checkpoints at which open tool calls and test runs began.
    in_use: Mutex<Vec<Weak<CheckpointId>>>,
    timer: Once,
    /// No checkpoint has yet taken in what changed while the daemon was stopped.
    is_behind: AtomicBool,
}

/// What `status` reads, without waiting for the repo's work.
#[derive(Clone, Default)]
pub struct Health {
    pub watcher: Option<Report>,
    pub git: Option<Error>,
    /// Why the last automatic checkpoint failed.
    pub capture: Option<Error>,
    /// Why an unfinished restore or the open sessions could not be read at start-up.
    pub resume: Option<Error>,
    pub restore_interrupted: bool,
    /// Hooks that stopped waiting before their capture had ended.
    pub missed_hooks: u64,
}

#[derive(Default)]
struct State {
    sight: scan::Sight,
    /// Edits that a scan has seen and no checkpoint holds.
    edits: Option<Edits>,
    burst: Burst,
    last_mass_deletion: Option<Instant>,
    /// The last edit of a session that has not ended.
    active_until: Option<Instant>,
    /// When a captured file last changed, by the file system's clock.
    last_edit: chrono::DateTime<chrono::Utc>,
    sessions: sessions::Sessions,
    /// Where each `ckptctl run` began, by its process.
    runs: std::collections::HashMap<u32, moment::Moment>,
    desk: markers::Desk,
    /// Of the last restore, for an undo or the end of a bisect.
    originals: crate::restore::apply::Originals,
}

/// The exclusive right to scan, checkpoint and restore a repo.
pub struct Work<'a> {
    daemon: &'a Arc<Daemon>,
    repo: &'a Arc<Repo>,
    root: PathBuf,
    settings: Arc<Loaded>,
    state: MutexGuard<'a, State>,
}

impl Repo {
    fn new(row: RepoRow) -> Arc<Self> {
        Arc::new(Self {
            id: row.id.clone(),
            row: Mutex::new(row),
            progress: Progress::default(),
            inbox: Arc::default(),
            config: Mutex::default(),
            health: Mutex::default(),
            note_files: Mutex::default(),
            bisects: Mutex::default(),
            state: Mutex::default(),
            history: Mutex::default(),
            waiting: AtomicUsize::default(),
            saving_stat_cache: Mutex::default(),
            in_use: Mutex::default(),
            timer: Once::new(),
            is_behind: AtomicBool::default(),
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

    /// The user's settings, with the repo's own laid over them.
    pub fn settings(&self, daemon: &Daemon) -> Arc<Loaded> {
        let location = Location {
            file: self.root().join(REPO_FILE),
            copy: daemon.dirs.last_good_config(Some(&self.id.0)),
            source: Source::Repo,
        };
        let users = daemon.settings();
        self.config.lock().load(&location, &users.config)
    }

    /// What is worth telling whoever has just saved.
    pub fn warnings(&self, daemon: &Daemon) -> Vec<String> {
        let broken = [
            daemon.settings().broken.clone(),
            self.settings(daemon).broken.clone(),
            self.health().git,
        ];
        broken.into_iter().flatten().map(|error| Problem::from(error).to_string()).collect()
    }

    /// Changes the repo's row, in the store first.
    fn update(&self, daemon: &Daemon, change: impl FnOnce(&mut RepoRow)) -> Result<()> {
        let mut row = self.row.lock();
        let mut changed = row.clone();
        change(&mut changed);
        if changed != *row {
            daemon.store.put_repo(&changed)?;
            *row = changed;
            self.inbox.rouse();
        }
        Ok(())
    }

    /// Makes the timer look at its deadlines again, as after a change of settings.
    pub fn rouse(&self) {
        self.inbox.rouse();
    }
}

impl Drop for Work<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // The scan that panicked may have taken events and never looked at their paths.
            self.repo.inbox.lose_track();
        }
        if self.repo.is_watched() {
            // Not before, so that the request which starts a watch makes its first checkpoint.
            timer::start(self.daemon, self.repo);
        } else {
            self.close_eyes();
        }
    }
}
