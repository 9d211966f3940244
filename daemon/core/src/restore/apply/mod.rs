//! Writes a plan's changes to the disk, and can roll them back.
//!
//! Editors ignore our lock. Each path is rechecked just before it is
//! touched, which narrows that race without closing it.

mod directories;
mod files;
mod in_place;
mod new_file;
mod original;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;

use ckpt_api::text::count;
use rustix::fs::{AtFlags, Mode};

use self::directories::{NewDirs, new_dirs};
use self::original::Original;
pub use self::original::Originals;
use crate::error::{Error, IoContext, Result};
use crate::fs::attributes::{Attributes, Losses, Owner};
use crate::fs::{DirHandle, Stat};
use crate::model::{Change, Entry, EntryKind, ObjectId, RelPath, is_safe_name};
use crate::progress::Progress;
use crate::restore::dir_cache::DirCache;
use crate::store::GcGuard;

/// From this many files or directories on, one sync of the file system is quicker than one for each.
const SYNC_ALL_FROM: usize = 32;
const MAX_LOSSES_SHOWN: usize = 20;

pub struct Applier<'a> {
    guard: &'a GcGuard<'a>,
    root: &'a DirHandle,
    dir_cache: DirCache<'a>,
    progress: &'a Progress,
    nonce: u32,
    /// The contents of the files that are about to be written.
    read_ahead: HashMap<ObjectId, Vec<u8>>,
    /// While rolling back, a path that fails does not stop the others.
    continue_on_error: bool,
    first_failure: Option<Error>,
    /// What a rollback has to invert.
    done: BTreeMap<RelPath, Change>,
    /// The modes that directories end with. Until then their owner can write to them.
    final_modes: BTreeMap<RelPath, u16>,
    /// The directories that have been changed and not synced yet.
    unsynced: BTreeSet<RelPath>,
    /// A directory on each file system that has been written to, by device.
    file_systems: HashMap<u64, Rc<DirHandle>>,
    originals: HashMap<RelPath, Original>,
    /// Directories that are there already, having been renamed from another spelling.
    renamed: BTreeSet<RelPath>,
    /// Files whose writing in place failed part way.
    half_written: BTreeSet<RelPath>,
    /// Paths that were not created, each with the other spelling that already has its name.
    skipped: BTreeMap<RelPath, RelPath>,
    losses: BTreeMap<RelPath, Losses>,
    /// Files that are replaced or deleted even if they have changed since the plan.
    pub forced: BTreeSet<RelPath>,
    /// The path that stopped the restore by changing since the plan.
    pub changed: Option<RelPath>,
    /// What was not restored, and what replaced files did not keep. A rollback adds its own.
    pub warnings: Vec<String>,
}

impl<'a> Applier<'a> {
    pub(crate) fn new(
        guard: &'a GcGuard<'a>,
        root: &'a DirHandle,
        progress: &'a Progress,
        nonce: u32,
    ) -> Self {
        Self {
            guard,
            root,
            dir_cache: DirCache::new(root),
            progress,
            nonce,
            read_ahead: HashMap::new(),
            continue_on_error: false,
            first_failure: None,
            done: BTreeMap::new(),
            final_modes: BTreeMap::new(),
            unsynced: BTreeSet::new(),
            file_systems: HashMap::new(),
            originals: HashMap::new(),
            renamed: BTreeSet::new(),
            half_written: BTreeSet::new(),
            skipped: BTreeMap::new(),
            losses: BTreeMap::new(),
            forced: BTreeSet::new(),
            changed: None,
            warnings: Vec::new(),
        }
    }

    /// Files that come back get the owners, attributes and links that they had before earlier restores.
    pub(crate) fn reuse_originals(&mut self, earlier: Originals) {
        self.originals = earlier.0;
    }

    /// What a later undo cannot read from the disk. A replaced file has kept its owner and
    /// attributes, so it is included only if it had hard links.
    pub(crate) fn into_originals(mut self) -> Originals {
        self.originals.retain(|path, original| {
            let is_replaced = self.done.get(path).is_some_and(|change| change.after.is_some());
            original.is_worth_remembering() && (!is_replaced || original.linked_as.is_some())
        });
        Originals(self.originals)
    }

    /// When it returns, all that it did is on disk.
    pub(crate) fn apply(&mut self, changes: &[Change]) -> Result<()> {
        let _job = self.progress.start("restoring", Some(changes.len() as u64));
        let outcome = self.run(changes);
        if outcome.is_err() || self.first_failure.is_some() {
            remove_temporaries(self.root, changes, self.nonce);
        }
        let finished = self.finish();
        self.warnings = self.describe_warnings();
        let skipped_failure = self.first_failure.take().map_or(Ok(()), Err);
        outcome.and(skipped_failure).and(finished)
    }

    /// Takes back what [`Self::apply`] did, except for paths that have been edited since.
    pub(crate) fn roll_back(&mut self) -> Result<()> {
        let changes: Vec<Change> =
            std::mem::take(&mut self.done).values().map(Change::inverted).collect();
        self.continue_on_error = true;
        self.skipped.clear();
        self.apply(&changes)
    }

    fn run(&mut self, changes: &[Change]) -> Result<()> {
        let is_unsafe = |path: &RelPath| path.is_root() || !path.names().all(is_safe_name);
        if let Some(change) = changes.iter().find(|change| is_unsafe(&change.path)) {
            return Err(Error::internal(format!(
                "{} is not a path that can be restored",
                change.path
            )));
        }
        // This comes first: once one of two hard links is deleted, the other looks like a plain file.
        for change in changes {
            self.attempt(|this| this.remember_original(change))?;
        }
        let new_dirs = new_dirs(changes);
        for change in changes.iter().rev() {
            // A file is replaced by renaming another over it. All else has to be removed first.
            if let Some(before) = change.before
                && change.after.is_none_or(|after| after.is_dir() != before.is_dir())
            {
                self.attempt(|this| this.remove(change, &before, &new_dirs))?;
            }
        }
        self.dir_cache.clear();
        for change in changes {
            if let Some(dir) = change.after.filter(Entry::is_dir) {
                self.attempt(|this| this.make_dir(change, dir))?;
            }
        }
        self.write_files(changes)
    }

    /// None if the action failed and the rollback goes on without it.
    fn attempt<T>(&mut self, action: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        match action(self) {
            Err(error) if self.continue_on_error => {
                self.first_failure.get_or_insert(error);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    fn record_done(&mut self, change: &Change, after: Option<Entry>) {
        self.done.insert(change.path.clone(), Change { after, ..change.clone() });
    }

    fn remember_original(&mut self, change: &Change) -> Result<()> {
        let path = &change.path;
        let Some(before) = change.before else { return Ok(()) };
        let stays = before.is_dir() && change.after.is_some_and(|after| after.is_dir());
        if stays || self.originals.contains_key(path) {
            return Ok(());
        }
        let handle = self.dir_cache.open(&path.parent()).cannot("reach", path.to_string())?;
        let found = Original::read(&handle, path.name()).cannot("inspect", path.to_string())?;
        if let Some(original) = found {
            self.originals.insert(path.clone(), original);
        }
        Ok(())
    }

    /// Gives `name`, which is to be `path`, the owner that `path` had. What root adds belongs to
    /// the owner of its directory, who could otherwise not change it.
    fn set_owner(&self, path: &RelPath, handle: &DirHandle, name: &[u8]) -> Result<Losses> {
        let owner = match self.originals.get(path) {
            Some(original) => original.owner,
            None if rustix::process::geteuid().is_root() => {
                Owner::of(&rustix::fs::fstat(&handle.0).cannot("reach", path.to_string())?)
            }
            None => return Ok(Losses::new()),
        };
        owner.apply(handle, name).cannot("set the owner of", path.to_string())
    }

    /// The attributes that `path` had, if it was of this kind.
    fn attributes_for(&self, path: &RelPath, kind: EntryKind) -> Option<&Attributes> {
        let original = self.originals.get(path)?;
        if original.kind == Some(kind) { original.attributes.as_ref() } else { None }
    }

    fn remove(&mut self, change: &Change, before: &Entry, new_dirs: &NewDirs<'_>) -> Result<()> {
        let handle = self.parent(&change.path)?;
        self.recheck(&handle, &change.path, Some(before))?;
        let is_renamed = before.is_dir() && self.rename_dir(&change.path, new_dirs)?;
        if !is_renamed {
            let flags = if before.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
            rustix::fs::unlinkat(&handle.0, change.path.name(), flags)
                .cannot("delete", change.path.to_string())?;
        }
        self.final_modes.remove(&change.path);
        self.unsynced.remove(&change.path);
        self.record_done(change, None);
        crate::test_hooks::point("restore-removed");
        Ok(())
    }

    /// Skips a new path if the disk takes its name for that of another file.
    fn skip_if_name_is_taken(&mut self, handle: &DirHandle, path: &RelPath) -> Result<bool> {
        let other = handle.other_spelling(path.name()).cannot("check", path.to_string())?;
        let Some(other) = other else { return Ok(false) };
        self.skipped.insert(path.clone(), path.parent().join(&other));
        Ok(true)
    }

    /// Whether a directory above the path was skipped.
    fn is_skipped(&self, path: &RelPath) -> bool {
        !self.skipped.is_empty() && path.ancestors().any(|dir| self.skipped.contains_key(&dir))
    }

    fn record_losses(&mut self, path: &RelPath, losses: &Losses) {
        if !losses.is_empty() {
            self.losses.insert(path.clone(), losses.clone());
        }
    }

    fn describe_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (path, other) in &self.skipped {
            warnings.push(format!(
                "{path} was not restored: this file system takes it for {other}. To get both, restore with `--to DIR` on one that tells them apart."
            ));
        }
        for (path, losses) in self.losses.iter().take(MAX_LOSSES_SHOWN) {
            warnings.push(format!("{path} was written, but without {}", losses.join(", ")));
        }
        if self.losses.len() > MAX_LOSSES_SHOWN {
            let more = count((self.losses.len() - MAX_LOSSES_SHOWN) as u64, "more path");
            warnings.push(format!("the owner or attributes of {more} could not be set either"));
        }
        warnings
    }

    /// Fails unless the path is just as the safety checkpoint has it.
    fn recheck(
        &mut self,
        handle: &DirHandle,
        path: &RelPath,
        expected: Option<&Entry>,
    ) -> Result<()> {
        if self.forced.contains(path)
            || self.half_written.contains(path)
            || is_as_expected(handle, path.name(), expected).cannot("check", path.to_string())?
        {
            return Ok(());
        }
        self.changed = Some(path.clone());
        Err(Error::ChangedDuringRestore { path: path.clone() })
    }
}

/// Does nothing if the mode is right already: only a file's owner may set it.
fn set_mode(file: impl AsFd, mode: u16) -> io::Result<()> {
    if Stat::of(&file)?.mode != mode {
        rustix::fs::fchmod(&file, Mode::from_bits_truncate(mode as rustix::fs::RawMode))?;
    }
    Ok(())
}

fn temporary_prefix(nonce: u32) -> String {
    format!(".ckpt-tmp-{nonce:08x}-")
}

/// Removes what a restore that failed or crashed may have left.
pub fn remove_temporaries(root: &DirHandle, changes: &[Change], nonce: u32) {
    let mut dir_cache = DirCache::new(root);
    let prefix = temporary_prefix(nonce);
    for dir in changes.iter().map(|change| change.path.parent()).collect::<BTreeSet<_>>() {
        let Ok(handle) = dir_cache.open(&dir) else { continue };
        let names = handle.list().unwrap_or_default();
        for name in names.iter().filter(|name| name.starts_with(prefix.as_bytes())) {
            let _ = rustix::fs::unlinkat(&handle.0, &**name, AtFlags::empty());
        }
    }
}

/// Compares by content, and makes sure that the file did not change while it was read.
fn is_as_expected(handle: &DirHandle, name: &[u8], expected: Option<&Entry>) -> io::Result<bool> {
    let (stat, expected) = match (handle.stat(name)?, expected) {
        (Some(stat), Some(expected)) if stat.kind == Some(expected.kind) => (stat, expected),
        (stat, expected) => return Ok(stat.is_none() && expected.is_none()),
    };
    let id = match expected.kind {
        EntryKind::Dir => return Ok(true),
        EntryKind::Symlink => handle.read_link(name)?.map(|target| ObjectId::of(&target)),
        EntryKind::File if (stat.size, stat.mode) != (expected.size, expected.mode) => None,
        EntryKind::File => match handle.open_file(name)? {
            Some(file) => Some(blake3::Hasher::new().update_reader(file)?.finalize().into()),
            None => None,
        },
    };
    Ok(id == Some(expected.id) && handle.stat(name)? == Some(stat))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_edited_after_the_plan_stops_the_restore_and_survives_the_rollback() {
        let dir = tempfile::tempdir().unwrap();
        let store = crate::store::Store::open(&dir.path().join("db")).unwrap();
        let tree = dir.path().join("tree");
        fs::create_dir(&tree).unwrap();
        let batch = store.batch();
        let changes = ["a", "b"].map(|name| {
            fs::write(tree.join(name), "now").unwrap();
            let mode = Stat::of(fs::File::open(tree.join(name)).unwrap()).unwrap().mode;
            let file = |text: &str| Entry {
                kind: EntryKind::File,
                mode,
                rescued: false,
                size: 3,
                id: batch.put(text.into()).unwrap(),
            };
            Change { path: RelPath::new(name), before: Some(file("now")), after: Some(file("old")) }
        });
        batch.flush().unwrap();
        fs::write(tree.join("b"), "new").unwrap();

        let (root, progress) = (DirHandle::open_root(&tree).unwrap().unwrap(), Progress::default());
        let mut applier = Applier::new(&batch.guard, &root, &progress, 7);
        let contents = || ["a", "b"].map(|name| fs::read_to_string(tree.join(name)).unwrap());
        assert!(matches!(applier.apply(&changes), Err(Error::ChangedDuringRestore { .. })));
        assert_eq!(contents(), ["old", "new"]);
        applier.roll_back().unwrap();
        assert_eq!(contents(), ["now", "new"]);
        assert_eq!(root.list().unwrap().len(), 2, "no temporary file is left");
    }
}
