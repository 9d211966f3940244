//! Subscribes to the operating system's file events, and passes them to an [`EventQueue`].
//!
//! On Linux each captured directory has an inotify watch, and so has a cookie file in ckpt's own
//! directory. One inotify instance is one ordered queue: once the cookie's event has arrived, so
//! has that of every earlier write.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ckpt_api::WatchMode;
use ckpt_api::config::{Capture as CaptureSettings, WatcherChoice};
use notify::event::{EventKindMask, ModifyKind, RenameMode};
use notify::{ErrorKind, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};

use super::activity::FileEvent;
use super::dirty::Hint;
use super::event_queue::EventQueue;
use crate::model::{RelPath, is_git_name, is_other_vcs_name};

const COOKIE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Watcher {
    root: PathBuf,
    choice: WatcherChoice,
    max_watches: u64,
    id: u64,
    cookie: PathBuf,
    event_queue: Arc<EventQueue>,
    /// The directories inside git directories in which a change to the refs shows.
    git_dirs: Arc<Mutex<HashSet<PathBuf>>>,
    state: Mutex<State>,
}

struct State {
    mode: WatchMode,
    backend: Option<RecommendedWatcher>,
    watched: BTreeSet<RelPath>,
    poll_reason: Option<PollReason>,
}

#[derive(Clone)]
#[non_exhaustive]
pub struct WatcherStatus {
    pub mode: WatchMode,
    pub watches: u64,
    pub poll_reason: Option<PollReason>,
}

/// Why a repo is polled although its settings ask for events.
#[derive(Clone, Debug)]
pub enum PollReason {
    RemoteFileSystem,
    /// Its directories need more watches than `max_watches` allows.
    TooManyDirectories,
    CannotWatch(Arc<notify::Error>),
}

impl Watcher {
    /// Never fails: if events are not available, the repo is polled.
    pub(crate) fn start(
        root: &Path,
        settings: &CaptureSettings,
        cookie_dir: &Path,
        event_queue: Arc<EventQueue>,
    ) -> Self {
        let id = fastrand::u64(..);
        let watcher = Self {
            root: root.to_owned(),
            choice: settings.watcher,
            max_watches: settings.max_watches,
            id,
            cookie: cookie_dir.join(format!("{id:016x}")),
            event_queue,
            git_dirs: Arc::default(),
            state: Mutex::new(State {
                mode: WatchMode::Poll,
                backend: None,
                watched: BTreeSet::new(),
                poll_reason: None,
            }),
        };
        let mut state = watcher.state.lock();
        match settings.watcher {
            WatcherChoice::Poll => {}
            _ if is_remote(root) => state.fall_back_to_polling(PollReason::RemoteFileSystem),
            // FSEvents can deliver a write after a later cookie, so on macOS an event only
            // triggers a walk.
            choice => {
                let has_barrier = choice == WatcherChoice::Auto && cfg!(target_os = "linux");
                let mode = if has_barrier { WatchMode::Events } else { WatchMode::Walk };
                match watcher.connect(mode) {
                    Ok(backend) => {
                        state.mode = mode;
                        state.backend = Some(backend);
                    }
                    Err(cause) => state.fall_back_to_polling(PollReason::CannotWatch(cause.into())),
                }
            }
        }
        drop(state);
        watcher
    }

    fn connect(&self, mode: WatchMode) -> notify::Result<RecommendedWatcher> {
        let root = self.root.clone();
        let cookie = self.cookie.clone();
        let id = self.id;
        let event_queue = self.event_queue.clone();
        let git_dirs = self.git_dirs.clone();
        let handler = move |event: notify::Result<notify::Event>| match event {
            Ok(event) if event.paths == [cookie.as_path()] => event_queue.cookie_seen(id),
            Ok(event) if !event.need_rescan() => {
                if event.paths.iter().any(|path| may_change_refs(path, &git_dirs.lock())) {
                    event_queue.push_git_change();
                }
                enqueue(&event, &root, &event_queue);
            }
            _ => event_queue.mark_events_lost(),
        };
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let config = notify::Config::default().with_follow_symlinks(false).with_event_kinds(kinds);
        let mut backend = RecommendedWatcher::new(handler, config)?;
        if mode == WatchMode::Events {
            // Read-only, so that closing it does not count as a cookie.
            let flags = OFlags::CREATE | OFlags::RDONLY | OFlags::CLOEXEC;
            rustix::fs::open(&self.cookie, flags, Mode::RUSR | Mode::WUSR)
                .map_err(std::io::Error::from)?;
            backend.watch(&self.cookie, RecursiveMode::NonRecursive)?;
        } else {
            backend.watch(&self.root, RecursiveMode::Recursive)?;
        }
        Ok(backend)
    }

    /// Whether it was started for this root and with these settings.
    pub(crate) fn matches(&self, root: &Path, settings: &CaptureSettings) -> bool {
        self.root == root
            && self.choice == settings.watcher
            && self.max_watches == settings.max_watches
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

    /// Returns once every finished write is in the queue, or the queue is marked as having lost
    /// events.
    pub(crate) fn wait_for_pending_events(&self) {
        if self.mode() == WatchMode::Events {
            // Closing a file that was open for writing is an event, and costs no write to the disk.
            let send = || std::fs::OpenOptions::new().write(true).open(&self.cookie).is_ok();
            self.event_queue.await_cookie(self.id, COOKIE_TIMEOUT, send);
        }
    }

    /// Call it before listing a directory, or a file made in between is missed.
    pub(crate) fn watch(&self, dir: &RelPath) {
        let state = &mut *self.state.lock();
        let Some(backend) = state.backend.as_mut() else { return };
        if state.mode != WatchMode::Events || state.watched.contains(dir) {
            return;
        }
        if state.watched.len() as u64 >= self.max_watches {
            return state.fall_back_to_polling(PollReason::TooManyDirectories);
        }
        match backend.watch(&dir.on_disk(&self.root), RecursiveMode::NonRecursive) {
            Ok(()) => drop(state.watched.insert(dir.clone())),
            // The directory has just been removed or changed, which its parent's watch reports.
            Err(cause) if is_transient(&cause) => {}
            Err(cause) => state.fall_back_to_polling(PollReason::CannotWatch(cause.into())),
        }
    }

    /// Reports changes to the refs in a directory. They only start a scan, which finds out for itself
    /// what has changed, so a directory that cannot be watched is skipped.
    pub(crate) fn watch_git(&self, dir: &Path) {
        let Ok(dir) = dir.canonicalize() else { return };
        self.git_dirs.lock().insert(dir.clone());
        let state = &mut *self.state.lock();
        let is_covered = state.mode == WatchMode::Walk && dir.starts_with(&self.root);
        if let Some(backend) = state.backend.as_mut().filter(|_| !is_covered) {
            let _ = backend.watch(&dir, RecursiveMode::NonRecursive);
        }
    }

    pub(crate) fn watches_git(&self) -> bool {
        !self.git_dirs.lock().is_empty()
    }

    /// Stops watching a directory and all below it.
    pub(crate) fn unwatch(&self, dir: &RelPath) {
        let state = &mut *self.state.lock();
        if !state.watched.contains(dir) {
            return;
        }
        let has_prefix = |path: &&RelPath| path.as_bytes().starts_with(dir.as_bytes());
        let candidates = state.watched.range(dir..).take_while(has_prefix);
        let below: Vec<_> = candidates.filter(|path| path.is_within(dir)).cloned().collect();
        for path in below {
            state.watched.remove(&path);
            if let Some(backend) = &mut state.backend {
                // It fails for a directory that was deleted or moved, whose watch is gone already.
                let _ = backend.unwatch(&path.on_disk(&self.root));
            }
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
    fn fall_back_to_polling(&mut self, reason: PollReason) {
        self.poll_reason = Some(reason);
        self.mode = WatchMode::Poll;
        self.backend = None;
        self.watched.clear();
    }
}

fn enqueue(event: &notify::Event, root: &Path, event_queue: &EventQueue) {
    use ModifyKind::{Data, Metadata, Name};
    let hint = match event.kind {
        EventKind::Modify(Metadata(_)) => Hint::Stat,
        EventKind::Modify(Data(_)) | EventKind::Access(_) => Hint::Written,
        _ => Hint::Replaced,
    };
    let file_event = match event.kind {
        EventKind::Create(_) | EventKind::Modify(Name(RenameMode::To)) => FileEvent::Created,
        EventKind::Remove(_) | EventKind::Modify(Name(RenameMode::From)) => FileEvent::Removed,
        EventKind::Modify(Name(RenameMode::Both)) => FileEvent::Duplicate,
        EventKind::Access(_) => FileEvent::Closed,
        _ => FileEvent::Written,
    };
    for path in event.paths.iter().filter_map(|path| RelPath::below(root, path)) {
        if path.is_root() && hint == Hint::Replaced {
            event_queue.mark_events_lost();
        } else if !path.parent().names().any(|name| is_git_name(name) || is_other_vcs_name(name)) {
            event_queue.push(&path, hint, file_event);
        }
    }
}

/// A git directory also has files that change with every `git status`, such as the index.
fn may_change_refs(path: &Path, git_dirs: &HashSet<PathBuf>) -> bool {
    const REF_FILES: [&str; 5] = ["HEAD", "packed-refs", "config", "tables.list", "worktrees"];
    let Some(dir) = path.parent().filter(|dir| git_dirs.contains(*dir)) else { return false };
    let mut watched_above = dir.ancestors().take_while(|dir| git_dirs.contains(*dir));
    let is_ref = watched_above.any(|dir| dir.ends_with("refs"))
        && path.extension().is_none_or(|end| end != "lock");
    is_ref || dir.ends_with("worktrees") || REF_FILES.iter().any(|name| path.ends_with(name))
}

fn is_transient(cause: &notify::Error) -> bool {
    use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    match &cause.kind {
        ErrorKind::PathNotFound => true,
        ErrorKind::Io(cause) => matches!(cause.kind(), NotFound | NotADirectory | PermissionDenied),
        _ => false,
    }
}

/// Whether `root` is on a network file system, where writes from other machines cause no events.
#[cfg(target_os = "macos")]
pub fn is_remote(root: &Path) -> bool {
    rustix::fs::statfs(root).is_ok_and(|fs| fs.f_flags & libc::MNT_LOCAL as u32 == 0)
}

/// Whether `root` is on a network file system, where writes from other machines cause no events.
#[cfg(not(target_os = "macos"))]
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
    rustix::fs::statfs(root).is_ok_and(|fs| REMOTE.contains(&(fs.f_type as u32)))
}
