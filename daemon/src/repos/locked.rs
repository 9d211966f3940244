//! Scans a repo and makes its checkpoints, under its lock.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use ckpt_api::config::Config;
use ckpt_api::{Code, StreamEvent, WhyReply, text};
use ckpt_core::fs::DirHandle;
use ckpt_core::history::{Committed, History, Label, NewCommit};
use ckpt_core::model::{Origin, Record, RelPath, RepoId};
use ckpt_core::store::{Batch, Store};
use ckpt_core::working_copy::capture::{self, Capture};
use ckpt_core::working_copy::watch::Watcher;
use ckpt_core::working_copy::{Depth, ObservedPaths, ScanRequest, WorkingCopy, WorkingCopyConfig};
use parking_lot::MutexGuard;

use super::repo::{Repo, State};
use super::services::Services;
use super::{identity, why};
use crate::error::{Error, IoContext, Result};
use crate::settings::Loaded;
use crate::wire::ToWire;

thread_local! {
    /// How many repos this thread has locked.
    static LOCKED_REPOS: Cell<usize> = const { Cell::new(0) };
}

/// The points at which a repo calls the features that are built on it. `app/features.rs`
/// implements this, and lists the calls in their order.
pub trait Features: Send + Sync {
    /// The files that scans must report, even where they are ignored.
    fn observed_paths(&self, config: &Config) -> ObservedPaths;

    /// Completes the label of a checkpoint that is about to be made.
    fn before_commit(&self, repo: &mut LockedRepo<'_>, label: Label) -> Label;

    /// Runs after each checkpoint of the current files, also if it was a duplicate.
    fn after_commit(&self, repo: &mut LockedRepo<'_>, committed: &Committed) -> Result<()>;

    /// Runs when an agent's turn or a session ends, before the checkpoint of that is made.
    fn before_turn_ends(&self, repo: &mut LockedRepo<'_>) -> Result<()>;

    /// The text to hand to a session that has just started, if there is any.
    fn session_context(
        &self,
        repo: &mut LockedRepo<'_>,
        session: Option<&str>,
        max_bytes: usize,
    ) -> Result<Option<String>>;
}

/// The exclusive right to scan, checkpoint and restore a repo.
pub struct LockedRepo<'a> {
    pub services: &'a Services,
    pub features: &'a dyn Features,
    pub store: &'a Store,
    pub repo: &'a Arc<Repo>,
    pub id: &'a RepoId,
    pub root: PathBuf,
    pub settings: Arc<Loaded>,
    pub(super) state: MutexGuard<'a, State>,
    start_scheduler: Box<dyn Fn() + 'a>,
}

impl<'a> LockedRepo<'a> {
    pub(super) fn new(
        services: &'a Services,
        features: &'a dyn Features,
        repo: &'a Arc<Repo>,
        mut state: MutexGuard<'a, State>,
        start_scheduler: Box<dyn Fn() + 'a>,
    ) -> Self {
        let root = repo.root();
        let settings = services.repo_settings(repo);
        let is_configured = matches!(&state.configured_with, Some((old_root, old_settings))
            if *old_root == root && Arc::ptr_eq(old_settings, &settings));
        if !is_configured {
            state.working_copy.configure(WorkingCopyConfig {
                root: root.clone(),
                capture: settings.config.capture.clone(),
                triggers: settings.config.triggers.clone(),
                observed: Arc::new(features.observed_paths(&settings.config)),
                own_dirs: RelPath::below(&root, &services.dirs.state).into_iter().collect(),
                copies: Some(services.copies.clone()),
                max_store_size: settings.config.retention.max_store_size,
            });
            state.history.settle = settings.config.triggers.settle;
            state.configured_with = Some((root.clone(), settings.clone()));
        }
        LOCKED_REPOS.set(LOCKED_REPOS.get() + 1);
        let (store, id) = (&services.store, &repo.id);
        Self { services, features, store, repo, id, root, settings, state, start_scheduler }
    }

    pub(super) fn exists_on_this_thread() -> bool {
        LOCKED_REPOS.get() > 0
    }

    /// A feature's state for this repo. There is one value of each type, and it starts as the default.
    pub fn state<T: Default + Send + 'static>(&mut self) -> &mut T {
        self.state.features.entry::<T>().or_default()
    }

    /// Like [`Self::state`], for reading. None means that it still has its default value.
    pub fn existing_state<T: Send + 'static>(&self) -> Option<&T> {
        self.state.features.get()
    }

    pub fn working_copy(&self) -> &WorkingCopy {
        &self.state.working_copy
    }

    pub fn working_copy_mut(&mut self) -> &mut WorkingCopy {
        &mut self.state.working_copy
    }

    pub fn history(&self) -> &History {
        &self.state.history
    }

    pub fn history_mut(&mut self) -> &mut History {
        &mut self.state.history
    }

    pub fn last_capture(&self) -> Option<&Arc<Capture>> {
        self.state.working_copy.last_capture()
    }

    pub fn observed_paths(&self) -> Arc<ObservedPaths> {
        self.state.working_copy.policy().observed.clone()
    }

    /// Opens the repo's directory. None if it is gone.
    pub fn open_root(&self) -> Result<Option<DirHandle>> {
        if self.repo.row().replaced {
            let message = format!("another project is at {} now", self.root.display());
            let hint = "Get this repo's files with `ckptctl restore ID --to DIR`.";
            return Err(Error::new(Code::RootMissing, message, hint));
        }
        DirHandle::open_root(&self.root).cannot("open", &self.root)
    }

    pub fn require_root(&self) -> Result<DirHandle> {
        self.open_root()?.ok_or_else(|| {
            let hint = "Its checkpoints are kept: `ckptctl -C DIR list` shows them, and `ckptctl -C DIR restore REF` brings it back.";
            Error::new(Code::RootMissing, format!("{} is gone", self.root.display()), hint)
        })
    }

    /// Captures the files as they are now, without making a checkpoint. If the root is gone, the
    /// capture is empty.
    pub fn refresh(&mut self, depth: Depth) -> Result<Arc<Capture>> {
        let root = self.open_root()?;
        self.refresh_from(root.as_ref(), depth)
    }

    pub fn refresh_from(&mut self, root: Option<&DirHandle>, depth: Depth) -> Result<Arc<Capture>> {
        let request = self.begin_scan(root, depth);
        let capture = self.state.working_copy.refresh(self.store, request)?;
        self.update_health(&capture);
        Ok(capture)
    }

    /// Captures the files and commits a checkpoint of them.
    pub fn checkpoint(&mut self, label: Label, depth: Depth) -> Result<Committed> {
        self.checkpoint_with(depth, || label)
    }

    /// The same, for a label that depends on when the capture ends.
    pub fn checkpoint_with(
        &mut self,
        depth: Depth,
        label: impl FnOnce() -> Label,
    ) -> Result<Committed> {
        let root = self.require_root()?;
        let batch = self.store.batch();
        let request = self.begin_scan(Some(&root), depth);
        let scanned = self.state.working_copy.snapshot(&batch, request)?;
        self.update_health(&scanned.capture);
        let committed = self.write_commit(&batch, NewCommit::of(&scanned.capture), label())?;
        self.state.working_copy.adopt(&batch, scanned);
        self.repo.needs_startup_checkpoint.store(false, SeqCst);
        self.features.after_commit(self, &committed)?;
        Ok(committed)
    }

    /// Commits a checkpoint of files that [`Self::refresh`] has captured already.
    pub fn commit(
        &mut self,
        batch: &Batch<'_>,
        new: NewCommit<'_>,
        label: Label,
    ) -> Result<Committed> {
        let committed = self.write_commit(batch, new, label)?;
        self.features.after_commit(self, &committed)?;
        Ok(committed)
    }

    /// Makes the start-up checkpoint, unless it has been made.
    pub fn ensure_startup_checkpoint(&mut self) -> Result<()> {
        if !self.repo.needs_startup_checkpoint.load(SeqCst) {
            return Ok(());
        }
        let outcome = self.checkpoint(Label::auto(Origin::Watch), Depth::Changes);
        self.repo.needs_startup_checkpoint.store(false, SeqCst);
        outcome.map(drop)
    }

    /// Says whether a path was protected at the last capture.
    pub fn why(&self, path: &RelPath) -> Result<WhyReply> {
        let live =
            self.last_capture().ok_or_else(|| Error::internal("there has been no capture"))?;
        let is_dir = path.on_disk(&self.root).symlink_metadata().ok().map(|found| found.is_dir());
        let protection = capture::why(live, self.working_copy().policy(), path, is_dir)?;
        Ok(why::reply(self.repo.to_wire(), path, is_dir, &protection))
    }

    /// Drops what the live trees know of these paths, after they were purged from the history.
    pub fn forget_paths(&mut self, paths: &[RelPath]) -> Result<()> {
        self.state.history.forget_last_committed();
        let root = if self.repo.is_watched() { self.open_root()? } else { None };
        let request = root.as_ref().map(|root| self.begin_scan(Some(root), Depth::Walk));
        Ok(self.state.working_copy.forget(self.store, paths, request)?)
    }

    /// Call it after `.git` has been made again, so that it is not taken for another project's.
    pub fn accept_rebuilt_git(&self) -> Result<()> {
        if self.open_root()?.is_none() {
            return Ok(());
        }
        let found = identity::read(&self.root);
        self.repo.update(self.store, |row| {
            row.identity = identity::updated(&row.identity, found);
            row.missing_since = None;
        })
    }

    fn begin_scan<'r>(&self, root: Option<&'r DirHandle>, depth: Depth) -> ScanRequest<'r>
    where
        'a: 'r,
    {
        let services = self.services;
        services.scans.fetch_add(1, Relaxed);
        ScanRequest {
            root,
            depth,
            should_watch: self.repo.is_watched(),
            cancellation: &services.stop.cancellation,
        }
    }

    fn update_health(&self, capture: &Capture) {
        let mut health = self.repo.health.lock();
        health.watcher = self.working_copy().watcher().map(Watcher::status);
        health.git_repos = self.working_copy().git_repos();
        health.git = capture.git_problems.first().cloned().map(Error::from);
    }

    fn write_commit(
        &mut self,
        batch: &Batch<'_>,
        new: NewCommit<'_>,
        label: Label,
    ) -> Result<Committed> {
        let label = self.complete_label(label);
        let edits = self.working_copy().unsaved_edits();
        let committed = self.state.history.commit(batch, new, edits, label)?;
        if committed.is_newest_tree {
            self.state.working_copy.mark_edits_saved();
        }
        if !committed.duplicate {
            self.announce(&committed.record);
        }
        Ok(committed)
    }

    pub(super) fn complete_label(&mut self, mut label: Label) -> Label {
        label.env.retain(|name, _| self.settings.config.capture.env.contains(name));
        self.features.before_commit(self, label)
    }

    /// Sends an event about this repo to the readers of the stream.
    pub fn publish(&self, event: StreamEvent) {
        self.services.publish(self.repo, event);
    }

    /// Tells the log and the event stream of a new checkpoint.
    pub(super) fn announce(&self, record: &Record) {
        let name = text::escape(&record.name);
        let root = text::escape(self.root.as_os_str().as_encoded_bytes());
        let changed = text::count(record.details.step.files_changed, "file");
        tracing::info!("checkpoint {} {name} in {root}: {changed} changed", record.short_id());
        self.publish(StreamEvent::Checkpoint {
            checkpoint: Box::new(record.to_wire(self.repo.to_wire())),
        });
    }
}

impl Drop for LockedRepo<'_> {
    fn drop(&mut self) {
        LOCKED_REPOS.set(LOCKED_REPOS.get() - 1);
        let repo = self.repo;
        if std::thread::panicking() {
            // The scan that panicked may have taken events and never looked at their paths.
            repo.event_queue.mark_events_lost();
        }
        if repo.is_watched() {
            // Not earlier, so that the request which starts a watch makes its first checkpoint.
            (self.start_scheduler)();
        } else {
            *self.state = State::new(&repo.id, &repo.event_queue, &repo.progress);
            repo.health.lock().watcher = None;
        }
    }
}
