//! Turns a desired state into changes, given what is really on disk.
//!
//! A capture does not see ignored or oversized files, but a restore can run into
//! them. Whatever it would overwrite is read here, for the safety checkpoint.

mod mounts;
mod spelling;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use ckpt_api::Reason;

use super::desired::{Desired, DesiredState, Side};
use crate::error::{Error, IoContext, Result};
use crate::fs::DirHandle;
use crate::model::{
    Change, Entry, MAX_DEPTH, ObjectId, RelPath, is_git_name, is_other_vcs_name, same_on_disk,
};
use crate::restore::dir_cache::DirCache;
use crate::store::Batch;
use crate::tree::Trees;
use crate::working_copy::capture::{Node, read_node};

pub struct Resolved {
    /// Sorted by path.
    pub changes: Vec<Change>,
    pub left_alone: BTreeMap<RelPath, Reason>,
    /// What the capture lacks and the safety checkpoint must hold.
    pub uncaptured: BTreeMap<RelPath, Entry>,
}

pub struct DiskResolver<'a, T> {
    trees: &'a T,
    batch: &'a Batch<'a>,
    dir_cache: Option<DirCache<'a>>,
    now: ObjectId,
    /// What the capture left out, among it the directories that no restore may replace.
    omitted: &'a [(RelPath, Reason)],
    listings: HashMap<RelPath, Rc<Vec<Box<[u8]>>>>,
    found: HashMap<RelPath, Option<Entry>>,
    uncaptured: BTreeMap<RelPath, Entry>,
    changes: BTreeMap<RelPath, Change>,
    /// The directories whose spelling changes, from what to what.
    renames: Vec<(RelPath, RelPath)>,
}

impl<'a, T: Trees> DiskResolver<'a, T> {
    /// `now` was just captured from `root`, which may be gone.
    pub fn new(
        trees: &'a T,
        batch: &'a Batch<'a>,
        root: Option<&'a DirHandle>,
        now: Side<'a>,
    ) -> Self {
        Self {
            trees,
            batch,
            dir_cache: root.map(DirCache::new),
            now: now.tree,
            omitted: &now.context.omitted,
            listings: HashMap::new(),
            found: HashMap::new(),
            uncaptured: BTreeMap::new(),
            changes: BTreeMap::new(),
            renames: Vec::new(),
        }
    }

    /// Directories that have to be made take their modes from the tree `target`.
    pub fn resolve(mut self, mut desired: DesiredState, target: ObjectId) -> Result<Resolved> {
        self.match_spellings(&mut desired, target)?;
        for (path, want) in &desired.paths {
            if let Desired::IfMissing(entry) = want
                && self.is_occupied(path)?
            {
                let omitted = self.omitted.iter().find(|(omitted, _)| path.is_within(omitted));
                let reason = match omitted {
                    _ if entry.rescued => Reason::Rescued,
                    Some((_, reason)) => *reason,
                    None => Reason::Ignored,
                };
                desired.left_alone.insert(path.clone(), reason);
            } else if let Desired::Exactly(entry) | Desired::IfMissing(entry) = want {
                self.ensure_dir(&path.parent(), target)?;
                self.plan_change(path, Some(*entry))?;
            }
        }
        let mut not_emptied = Vec::new();
        // Innermost first: a directory goes only if all that it holds is going.
        for (path, _) in desired.paths.iter().rev().filter(|(_, want)| **want == Desired::Absent) {
            let is_dir = self.current(path)?.is_some_and(|entry| entry.is_dir());
            if !is_dir || self.is_being_emptied(path)? {
                self.plan_change(path, None)?;
                continue;
            }
            not_emptied.push(path.clone());
            if !desired.left_alone.keys().any(|left| left.is_within(path)) {
                desired.left_alone.insert(path.clone(), Reason::HoldsOtherFiles);
            }
        }
        self.spare_mounts(not_emptied, &mut desired.left_alone)?;
        // A path can be changed after all, as when a file replaces its directory.
        desired.left_alone.retain(|path, _| !self.changes.contains_key(path));
        let changes = self.changes.into_values().collect();
        Ok(Resolved { changes, left_alone: desired.left_alone, uncaptured: self.uncaptured })
    }

    /// Plans to put `after` at `path`. If that replaces a directory, all that it holds is deleted.
    fn plan_change(&mut self, path: &RelPath, after: Option<Entry>) -> Result<()> {
        let before = self.current(path)?;
        if same_on_disk(before.as_ref(), after.as_ref()) || self.changes.contains_key(path) {
            return Ok(());
        }
        if before.is_some_and(|entry| entry.is_dir()) && !after.is_some_and(|entry| entry.is_dir())
        {
            if is_other_vcs_name(path.name()) {
                return Err(in_the_way(path, Reason::VersionControl));
            }
            for reason in [Reason::GitDirectory, Reason::OwnDirectory] {
                if self.omitted.iter().any(|(at, why)| at == path && *why == reason) {
                    return Err(in_the_way(path, reason));
                }
            }
            for name in self.list(path)?.iter() {
                self.plan_change(&path.join(name), None)?;
            }
        }
        self.changes.insert(path.clone(), Change { path: path.clone(), before, after });
        Ok(())
    }

    /// Plans whatever is needed for `dir` to be a directory.
    fn ensure_dir(&mut self, dir: &RelPath, target: ObjectId) -> Result<()> {
        if dir.is_root()
            || self.changes.contains_key(dir)
            || self.current(dir)?.is_some_and(|entry| entry.is_dir())
        {
            return Ok(());
        }
        self.ensure_dir(&dir.parent(), target)?;
        let entry = self.trees.entry_at(target, dir)?.filter(Entry::is_dir);
        self.plan_change(dir, Some(entry.unwrap_or(bare_dir(0o755))))
    }

    fn is_being_emptied(&mut self, dir: &RelPath) -> Result<bool> {
        let names = self.list(dir)?;
        let is_deleted =
            |path| self.changes.get(&path).is_some_and(|change| change.after.is_none());
        Ok(names.iter().all(|name| is_deleted(dir.join(name))))
    }

    /// Whether something is at the path, or a file will be where one of its directories should be.
    fn is_occupied(&mut self, path: &RelPath) -> Result<bool> {
        for dir in path.ancestors().collect::<Vec<_>>().iter().rev() {
            let eventual = match self.changes.get(dir) {
                Some(change) => change.after,
                None => self.current(dir)?,
            };
            if eventual.is_some_and(|entry| !entry.is_dir()) {
                return Ok(true);
            }
        }
        self.exists(path)
    }

    /// Uses the listing, since on a case-insensitive file system `stat` also finds other spellings.
    fn exists(&mut self, path: &RelPath) -> Result<bool> {
        let parent = path.parent();
        let in_a_directory = if parent.is_root() {
            self.dir_cache.is_some()
        } else {
            self.current(&parent)?.is_some_and(|entry| entry.is_dir())
        };
        Ok(in_a_directory
            && self.list(&parent)?.binary_search_by(|name| (**name).cmp(path.name())).is_ok())
    }

    /// What is at a path now, captured or not.
    fn current(&mut self, path: &RelPath) -> Result<Option<Entry>> {
        if let Some(known) = self.found.get(path) {
            return Ok(*known);
        }
        let mut entry = self.trees.entry_at(self.now, path)?;
        if entry.is_none() && self.exists(path)? {
            entry = self.read(path)?;
            self.uncaptured.extend(entry.map(|entry| (path.clone(), entry)));
        }
        self.found.insert(path.clone(), entry);
        Ok(entry)
    }

    /// Reads into the batch a path that the capture lacks.
    fn read(&mut self, path: &RelPath) -> Result<Option<Entry>> {
        if is_git_name(path.name()) {
            return Err(in_the_way(path, Reason::GitDirectory));
        } else if path.names().count() > MAX_DEPTH + 1 {
            return Err(in_the_way(path, Reason::TooDeep));
        }
        let handle = self.open(&path.parent())?;
        let Some(stat) =
            handle.stat(path.name()).map_err(|_| in_the_way(path, Reason::Unreadable))?
        else {
            return Ok(None);
        };
        if stat.is_dir() {
            return Ok(Some(bare_dir(stat.mode)));
        }
        match read_node(self.batch, &handle, path, stat, u64::MAX, None)? {
            Some(Node::Omitted(reason)) => Err(in_the_way(path, reason)),
            node => Ok(node.and_then(|node| node.entry())),
        }
    }

    fn open(&mut self, dir: &RelPath) -> Result<Rc<DirHandle>> {
        let dir_cache =
            self.dir_cache.as_mut().ok_or_else(|| Error::internal("the root is not open"))?;
        dir_cache.open(dir).map_err(|_| in_the_way(dir, Reason::Unreadable))
    }

    fn list(&mut self, dir: &RelPath) -> Result<Rc<Vec<Box<[u8]>>>> {
        if let Some(names) = self.listings.get(dir) {
            return Ok(names.clone());
        }
        let names = Rc::new(self.open(dir)?.list().cannot("list", dir.to_string())?);
        self.listings.insert(dir.clone(), names.clone());
        Ok(names)
    }
}

/// A directory entry that has only a mode, and no tree.
fn bare_dir(mode: u16) -> Entry {
    Entry { mode, ..Entry::directory(ObjectId([0; 32])) }
}

fn in_the_way(path: &RelPath, reason: Reason) -> Error {
    Error::InTheWay { path: path.clone(), reason }
}
