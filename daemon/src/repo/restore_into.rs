//! Puts a checkpoint's files into a directory that is not the repo.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ckpt_api::{Code, Consent, Error, IoContext, RestoreReply, Result};

use super::Repo;
use super::restore_git::GitPart;
use super::restore_report::{describe, in_checkpoint, verify};
use crate::daemon::Daemon;
use crate::disk::Folder;
use crate::model::diff::{Change, diff};
use crate::model::{Context, Record, Scope, is_git_name};
use crate::restore::apply::Applier;
use crate::store::Store;

/// Fills a new or empty directory, which needs no safety checkpoint.
pub fn restore_into(
    daemon: &Daemon,
    repo: &Repo,
    target: &Record,
    (scope, is_wanted): (&Scope, &dyn Fn(&Change) -> bool),
    into: &Path,
    consent: &Consent,
) -> Result<RestoreReply> {
    let store = &daemon.store;
    let _hold = store.hold();
    require_empty(into)?;
    scope.require_in(store, &[target.snapshot.tree])?;
    let mut steps = diff(store, None, Some(target.snapshot.tree), scope)
        .map_err(|error| in_checkpoint(error, target))?;
    steps.retain(is_wanted);
    let plan = describe(repo, target, into, &steps, &BTreeMap::new(), &GitPart::default());
    let applied = consent.allows(&plan.id)?;
    if applied {
        verify(store, &repo.progress, &steps, Change::file_after)
            .map_err(|error| in_checkpoint(error, target))?;
        let root = create_root(store, into, target)?;
        let mut applier = Applier::new(store, &root, &repo.progress, fastrand::u32(..));
        applier.apply(&steps).inspect_err(|_| drop(applier.roll_back()))?;
    }
    Ok(RestoreReply { applied, plan, safety: None })
}

pub(super) fn require_empty(dir: &Path) -> Result<()> {
    let is_empty = dir.symlink_metadata().is_err()
        || dir.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    if is_empty && !dir.iter().any(|name| is_git_name(name.as_encoded_bytes())) {
        return Ok(());
    }
    let message = format!("{} is not a new or empty directory outside .git", dir.display());
    Err(Error::new(Code::InTheWay, message, "Name a directory that does not exist yet."))
}

/// Opens a directory. If it has to be made, it is as private as the checkpoint's was.
pub(super) fn create_root(store: &Store, path: &Path, target: &Record) -> Result<Folder> {
    let mode = store.json::<Context>(target.snapshot.context)?.root_mode.filter(|_| !path.exists());
    std::fs::create_dir_all(path).cannot("create", path)?;
    if let Some(mode) = mode {
        std::fs::set_permissions(path, Permissions::from_mode(u32::from(mode) | 0o700))
            .cannot("set the mode of", path)?;
    }
    Folder::open_root(path)
        .and_then(|root| root.ok_or(std::io::ErrorKind::NotFound.into()))
        .cannot("open", path)
}
