//! Keeps a directory's live tree up to date.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use ckpt_api::WatchMode;
use ckpt_api::config::{Capture as CaptureSettings, Triggers};

use super::capture::rules::Policy;
use super::capture::scan::scan;
use super::capture::scanner::ScanInput;
use super::capture::{Capture, stat_cache};
use super::edits::Edits;
use super::observed::ObservedPaths;
use super::watch::dirty::{Dirty, Hint};
use super::watch::{BusyFiles, EventQueue, Watcher};
use crate::cancellation::Cancellation;
use crate::commits::copy::{CopyQueue, Limits};
use crate::commits::refs::{CopySettings, RefsTracker};
use crate::error::{IoContext, Result};
use crate::fs::{DirHandle, Stat};
use crate::model::{GitRepoKey, ObjectId, RelPath, RepoId};
use crate::progress::Progress;
use crate::store::{Batch, GcGuard, Retained, Store};

/// After this many files have been read, the stat cache is worth saving before the next prune.
const SAVE_STAT_CACHE_AFTER: u64 = 1000;

/// How thoroughly a scan looks for changes.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Depth {
    /// Like `Changes`, but a file that is written all the time keeps its last copy if that is
    /// recent.
    Quick,
    /// Read only what the watcher reported or, if it cannot be trusted, what has new metadata.
    Changes,
    /// List every directory, and stat every path.
    Walk,
}

#[derive(Default)]
pub struct WorkingCopyConfig {
    pub root: PathBuf,
    pub capture: CaptureSettings,
    pub triggers: Triggers,
    pub observed: Arc<ObservedPaths>,
    /// Directories that are never captured, such as the one that holds the store.
    pub own_dirs: Vec<RelPath>,
    /// Takes the commits to copy. Without it, refs are recorded and no commit is saved.
    pub copies: Option<Arc<CopyQueue>>,
    pub max_store_size: u64,
}

#[derive(Clone, Copy)]
pub struct ScanRequest<'a> {
    /// The opened root. If it is gone, the snapshot is empty.
    pub root: Option<&'a DirHandle>,
    pub depth: Depth,
    /// Whether to start a watcher, if there is none.
    pub should_watch: bool,
    pub cancellation: &'a Cancellation,
}

/// A capture whose objects may still be in a batch. Pass it to [`WorkingCopy::adopt`] once they are
/// stored.
#[must_use]
pub struct Scanned {
    pub capture: Arc<Capture>,
    damage_count: u64,
}

/// A stat cache that can be saved without holding the [`WorkingCopy`].
pub struct PendingStatCache<'a> {
    repo: RepoId,
    capture: Arc<Capture>,
    _retained: Option<Retained>,
    guard: GcGuard<'a>,
}

impl PendingStatCache<'_> {
    pub fn save(self) -> Result<()> {
        stat_cache::save(&self.guard, &self.repo, &self.capture)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct StatCacheVersion {
    tree: ObjectId,
    files_read: u64,
}

/// One directory's files as the last scan found them.
pub struct WorkingCopy {
    repo: RepoId,
    events: Arc<EventQueue>,
    progress: Arc<Progress>,
    config: WorkingCopyConfig,
    /// Set until a scan has rebuilt `policy` from `config`.
    rules_changed: bool,
    policy: Policy,
    refs: RefsTracker,
    watcher: Option<Watcher>,
    root_inode: Option<u64>,
    /// What the next scan must look at. Only `adopt` clears them, so a failed scan loses nothing.
    dirty: Dirty,
    must_walk: bool,
    last_capture: Option<Arc<Capture>>,
    /// Keeps a sweep from deleting the objects of `last_capture`.
    retained: Option<Retained>,
    /// When the last walk ended, and how long it took.
    last_walk: Option<(Instant, Duration)>,
    /// The store's count of damaged objects at the last scan.
    damage_count: u64,
    saved_stat_cache: Option<StatCacheVersion>,
    unsaved_edits: Option<Edits>,
    last_edit: DateTime<Utc>,
    /// The observed files that the caller knows of. None before the first scan.
    seen_observed: Option<HashMap<RelPath, Stat>>,
}

impl WorkingCopy {
    /// Call [`Self::configure`] before the first scan.
    pub fn new(repo: RepoId, events: Arc<EventQueue>, progress: Arc<Progress>) -> Self {
        Self {
            refs: RefsTracker::new(repo.clone()),
            repo,
            events,
            progress,
            config: WorkingCopyConfig::default(),
            rules_changed: true,
            policy: Policy::default(),
            watcher: None,
            root_inode: None,
            dirty: Dirty::default(),
            must_walk: true,
            last_capture: None,
            retained: None,
            last_walk: None,
            damage_count: 0,
            saved_stat_cache: None,
            unsaved_edits: None,
            last_edit: DateTime::default(),
            seen_observed: None,
        }
    }

    /// Takes effect at the next scan, which walks the directory if the rules have changed.
    pub fn configure(&mut self, config: WorkingCopyConfig) {
        let old = &self.config;
        self.rules_changed |= old.root != config.root
            || old.capture != config.capture
            || old.observed != config.observed;
        let limits = Limits {
            max_git_size: config.capture.max_git_size,
            max_store_size: config.max_store_size,
        };
        self.refs.configure(config.copies.clone().map(|queue| CopySettings { queue, limits }));
        self.config = config;
    }

    /// Reads the files as they are now, and puts their new objects into `batch`.
    pub fn snapshot(&mut self, batch: &Batch<'_>, request: ScanRequest<'_>) -> Result<Scanned> {
        if std::mem::take(&mut self.rules_changed) {
            self.policy = self.policy_without(&[]).with_observed(self.config.observed.clone());
            self.events.observe(self.config.observed.clone());
            self.must_walk = true;
        }
        let busy = self.collect_events(request)?;
        let mode = self.watcher.as_ref().map_or(WatchMode::Poll, Watcher::mode);
        let trusts_events = mode == WatchMode::Events;
        self.must_walk |= request.depth == Depth::Walk || mode == WatchMode::Poll;

        let store = batch.store;
        let is_first = self.last_capture.is_none();
        let stat_cache = if is_first { stat_cache::load(&batch.guard, &self.repo) } else { None };
        if let Some(entry) = stat_cache.as_ref().and_then(|root| root.entry) {
            self.saved_stat_cache = Some(self.stat_cache_version(entry.id));
        }
        let damage_count = store.damage_count();
        if damage_count != self.damage_count {
            self.refs.forget();
        }
        let watcher = self.watcher.as_ref();
        let watch_git = |dir: &Path| watcher.iter().for_each(|watcher| watcher.watch_git(dir));
        let is_new_watcher = watcher.is_some_and(|watcher| !watcher.watches_git());
        self.refs.before_scan(request.depth == Depth::Walk || is_new_watcher, &watch_git);
        let began = Instant::now();
        let _job = self.progress.start("scanning", None);
        let input = ScanInput {
            root: &self.config.root,
            settings: &self.config.capture,
            policy: &self.policy,
            batch,
            watcher: self.watcher.as_ref(),
            progress: &self.progress,
            cancellation: request.cancellation,
            last_capture: self.last_capture.as_deref(),
            stat_cache: stat_cache.as_ref(),
            must_walk: self.must_walk,
            trusts_events,
            healing: damage_count != self.damage_count || (is_first && store.has_objects_to_heal()),
            busy,
        };
        let (mut capture, ignored) = scan(input, request.root, &mut self.dirty)?;
        let refs = self.refs.after_scan(batch, capture.git_repos(), &watch_git)?;
        capture.add_refs(refs);

        let changed =
            self.last_capture.as_ref().is_none_or(|last| last.snapshot != capture.snapshot);
        self.events.mark_ignored(ignored, changed || (self.must_walk && trusts_events));
        if self.must_walk {
            self.last_walk = Some((Instant::now(), began.elapsed()));
        }
        Ok(Scanned { capture: Arc::new(capture), damage_count })
    }

    /// Makes a capture the one that the next scan builds on. `batch` is the one that it was
    /// scanned into, and must have been flushed or committed.
    pub fn adopt(&mut self, batch: &Batch<'_>, scanned: Scanned) -> Arc<Capture> {
        let capture = scanned.capture;
        self.retained = Some(batch.guard.retain(&self.repo, capture.snapshot));
        self.refs.mark_stored();
        self.last_capture = Some(capture.clone());
        self.last_edit = self.last_edit.max(capture.last_edit);
        self.dirty = Dirty::default();
        self.must_walk = false;
        self.damage_count = scanned.damage_count;
        if self.seen_observed.is_none() {
            self.mark_observed_seen();
        }
        capture
    }

    /// Scans and stores the files, without making a checkpoint.
    pub fn refresh(&mut self, store: &Store, request: ScanRequest<'_>) -> Result<Arc<Capture>> {
        let batch = store.batch();
        let scanned = self.snapshot(&batch, request)?;
        batch.flush()?;
        Ok(self.adopt(&batch, scanned))
    }

    /// Moves the watcher's events into the dirty set, and replaces a watcher that has failed.
    fn collect_events(&mut self, request: ScanRequest<'_>) -> Result<BusyFiles> {
        let WorkingCopyConfig { root, capture: settings, triggers, .. } = &self.config;
        let root_inode = match request.root {
            Some(folder) => Some(Stat::of(&folder.0).cannot("inspect", root)?.inode),
            None => None,
        };
        let root_was_replaced = self.root_inode != root_inode;
        self.root_inode = root_inode;
        self.watcher.take_if(|watcher| root_was_replaced || !watcher.matches(root, settings));
        if let Some(watcher) = &self.watcher {
            watcher.read_pending_events();
        }

        let events = self.events.take(triggers, request.depth == Depth::Quick);
        self.unsaved_edits = Edits::join(self.unsaved_edits, events.edits);
        if events.lost {
            self.watcher = None;
        }
        if let Some(watcher) = &self.watcher {
            events.dirty.for_each_replaced(&RelPath::root(), &|dir| watcher.unwatch(dir));
        } else {
            self.must_walk = true;
            if request.root.is_some() && request.should_watch {
                self.watcher = Some(Watcher::start(root, settings, self.events.clone()));
            }
        }
        self.dirty.merge(events.dirty);
        Ok(events.busy)
    }

    fn policy_without(&self, paths: &[RelPath]) -> Policy {
        let settings = &self.config.capture;
        let left_out = [&self.config.own_dirs, paths].concat();
        Policy::new(&settings.exclude, &settings.rescue, &settings.context_files, left_out)
    }

    /// Forgets what it knows of these paths, so that a purge can free their objects. If one is
    /// still on disk, the next scan reads it again. Without a `request`, it forgets the whole live
    /// tree.
    pub fn forget(
        &mut self,
        store: &Store,
        paths: &[RelPath],
        request: Option<ScanRequest<'_>>,
    ) -> Result<()> {
        self.retained = None;
        self.refs.forget();
        self.saved_stat_cache = None;
        let Some(request) = request.filter(|_| !self.rules_changed) else {
            self.last_capture = None;
            return Ok(());
        };
        let without = self.policy_without(paths);
        let usual = std::mem::replace(&mut self.policy, without);
        let outcome = self.refresh(store, request);
        self.policy = usual;
        self.must_walk = true;
        if outcome.is_err() {
            self.last_capture = None;
        }
        outcome.map(drop)
    }

    pub fn last_capture(&self) -> Option<&Arc<Capture>> {
        self.last_capture.as_ref()
    }

    /// The last capture's snapshot. No sweep deletes its objects while the result lives.
    pub fn retained_snapshot(&self) -> Option<Retained> {
        self.retained.clone()
    }

    /// The rules of the last scan.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Whether the rules have changed since the last scan.
    pub fn rules_changed(&self) -> bool {
        self.rules_changed
    }

    pub fn watcher(&self) -> Option<&Watcher> {
        self.watcher.as_ref()
    }

    pub fn stop_watcher(&mut self) {
        self.watcher = None;
    }

    /// When the last walk ended, and how long it took.
    pub fn last_walk(&self) -> Option<(Instant, Duration)> {
        self.last_walk
    }

    /// When a captured file last changed, by the file system's clock.
    pub fn last_edit(&self) -> DateTime<Utc> {
        self.last_edit
    }

    /// The edits that a scan has seen and that no checkpoint holds yet.
    pub fn unsaved_edits(&self) -> Option<Edits> {
        self.unsaved_edits
    }

    pub fn mark_edits_saved(&mut self) {
        self.unsaved_edits = None;
        self.refs.mark_saved();
    }

    /// The git repos of the last scan, by their directories.
    pub fn git_repos(&self) -> Vec<(RelPath, GitRepoKey)> {
        self.refs.keys()
    }

    /// The observed files of the last capture that were written since the last call. Those that the
    /// first scan found never count.
    pub fn take_new_observed(&mut self) -> Vec<(RelPath, Stat)> {
        let (Some(last), Some(seen)) = (&self.last_capture, &self.seen_observed) else {
            return Vec::new();
        };
        // Not the ctime, which a `chmod` or a new link also changes.
        let version = |stat: &Stat| (stat.inode, stat.size, stat.mtime_ns);
        let mut new = last.observed.clone();
        new.retain(|(path, stat)| seen.get(path).map(version) != Some(version(stat)));
        self.mark_observed_seen();
        new
    }

    /// Marks all observed files of the last capture as seen, so that none counts as new.
    pub fn mark_observed_seen(&mut self) {
        if let Some(last) = &self.last_capture {
            self.seen_observed = Some(last.observed.iter().cloned().collect());
        }
    }

    /// Makes the next scan read the files that were last read within a clock tick of their last
    /// write. Otherwise the first walk after a restart would have to.
    pub fn mark_racy_files_dirty(&mut self) {
        let Some(last) = &self.last_capture else { return };
        last.root.for_each_racy_file(&RelPath::root(), &mut |path| {
            self.dirty.mark(path, Hint::Stat);
        });
    }

    pub fn stat_cache_is_far_behind(&self) -> bool {
        let is_old = |saved: StatCacheVersion| {
            self.progress.files_read() - saved.files_read >= SAVE_STAT_CACHE_AFTER
        };
        self.last_capture.is_some() && self.saved_stat_cache.is_none_or(is_old)
    }

    /// The stat cache to save, if it has changed since the last call.
    pub fn pending_stat_cache<'a>(&mut self, store: &'a Store) -> Option<PendingStatCache<'a>> {
        let capture = self.last_capture.clone()?;
        let version = self.stat_cache_version(capture.snapshot.tree);
        if self.saved_stat_cache.replace(version) == Some(version) {
            return None;
        }
        Some(PendingStatCache {
            repo: self.repo.clone(),
            capture,
            _retained: self.retained.clone(),
            guard: store.gc_guard(),
        })
    }

    fn stat_cache_version(&self, tree: ObjectId) -> StatCacheVersion {
        StatCacheVersion { tree, files_read: self.progress.files_read() }
    }
}
