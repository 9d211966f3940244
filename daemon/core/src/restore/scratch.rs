//! A directory that belongs to ckpt, in which one tree after another is checked out. Files that a
//! command has added stay, so that builds are incremental.

use std::path::{Path, PathBuf};

use super::apply::Applier;
use super::directory::open_root;
use super::plan::desired::{Desired, DesiredState, Side};
use super::plan::disk::DiskResolver;
use crate::error::Result;
use crate::model::{Context, ObjectId, Scope, sqlite};
use crate::progress::Progress;
use crate::restore::dir_cache::DirCache;
use crate::store::GcGuard;
use crate::tree::{Tree, Trees, diff};

#[derive(Clone)]
pub struct Scratch {
    dir: PathBuf,
    /// The tree that it was last given, and when, by the file system's clock.
    last_update: Option<(ObjectId, i64)>,
}

impl Scratch {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, last_update: None }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The directory must exist.
    pub fn update(
        &mut self,
        guard: &GcGuard<'_>,
        progress: &Progress,
        tree: ObjectId,
    ) -> Result<()> {
        let root = open_root(&self.dir)?;
        let whole = Scope::default();
        let mut desired = DesiredState::default();
        for change in diff(guard, self.last_update.map(|(old, _)| old), Some(tree), &whole)? {
            desired.paths.insert(change.path, Desired::exactly(change.after));
        }
        // The command may have rewritten or deleted files that both trees have.
        if let Some((_, since)) = self.last_update {
            let mut dir_cache = DirCache::new(&root);
            for file in diff(guard, None, Some(tree), &whole)? {
                let dir = dir_cache.open(&file.path.parent());
                let stat = dir.and_then(|dir| dir.stat(file.path.name()));
                if stat.ok().flatten().is_none_or(|stat| stat.ctime_ns >= since) {
                    desired.paths.insert(file.path.clone(), Desired::exactly(file.after));
                }
                // A log that the command left would be replayed over the next state's database.
                if file.after.is_some_and(|entry| guard.is_database(&entry)) {
                    for path in sqlite::files_of(&file.path) {
                        let entry = guard.entry_at(tree, &path)?;
                        desired.paths.insert(path, Desired::exactly(entry));
                    }
                }
            }
        }
        // Nothing here was captured. With an empty tree as the capture, every path is read from disk.
        let batch = guard.batch();
        let empty = batch.put(Tree::default().encode()?)?;
        batch.flush()?;
        let now = Side { tree: empty, context: &Context::default() };
        let hasher = guard.hashing_only();
        let changes =
            DiskResolver::new(guard, &hasher, Some(&root), now).resolve(desired, tree)?.changes;
        Applier::new(guard, &root, progress, fastrand::u32(..)).apply(&changes)?;
        self.last_update = Some((tree, crate::working_copy::watch::event_time_ns()));
        Ok(())
    }
}
