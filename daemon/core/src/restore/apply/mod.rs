//! Carries out a restore's steps.
//!
//! Editors take no lock of ours. Each path is rechecked just before it is
//! touched, which narrows that race without closing it.

mod directories;
mod files;
mod in_place;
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
use super::folders::Folders;
use crate::error::{Error, IoContext, Result};
use crate::fs::attributes::{Attributes, Losses, Owner};
use crate::fs::{Folder, Stat};
use crate::model::diff::Change;
use crate::model::{Entry, EntryKind, ObjectId, RelPath, is_safe_name};
use crate::progress::Progress;
use crate::store::GcGuard;

/// From this many on, one sync of the file system is quicker than one for each.
const SYNC_ALL_FROM: usize = 32;
const MAX_LOSSES_SHOWN: usize = 20;

pub struct Applier<'a> {
    guard: &'a GcGuard<'a>,
    root: &'a Folder,
    folders: Folders<'a>,
    progress: &'a Progress,
    nonce: u32,
    /// While rolling back, a path that fails does not stop the others.
    pressing_on: bool,
    first_failure: Option<Error>,
    done: BTreeMap<RelPath, Change>,
    /// The modes that directories end with. Until then their owner can write to them.
    final_modes: BTreeMap<RelPath, u16>,
    unsynced: BTreeSet<RelPath>,
    /// A directory on each file system that has been written to, by device.
    file_systems: HashMap<u64, Rc<Folder>>,
    originals: HashMap<RelPath, Original>,
    /// Directories that are there already, having been renamed from another spelling.
    renamed: BTreeSet<RelPath>,
    /// Files whose writing in place failed part way.
    half_written: BTreeSet<RelPath>,
    /// Paths that were not created, each with the path that the disk takes it for.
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
    pub fn new(
        guard: &'a GcGuard<'a>,
        root: &'a Folder,
        progress: &'a Progress,
        nonce: u32,
    ) -> Self {
        Self {
            guard,
            root,
            folders: Folders::new(root),
            progress,
            nonce,
            pressing_on: false,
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

    /// Files that it brings back get the owners, attributes and links that they had before those restores.
    pub fn take_back(&mut self, earlier: Originals) {
        self.originals = earlier.0;
    }

    /// What only this applier knows: a file that is still there and has no links has the rest itself.
    pub fn into_originals(mut self) -> Originals {
        self.originals.retain(|path, original| {
            let is_replaced = self.done.get(path).is_some_and(|step| step.after.is_some());
            original.is_worth_remembering() && (!is_replaced || original.linked_as.is_some())
        });
        Originals(self.originals)
    }

    /// When it returns, all that it did is on disk.
    pub fn apply(&mut self, steps: &[Change]) -> Result<()> {
        let _job = self.progress.start("restoring", Some(steps.len() as u64));
        let outcome = self.run(steps);
        if outcome.is_err() || self.first_failure.is_some() {
            remove_temporaries(self.root, steps, self.nonce);
        }
        let finished = self.finish();
        self.warnings = self.describe_shortfalls();
        outcome.and(self.first_failure.take().map_or(finished, Err))
    }

    /// Takes back what [`Self::apply`] did, but for paths that have been edited since.
    pub fn roll_back(&mut self) -> Result<()> {
        let steps: Vec<Change> =
            std::mem::take(&mut self.done).values().map(Change::inverted).collect();
        self.pressing_on = true;
        self.skipped.clear();
        self.apply(&steps)
    }

    fn run(&mut self, steps: &[Change]) -> Result<()> {
        if let Some(step) =
            steps.iter().find(|step| step.path.is_root() || !step.path.names().all(is_safe_name))
        {
            return Err(Error::internal(format!("{} is no path to restore", step.path)));
        }
        // Before any change, since deleting one hard link hides that the other was one.
        for step in steps {
            self.attempt(|this| this.remember_original(step))?;
        }
        let new_dirs = new_dirs(steps);
        for step in steps.iter().rev() {
            // A rename puts a file in a file's place. Everything else has to go first.
            if let Some(before) = step
                .before
                .filter(|before| step.after.is_none_or(|a| a.is_dir() != before.is_dir()))
            {
                self.attempt(|this| this.remove(step, &before, &new_dirs))?;
            }
        }
        self.folders.forget();
        for step in steps {
            if let Some(dir) = step.after.filter(Entry::is_dir) {
                self.attempt(|this| this.make_dir(step, dir))?;
            }
        }
        self.write_files(steps)
    }

    /// None if the action failed and the rollback goes on without it.
    fn attempt<T>(&mut self, action: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        match action(self) {
            Err(error) if self.pressing_on => {
                self.first_failure.get_or_insert(error);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    fn note_done(&mut self, step: &Change, after: Option<Entry>) {
        self.done.insert(step.path.clone(), Change { after, ..step.clone() });
    }

    fn remember_original(&mut self, step: &Change) -> Result<()> {
        let path = &step.path;
        let Some(before) = step.before else { return Ok(()) };
        let stays = before.is_dir() && step.after.is_some_and(|after| after.is_dir());
        if stays || self.originals.contains_key(path) {
            return Ok(());
        }
        let folder = self.folders.open(&path.parent()).cannot("reach", path.to_string())?;
        let found = Original::read(&folder, path.name()).cannot("inspect", path.to_string())?;
        if let Some(original) = found {
            self.originals.insert(path.clone(), original);
        }
        Ok(())
    }

    /// Gives `name`, which is to be `path`, the owner that `path` had. What root adds belongs to
    /// the owner of its directory, who could otherwise not change it.
    fn set_owner(&self, path: &RelPath, folder: &Folder, name: &[u8]) -> Result<Losses> {
        let owner = match self.originals.get(path) {
            Some(original) => original.owner,
            None if rustix::process::geteuid().is_root() => {
                Owner::of(&rustix::fs::fstat(&folder.0).cannot("reach", path.to_string())?)
            }
            None => return Ok(Losses::new()),
        };
        owner.apply(folder, name).cannot("set the owner of", path.to_string())
    }

    /// The attributes that `path` had, if it was of this kind.
    fn attributes_for(&self, path: &RelPath, kind: EntryKind) -> Option<&Attributes> {
        let original = self.originals.get(path)?;
        if original.kind == Some(kind) { original.attributes.as_ref() } else { None }
    }

    fn remove(&mut self, step: &Change, before: &Entry, new_dirs: &NewDirs<'_>) -> Result<()> {
        let folder = self.parent(&step.path)?;
        self.recheck(&folder, &step.path, Some(before))?;
        let is_renamed = before.is_dir() && self.rename_dir(&step.path, new_dirs)?;
        if !is_renamed {
            let flags = if before.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
            rustix::fs::unlinkat(&folder.0, step.path.name(), flags)
                .cannot("delete", step.path.to_string())?;
        }
        self.final_modes.remove(&step.path);
        self.unsynced.remove(&step.path);
        self.note_done(step, None);
        crate::test_hooks::point("restore-removed");
        Ok(())
    }

    /// Skips a new path if the disk takes its name for that of another file.
    fn skip_if_name_is_taken(&mut self, folder: &Folder, path: &RelPath) -> Result<bool> {
        let other = folder.other_spelling(path.name()).cannot("check", path.to_string())?;
        let Some(other) = other else { return Ok(false) };
        self.skipped.insert(path.clone(), path.parent().join(&other));
        Ok(true)
    }

    /// Whether a directory above the path was skipped.
    fn is_skipped(&self, path: &RelPath) -> bool {
        !self.skipped.is_empty() && path.ancestors().any(|dir| self.skipped.contains_key(&dir))
    }

    fn note_losses(&mut self, path: &RelPath, losses: &Losses) {
        if !losses.is_empty() {
            self.losses.insert(path.clone(), losses.clone());
        }
    }

    fn describe_shortfalls(&self) -> Vec<String> {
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
    fn recheck(&mut self, folder: &Folder, path: &RelPath, expected: Option<&Entry>) -> Result<()> {
        if self.forced.contains(path)
            || self.half_written.contains(path)
            || is_as_expected(folder, path.name(), expected).cannot("check", path.to_string())?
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
pub fn remove_temporaries(root: &Folder, steps: &[Change], nonce: u32) {
    let (mut folders, prefix) = (Folders::new(root), temporary_prefix(nonce));
    for dir in steps.iter().map(|step| step.path.parent()).collect::<BTreeSet<_>>() {
        let Ok(folder) = folders.open(&dir) else { continue };
        for name in folder
            .list()
            .unwrap_or_default()
            .iter()
            .filter(|name| name.starts_with(prefix.as_bytes()))
        {
            let _ = rustix::fs::unlinkat(&folder.0, &**name, AtFlags::empty());
        }
    }
}

fn is_as_expected(folder: &Folder, name: &[u8], expected: Option<&Entry>) -> io::Result<bool> {
    let (stat, expected) = match (folder.stat(name)?, expected) {
        (Some(stat), Some(expected)) if stat.kind == Some(expected.kind) => (stat, expected),
        (stat, expected) => return Ok(stat.is_none() && expected.is_none()),
    };
    let id = match expected.kind {
        EntryKind::Dir => return Ok(true),
        EntryKind::Symlink => folder.read_link(name)?.map(|target| ObjectId::of(&target)),
        EntryKind::File if (stat.size, stat.mode) != (expected.size, expected.mode) => None,
        EntryKind::File => match folder.open_file(name)? {
            Some(file) => Some(blake3::Hasher::new().update_reader(file)?.finalize().into()),
            None => None,
        },
    };
    Ok(id == Some(expected.id) && folder.stat(name)? == Some(stat))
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
        let steps = ["a", "b"].map(|name| {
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

        let (root, progress) = (Folder::open_root(&tree).unwrap().unwrap(), Progress::default());
        let mut applier = Applier::new(&batch.guard, &root, &progress, 7);
        let contents = || ["a", "b"].map(|name| fs::read_to_string(tree.join(name)).unwrap());
        assert!(matches!(applier.apply(&steps), Err(Error::ChangedDuringRestore { .. })));
        assert_eq!(contents(), ["old", "new"]);
        applier.roll_back().unwrap();
        assert_eq!(contents(), ["now", "new"]);
        assert_eq!(root.list().unwrap().len(), 2, "no temporary file is left");
    }
}
