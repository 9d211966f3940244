//! Finds the checkpoints at which one path changed.

use ckpt_api::ChangeStatus;

use super::compare::{DiffEntry, changed_files};
use crate::error::Result;
use crate::model::{Entry, ObjectId, Order, Record, RelPath, RepoId, Scope};
use crate::store::GcGuard;
use crate::tree::Trees;

#[non_exhaustive]
pub struct PathVersion {
    /// The first checkpoint that has this version.
    pub record: Record,
    pub path: RelPath,
    /// None if this version is the path's deletion.
    pub entry: Option<Entry>,
    /// The tree of the checkpoint before it. None for the oldest checkpoint.
    pub previous_tree: Option<ObjectId>,
    /// Whether the checkpoint before it has nothing at the path.
    is_new: bool,
}

/// The versions of a file or directory in the checkpoints before `before`, newest first.
pub fn versions<'a>(
    guard: &'a GcGuard<'_>,
    repo: &'a RepoId,
    path: RelPath,
    before: Option<Order>,
) -> impl Iterator<Item = Result<PathVersion>> {
    let mut timeline = guard.timeline(repo, before);
    let mut lookup = CachedLookup { path, dirs: Vec::new(), entry: None };
    let mut newer: Option<Record> = None;
    let mut next_version = move || loop {
        let older = timeline.next().transpose()?;
        let previous_tree = older.as_ref().map(|older| older.snapshot.tree);
        let entry = lookup.entry;
        let previous_entry = lookup.find(guard, previous_tree)?;
        match std::mem::replace(&mut newer, older) {
            Some(record) if previous_entry != entry => {
                let (path, is_new) = (lookup.path.clone(), previous_entry.is_none());
                return Ok(Some(PathVersion { record, path, entry, previous_tree, is_new }));
            }
            _ if newer.is_none() => return Ok(None),
            _ => {}
        }
    };
    std::iter::from_fn(move || next_version().transpose())
}

/// Like [`versions`], but where a file was renamed, it goes on with the earlier name.
pub fn versions_through_renames<'a>(
    guard: &'a GcGuard<'_>,
    repo: &'a RepoId,
    path: RelPath,
    before: Option<Order>,
) -> impl Iterator<Item = Result<PathVersion>> {
    let mut remaining = versions(guard, repo, path, before);
    let mut next_version = move || {
        let Some(version) = remaining.next().transpose()? else { return Ok(None) };
        if let Some(old_path) = version.renamed_from(guard)? {
            remaining = versions(guard, repo, old_path, Some(version.record.order));
        }
        Ok(Some(version))
    };
    std::iter::from_fn(move || next_version().transpose())
}

impl PathVersion {
    fn renamed_from(&self, guard: &GcGuard<'_>) -> Result<Option<RelPath>> {
        if !self.is_new || self.entry.is_none_or(|entry| entry.is_dir()) {
            return Ok(None);
        }
        Ok(self.changed_files(guard)?.pop().and_then(|file| file.shown.from))
    }

    /// The files at or below its path that this version changed.
    pub fn changed_files(&self, guard: &GcGuard<'_>) -> Result<Vec<DiffEntry>> {
        let snapshot = self.record.snapshot;
        let context = guard.json(snapshot.context)?;
        let changed_in = |scope: Scope| {
            changed_files(guard, guard, self.previous_tree, snapshot.tree, &context, &scope)
        };
        let files = changed_in(Scope(vec![self.path.clone()]))?;
        // An added or deleted file may be half of a rename, which only the whole trees show.
        if let [DiffEntry { shown: only, .. }] = &files[..]
            && self.previous_tree.is_some()
            && matches!(only.to_wire().status, ChangeStatus::Added | ChangeStatus::Deleted)
        {
            for file in changed_in(Scope::default())? {
                if let Some(from) = &file.shown.from
                    && (*from == only.change.path || file.shown.change.path == only.change.path)
                {
                    return Ok(vec![file]);
                }
            }
        }
        Ok(files)
    }
}

/// Looks one path up in a series of trees. It stops at the first directory that has not changed
/// since the previous tree.
struct CachedLookup {
    path: RelPath,
    /// The directories that led to the path in the previous tree.
    dirs: Vec<ObjectId>,
    /// What the previous tree had at the path.
    entry: Option<Entry>,
}

impl CachedLookup {
    fn find(&mut self, trees: &impl Trees, root: Option<ObjectId>) -> Result<Option<Entry>> {
        let mut entry = root.map(Entry::directory);
        for (depth, name) in self.path.names().enumerate() {
            let Some(dir) = entry.take().filter(Entry::is_dir) else {
                self.dirs.truncate(depth);
                break;
            };
            match self.dirs.get_mut(depth) {
                Some(known) if *known == dir.id => return Ok(self.entry),
                Some(known) => *known = dir.id,
                None => self.dirs.push(dir.id),
            }
            entry = trees.tree(dir.id)?.get(name).copied();
        }
        self.entry = entry;
        Ok(entry)
    }
}
