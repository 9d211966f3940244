//! Puts a checkpoint's files into a directory that is not the repo.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use ckpt_api::{Code, Consent, RestoreReply};
use ckpt_core::fs::Folder;
use ckpt_core::model::diff::{Change, diff};
use ckpt_core::model::{Context, Record, Scope, is_git_name};
use ckpt_core::restore::apply::Applier;
use ckpt_core::store::GcGuard;

use super::git::GitPart;
use super::report::{describe, in_checkpoint, verify};
use crate::error::{Error, IoContext, Result};
use crate::repos::Repo;

/// Fills a new or empty directory, which needs no safety checkpoint.
pub fn restore_into(
    guard: &GcGuard<'_>,
    repo: &Repo,
    target: &Record,
    (scope, is_wanted): (&Scope, &dyn Fn(&Change) -> bool),
    into: &Path,
    consent: &Consent,
) -> Result<RestoreReply> {
    require_empty(into)?;
    let parent = into.parent().unwrap_or(into);
    let had_parent = parent.exists();
    scope.require_in(guard, &[target.snapshot.tree])?;
    let mut steps = diff(guard, None, Some(target.snapshot.tree), scope)
        .map_err(|error| in_checkpoint(error, target))?;
    steps.retain(is_wanted);
    let mut plan = describe(repo, target, into, &steps, &BTreeMap::new(), &GitPart::default());
    let applied = consent.allows(&plan.id)?;
    if applied {
        verify(guard, &repo.progress, &steps, Change::file_after)
            .map_err(|error| in_checkpoint(error, target))?;
        // A parent that was removed meanwhile, as by an export that was interrupted, stays gone.
        if !had_parent {
            create_dirs(parent).cannot("create", parent)?;
        }
        plan.warnings = if into.exists() {
            fill(guard, repo, into, &steps)?
        } else {
            fill_new(guard, repo, (parent, into), target, &steps)?
        };
    }
    Ok(RestoreReply { applied, plan, safety: None })
}

/// Returns warnings about what the file system could not take.
fn fill(guard: &GcGuard<'_>, repo: &Repo, dir: &Path, steps: &[Change]) -> Result<Vec<String>> {
    let root = open_root(dir)?;
    let mut applier = Applier::new(guard, &root, &repo.progress, fastrand::u32(..));
    applier.apply(steps).inspect_err(|_| drop(applier.roll_back()))?;
    Ok(applier.warnings)
}

/// The directory gets its name only once it is whole, so that a crash leaves none that looks so.
fn fill_new(
    guard: &GcGuard<'_>,
    repo: &Repo,
    (parent, into): (&Path, &Path),
    target: &Record,
    steps: &[Change],
) -> Result<Vec<String>> {
    let partial = parent.join(format!("ckpt-partial-{:08x}", fastrand::u32(..)));
    create_dir(&partial).cannot("create", into)?;
    let fill_and_rename = || -> Result<_> {
        set_root_mode(guard, &partial, target)?;
        let warnings = fill(guard, repo, &partial, steps)?;
        std::fs::rename(&partial, into).cannot("create", into)?;
        Ok(warnings)
    };
    let warnings = fill_and_rename().inspect_err(|_| drop(std::fs::remove_dir_all(&partial)))?;
    // The files are on disk already. Where the parent cannot be synced, a power cut can only undo the rename.
    let _ = std::fs::File::open(parent).and_then(|parent| parent.sync_all());
    Ok(warnings)
}

pub fn require_empty(dir: &Path) -> Result<()> {
    let is_empty = dir.symlink_metadata().is_err()
        || dir.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    if is_empty && !dir.iter().any(|name| is_git_name(name.as_encoded_bytes())) {
        return Ok(());
    }
    let message = format!("{} is not a new or empty directory outside .git", dir.display());
    Err(Error::new(Code::InTheWay, message, "Name a directory that does not exist yet."))
}

/// Opens a directory. If it has to be made, it is as private as the checkpoint's was.
pub fn create_root(guard: &GcGuard<'_>, path: &Path, target: &Record) -> Result<Folder> {
    if !path.exists() {
        create_dirs(path).cannot("create", path)?;
        set_root_mode(guard, path, target)?;
    }
    open_root(path)
}

fn create_dirs(path: &Path) -> io::Result<()> {
    let missing: Vec<&Path> = path.ancestors().take_while(|dir| !dir.exists()).collect();
    missing.into_iter().rev().try_for_each(create_dir)
}

/// What root creates belongs to the owner of the directory that it is in, as the files in it will.
fn create_dir(path: &Path) -> io::Result<()> {
    std::fs::create_dir(path)?;
    if rustix::process::geteuid().is_root() {
        let parent = path.with_file_name("").metadata()?;
        // A file system without owners refuses, and there it makes no difference.
        let _ = std::os::unix::fs::lchown(path, Some(parent.uid()), Some(parent.gid()));
    }
    Ok(())
}

fn set_root_mode(guard: &GcGuard<'_>, path: &Path, target: &Record) -> Result<()> {
    if let Some(mode) = guard.json::<Context>(target.snapshot.context)?.root_mode {
        std::fs::set_permissions(path, Permissions::from_mode(u32::from(mode) | 0o700))
            .cannot("set the mode of", path)?;
    }
    Ok(())
}

fn open_root(path: &Path) -> Result<Folder> {
    Folder::open_root(path)
        .and_then(|root| root.ok_or(io::ErrorKind::NotFound.into()))
        .cannot("open", path)
}
