//! Learns from the operating system which paths changed.
//!
//! On Linux each captured directory has an inotify watch, and so has a cookie
//! file in ckpt's own directory. One inotify instance is one ordered queue: once
//! the cookie's event has arrived, so has that of every earlier write.

mod activity;
mod dirty;
mod event_queue;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use activity::BusyFiles;
use activity::Touch;
use ckpt_api::WatchMode;
use ckpt_api::config::{Capture, WatcherChoice};
pub use dirty::{Dirty, Hint, event_time_ns};
pub use event_queue::EventQueue;
use notify::event::{EventKindMask, ModifyKind, RenameMode};
use notify::{ErrorKind, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};

use crate::model::{RelPath, is_git_name, is_other_vcs_name};

const COOKIE_PATIENCE: Duration = Duration::from_secs(1);

pub struct Watcher {
    root: PathBuf,
    choice: WatcherChoice,
    max_watches: u64,
    id: u64,
    cookie: PathBuf,
    event_queue: Arc<EventQueue>,
    state: Mutex<State>,
}

struct State {
    mode: WatchMode,
    backend: Option<RecommendedWatcher>,
    watched: BTreeSet<RelPath>,
    poll_reason: Option<PollReason>,
}

/// What `status` says of a watcher.
#[derive(Clone)]
pub struct WatcherStatus {
    pub mode: WatchMode,
    pub watches: u64,
    pub poll_reason: Option<PollReason>,
}

/// Why a repo is polled although its settings ask for events.
#[derive(Clone, Debug)]
pub enum PollReason {
    RemoteFileSystem,
    /// It has more than the settings' `max_watches`.
    TooManyDirectories,
    CannotWatch(Arc<notify::Error>),
}

impl Watcher {
    /// Never fails: where events cannot be had, the repo is polled.
    pub fn start(
        root: &Path,
        config: &Capture,
        cookies: &Path,
        event_queue: Arc<EventQueue>,
    ) -> Self {
        let id = fastrand::u64(..);
        let watcher = Self {
            root: root.to_owned(),
            choice: config.watcher,
            max_watches: config.max_watches,
            id,
            cookie: cookies.join(format!("{id:016x}")),
            event_queue,
            state: Mutex::new(State {
                mode: WatchMode::Poll,
                backend: None,
                watched: BTreeSet::new(),
                poll_reason: None,
            }),
        };
        let mut state = watcher.state.lock();
        match config.watcher {
            WatcherChoice::Poll => {}
            _ if is_remote(root) => state.poll(PollReason::RemoteFileSystem),
            // FSEvents can deliver a write after a later cookie, so there events only say when to walk.
            choice => {
                let has_barrier = choice == WatcherChoice::Auto && cfg!(target_os = "linux");
                let mode = if has_barrier { WatchMode::Events } else { WatchMode::Walk };
                match watcher.connect(mode) {
                    Ok(backend) => (state.mode, state.backend) = (mode, Some(backend)),
                    Err(cause) => state.poll(PollReason::CannotWatch(cause.into())),
                }
            }
        }
        drop(state);
        watcher
    }

    fn connect(&self, mode: WatchMode) -> notify::Result<RecommendedWatcher> {
        let (root, cookie, id, event_queue) =
            (self.root.clone(), self.cookie.clone(), self.id, self.event_queue.clone());
        let handler = move |event: notify::Result<notify::Event>| match event {
            Ok(event) if event.paths == [cookie.as_path()] => event_queue.cookie_seen(id),
            Ok(event) if !event.need_rescan() => deliver(&event, &root, &event_queue),
            _ => event_queue.mark_events_lost(),
        };
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let config = notify::Config::default().with_follow_symlinks(false).with_event_kinds(kinds);
        let mut backend = RecommendedWatcher::new(handler, config)?;
        if mode == WatchMode::Events {
            // Read-only, so that this close is not taken for a cookie.
            let flags = OFlags::CREATE | OFlags::RDONLY | OFlags::CLOEXEC;
            rustix::fs::open(&self.cookie, flags, Mode::RUSR | Mode::WUSR)
                .map_err(std::io::Error::from)?;
            backend.watch(&self.cookie, RecursiveMode::NonRecursive)?;
        } else {
            backend.watch(&self.root, RecursiveMode::Recursive)?;
        }
        Ok(backend)
    }

    pub fn suits(&self, root: &Path, config: &Capture) -> bool {
        self.root == root && self.choice == config.watcher && self.max_watches == config.max_watches
    }

    pub fn mode(&self) -> WatchMode {
        self.state.lock().mode
    }

    pub fn status(&self) -> WatcherStatus {
        let state = self.state.lock();
        WatcherStatus {
            mode: state.mode,
            watches: state.watched.len() as u64,
            poll_reason: state.poll_reason.clone(),
        }
    }

    /// Returns once every finished write is in the event_queue, or the event_queue says that events were lost.
    pub fn catch_up(&self) {
        if self.mode() == WatchMode::Events {
            // Closing a file that was open for writing is an event, and costs no write to the disk.
            let send = || std::fs::OpenOptions::new().write(true).open(&self.cookie).is_ok();
            self.event_queue.await_cookie(self.id, COOKIE_PATIENCE, send);
        }
    }

    /// Call it before listing a directory, or a file made in between is missed.
    pub fn watch(&self, dir: &RelPath) {
        let state = &mut *self.state.lock();
        let Some(backend) = state.backend.as_mut() else { return };
        if state.mode != WatchMode::Events || state.watched.contains(dir) {
            return;
        }
        if state.watched.len() as u64 >= self.max_watches {
            return state.poll(PollReason::TooManyDirectories);
        }
        match backend.watch(&dir.on_disk(&self.root), RecursiveMode::NonRecursive) {
            Ok(()) => drop(state.watched.insert(dir.clone())),
            // It has just gone or changed, and its parent's watch says so.
            Err(cause) if is_passing(&cause) => {}
            Err(cause) => state.poll(PollReason::CannotWatch(cause.into())),
        }
    }

    /// Stops watching a directory and all below it.
    pub fn release(&self, dir: &RelPath) {
        let state = &mut *self.state.lock();
        if !state.watched.contains(dir) {
            return;
        }
        let from = state
            .watched
            .range(dir..)
            .take_while(|path| path.as_bytes().starts_with(dir.as_bytes()));
        for path in from.filter(|path| path.is_within(dir)).cloned().collect::<Vec<_>>() {
            state.watched.remove(&path);
            // The watch of a directory that was deleted or moved is gone already.
            let _ =
                state.backend.as_mut().map(|backend| backend.unwatch(&path.on_disk(&self.root)));
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.state.get_mut().backend = None;
        let _ = std::fs::remove_file(&self.cookie);
    }
}

impl State {
    fn poll(&mut self, reason: PollReason) {
        self.poll_reason = Some(reason);
        (self.mode, self.backend) = (WatchMode::Poll, None);
        self.watched.clear();
    }
}

fn deliver(event: &notify::Event, root: &Path, event_queue: &EventQueue) {
    let hint = match event.kind {
        EventKind::Modify(ModifyKind::Metadata(_)) => Hint::Look,
        EventKind::Modify(ModifyKind::Data(_)) | EventKind::Access(_) => Hint::Written,
        _ => Hint::Replaced,
    };
    let touch = match event.kind {
        EventKind::Create(_) | EventKind::Modify(ModifyKind::Name(RenameMode::To)) => {
            Touch::Created
        }
        EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(RenameMode::From)) => {
            Touch::Removed
        }
        EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => Touch::Repeated,
        EventKind::Access(_) => Touch::Closed,
        _ => Touch::Written,
    };
    for path in event.paths.iter().filter_map(|path| RelPath::below(root, path)) {
        if path.is_root() && hint == Hint::Replaced {
            event_queue.mark_events_lost();
        } else if !path.parent().names().any(|name| is_git_name(name) || is_other_vcs_name(name)) {
            event_queue.changed(&path, hint, touch);
        }
    }
}

fn is_passing(cause: &notify::Error) -> bool {
    use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    match &cause.kind {
        ErrorKind::PathNotFound => true,
        ErrorKind::Io(cause) => matches!(cause.kind(), NotFound | NotADirectory | PermissionDenied),
        _ => false,
    }
}

/// Whether other machines can write here without this kernel's knowing.
pub fn is_remote(root: &Path) -> bool {
    // NFS, SMB, CIFS, SMB2, FUSE, 9P, Ceph, AFS, VirtualBox, Lustre.
    const REMOTE: [u32; 10] = [
        0x6969,
        0x517B,
        0xFF53_4D42,
        0xFE53_4D42,
        0x6573_5546,
        0x0102_1997,
        0x00C3_6400,
        0x5346_414F,
        0x786F_4256,
        0x0BD0_0BD0,
    ];
    cfg!(target_os = "linux")
        && rustix::fs::statfs(root).is_ok_and(|fs| REMOTE.contains(&(fs.f_type as u32)))
}
