//! Gives the files that a restore writes in `.git` their owner and attributes, and syncs them.
//!
//! Git replaces a file by renaming a new one over it, which belongs to whoever ran git. It also
//! syncs no directory.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use crate::error::{IoContext, Result};
use crate::fs::sync::sync;
use crate::git::dirs::GitDirs;

/// A file's owner, mode and extended attributes, which on Linux include its ACL.
pub struct Attributes {
    metadata: Metadata,
    extended: crate::fs::attributes::Attributes,
}

impl Attributes {
    pub fn of(file: &File) -> io::Result<Self> {
        Ok(Self {
            metadata: file.metadata()?,
            extended: crate::fs::attributes::Attributes::read(file),
        })
    }

    pub fn give_to(&self, file: &File) -> io::Result<()> {
        give_owner(file, &self.metadata)?;
        for loss in self.extended.apply_extended(file)? {
            tracing::warn!("a file in .git was written, but without {loss}");
        }
        ignore_refusal(file.set_permissions(Permissions::from_mode(self.metadata.mode() & 0o7777)))
    }
}

pub fn give_owner(file: &File, like: &Metadata) -> io::Result<()> {
    let current = file.metadata()?;
    if (current.uid(), current.gid()) == (like.uid(), like.gid()) {
        return Ok(());
    }
    if rustix::process::geteuid().is_root() {
        ignore_refusal(fchown(file, Some(like.uid()), Some(like.gid())))
    } else {
        ignore_refusal(fchown(file, None, Some(like.gid())))
    }
}

/// Ignores a refusal: only root may change an owner, and some file systems allow it to nobody.
fn ignore_refusal(outcome: io::Result<()>) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match outcome {
        Err(cause) if matches!(cause.kind(), PermissionDenied | Unsupported | InvalidInput) => {
            Ok(())
        }
        other => other,
    }
}

/// The paths in `.git` that are about to be written, with their attributes before the write.
pub struct WrittenPaths<'a> {
    git: &'a GitDirs,
    before: BTreeMap<PathBuf, Option<Attributes>>,
    /// Directories that are listed before and after, since git chooses the names of their files.
    listed: BTreeSet<PathBuf>,
}

impl<'a> WrittenPaths<'a> {
    /// Begins with HEAD, packed refs, shared indexes and reftables.
    pub fn begin(git: &'a GitDirs) -> Result<Self> {
        let mut written = Self { git, before: BTreeMap::new(), listed: BTreeSet::new() };
        for top in [&git.own, &git.common] {
            written.listed.extend([top.clone(), top.join("reftable")]);
        }
        for path in written.list()? {
            written.will_write(&path)?;
        }
        Ok(written)
    }

    fn list(&self) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for dir in self.listed.iter().filter(|dir| dir.is_dir()) {
            for entry in dir.read_dir().cannot("list", dir)? {
                paths.push(entry.cannot("list", dir)?.path());
            }
        }
        Ok(paths)
    }

    /// Call it before the path is written. It covers the directories above it too.
    pub fn will_write(&mut self, path: &Path) -> Result<()> {
        let is_inside = |path: &&Path| *path != self.git.own && *path != self.git.common;
        for path in path.ancestors().take_while(is_inside) {
            if !self.before.contains_key(path) {
                let attributes = open(path)?.map(|file| Attributes::of(&file)).transpose();
                self.before.insert(path.into(), attributes.cannot("inspect", path)?);
            }
        }
        Ok(())
    }

    /// Call it before git writes files in `dir` whose names it chooses itself.
    pub fn will_write_in(&mut self, dir: &Path) -> Result<()> {
        self.will_write(dir)?;
        self.listed.insert(dir.into());
        self.list()?.iter().try_for_each(|path| self.will_write(path))
    }

    /// A replaced file gets its attributes back, and a new one the owner of its directory.
    pub fn finish(mut self) -> Result<()> {
        for path in self.list()? {
            self.before.entry(path).or_insert(None);
        }
        let mut changed_dirs = BTreeSet::from([self.git.own.as_path()]);
        // A directory comes before what is in it.
        for (path, before) in &self.before {
            let Some(dir) = path.parent() else { continue };
            let has_changed = match open(path)? {
                Some(file) => {
                    fix_attributes_and_sync(&file, before.as_ref(), dir).cannot("write", path)?
                }
                None => before.is_some(),
            };
            if has_changed {
                changed_dirs.insert(dir);
            }
        }
        for dir in changed_dirs.into_iter().filter(|dir| dir.is_dir()) {
            File::open(dir).and_then(|dir| sync(&dir)).cannot("sync", dir)?;
        }
        Ok(())
    }
}

/// Gives a new file or directory and all in it the owner of the directory above, and syncs them.
pub fn sync_new_tree(path: &Path) -> Result<()> {
    let Some(file) = open(path)? else { return Ok(()) };
    fix_attributes_and_sync(&file, None, &path.with_file_name("")).cannot("write", path)?;
    if path.is_dir() {
        for entry in path.read_dir().cannot("list", path)? {
            sync_new_tree(&entry.cannot("list", path)?.path())?;
        }
    }
    Ok(())
}

/// Returns whether the file was written.
fn fix_attributes_and_sync(
    file: &File,
    before: Option<&Attributes>,
    dir: &Path,
) -> io::Result<bool> {
    let now = file.metadata()?;
    let stamp = |found: &Metadata| (found.ino(), found.size(), found.ctime(), found.ctime_nsec());
    // Another user's file, or one with another hard link, was not made by this restore.
    let is_ours =
        now.uid() == rustix::process::geteuid().as_raw() && (now.is_dir() || now.nlink() == 1);
    match before {
        Some(before) if stamp(&before.metadata) == stamp(&now) => return Ok(false),
        Some(before) if is_ours => before.give_to(file)?,
        None if is_ours && rustix::process::geteuid().is_root() => {
            give_owner(file, &dir.metadata()?)?;
        }
        _ => {}
    }
    sync(file).map(|()| true)
}

/// None unless a file or directory that may be read is there.
fn open(path: &Path) -> Result<Option<File>> {
    if !path.symlink_metadata().is_ok_and(|found| found.is_file() || found.is_dir()) {
        return Ok(None);
    }
    match File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            Ok(None)
        }
        opened => opened.map(Some).cannot("open", path),
    }
}
