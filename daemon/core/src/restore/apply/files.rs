//! Writes files and symlinks under temporary names, and renames them into place. A file that
//! cannot be replaced is overwritten instead.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek, Write};

use rustix::fs::{AtFlags, Mode, OFlags};

use super::in_place::{can_write_in_place, must_write_in_place, open_for_writing};
use super::new_file::{Name, NewFile};
use super::{Applier, SYNC_ALL_FROM, set_mode, temporary_prefix};
use crate::error::{IoContext, Result};
use crate::fs::attributes::Losses;
use crate::fs::{Stat, sync};
use crate::model::{Change, Entry, EntryKind, RelPath};
use crate::store::FILES_PER_READ;

/// Files are written, synced and renamed a group at a time, so that one sync serves many.
const GROUP_FILES: usize = 2048;
const GROUP_BYTES: u64 = 64 << 20;

enum Staged {
    /// Each name has its temporary file, and these properties of the old file could not be kept.
    Temporaries(Losses),
    /// Nothing is written yet: the old file is to be overwritten.
    InPlace,
}

impl Applier<'_> {
    pub(super) fn write_files(&mut self, changes: &[Change]) -> Result<()> {
        let files = self.new_files(changes);
        let mut rest = files.as_slice();
        while !rest.is_empty() {
            let (group, later) = rest.split_at(group_length(rest));
            self.write_group(group)?;
            rest = later;
        }
        Ok(())
    }

    fn new_files<'s>(&self, changes: &'s [Change]) -> Vec<NewFile<'s>> {
        let mut files: Vec<NewFile<'s>> = Vec::new();
        let mut positions = HashMap::new();
        for (n, change) in changes.iter().enumerate() {
            let Some(&entry) = change.file_after().filter(|_| !self.is_skipped(&change.path))
            else {
                self.progress.advance(1);
                continue;
            };
            let name = Name { change, temporary: format!("{}{n}", temporary_prefix(self.nonce)) };
            // Hard links of one file that get the same contents and mode stay one file.
            let mut position = files.len();
            if entry.kind == EntryKind::File
                && let Some(original) = self.originals.get(&change.path)
                && let Some(old_file) = original.linked_as
            {
                position = *positions.entry((old_file, entry.id, entry.mode)).or_insert(position);
            }
            match files.get_mut(position) {
                Some(file) => file.others.push(name),
                None => files.push(NewFile { entry, first: name, others: Vec::new() }),
            }
        }
        files
    }

    fn write_group(&mut self, group: &[NewFile<'_>]) -> Result<()> {
        let sync_each = group.len() < SYNC_ALL_FROM || !cfg!(target_os = "linux");
        let mut ready = Vec::new();
        for some in group.chunks(FILES_PER_READ) {
            // If this fails, each file is read by itself, and the error then names it.
            let contents = self.guard.small_contents(some.iter().map(|file| &file.entry));
            self.read_ahead = contents.unwrap_or_default();
            for file in some {
                if let Some(staged) = self.attempt(|this| this.stage(file, sync_each))? {
                    ready.push((file, staged));
                    crate::test_hooks::point("restore-temporary");
                }
                self.progress.advance(file.names().count());
            }
        }
        self.end_syncing(sync_each)?;
        for (file, staged) in ready {
            match staged {
                Staged::InPlace => {
                    self.attempt(|this| this.write_in_place(file))?;
                }
                Staged::Temporaries(losses) => {
                    for name in file.names() {
                        self.attempt(|this| this.rename_into_place(name, file.entry, &losses))?;
                    }
                }
            }
        }
        Ok(())
    }

    fn write_in_place(&mut self, file: &NewFile<'_>) -> Result<()> {
        for name in file.names() {
            let path = &name.change.path;
            let handle = self.dir_cache.open(&path.parent()).cannot("reach", path.to_string())?;
            self.recheck(&handle, path, name.change.file_before())?;
        }
        let path = &file.first.change.path;
        let shown = path.to_string();
        let handle = self.dir_cache.open(&path.parent()).cannot("reach", &shown)?;
        let mut open = open_for_writing(&handle, path.name()).cannot("write", &shown)?;
        // From the first byte on, a rollback has to put the old contents back.
        for name in file.names() {
            self.record_done(name.change, Some(file.entry));
            self.half_written.insert(name.change.path.clone());
        }
        // It is cut to length last, so that on a full disk the old contents still have room.
        self.write_content(&mut open, &file.entry, path)?;
        let length = open.stream_position().cannot("write", &shown)?;
        open.set_len(length).cannot("write", &shown)?;

        let mut losses = Losses::new();
        if let Some(attributes) = self.attributes_for(path, EntryKind::File) {
            losses = attributes.apply_extended(&open).cannot("write", &shown)?;
        }
        if let Err(cause) = set_mode(&open, file.entry.mode) {
            losses.push(format!("mode {:o} ({cause})", file.entry.mode));
        }
        sync::write_out(&open).cannot("write", &shown)?;
        let mode = Stat::of(&open).cannot("inspect", &shown)?.mode;
        for name in file.names() {
            self.record_done(name.change, Some(Entry { mode, ..file.entry }));
            self.half_written.remove(&name.change.path);
        }
        self.record_losses(path, &losses);
        crate::test_hooks::point("restore-file");
        Ok(())
    }

    /// Writes a file under its temporary names, unless it has to be overwritten in place.
    fn stage(&mut self, file: &NewFile<'_>, sync: bool) -> Result<Staged> {
        let original = self.originals.get(&file.first.change.path);
        if original.is_some_and(|original| original.is_mount_point) {
            return Ok(Staged::InPlace);
        }
        let mut losses = match self.write_temporary(&file.first, &file.entry, sync) {
            Err(_) if must_write_in_place(&mut self.dir_cache, file) => {
                return Ok(Staged::InPlace);
            }
            written => written?,
        };
        if !losses.is_empty() && can_write_in_place(&mut self.dir_cache, file) {
            self.remove_temporary(&file.first)?;
            return Ok(Staged::InPlace);
        }
        let source = self.parent(&file.first.change.path)?;
        for name in &file.others {
            let handle = self.parent(&name.change.path)?;
            let (from, to) = (&file.first.temporary, &name.temporary);
            // It fails where the two names are reached through different mounts.
            if let Err(cause) = rustix::fs::linkat(&source.0, from, &handle.0, to, AtFlags::empty())
            {
                self.write_temporary(name, &file.entry, sync)?;
                let cause = io::Error::from(cause);
                losses.push(format!("the hard link of {} ({cause})", name.change.path));
            }
        }
        Ok(Staged::Temporaries(losses))
    }

    fn write_temporary(&mut self, name: &Name<'_>, entry: &Entry, sync: bool) -> Result<Losses> {
        let path = &name.change.path;
        let temporary = name.temporary.as_bytes();
        let handle = self.parent(path)?;
        let shown = path.to_string();
        if entry.kind == EntryKind::Symlink {
            rustix::fs::symlinkat(self.guard.bytes(entry.id)?, &handle.0, temporary)
                .cannot("write", &shown)?;
            return self.set_owner(path, &handle, temporary);
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let created = rustix::fs::openat(&handle.0, temporary, flags, Mode::RUSR | Mode::WUSR);
        let mut file = File::from(created.cannot("write", &shown)?);
        let mut losses = Losses::new();
        let attributes = self.attributes_for(path, EntryKind::File);
        if let Some(attributes) = attributes {
            losses.extend(attributes.apply_flags(&file));
        }
        self.write_content(&mut file, entry, path)?;
        losses.extend(self.set_owner(path, &handle, temporary)?);
        if let Some(attributes) = attributes {
            losses.extend(attributes.apply_extended(&file).cannot("write", &shown)?);
        }
        set_mode(&file, entry.mode).cannot("set the mode of", &shown)?;
        if sync {
            sync::write_out(&file).cannot("write", &shown)?;
        }
        Ok(losses)
    }

    pub(super) fn write_content(&self, to: &mut File, entry: &Entry, path: &RelPath) -> Result<()> {
        if let Some(content) = self.read_ahead.get(&entry.id) {
            return to.write_all(content).cannot("write", path.to_string());
        }
        for piece in self.guard.content(entry.id)? {
            to.write_all(&piece?).cannot("write", path.to_string())?;
        }
        Ok(())
    }

    fn remove_temporary(&mut self, name: &Name<'_>) -> Result<()> {
        let handle = self.parent(&name.change.path)?;
        rustix::fs::unlinkat(&handle.0, &name.temporary, AtFlags::empty())
            .cannot("delete the temporary file for", name.change.path.to_string())
    }

    fn rename_into_place(&mut self, name: &Name<'_>, entry: Entry, losses: &Losses) -> Result<()> {
        let change = name.change;
        let handle = self.parent(&change.path)?;
        if change.file_before().is_none() && self.skip_if_name_is_taken(&handle, &change.path)? {
            return self.remove_temporary(name);
        }
        self.recheck(&handle, &change.path, change.file_before())?;
        rustix::fs::renameat(&handle.0, &name.temporary, &handle.0, change.path.name())
            .cannot("replace", change.path.to_string())?;
        self.record_done(change, Some(entry));
        self.record_losses(&change.path, losses);
        crate::test_hooks::point("restore-file");
        Ok(())
    }
}

/// How many of the files go into the next group: at least one.
fn group_length(files: &[NewFile<'_>]) -> usize {
    let mut bytes = 0;
    let mut length = 0;
    for file in files.iter().take(GROUP_FILES) {
        bytes += file.entry.size;
        if bytes > GROUP_BYTES {
            break;
        }
        length += 1;
    }
    length.max(1)
}
