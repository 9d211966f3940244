//! Creates directories, renames those whose spelling changes, and in the end syncs them.

use std::collections::HashMap;
use std::io;
use std::rc::Rc;

use rustix::fs::Mode;
use rustix::io::Errno;

use super::original::FileId;
use super::{Applier, SYNC_ALL_FROM, set_mode};
use crate::error::{IoContext, Result};
use crate::fs::{DirHandle, Stat, sync};
use crate::model::{Change, Entry, EntryKind, RelPath, folded};

/// The changes that create a directory, by their [`folded`] paths.
pub(super) type NewDirs<'s> = HashMap<Vec<u8>, &'s Change>;

pub(super) fn new_dirs(changes: &[Change]) -> NewDirs<'_> {
    let mut dirs = NewDirs::new();
    for change in changes {
        if change.before.is_none() && change.after.is_some_and(|after| after.is_dir()) {
            dirs.entry(folded(change.path.as_bytes())).or_insert(change);
        }
    }
    dirs
}

impl Applier<'_> {
    /// Opens the directory that holds `path`, and makes it writable until [`Self::finish`].
    pub(super) fn parent(&mut self, path: &RelPath) -> Result<Rc<DirHandle>> {
        let dir = path.parent();
        let handle = self.dir_cache.open(&dir).cannot("reach", path.to_string())?;
        if self.unsynced.insert(dir.clone()) {
            let mode = self.record_file_system(&handle).cannot("inspect", dir.to_string())?.mode;
            if mode & 0o700 != 0o700 && set_mode(&handle.0, mode | 0o700).is_ok() {
                self.final_modes.entry(dir).or_insert(mode);
            }
        }
        Ok(handle)
    }

    fn record_file_system(&mut self, handle: &Rc<DirHandle>) -> io::Result<Stat> {
        let stat = rustix::fs::fstat(&handle.0)?;
        self.file_systems.entry(FileId::of(&stat).device()).or_insert_with(|| handle.clone());
        Ok(stat.into())
    }

    pub(super) fn make_dir(&mut self, change: &Change, dir: Entry) -> Result<()> {
        let path = &change.path;
        if self.is_skipped(path) {
            return Ok(());
        }
        if !change.before.is_some_and(|before| before.is_dir()) {
            let handle = self.parent(path)?;
            match rustix::fs::mkdirat(&handle.0, path.name(), Mode::RWXU) {
                Ok(()) => {
                    self.record_done(change, Some(dir));
                    self.set_up_dir(&handle, path)?;
                }
                Err(Errno::EXIST) if self.renamed.contains(path) => {}
                Err(Errno::EXIST) if self.skip_if_name_is_taken(&handle, path)? => return Ok(()),
                Err(cause) => return Err(cause).cannot("create", path.to_string()),
            }
        }
        self.final_modes.insert(path.clone(), dir.mode);
        self.record_done(change, Some(dir));
        crate::test_hooks::point("restore-dir");
        Ok(())
    }

    /// Gives a new directory its owner, and in a rollback its old attributes.
    fn set_up_dir(&mut self, parent: &DirHandle, path: &RelPath) -> Result<()> {
        let mut losses = self.set_owner(path, parent, path.name())?;
        if let Some(attributes) = self.attributes_for(path, EntryKind::Dir)
            && let Some(made) = parent.open(path.name()).cannot("open", path.to_string())?
        {
            losses.extend(attributes.apply_flags(&made.0));
            losses.extend(attributes.apply_extended(&made.0).cannot("create", path.to_string())?);
        }
        self.record_losses(path, &losses);
        Ok(())
    }

    /// If a directory that is to be created is `old` in another spelling, renames `old` instead of
    /// deleting it, so that the ignored files in it stay. Returns whether it did.
    pub(super) fn rename_dir(&mut self, old: &RelPath, new_dirs: &NewDirs<'_>) -> Result<bool> {
        let Some(&change) = new_dirs.get(&folded(old.as_bytes())) else { return Ok(false) };
        let new = &change.path;
        if self.root.descend(new).cannot("reach", new.to_string())?.is_none() {
            return Ok(false);
        }
        // With the same name, only a directory further up changes.
        if old.name() != new.name() {
            let handle = self.parent(old)?;
            let listed = handle.other_spelling(new.name()).cannot("check", new.to_string())?;
            if listed.is_none() {
                return Ok(false);
            }
            let temporary = format!("ckpt-renaming-{:08x}", self.nonce);
            respell(&handle, old.name(), new.name(), &temporary)
                .cannot("rename", old.to_string())?;
        }
        self.renamed.insert(new.clone());
        self.record_done(change, change.after);
        Ok(true)
    }

    /// Makes the writes so far durable, on each file system that has any. A tree can span several.
    pub(super) fn end_syncing(&self, was_each_written_out: bool) -> Result<()> {
        for handle in self.file_systems.values() {
            if was_each_written_out {
                sync::flush_drive(&handle.0).cannot("sync", ".")?;
            } else {
                #[cfg(target_os = "linux")]
                rustix::fs::syncfs(&handle.0).cannot("sync", ".")?;
            }
        }
        Ok(())
    }

    /// Gives the directories their modes, and syncs them.
    pub(super) fn finish(&mut self) -> Result<()> {
        self.dir_cache.clear();
        let modes = std::mem::take(&mut self.final_modes);
        let mut dirs = std::mem::take(&mut self.unsynced);
        dirs.extend(modes.keys().cloned());
        let sync_each = dirs.len() < SYNC_ALL_FROM || !cfg!(target_os = "linux");
        let mut outcome = Ok(());
        for dir in dirs.iter().rev() {
            let finished = self.finish_dir(dir, modes.get(dir).copied(), sync_each);
            outcome = outcome.and(finished.cannot("finish", dir.to_string()));
        }
        outcome.and(self.end_syncing(sync_each))
    }

    fn finish_dir(&mut self, dir: &RelPath, mode: Option<u16>, sync: bool) -> io::Result<()> {
        let handle = self.dir_cache.open(dir)?;
        if let Some(mode) = mode {
            self.record_file_system(&handle)?;
            set_mode(&handle.0, mode)?;
        }
        if sync {
            sync::write_out(&handle.0)?;
        }
        Ok(())
    }
}

/// Renames `old` to `new`, which the file system takes for the same name.
fn respell(handle: &DirHandle, old: &[u8], new: &[u8], temporary: &str) -> io::Result<()> {
    let rename = |from: &[u8], to: &[u8]| rustix::fs::renameat(&handle.0, from, &handle.0, to);
    // Some file systems refuse this, and Linux's own report success without doing anything.
    if rename(old, new).is_ok() && handle.other_spelling(new)?.is_none() {
        return Ok(());
    }
    rename(old, temporary.as_bytes())?;
    if let Err(cause) = rename(temporary.as_bytes(), new) {
        rename(temporary.as_bytes(), old)?;
        return Err(cause.into());
    }
    Ok(())
}
