//! Gets events from FSEvents, on macOS. One subscription covers a whole tree.

use std::io;
use std::path::Path;
use std::sync::Arc;

use notify::event::{ModifyKind, RenameMode};
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::activity::FileEvent;
use super::dirty::Hint;
use super::listener::Listener;
use crate::model::RelPath;

/// FSEvents may report a write long after it has finished, so an event only causes a walk.
pub(super) const REPORTS_AT_ONCE: bool = false;

pub(super) struct Subscription {
    backend: RecommendedWatcher,
    listener: Arc<Listener>,
}

impl Subscription {
    pub fn start(listener: Arc<Listener>) -> io::Result<Self> {
        let for_handler = listener.clone();
        let handler = move |event: notify::Result<notify::Event>| match event {
            Ok(event) if !event.need_rescan() => report(&event, &for_handler),
            _ => for_handler.events.mark_events_lost(),
        };
        let config = notify::Config::default().with_follow_symlinks(false);
        let mut backend = RecommendedWatcher::new(handler, config).map_err(io::Error::other)?;
        backend.watch(&listener.root, RecursiveMode::Recursive).map_err(io::Error::other)?;
        Ok(Self { backend, listener })
    }

    pub fn watch_count(&self) -> u64 {
        0
    }

    pub fn needs_watch(&self, _: &RelPath) -> bool {
        false
    }

    pub fn watch(&mut self, _: &RelPath) -> io::Result<()> {
        Ok(())
    }

    pub fn unwatch(&mut self, _: &RelPath) {}

    pub fn watch_git(&mut self, dir: &Path) -> io::Result<()> {
        if dir.starts_with(&self.listener.root) {
            return Ok(());
        }
        self.backend.watch(dir, RecursiveMode::NonRecursive).map_err(io::Error::other)
    }

    pub fn read_pending_events(&self) {}
}

fn report(event: &notify::Event, listener: &Listener) {
    use ModifyKind::{Data, Metadata, Name};
    let (hint, file_event) = match event.kind {
        EventKind::Modify(Metadata(_)) => (Hint::Stat, FileEvent::Written),
        EventKind::Modify(Data(_)) => (Hint::Written, FileEvent::Written),
        EventKind::Access(_) => (Hint::Written, FileEvent::Closed),
        EventKind::Create(_) | EventKind::Modify(Name(RenameMode::To)) => {
            (Hint::Replaced, FileEvent::Created)
        }
        EventKind::Remove(_) | EventKind::Modify(Name(RenameMode::From)) => {
            (Hint::Replaced, FileEvent::Removed)
        }
        _ => (Hint::Replaced, FileEvent::Written),
    };
    for path in &event.paths {
        listener.on_git_event(path);
        if let Some(path) = RelPath::below(&listener.root, path) {
            listener.on_tree_event(&path, hint, file_event);
        }
    }
}
