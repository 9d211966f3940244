//! Brings a repo's live tree up to date: by events where they can be trusted, by a walk where not.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use ckpt_api::config::Capture as Settings;
use ckpt_api::{Code, Error, IoContext, Result, WatchMode, WhyReply};

use super::restore_in_use::is_database_on_disk;
use super::{Repo, Work};
use crate::capture::rules::Policy;
use crate::capture::{self, Capture, Dir, Request, Site, stat_cache};
use crate::daemon::Daemon;
use crate::disk::{Folder, Stat};
use crate::model::{ObjectId, RelPath, Snapshot, sqlite};
use crate::reports::Markers;
use crate::store::Batch;
use crate::triggers::Edits;
use crate::watch::{BusyFiles, Dirty, Hint, Watcher};

/// After reading this many files, the stat cache is saved without waiting for the next prune.
const SAVE_CACHE_AFTER: u64 = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// As `Changes`, but a file that never settles keeps its last copy if that is recent.
    Quick,
    /// Trust the watcher, where it can be trusted.
    Changes,
    Walk,
}

/// What the daemon knows of a repo's files.
#[derive(Default)]
pub(super) struct Sight {
    pub watcher: Option<Watcher>,
    pub live: Option<Arc<Capture>>,
    /// Keeps what the live tree refers to from being swept.
    pub retained: Option<Arc<Snapshot>>,
    /// The live tree at the last checkpoint, which spares the next one reading it from the store.
    pub recorded: Option<Arc<Dir>>,
    pub policy: Arc<Policy>,
    /// When the last walk ended, and how long it took.
    pub last_walk: Option<(Instant, Duration)>,
    /// The root, settings and test markers that `policy` was made from.
    rules: Option<(PathBuf, Settings, Vec<String>)>,
    root_inode: Option<u64>,
    /// These two outlast a capture that fails.
    dirty: Dirty,
    pub must_walk: bool,
    damage_seen: u64,
    /// The tree and the count of reads when the stat cache was saved.
    pub cache_saved: Option<(ObjectId, u64)>,
}

/// A capture whose objects may not all be in the store yet.
pub(super) struct Scanned {
    pub capture: Arc<Capture>,
    damage_seen: u64,
}

impl Work<'_> {
    /// Captures the files as they are now, without making a checkpoint.
    /// A repo whose root is gone has none.
    pub fn refresh(&mut self, depth: Depth) -> Result<Arc<Capture>> {
        let root = self.open_root()?;
        self.refresh_from(root.as_ref(), depth)
    }

    pub(super) fn refresh_from(
        &mut self,
        root: Option<&Folder>,
        depth: Depth,
    ) -> Result<Arc<Capture>> {
        let batch = self.daemon.store.batch();
        let scanned = self.scan(&batch, root, depth)?;
        batch.flush()?;
        Ok(self.adopt(scanned))
    }

    /// Says whether a path was protected at the last capture.
    pub fn why(&self, path: &RelPath) -> Result<WhyReply> {
        let sight = &self.state.sight;
        let live =
            sight.live.as_ref().ok_or_else(|| Error::internal("there has been no capture"))?;
        let is_dir = path.on_disk(&self.root).symlink_metadata().ok().map(|found| found.is_dir());
        Ok(WhyReply {
            repo: Some(self.repo.to_wire()),
            ..capture::why(live, &sight.policy, path, is_dir)?
        })
    }

    pub(super) fn open_root(&self) -> Result<Option<Folder>> {
        if self.repo.row().replaced {
            return Err(Error::new(
                Code::RootMissing,
                format!("another project is at {} now", self.root.display()),
                "Get this repo's files with `ckptctl restore ID --to DIR`.",
            ));
        }
        Folder::open_root(&self.root).cannot("open", &self.root)
    }

    pub(super) fn require_root(&self) -> Result<Folder> {
        self.open_root()?.ok_or_else(|| {
            Error::new(
                Code::RootMissing,
                format!("{} is gone", self.root.display()),
                "Its checkpoints are kept: `ckptctl -C DIR list` shows them, and `ckptctl -C DIR restore REF` brings it back.",
            )
        })
    }

    pub(super) fn own_dirs(&self) -> Vec<RelPath> {
        RelPath::below(&self.root, &self.daemon.dirs.state).into_iter().collect()
    }

    /// Whether the last scan was made with today's root and settings.
    pub(super) fn rules_are_current(&self) -> bool {
        let rules = self.state.sight.rules.as_ref();
        let config = &self.settings.config;
        rules.is_some_and(|(root, settings, markers)| {
            (root, settings, markers)
                == (&self.root, &config.capture, &config.triggers.test_markers)
        })
    }

    pub(super) fn scan(
        &mut self,
        batch: &Batch<'_>,
        root: Option<&Folder>,
        depth: Depth,
    ) -> Result<Scanned> {
        self.daemon.scans.fetch_add(1, Ordering::Relaxed);
        let busy = self.collect_events(root, depth)?;
        let (store, settings) = (&self.daemon.store, &self.settings.config.capture);
        let sight = &mut self.state.sight;
        let trusts_events =
            sight.watcher.as_ref().is_some_and(|watcher| watcher.mode() == WatchMode::Events);
        sight.must_walk |= depth == Depth::Walk || !trusts_events;

        let stat_cache =
            sight.live.is_none().then(|| stat_cache::load(store, &self.repo.id)).flatten();
        if let Some(entry) = stat_cache.as_ref().and_then(|root| root.entry) {
            sight.cache_saved = Some((entry.id, self.repo.progress.files_read()));
        }
        let damage_seen = store.damage_count();
        let healing = damage_seen != sight.damage_seen
            || (sight.live.is_none() && store.has_objects_to_heal());
        let (began, _job) = (Instant::now(), self.repo.progress.start("scanning", None));
        let site = Site {
            root: &self.root,
            batch,
            watcher: sight.watcher.as_ref(),
            progress: &self.repo.progress,
            stop: &self.daemon.stop,
        };
        let request = Request {
            settings,
            policy: &sight.policy,
            last: sight.live.as_deref(),
            stat_cache: stat_cache.as_ref(),
            dirty: &mut sight.dirty,
            walk: sight.must_walk,
            healing,
            busy,
        };
        let (capture, ignored) = capture::capture(site, root, request)?;

        let changed = sight.live.as_ref().is_none_or(|live| live.snapshot != capture.snapshot);
        self.repo.inbox.quieten(ignored, changed || sight.must_walk && trusts_events);
        if sight.must_walk {
            sight.last_walk = Some((Instant::now(), began.elapsed()));
        }
        let mut health = self.repo.health.lock();
        health.watcher = sight.watcher.as_ref().map(Watcher::report);
        health.git = capture.git_problems.first().cloned();
        Ok(Scanned { capture: Arc::new(capture), damage_seen })
    }

    /// Moves what the watcher has seen into the dirty set, and replaces a watcher that has failed.
    fn collect_events(&mut self, root: Option<&Folder>, depth: Depth) -> Result<BusyFiles> {
        if !self.rules_are_current() {
            let settings = &self.settings.config.capture;
            let policy = Policy::new(
                &settings.exclude,
                &settings.rescue,
                &settings.context_files,
                self.own_dirs(),
            );
            let markers = &self.settings.config.triggers.test_markers;
            let sight = &mut self.state.sight;
            sight.policy = Arc::new(policy.looking_for(Markers::new(markers)));
            (sight.rules, sight.must_walk) =
                (Some((self.root.clone(), settings.clone(), markers.clone())), true);
            self.repo.inbox.look_out_for(sight.policy.markers.clone());
        }
        let root_inode = root
            .map(|root| Stat::of(&root.0))
            .transpose()
            .cannot("inspect", &self.root)?
            .map(|stat| stat.inode);
        let (state, settings) = (&mut *self.state, &self.settings.config.capture);
        let sight = &mut state.sight;
        sight.watcher.take_if(|watcher| {
            !watcher.suits(&self.root, settings) || sight.root_inode != root_inode
        });
        sight.root_inode = root_inode;
        sight.watcher.iter().for_each(Watcher::catch_up);

        let delivery = self.repo.inbox.take(&self.settings.config.triggers, depth == Depth::Quick);
        state.edits = Edits::join(state.edits, delivery.edits);
        sight.watcher.take_if(|_| delivery.lost);
        if let Some(watcher) = &sight.watcher {
            let mut replaced = Vec::new();
            delivery.dirty.replaced(&RelPath::root(), &mut replaced);
            replaced.iter().for_each(|dir| watcher.release(dir));
        } else {
            let start = || {
                Watcher::start(
                    &self.root,
                    settings,
                    &self.daemon.cookies(),
                    self.repo.inbox.clone(),
                )
            };
            sight.watcher = (root.is_some() && self.repo.is_watched()).then(start);
            sight.must_walk = true;
        }
        sight.dirty.merge(delivery.dirty);
        Ok(delivery.busy)
    }

    /// Makes a capture the live one. Its objects must be committed, and the store still held.
    pub(super) fn adopt(&mut self, scanned: Scanned) -> Arc<Capture> {
        self.state.last_edit = self.state.last_edit.max(scanned.capture.last_edit);
        if !self.state.desk.has_looked() {
            self.state.desk.overlook(&scanned.capture);
        }
        let sight = &mut self.state.sight;
        sight.retained = Some(self.daemon.store.retain(&self.repo.id, scanned.capture.snapshot));
        (sight.dirty, sight.must_walk, sight.damage_seen) =
            (Dirty::default(), false, scanned.damage_seen);
        sight.live.insert(scanned.capture).clone()
    }

    /// Has the next scan read what the next walk would, so that the stat cache vouches for it all.
    pub(super) fn doubt_racy_files(&mut self) {
        let (sight, mut racy) = (&mut self.state.sight, Vec::new());
        sight.live.iter().for_each(|live| live.root.racy_files(&RelPath::root(), &mut racy));
        for path in racy {
            sight.dirty.mark(&path, Hint::Look);
        }
    }

    /// Drops the watcher and the live tree of a repo that is not watched.
    pub(super) fn close_eyes(&mut self) {
        *self.state = super::State::default();

        self.repo.health.lock().watcher = None;
    }

    pub(super) fn stat_cache_is_far_behind(&self) -> bool {
        let sight = &self.state.sight;
        let reads = self.repo.progress.files_read();
        sight.live.is_some()
            && sight.cache_saved.is_none_or(|(_, saved_at)| reads - saved_at >= SAVE_CACHE_AFTER)
    }
}

impl Repo {
    /// The files that never settle and that checkpoints hold. None while a long job has the repo.
    pub fn busy_files(&self) -> Vec<RelPath> {
        let mut busy = self.inbox.busy_files();
        if busy.is_empty() {
            return busy;
        }
        let Some(state) = self.state.try_lock_for(Duration::from_millis(200)) else {
            return Vec::new();
        };
        let Some(live) = &state.sight.live else { return Vec::new() };
        busy.retain(|path| {
            capture::why(live, &state.sight.policy, path, Some(false))
                .is_ok_and(|why| why.protected)
        });
        // A log cannot be excluded without its database.
        for path in &mut busy {
            if let Some(database) = sqlite::database_of(path)
                && is_database_on_disk(
                    Folder::open_root(&self.root()).ok().flatten().as_ref(),
                    &database,
                )
            {
                *path = database;
            }
        }
        busy.sort();
        busy.dedup();
        busy
    }

    /// Persists the stat cache if it has changed. A repo that is busy is passed over.
    pub fn save_stat_cache(&self, daemon: &Daemon) -> Result<()> {
        let Some(mut state) = self.state.try_lock_for(Duration::from_millis(200)) else {
            return Ok(());
        };
        // Taken before the state is let go, so that a purge cannot come between.
        let Some(_saving) = self.saving_stat_cache.try_lock() else { return Ok(()) };
        let _hold = daemon.store.hold();
        let Some(live) = state.sight.live.clone() else { return Ok(()) };
        let current = Some((live.snapshot.tree, self.progress.files_read()));
        if std::mem::replace(&mut state.sight.cache_saved, current) == current {
            return Ok(());
        }
        let _retained = state.sight.retained.clone();
        drop(state);
        stat_cache::save(&daemon.store, &self.id, &live)
    }
}
