//! The revert request: finds the steps of the history to take back.

use std::collections::BTreeMap;
use std::sync::Arc;

use ckpt_api::text::count;
use ckpt_api::{Code, Kind, RestoreReply, RevertRequest, Snag};
use ckpt_core::model::{Record, RepoId, Scope, worth_showing};
use ckpt_core::restore::plan::{Planner, RevertStep};
use ckpt_core::store::GcGuard;
use ckpt_core::tree::{diff, require_paths};

use super::reply::path_with_reason;
use super::run::{Restore, run};
use crate::error::{Error, Result};
use crate::repos::resolve::{self, resolve};
use crate::repos::{Daemon, paths};
use crate::sessions::authorship::{Author, author};
use crate::sessions::calls::{Calls, calls};

/// What a revert takes back.
struct Selection {
    /// The checkpoint at the end of the newest step.
    target: Record,
    /// Newest first.
    steps: Vec<RevertStep>,
    session: Option<String>,
    /// The changes that stay, because it is not certain that the session made them.
    unattributed: Vec<Snag>,
    warnings: Vec<String>,
}

pub fn revert(daemon: &Arc<Daemon>, request: RevertRequest) -> Result<RestoreReply> {
    let repo = daemon.repo(&request.place)?;
    let mut locked = repo.lock(daemon)?;
    let guard = &daemon.store.gc_guard();
    // `latest` must include what changed while the daemon was stopped.
    let _ = locked.ensure_startup_checkpoint();
    let scope = paths::find_scope(guard, &repo, &request.paths)?;
    let Selection { target, steps, session, unattributed, warnings } =
        match (&request.reference, &request.session) {
            (Some(reference), None) => {
                let record = resolve(daemon, &request.place, reference)?.own()?;
                select_checkpoint(guard, &record, &scope)?
            }
            (None, Some(prefix)) => {
                let session = resolve::known_session(guard, &repo.id, prefix)?;
                select_session(guard, &repo.id, &session.id, &scope)?
            }
            _ => {
                let message = "a revert takes either a `ref` or a `session`";
                return Err(Error::new(Code::BadRequest, message, "Give one of the two."));
            }
        };
    let subject = match &session {
        Some(session) => format!("session {session:.8}"),
        None => target.short_id().into(),
    };
    let make_plan = |planner: Planner<'_>, target: &Record| {
        planner.revert(target, &steps, &scope, request.markers)
    };
    let mut restore = Restore::new(&target, format!("before reverting {subject}"), &make_plan);
    restore.after = format!("reverted {subject}");
    let mut reply = run(&mut locked, &restore, &request.consent)?;

    reply.plan.warnings.splice(..0, warnings);
    let facts = reply.plan.revert.get_or_insert_default();
    facts.session = session;
    facts.steps = steps.len() as u64;
    facts.markers = request.markers;
    facts.unattributed = unattributed;
    Ok(reply)
}

/// Selects the step that led to a checkpoint's files.
fn select_checkpoint(guard: &GcGuard<'_>, record: &Record, scope: &Scope) -> Result<Selection> {
    let asked = record.short_id();
    let (Some(before), after) = guard.step_to(record)? else {
        let message = format!("{asked} has the oldest files in the history, so no step led to it");
        let hint = "Pick a later checkpoint from `ckptctl list --all`.";
        return Err(Error::new(Code::NothingToUndo, message, hint));
    };
    require_paths(guard, scope, &[before.snapshot.tree, after.snapshot.tree])?;
    let id = after.short_id();
    let mut warnings = Vec::new();
    if after.id != record.id {
        warnings
            .push(format!("{asked} changed no file, so this is the step that led to its files"));
    }
    if after.details.step.merged > 0 {
        let steps = count(after.details.step.merged + 1, "step");
        warnings
            .push(format!("pruning has merged {steps} into {id}, and all of them are taken back"));
    }
    let branch = |record: &Record| record.details.head.as_ref().map(|head| head.branch.clone());
    if branch(&before) != branch(&after) {
        warnings.push(format!(
            "the step to {id} switched branches; only its changes to files are taken back"
        ));
    }
    let steps = vec![RevertStep::between(guard, &before, &after, scope.clone())?];
    Ok(Selection { target: after, steps, session: None, unattributed: Vec::new(), warnings })
}

/// Selects, from each step of the history, the changes that a session made.
fn select_session(
    guard: &GcGuard<'_>,
    repo: &RepoId,
    session: &str,
    scope: &Scope,
) -> Result<Selection> {
    let history: Vec<Record> = guard.timeline(repo, None).collect::<Result<_, _>>()?;
    let Calls { known: calls, lost } = calls(guard, repo, session)?;
    let mut unattributed = BTreeMap::new();
    for path in lost.into_iter().filter(|path| scope.covers(path)) {
        unattributed.insert(path, "the checkpoints of that tool call are no longer in the history");
    }
    let is_labelled = |record: &Record| record.session.as_deref() == Some(session);
    let mut steps = Vec::new();
    let mut target = None;
    for [after, before] in history.array_windows() {
        let is_during_call =
            calls.iter().any(|call| call.before < Some(after.order) && after.order <= call.after);
        if !is_labelled(after) && !is_during_call {
            continue;
        }
        let is_attributed = is_labelled(after) && after.kind == Kind::Auto;
        let changes = diff(guard, Some(before.snapshot.tree), Some(after.snapshot.tree), scope)?;
        let mut own = Vec::new();
        for change in worth_showing(&changes).filter(|change| scope.covers(&change.path)) {
            match author(&calls, after.order, is_attributed, &change.path) {
                Author::Session => own.push(change.path.clone()),
                Author::Unknown(why) => drop(unattributed.insert(change.path.clone(), why)),
                Author::Other => {}
            }
        }
        if !own.is_empty() {
            let is_whole_step = own.len() == worth_showing(&changes).count();
            let scope = if is_whole_step { scope.clone() } else { Scope(own) };
            steps.push(RevertStep::between(guard, before, after, scope)?);
            target.get_or_insert(after);
        }
    }
    let target = target.or(history.iter().find(|record| is_labelled(record))).or(history.first());
    let target = target.ok_or_else(|| {
        Error::new(Code::NothingToUndo, "this repo has no checkpoints", "Run `ckptctl watch`.")
    })?;
    Ok(Selection {
        target: target.clone(),
        steps,
        session: Some(session.into()),
        unattributed: unattributed.iter().map(|(path, why)| path_with_reason(path, why)).collect(),
        warnings: Vec::new(),
    })
}
