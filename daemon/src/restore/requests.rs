//! Requests that write to a work tree.

use std::sync::Arc;

use ckpt_api::{Code, Reason, RestoreReply, RestoreRequest, Skipped, UndoRequest};
use ckpt_core::model::RelPath;

use super::into::restore_into;
use super::{Aim, scope_for_copy};
use crate::error::{Error, Result};
use crate::repos::resolve::{self, Found, resolve};
use crate::repos::{Daemon, paths};

pub fn restore(daemon: &Arc<Daemon>, request: RestoreRequest) -> Result<RestoreReply> {
    if request.head && (request.to.is_some() || !request.paths.is_empty()) {
        return Err(Error::new(
            Code::BadRequest,
            "`head` goes only with a restore of the whole repo",
            "Leave out `paths` and `to`.",
        ));
    }
    resolve::ensure_startup_checkpoint_for(daemon, &request.place, [&request.reference]);
    let guard = daemon.store.gc_guard();
    let Found { record, owner, here } = resolve(daemon, &request.place, &request.reference)?;
    let mut scope = paths::find_scope(&daemon.store, &here, &request.paths)?;
    if let Some(to) = &request.to {
        let (scope, unstable) = scope_for_copy(&guard, &record, &scope)?;
        let mut reply = restore_into(
            &guard,
            &owner,
            &record,
            (&scope, &|change| !unstable.contains(&change.path)),
            &resolve::directory(to)?,
            &request.consent,
        )?;
        let skipped = |path: &RelPath| Skipped { path: path.to_wire(), reason: Reason::Unstable };
        reply.plan.left_alone.extend(unstable.iter().map(skipped));
        return Ok(reply);
    }
    if daemon.repo(&request.place)?.id != owner.id {
        return Err(Error::new(
            Code::UnknownRef,
            format!(
                "{} is a checkpoint of another repo: {} at {}",
                record.short_id(),
                owner.id,
                owner.root().display()
            ),
            "Add `--to DIR` to get its files, or run the command in that repo.",
        ));
    }
    let warnings = paths::add_link_targets(&guard, &owner, &mut scope, record.snapshot.tree)?;
    // Kept while waiting for the repo, it would delay sweeps.
    drop(guard);
    let aim = Aim::Restore { scope: &scope, request: &request };
    let mut reply = owner.lock(daemon)?.restore(&record, aim, &request.consent)?;
    reply.plan.warnings.extend(warnings);
    Ok(reply)
}

pub fn undo(daemon: &Arc<Daemon>, request: UndoRequest) -> Result<RestoreReply> {
    let (store, repo) = (&daemon.store, daemon.repo(&request.place)?);
    let mut work = repo.lock(daemon)?;
    let _gc_guard = store.gc_guard();
    let nothing = |cause: &str| {
        Error::new(
            Code::NothingToUndo,
            format!("there is nothing to undo: {cause}"),
            "Pick a checkpoint from `ckptctl list` and restore it.",
        )
    };
    let journal = store
        .unfinished_restore(&repo.id)?
        .map_or_else(|| store.last_restore(&repo.id), |journal| Ok(Some(journal)))?;
    let journal = journal.ok_or_else(|| nothing("this repo has had no restore"))?;
    let safety: Option<Vec<_>> =
        journal.safety.iter().map(|id| store.checkpoint(id)).collect::<Result<_, _>>()?;
    let first = safety.and_then(|all| all.into_iter().next());
    work.restore(
        &first.ok_or_else(|| nothing("the last restore's safety checkpoint was deleted"))?,
        Aim::Undo(&journal),
        &request.consent,
    )
}
