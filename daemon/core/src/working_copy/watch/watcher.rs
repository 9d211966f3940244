//! Watches one repo, or falls back to polling it.

use std::io;
use std::path::Path;
use std::sync::Arc;

use ckpt_api::WatchMode;
use ckpt_api::config::{Capture as CaptureSettings, WatcherChoice};
use parking_lot::Mutex;

use super::event_queue::EventQueue;
#[cfg(not(target_os = "linux"))]
use super::fsevents::{REPORTS_AT_ONCE, Subscription};
#[cfg(target_os = "linux")]
use super::inotify::{REPORTS_AT_ONCE, Subscription};
use super::listener::Listener;
use super::remote::is_remote;
use crate::model::RelPath;

pub struct Watcher {
    choice: WatcherChoice,
    max_watches: u64,
    listener: Arc<Listener>,
    state: Mutex<State>,
}

enum State {
    Subscribed(Box<Subscription>),
    /// There is no reason if the settings ask for polling.
    Polling(Option<PollReason>),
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
    CannotWatch(Arc<io::Error>),
}

impl Watcher {
    /// Never fails: if events are not available, the repo is polled.
    pub(crate) fn start(root: &Path, settings: &CaptureSettings, events: Arc<EventQueue>) -> Self {
        let listener = Arc::new(Listener { root: root.into(), events, git_dirs: Mutex::default() });
        let state = if settings.watcher == WatcherChoice::Poll {
            State::Polling(None)
        } else if is_remote(root) {
            State::Polling(Some(PollReason::RemoteFileSystem))
        } else {
            match Subscription::start(listener.clone()) {
                Ok(subscription) => State::Subscribed(subscription.into()),
                Err(cause) => State::Polling(Some(PollReason::CannotWatch(cause.into()))),
            }
        };
        let CaptureSettings { watcher: choice, max_watches, .. } = *settings;
        Self { choice, max_watches, listener, state: Mutex::new(state) }
    }

    /// Whether it was started for this root and with these settings.
    pub(crate) fn matches(&self, root: &Path, settings: &CaptureSettings) -> bool {
        self.listener.root == root
            && self.choice == settings.watcher
            && self.max_watches == settings.max_watches
    }

    pub fn mode(&self) -> WatchMode {
        self.status().mode
    }

    pub fn status(&self) -> WatcherStatus {
        let trusts_events = REPORTS_AT_ONCE && self.choice == WatcherChoice::Auto;
        match &*self.state.lock() {
            State::Subscribed(subscription) => WatcherStatus {
                mode: if trusts_events { WatchMode::Events } else { WatchMode::Walk },
                watches: subscription.watch_count(),
                poll_reason: None,
            },
            State::Polling(reason) => {
                WatcherStatus { mode: WatchMode::Poll, watches: 0, poll_reason: reason.clone() }
            }
        }
    }

    /// If events are trusted, then afterwards every finished write is in the queue, or the queue is
    /// marked as having lost events.
    pub(crate) fn read_pending_events(&self) {
        if let State::Subscribed(subscription) = &*self.state.lock() {
            subscription.read_pending_events();
        }
    }

    /// Call it before listing a directory, or a file made in between is missed.
    pub(crate) fn watch(&self, dir: &RelPath) {
        use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied, StorageFull};
        let state = &mut *self.state.lock();
        let State::Subscribed(subscription) = state else { return };
        if !subscription.needs_watch(dir) {
            return;
        }
        let reason = if subscription.watch_count() >= self.max_watches {
            PollReason::TooManyDirectories
        } else {
            let Err(cause) = subscription.watch(dir) else { return };
            match cause.kind() {
                // The directory has just been removed or changed, which its parent's watch reports.
                NotFound | NotADirectory | PermissionDenied => return,
                // The kernel's own words for this are "no space left on device".
                StorageFull => PollReason::CannotWatch(
                    io::Error::other("the system's limit on watches has been reached").into(),
                ),
                _ => PollReason::CannotWatch(cause.into()),
            }
        };
        *state = State::Polling(Some(reason));
    }

    /// Reports changes to the refs in a directory. They only start a scan, which finds out for itself
    /// what has changed, so a directory that cannot be watched is skipped.
    pub(crate) fn watch_git(&self, dir: &Path) {
        let Ok(dir) = dir.canonicalize() else { return };
        self.listener.git_dirs.lock().insert(dir.clone());
        if let State::Subscribed(subscription) = &mut *self.state.lock() {
            let _ = subscription.watch_git(&dir);
        }
    }

    pub(crate) fn watches_git(&self) -> bool {
        !self.listener.git_dirs.lock().is_empty()
    }

    /// Stops watching a directory and all below it.
    pub(crate) fn unwatch(&self, dir: &RelPath) {
        if let State::Subscribed(subscription) = &mut *self.state.lock() {
            subscription.unwatch(dir);
        }
    }
}
