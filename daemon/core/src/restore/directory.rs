//! Puts a checkpoint's files into a new or empty directory.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use super::apply::Applier;
use super::plan::RestorePlan;
use crate::error::{Error, IoContext, Result};
use crate::fs::DirHandle;
use crate::model::{Context, Record, is_git_name};
use crate::progress::Progress;
use crate::store::GcGuard;

/// A directory that was found to be empty or absent.
pub struct Destination<'a> {
    path: &'a Path,
    parent: &'a Path,
    had_parent: bool,
}

impl<'a> Destination<'a> {
    pub fn new(path: &'a Path) -> Result<Self> {
        require_empty(path)?;
        let parent = path.parent().unwrap_or(path);
        Ok(Self { path, parent, had_parent: parent.exists() })
    }

    /// Writes a plan from [`super::plan::into_directory`] or [`super::plan::export`]. Returns
    /// warnings about what the file system could not take.
    pub fn fill(
        self,
        guard: &GcGuard<'_>,
        progress: &Progress,
        plan: &RestorePlan,
    ) -> Result<Vec<String>> {
        let Self { path, parent, had_parent } = self;
        plan.verify_new_files(guard, progress)?;
        // A parent that was removed meanwhile, as by an export that was interrupted, stays gone.
        if !had_parent {
            create_dirs(parent).cannot("create", parent)?;
        }
        let write_files = |dir: &Path| {
            let root = open_root(dir)?;
            let mut applier = Applier::new(guard, &root, progress, fastrand::u32(..));
            applier.apply(&plan.changes).inspect_err(|_| drop(applier.roll_back()))?;
            Ok(applier.warnings)
        };
        if path.exists() {
            return write_files(path);
        }
        // A new directory gets its name last, so that a crash cannot leave one that looks complete.
        let partial = parent.join(format!("ckpt-partial-{:08x}", fastrand::u32(..)));
        create_dir(&partial).cannot("create", path)?;
        let fill_and_rename = || -> Result<_> {
            set_root_mode(guard, &partial, &plan.target)?;
            let warnings = write_files(&partial)?;
            fs::rename(&partial, path).cannot("create", path)?;
            Ok(warnings)
        };
        let warnings = fill_and_rename().inspect_err(|_| drop(fs::remove_dir_all(&partial)))?;
        // The files are on disk already. If this fails, a power cut can undo only the rename.
        let _ = fs::File::open(parent).and_then(|parent| parent.sync_all());
        Ok(warnings)
    }
}

/// Fails unless `dir` is empty or absent, and outside any `.git`.
pub fn require_empty(dir: &Path) -> Result<()> {
    let is_empty = dir.symlink_metadata().is_err()
        || dir.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    if is_empty && !dir.iter().any(|name| is_git_name(name.as_encoded_bytes())) {
        return Ok(());
    }
    Err(Error::NotAnEmptyDirectory { path: dir.to_owned() })
}

/// Opens a directory. If it has to be created, it gets the mode that the checkpoint's root had.
pub(super) fn create_root(guard: &GcGuard<'_>, path: &Path, target: &Record) -> Result<DirHandle> {
    if !path.exists() {
        create_dirs(path).cannot("create", path)?;
        set_root_mode(guard, path, target)?;
    }
    open_root(path)
}

pub(super) fn open_root(path: &Path) -> Result<DirHandle> {
    let root = DirHandle::open_root(path).cannot("open", path)?;
    root.ok_or(io::ErrorKind::NotFound).cannot("open", path)
}

fn create_dirs(path: &Path) -> io::Result<()> {
    let missing: Vec<&Path> = path.ancestors().take_while(|dir| !dir.exists()).collect();
    missing.into_iter().rev().try_for_each(create_dir)
}

/// When root creates a directory, it gets its parent's owner, as the files in it will.
fn create_dir(path: &Path) -> io::Result<()> {
    fs::create_dir(path)?;
    if rustix::process::geteuid().is_root() {
        let parent = path.with_file_name("").metadata()?;
        // A file system without owners refuses, and there it makes no difference.
        let _ = std::os::unix::fs::lchown(path, Some(parent.uid()), Some(parent.gid()));
    }
    Ok(())
}

fn set_root_mode(guard: &GcGuard<'_>, path: &Path, target: &Record) -> Result<()> {
    let Some(mode) = guard.json::<Context>(target.snapshot.context)?.root_mode else {
        return Ok(());
    };
    let permissions = Permissions::from_mode(u32::from(mode) | 0o700);
    fs::set_permissions(path, permissions).cannot("set the mode of", path)
}
