//! Gets events from inotify, on Linux. Each captured directory has a watch.
//!
//! The kernel queues an event before the call that caused it returns. So once the queue has been
//! read, every finished write is known.

mod instance;
mod mounts;
mod pool;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use instance::{Instance, Target, WatchId};
use mounts::Mounts;
use parking_lot::Mutex;

use super::listener::Listener;
use crate::model::RelPath;

pub(super) const REPORTS_AT_ONCE: bool = true;

/// One repo's watches, in an instance that other repos may use too.
pub(super) struct Subscription {
    instance: Arc<Instance>,
    listener: Arc<Listener>,
    dirs: BTreeMap<RelPath, WatchId>,
    git_dirs: HashMap<PathBuf, WatchId>,
    mounts: Mutex<Mounts>,
}

impl Subscription {
    pub fn start(listener: Arc<Listener>) -> io::Result<Self> {
        let instance = pool::join(listener.events.has_flooded())?;
        let mounts = Mutex::new(Mounts::read(&listener.root));
        Ok(Self { instance, listener, dirs: BTreeMap::new(), git_dirs: HashMap::new(), mounts })
    }

    pub fn watch_count(&self) -> u64 {
        self.dirs.len() as u64
    }

    pub fn needs_watch(&self, dir: &RelPath) -> bool {
        !self.dirs.contains_key(dir)
    }

    pub fn watch(&mut self, dir: &RelPath) -> io::Result<()> {
        let path = dir.on_disk(&self.listener.root);
        let watch = self.instance.add(&path, &self.listener, Target::Tree(dir.clone()))?;
        self.dirs.insert(dir.clone(), watch);
        Ok(())
    }

    /// Stops watching a directory and all below it.
    pub fn unwatch(&mut self, dir: &RelPath) {
        if self.needs_watch(dir) {
            return;
        }
        let has_prefix = |path: &&RelPath| path.as_bytes().starts_with(dir.as_bytes());
        let candidates = self.dirs.range(dir..).map(|(path, _)| path).take_while(has_prefix);
        let below: Vec<_> = candidates.filter(|path| path.is_within(dir)).cloned().collect();
        for (path, watch) in below.iter().filter_map(|path| self.dirs.remove_entry(path)) {
            self.instance.remove(watch, &self.listener, &Target::Tree(path));
        }
    }

    pub fn watch_git(&mut self, dir: &Path) -> io::Result<()> {
        let target = Target::Git(dir.into());
        let watch = self.instance.add(dir, &self.listener, target.clone())?;
        // The directory may have been replaced by another of the same name.
        if let Some(old) = self.git_dirs.insert(dir.into(), watch).filter(|&old| old != watch) {
            self.instance.remove(old, &self.listener, &target);
        }
        Ok(())
    }

    pub fn read_pending_events(&self) {
        self.instance.read_pending_events();
        if self.mounts.lock().refresh(&self.listener.root) {
            self.listener.events.mark_events_lost();
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        for (dir, watch) in std::mem::take(&mut self.dirs) {
            self.instance.remove(watch, &self.listener, &Target::Tree(dir));
        }
        for (dir, watch) in std::mem::take(&mut self.git_dirs) {
            self.instance.remove(watch, &self.listener, &Target::Git(dir));
        }
        self.instance.leave();
    }
}
