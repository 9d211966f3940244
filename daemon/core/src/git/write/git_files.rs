//! Creates or removes the `.git` file of a submodule.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags};

use super::metadata::give_owner;
use crate::error::{IoContext, Result};
use crate::fs::DirHandle;
use crate::fs::sync::sync;
use crate::model::{GitFileChange, is_safe_name};

pub fn write(root: &Path, change: &GitFileChange) -> Result<()> {
    let path = change.dir.join(b".git").on_disk(root);
    if change.dir.is_root() || !change.dir.names().all(is_safe_name) {
        return Err(io::Error::from(ErrorKind::InvalidInput)).cannot("write", path);
    }
    let root = DirHandle::open_root(root).and_then(required).cannot("open", root)?;
    if change.present {
        create(&root, change).cannot("create", path)
    } else {
        remove(&root, change).cannot("remove", path)
    }
}

fn create(root: &DirHandle, change: &GitFileChange) -> io::Result<()> {
    // The restore of the files has made the directory, unless it holds nothing else.
    let mut folder = DirHandle(root.0.try_clone()?);
    for name in change.dir.names() {
        let is_new = folder.stat(name)?.is_none();
        if is_new {
            rustix::fs::mkdirat(&folder.0, name, Mode::from_raw_mode(0o777))?;
        }
        let inner = required(folder.open(name)?)?;
        if is_new {
            inherit_owner_and_sync(&as_file(&inner)?, &folder)?;
        }
        folder = inner;
    }
    if has_same_git_file(&folder, change)? {
        return Ok(());
    }
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file =
        File::from(rustix::fs::openat(&folder.0, ".git", flags, Mode::from_raw_mode(0o666))?);
    file.write_all(&change.text)?;
    inherit_owner_and_sync(&file, &folder)
}

/// A `.git` with any other content is not the one that was put back, and stays.
fn remove(root: &DirHandle, change: &GitFileChange) -> io::Result<()> {
    let Some(folder) = root.descend(&change.dir)? else { return Ok(()) };
    if !has_same_git_file(&folder, change)? {
        return Ok(());
    }
    rustix::fs::unlinkat(&folder.0, ".git", AtFlags::empty())?;
    sync(&as_file(&folder)?)?;
    let Some(made) = &change.made else { return Ok(()) };
    let dirs = std::iter::once(change.dir.clone()).chain(change.dir.ancestors());
    for dir in dirs.take_while(|dir| dir.is_within(made)) {
        let parent = required(root.descend(&dir.parent())?)?;
        // This fails for a directory that is not empty, which should stay.
        if rustix::fs::unlinkat(&parent.0, dir.name(), AtFlags::REMOVEDIR).is_err() {
            break;
        }
    }
    Ok(())
}

fn has_same_git_file(folder: &DirHandle, change: &GitFileChange) -> io::Result<bool> {
    let Some(file) = folder.open_file(b".git")? else { return Ok(false) };
    let mut text = Vec::new();
    if file.metadata()?.is_file() {
        file.take(change.text.len() as u64 + 1).read_to_end(&mut text)?;
    }
    Ok(text == *change.text)
}

/// Gives a new file the owner of its directory, and syncs both.
fn inherit_owner_and_sync(file: &File, folder: &DirHandle) -> io::Result<()> {
    let dir = as_file(folder)?;
    if rustix::process::geteuid().is_root() {
        give_owner(file, &dir.metadata()?)?;
    }
    sync(file)?;
    sync(&dir)
}

fn as_file(folder: &DirHandle) -> io::Result<File> {
    folder.0.try_clone().map(File::from)
}

fn required(folder: Option<DirHandle>) -> io::Result<DirHandle> {
    folder.ok_or_else(|| ErrorKind::NotADirectory.into())
}
