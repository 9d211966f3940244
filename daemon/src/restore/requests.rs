//! The restore and undo requests.

use std::sync::Arc;

use ckpt_api::{Code, RestoreReply, RestoreRequest, UndoRequest};
use ckpt_core::model::Record;
use ckpt_core::restore::directory::Destination;
use ckpt_core::restore::plan::{self, GitOptions, Planner};

use super::reply::describe;
use super::run::{NoteChange, Restore, run};
use crate::error::{Error, Result};
use crate::repos::resolve::{self, Found, resolve};
use crate::repos::{Daemon, paths};

pub fn restore(daemon: &Arc<Daemon>, request: RestoreRequest) -> Result<RestoreReply> {
    let RestoreRequest { head, force, keep_index, .. } = request;
    let names_paths = !request.paths.is_empty();
    if head && (request.to.is_some() || names_paths) {
        let message = "`head` goes only with a restore of the whole repo";
        return Err(Error::new(Code::BadRequest, message, "Leave out `paths` and `to`."));
    }
    resolve::ensure_startup_checkpoint_for(daemon, &request.place, [&request.reference]);
    let guard = daemon.store.gc_guard();
    let Found { record, owner, here } = resolve(daemon, &request.place, &request.reference)?;
    let mut scope = paths::find_scope(&daemon.store, &here, &request.paths)?;
    if let Some(to) = &request.to {
        let plan = plan::into_directory(&guard, &record, &scope)?;
        let to = resolve::directory(to)?;
        let destination = Destination::new(&to)?;
        let mut shown = describe(&owner, &plan, &to);
        let applied = request.consent.allows(&shown.id)?;
        if applied {
            shown.warnings = destination.fill(&guard, &owner.progress, &plan)?;
        }
        return Ok(RestoreReply { applied, plan: shown, safety: None });
    }
    let id = record.short_id();
    if daemon.repo(&request.place)?.id != owner.id {
        let root = owner.root();
        let message =
            format!("{id} is a checkpoint of another repo: {} at {}", owner.id, root.display());
        let hint = "Add `--to DIR` to get its files, or run the command in that repo.";
        return Err(Error::new(Code::UnknownRef, message, hint));
    }
    let warnings = paths::add_link_targets(&guard, &owner, &mut scope, record.snapshot.tree)?;
    // The wait for the repo's lock can be long, and the guard would delay sweeps meanwhile.
    drop(guard);

    let git = GitOptions { head, force, keep_index, names_paths };
    let make_plan = |planner: Planner<'_>, target: &Record| planner.restore(target, &scope, git);
    let mut restore = Restore::new(&record, format!("before restoring {id}"), &make_plan);
    if scope.is_whole() {
        restore.note = NoteChange::ToTargets;
    }
    let mut reply = run(&mut owner.lock(daemon)?, &restore, &request.consent)?;
    reply.plan.warnings.extend(warnings);
    Ok(reply)
}

pub fn undo(daemon: &Arc<Daemon>, request: UndoRequest) -> Result<RestoreReply> {
    let repo = daemon.repo(&request.place)?;
    let mut locked = repo.lock(daemon)?;
    let guard = daemon.store.gc_guard();
    let nothing_to_undo = |cause: &str| {
        let hint = "Pick a checkpoint from `ckptctl list` and restore it.";
        Error::new(Code::NothingToUndo, format!("there is nothing to undo: {cause}"), hint)
    };
    let mut journal = guard.unfinished_restore(&repo.id)?;
    if journal.is_none() {
        journal = guard.last_restore(&repo.id)?;
    }
    let journal = journal.ok_or_else(|| nothing_to_undo("this repo has had no restore"))?;
    // The undo returns to the first safety checkpoint, and needs files from all of them.
    let all_safety: Option<Vec<Record>> =
        journal.safety.iter().map(|id| guard.checkpoint(id)).collect::<Result<_, _>>()?;
    let Some([safety, ..]) = all_safety.as_deref() else {
        return Err(nothing_to_undo("the last restore's safety checkpoint was deleted"));
    };

    let make_plan = |planner: Planner<'_>, safety: &Record| planner.undo(safety, &journal);
    let mut restore = Restore::new(safety, "before an undo", &make_plan);
    if let Some(earlier) = &journal.note {
        restore.note = NoteChange::BackTo(earlier);
    }
    run(&mut locked, &restore, &request.consent)
}
