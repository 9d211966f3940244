//! Finds the checkpoints at which one path changed.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use ckpt_api::ChangeStatus;

use super::compare::{DiffEntry, changed_files};
use crate::error::Result;
use crate::model::{
    ChangedPaths, Entry, ObjectId, Order, Outline, PathHash, Record, RelPath, RepoId, Scope,
};
use crate::store::{GcGuard, Outlines};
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
    let mut steps = None;
    let mut next_version = move || {
        let steps = match &mut steps {
            Some(steps) => steps,
            None => steps.insert(Steps::new(guard, repo, path.clone(), before)?),
        };
        while let Some(step) = steps.next_change()? {
            // A prune may have deleted it meanwhile.
            let Some(record) = guard.checkpoint(&step.checkpoint.id)? else { continue };
            let Step { entry, previous_tree, previous_entry, .. } = step;
            let (path, is_new) = (path.clone(), previous_entry.is_none());
            return Ok(Some(PathVersion { record, path, entry, previous_tree, is_new }));
        }
        Ok(None)
    };
    std::iter::from_fn(move || next_version().transpose())
}

/// What the newest checkpoint has at a path or else, if the path was deleted after `since`, what was there before.
pub fn last_saved(
    guard: &GcGuard<'_>,
    repo: &RepoId,
    path: &RelPath,
    since: DateTime<Utc>,
) -> Result<Option<Entry>> {
    let mut steps = Steps::new(guard, repo, path.clone(), None)?;
    steps.since = Some(since);
    let Some(newest) = steps.outlines.first() else { return Ok(None) };
    match guard.entry_at(newest.snapshot.tree, path)? {
        Some(entry) => Ok(Some(entry)),
        None => Ok(steps.next_change()?.and_then(|deletion| deletion.previous_entry)),
    }
}

/// Goes back through a history, and reads the trees of only those steps that may have changed a path.
struct Steps<'a> {
    guard: &'a GcGuard<'a>,
    outlines: Outlines,
    /// The place in `outlines` of the next checkpoint to look at.
    next: usize,
    /// It stops at the first checkpoint that is older.
    since: Option<DateTime<Utc>>,
    hash: PathHash,
    lookup: CachedLookup,
}

struct Step {
    checkpoint: Arc<Outline>,
    entry: Option<Entry>,
    previous_tree: Option<ObjectId>,
    previous_entry: Option<Entry>,
}

impl<'a> Steps<'a> {
    fn new(
        guard: &'a GcGuard<'a>,
        repo: &RepoId,
        path: RelPath,
        before: Option<Order>,
    ) -> Result<Self> {
        let outlines = guard.outlines(repo)?;
        let next = before.map_or(0, |before| outlines.partition_point(|it| it.order >= before));
        let hash = PathHash::of(&path);
        let lookup = CachedLookup { path, dirs: Vec::new(), entry: None };
        Ok(Self { guard, outlines, next, since: None, hash, lookup })
    }

    fn next_change(&mut self) -> Result<Option<Step>> {
        while let [checkpoint, earlier @ ..] = &self.outlines[self.next..] {
            if self.since.is_some_and(|since| checkpoint.created_at <= since) {
                break;
            }
            self.next += 1;
            let previous = earlier.iter().find(|earlier| !earlier.is_bisect_checkout);
            if checkpoint.is_bisect_checkout
                || previous.is_some_and(|it| self.is_unchanged(it, checkpoint))
            {
                continue;
            }
            let previous_tree = previous.map(|previous| previous.snapshot.tree);
            let entry = self.lookup.find(self.guard, Some(checkpoint.snapshot.tree))?;
            let previous_entry = self.lookup.find(self.guard, previous_tree)?;
            if entry != previous_entry {
                let checkpoint = checkpoint.clone();
                return Ok(Some(Step { checkpoint, entry, previous_tree, previous_entry }));
            }
        }
        Ok(None)
    }

    fn is_unchanged(&self, older: &Outline, newer: &Outline) -> bool {
        let lacks_path =
            |paths: &ChangedPaths| !self.lookup.path.is_root() && !paths.may_contain(self.hash);
        older.snapshot.tree == newer.snapshot.tree
            || (newer.step.paths.as_ref().is_some_and(lacks_path)
                && newer.parent.as_ref() == Some(&older.id))
    }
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
