//! Overwrites a file that cannot be replaced: a mount point, a file in another user's directory,
//! or one whose owner or attributes a new file cannot be given. A crash can leave it half written,
//! so this is the last resort.

use std::fs::File;
use std::io::{self, Seek};

use rustix::fs::{Access, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::files::NewFile;
use super::original::FileId;
use super::{Applier, set_mode};
use crate::error::{IoContext, Result};
use crate::fs::attributes::Losses;
use crate::fs::{DirHandle, Stat};
use crate::model::{Entry, EntryKind};

impl Applier<'_> {
    /// Whether overwriting gives the right contents and mode, and changes no other path.
    pub(super) fn can_write_in_place(&mut self, file: &NewFile<'_>) -> bool {
        // If the probe fails, the file is replaced, and what it loses is reported.
        file.entry.kind == EntryKind::File && self.probe_in_place(file).unwrap_or(false)
    }

    pub(super) fn is_in_unwritable_dir(&mut self, file: &NewFile<'_>) -> bool {
        let Ok(handle) = self.dir_cache.open(&file.first.change.path.parent()) else {
            return false;
        };
        rustix::fs::accessat(&handle.0, ".", Access::WRITE_OK, AtFlags::empty())
            == Err(Errno::ACCESS)
    }

    fn probe_in_place(&mut self, file: &NewFile<'_>) -> io::Result<bool> {
        let path = &file.first.change.path;
        let handle = self.dir_cache.open(&path.parent())?;
        let old = rustix::fs::statat(&handle.0, path.name(), AtFlags::SYMLINK_NOFOLLOW)?;
        let stat = Stat::from(old);
        let is_ours = old.st_uid == rustix::process::geteuid().as_raw();
        if stat.kind != Some(EntryKind::File) || (stat.mode != file.entry.mode && !is_ours) {
            return Ok(false);
        }
        let mut links = 0;
        for name in file.names() {
            let path = &name.change.path;
            let handle = self.dir_cache.open(&path.parent())?;
            let found = rustix::fs::statat(&handle.0, path.name(), AtFlags::SYMLINK_NOFOLLOW)?;
            if name.change.file_before().is_none() || FileId::of(&found) != FileId::of(&old) {
                return Ok(false);
            }
            links += 1;
        }
        if old.st_nlink != links {
            return Ok(false);
        }
        open_for_writing(&handle, path.name())?;
        Ok(true)
    }

    pub(super) fn write_in_place(&mut self, file: &NewFile<'_>) -> Result<()> {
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
        open.sync_all().cannot("write", &shown)?;
        let mode = Stat::of(&open).cannot("inspect", &shown)?.mode;
        for name in file.names() {
            self.record_done(name.change, Some(Entry { mode, ..file.entry }));
            self.half_written.remove(&name.change.path);
        }
        self.record_losses(path, &losses);
        crate::test_hooks::point("restore-file");
        Ok(())
    }
}

/// Opens a regular file without truncating it, even a read-only one if it is ours.
fn open_for_writing(handle: &DirHandle, name: &[u8]) -> io::Result<File> {
    let flags =
        OFlags::WRONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
    let open = || rustix::fs::openat(&handle.0, name, flags, Mode::empty());
    let opened = match open() {
        Err(Errno::ACCESS) => {
            let readable = handle.open_file(name)?.ok_or(Errno::NOENT)?;
            let mode = Stat::of(&readable)?.mode;
            set_mode(&readable, mode | 0o200)?;
            let opened = open();
            set_mode(&readable, mode)?;
            opened?
        }
        other => other?,
    };
    if Stat::of(&opened)?.kind != Some(EntryKind::File) {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(opened.into())
}
