//! Meets a plan with what is really on disk.
//!
//! A capture does not see ignored or oversized files, but a restore can run into
//! them. Whatever it would overwrite is read here, for the safety checkpoint.

mod mounts;
mod spelling;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use ckpt_api::Reason;

use super::folders::Folders;
use super::plan::{Want, Wishes, still_left_alone};
use crate::error::{Error, IoContext, Result};
use crate::fs::Folder;
use crate::model::diff::Change;
use crate::model::{
    Entry, MAX_DEPTH, ObjectId, RelPath, Trees, is_git_name, is_other_vcs_name, same_on_disk,
};
use crate::store::Batch;
use crate::working_copy::capture::{Node, read_node};

pub struct Grounded {
    /// Sorted by path.
    pub steps: Vec<Change>,
    pub left_alone: BTreeMap<RelPath, Reason>,
    /// What the capture lacks and the safety checkpoint must hold.
    pub extras: BTreeMap<RelPath, Entry>,
}

pub struct Ground<'a, T> {
    trees: &'a T,
    batch: &'a Batch<'a>,
    folders: Option<Folders<'a>>,
    now: ObjectId,
    /// What the capture left out, among it the directories that no restore may replace.
    omitted: &'a [(RelPath, Reason)],
    listings: HashMap<RelPath, Rc<Vec<Box<[u8]>>>>,
    found: HashMap<RelPath, Option<Entry>>,
    extras: BTreeMap<RelPath, Entry>,
    steps: BTreeMap<RelPath, Change>,
    /// The directories whose spelling changes, from what to what.
    renames: Vec<(RelPath, RelPath)>,
}

impl<'a, T: Trees> Ground<'a, T> {
    /// `now` is the tree that was just captured from `root`, which may be gone.
    pub fn new(
        trees: &'a T,
        batch: &'a Batch<'a>,
        root: Option<&'a Folder>,
        now: ObjectId,
        omitted: &'a [(RelPath, Reason)],
    ) -> Self {
        let (listings, found, extras, steps) = Default::default();
        Self {
            trees,
            batch,
            folders: root.map(Folders::new),
            now,
            omitted,
            listings,
            found,
            extras,
            steps,
            renames: Vec::new(),
        }
    }

    /// Directories that have to be made take their modes from the tree `target`.
    pub fn resolve(mut self, mut wishes: Wishes, target: ObjectId) -> Result<Grounded> {
        self.match_spellings(&mut wishes, target)?;
        for (path, want) in &wishes.paths {
            if let Want::IfMissing(entry) = want
                && self.is_occupied(path)?
            {
                let omitted = self.omitted.iter().find(|(omitted, _)| path.is_within(omitted));
                let reason = omitted.map_or(Reason::Ignored, |(_, reason)| *reason);
                wishes
                    .left_alone
                    .insert(path.clone(), if entry.rescued { Reason::Rescued } else { reason });
            } else if let Want::Exactly(entry) | Want::IfMissing(entry) = want {
                self.make_way(&path.parent(), target)?;
                self.step(path, Some(*entry))?;
            }
        }
        let mut unemptied = Vec::new();
        // Innermost first: a directory goes only if all that it holds is going.
        for (path, _) in wishes.paths.iter().rev().filter(|(_, want)| **want == Want::Gone) {
            let is_dir = self.look(path)?.is_some_and(|entry| entry.is_dir());
            if !is_dir || self.is_being_emptied(path)? {
                self.step(path, None)?;
                continue;
            }
            unemptied.push(path.clone());
            if !wishes.left_alone.keys().any(|left| left.is_within(path)) {
                wishes.left_alone.insert(path.clone(), Reason::HoldsOtherFiles);
            }
        }
        self.spare_mounts(unemptied, &mut wishes.left_alone)?;
        let steps: Vec<Change> = self.steps.into_values().collect();
        still_left_alone(&mut wishes.left_alone, &steps);
        Ok(Grounded { steps, left_alone: wishes.left_alone, extras: self.extras })
    }

    fn step(&mut self, path: &RelPath, after: Option<Entry>) -> Result<()> {
        let before = self.look(path)?;
        if same_on_disk(before.as_ref(), after.as_ref()) || self.steps.contains_key(path) {
            return Ok(());
        }
        if before.is_some_and(|entry| entry.is_dir()) && !after.is_some_and(|entry| entry.is_dir())
        {
            if is_other_vcs_name(path.name()) {
                return Err(in_the_way(path, Reason::VersionControl));
            }
            let is_foreign =
                |reason: &Reason| matches!(reason, Reason::GitDirectory | Reason::OwnDirectory);
            if let Some((_, reason)) =
                self.omitted.iter().find(|(omitted, reason)| omitted == path && is_foreign(reason))
            {
                return Err(in_the_way(path, *reason));
            }
            for name in self.list(path)?.iter() {
                self.step(&path.join(name), None)?;
            }
        }
        self.steps.insert(path.clone(), Change { path: path.clone(), before, after });
        Ok(())
    }

    /// Sees to it that `dir` will be a directory.
    fn make_way(&mut self, dir: &RelPath, target: ObjectId) -> Result<()> {
        if dir.is_root()
            || self.steps.contains_key(dir)
            || self.look(dir)?.is_some_and(|entry| entry.is_dir())
        {
            return Ok(());
        }
        self.make_way(&dir.parent(), target)?;
        let entry = self.trees.entry_at(target, dir)?.filter(Entry::is_dir);
        self.step(dir, Some(entry.unwrap_or(bare_dir(0o755))))
    }

    fn is_being_emptied(&mut self, dir: &RelPath) -> Result<bool> {
        let names = self.list(dir)?;
        Ok(names
            .iter()
            .all(|name| self.steps.get(&dir.join(name)).is_some_and(|step| step.after.is_none())))
    }

    /// Whether anything is at the path, or something other than a directory is, or will be, above it.
    fn is_occupied(&mut self, path: &RelPath) -> Result<bool> {
        for dir in path.ancestors().collect::<Vec<_>>().iter().rev() {
            let eventual = match self.steps.get(dir) {
                Some(step) => step.after,
                None => self.look(dir)?,
            };
            if eventual.is_some_and(|entry| !entry.is_dir()) {
                return Ok(true);
            }
        }
        self.exists(path)
    }

    /// Goes by the listing: where letter case is folded, `stat` would find another name's file.
    fn exists(&mut self, path: &RelPath) -> Result<bool> {
        let parent = path.parent();
        let in_a_directory = if parent.is_root() {
            self.folders.is_some()
        } else {
            self.look(&parent)?.is_some_and(|e| e.is_dir())
        };
        Ok(in_a_directory
            && self.list(&parent)?.binary_search_by(|name| (**name).cmp(path.name())).is_ok())
    }

    /// What is at a path now, captured or not.
    fn look(&mut self, path: &RelPath) -> Result<Option<Entry>> {
        if let Some(known) = self.found.get(path) {
            return Ok(*known);
        }
        let mut entry = self.trees.entry_at(self.now, path)?;
        if entry.is_none() && self.exists(path)? {
            entry = self.read(path)?;
            self.extras.extend(entry.map(|entry| (path.clone(), entry)));
        }
        self.found.insert(path.clone(), entry);
        Ok(entry)
    }

    fn read(&mut self, path: &RelPath) -> Result<Option<Entry>> {
        if is_git_name(path.name()) {
            return Err(in_the_way(path, Reason::GitDirectory));
        } else if path.names().count() > MAX_DEPTH + 1 {
            return Err(in_the_way(path, Reason::TooDeep));
        }
        let folder = self.open(&path.parent())?;
        let Some(stat) =
            folder.stat(path.name()).map_err(|_| in_the_way(path, Reason::Unreadable))?
        else {
            return Ok(None);
        };
        if stat.is_dir() {
            return Ok(Some(bare_dir(stat.mode)));
        }
        match read_node(self.batch, &folder, path, stat, u64::MAX)? {
            Some(Node::Omitted(reason)) => Err(in_the_way(path, reason)),
            node => Ok(node.and_then(|node| node.entry())),
        }
    }

    fn open(&mut self, dir: &RelPath) -> Result<Rc<Folder>> {
        let folders =
            self.folders.as_mut().ok_or_else(|| Error::internal("the root is not open"))?;
        folders.open(dir).map_err(|_| in_the_way(dir, Reason::Unreadable))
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

/// A directory whose contents are not spoken of.
fn bare_dir(mode: u16) -> Entry {
    Entry { mode, ..Entry::directory(ObjectId([0; 32])) }
}

fn in_the_way(path: &RelPath, reason: Reason) -> Error {
    Error::InTheWay { path: path.clone(), reason }
}
