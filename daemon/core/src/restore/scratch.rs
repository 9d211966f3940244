//! A directory of ckpt's own that is taken from one tree to the next. What a command has added
//! stays, so that a build goes on from the last one.

use std::path::{Path, PathBuf};

use super::apply::Applier;
use super::folders::Folders;
use super::ground::Ground;
use super::plan::{Want, Wishes};
use crate::error::{IoContext, Result};
use crate::fs::Folder;
use crate::model::diff::diff;
use crate::model::{ObjectId, Scope, Tree, Trees, sqlite};
use crate::progress::Progress;
use crate::store::GcGuard;

#[derive(Clone)]
pub struct Scratch {
    dir: PathBuf,
    /// The tree that it was last given, and when, on the scale of file timestamps.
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
        let root = Folder::open_root(&self.dir)
            .and_then(|root| root.ok_or(std::io::ErrorKind::NotFound.into()))
            .cannot("open", &self.dir)?;
        let (whole, mut wishes) = (Scope::default(), Wishes::default());
        let want = |entry: Option<_>| entry.map_or(Want::Gone, Want::Exactly);
        let changes = diff(guard, self.last_update.map(|(old, _)| old), Some(tree), &whole)?;
        wishes.paths.extend(changes.into_iter().map(|change| (change.path, want(change.after))));
        // The command may have rewritten or deleted files that both trees have.
        if let Some((_, since)) = self.last_update {
            let mut folders = Folders::new(&root);
            for file in diff(guard, None, Some(tree), &whole)? {
                let stat = folders
                    .open(&file.path.parent())
                    .and_then(|folder| folder.stat(file.path.name()));
                if stat.ok().flatten().is_none_or(|stat| stat.ctime_ns >= since) {
                    wishes.paths.insert(file.path.clone(), want(file.after));
                }
                // A log that the command left would be replayed over the next state's database.
                if file.after.is_some_and(|entry| guard.is_database(&entry)) {
                    for path in sqlite::files_of(&file.path) {
                        let entry = guard.entry_at(tree, &path)?;
                        wishes.paths.insert(path, want(entry));
                    }
                }
            }
        }
        // Against an empty tree, each path is judged by what is on disk.
        let batch = guard.batch();
        let empty = batch.put(Tree::default().encode()?)?;
        batch.flush()?;
        let steps = Ground::new(guard, &guard.hashing_only(), Some(&root), empty, &[])
            .resolve(wishes, tree)?
            .steps;
        Applier::new(guard, &root, progress, fastrand::u32(..)).apply(&steps)?;
        self.last_update = Some((tree, crate::working_copy::watch::event_time_ns()));
        Ok(())
    }
}
