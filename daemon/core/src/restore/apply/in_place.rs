//! Decides whether to overwrite a file that cannot be replaced: a mount point, a file in another
//! user's directory, or one whose owner or attributes a new file cannot be given. A crash can leave
//! it half written, so this is the last resort.

use std::fs::File;
use std::io;

use rustix::fs::{Access, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::new_file::NewFile;
use super::original::FileId;
use super::set_mode;
use crate::fs::{DirHandle, Stat};
use crate::model::EntryKind;
use crate::restore::dir_cache::DirCache;

/// Whether overwriting gives the right contents and mode, and changes no other path.
pub(super) fn can_write_in_place(dirs: &mut DirCache<'_>, file: &NewFile<'_>) -> bool {
    // If the probe fails, the file is replaced, and what it loses is reported.
    file.entry.kind == EntryKind::File && probe_in_place(dirs, file).unwrap_or(false)
}

/// Whether no temporary file can be made beside it, and overwriting it would do.
pub(super) fn must_write_in_place(dirs: &mut DirCache<'_>, file: &NewFile<'_>) -> bool {
    let Ok(handle) = dirs.open(&file.first.change.path.parent()) else { return false };
    let access = rustix::fs::accessat(&handle.0, ".", Access::WRITE_OK, AtFlags::empty());
    access == Err(Errno::ACCESS) && can_write_in_place(dirs, file)
}

fn probe_in_place(dirs: &mut DirCache<'_>, file: &NewFile<'_>) -> io::Result<bool> {
    let path = &file.first.change.path;
    let handle = dirs.open(&path.parent())?;
    let old = rustix::fs::statat(&handle.0, path.name(), AtFlags::SYMLINK_NOFOLLOW)?;
    let stat = Stat::from(old);
    let is_ours = old.st_uid == rustix::process::geteuid().as_raw();
    if stat.kind != Some(EntryKind::File) || (stat.mode != file.entry.mode && !is_ours) {
        return Ok(false);
    }
    let mut links = 0;
    for name in file.names() {
        let path = &name.change.path;
        let handle = dirs.open(&path.parent())?;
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

/// Opens a regular file without truncating it, even a read-only one if it is ours.
pub(super) fn open_for_writing(handle: &DirHandle, name: &[u8]) -> io::Result<File> {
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
