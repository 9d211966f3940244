//! Restores into a new directory or a new git worktree, and leaves the repo's files alone.

use std::path::Path;
use std::sync::Arc;

use ckpt_api::{Consent, Place, RestoreReply};
use ckpt_core::history::Label;
use ckpt_core::model::{Origin, Record, Scope};
use ckpt_core::restore::directory::Destination;
use ckpt_core::restore::plan;
use ckpt_core::restore::worktree::NewWorktree;
use ckpt_core::store::GcGuard;
use ckpt_core::working_copy::Depth;

use super::reply::describe;
use crate::error::Result;
use crate::repos::{Daemon, Repo, WatchCause};

pub fn into_directory(
    guard: &GcGuard<'_>,
    owner: &Repo,
    target: &Record,
    scope: &Scope,
    dir: &Path,
    consent: &Consent,
) -> Result<RestoreReply> {
    let plan = plan::into_directory(guard, target, scope)?;
    let destination = Destination::new(dir)?;
    let mut shown = describe(owner, &plan, dir);
    let applied = consent.allows(&shown.id)?;
    if applied {
        shown.warnings = destination.fill(guard, &owner.progress, &plan)?;
    }
    Ok(RestoreReply { applied, plan: shown, safety: None })
}

/// Adds a worktree to `repo`, and watches it.
pub fn into_worktree(
    daemon: &Arc<Daemon>,
    guard: &GcGuard<'_>,
    repo: &Repo,
    target: &Record,
    dir: &Path,
    consent: &Consent,
) -> Result<RestoreReply> {
    let worktree = NewWorktree::plan(guard, &repo.root(), target, dir)?;
    let plan = plan::into_directory(guard, target, &Scope::default())?;
    let owner = daemon.registry.by_id(&target.repo.0)?;
    let mut shown = describe(&owner, &plan, dir);
    shown.makes_worktree = true;
    shown.warnings.clone_from(&worktree.warnings);
    let applied = consent.allows(&shown.id)?;
    if applied {
        shown.warnings.extend(worktree.create(guard, &repo.progress, &plan)?);
        if let Err(error) = watch(daemon, dir, target) {
            shown.warnings.push(format!("the worktree is not watched: {error}"));
        }
    }
    Ok(RestoreReply { applied, plan: shown, safety: None })
}

fn watch(daemon: &Arc<Daemon>, dir: &Path, target: &Record) -> Result<()> {
    let repo = daemon.start_watching(&Place::at(dir), WatchCause::Watch { force: false })?.repo;
    let label = Label::auto(Origin::Watch).described(format!("made from {}", target.short_id()));
    repo.lock(daemon)?.checkpoint(label, Depth::Changes).map(drop)
}
