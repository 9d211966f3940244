//! Finds the steps that a revert takes back.

use std::collections::BTreeMap;
use std::sync::Arc;

use ckpt_api::text::count;
use ckpt_api::{Code, RestoreReply, RevertFacts, RevertRequest, Snag};
use ckpt_core::model::diff::{diff, worth_showing};
use ckpt_core::model::{Record, Scope, SessionRow};
use ckpt_core::restore::revert::Step;
use ckpt_core::store::GcGuard;

use super::{Aim, Revert};
use crate::error::{Error, Result};
use crate::repos::resolve::{self, resolve};
use crate::repos::{Daemon, paths};
use crate::sessions::authorship::{Author, author};
use crate::sessions::calls::{Calls, calls};

pub fn revert(daemon: &Arc<Daemon>, request: RevertRequest) -> Result<RestoreReply> {
    let repo = daemon.repo(&request.place)?;
    let mut work = repo.lock(daemon)?;
    let guard = &daemon.store.gc_guard();
    // `latest` must include what changed while the daemon was stopped.
    let _ = work.ensure_startup_checkpoint();
    let scope = paths::find_scope(guard, &repo, &request.paths)?;
    let (target, mut revert) = match (&request.reference, &request.session) {
        (Some(reference), None) => of_checkpoint(
            guard,
            &resolve(daemon, &request.place, reference)?.own()?,
            scope.clone(),
        )?,
        (None, Some(word)) => {
            of_session(guard, &repo.id, &resolve::known_session(guard, &repo.id, word)?, &scope)?
        }
        _ => {
            return Err(Error::new(
                Code::BadRequest,
                "a revert takes either a `ref` or a `session`",
                "Give one of the two.",
            ));
        }
    };
    (revert.facts.markers, revert.facts.steps) = (request.markers, revert.steps.len() as u64);
    revert.named = scope.0;
    work.restore(&target, Aim::Revert(&revert), &request.consent)
}

fn step(guard: &GcGuard<'_>, before: &Record, after: &Record, scope: Scope) -> Result<Step> {
    let side = |record: &Record| {
        guard.json(record.snapshot.context).map(|context| (record.snapshot.tree, context))
    };
    Ok(Step { before: side(before)?, after: side(after)?, scope })
}

fn of_checkpoint(guard: &GcGuard<'_>, record: &Record, scope: Scope) -> Result<(Record, Revert)> {
    let (Some(before), after) = guard.step_to(record)? else {
        let message = format!(
            "{} has the oldest files in the history, so no step led to it",
            record.short_id()
        );
        return Err(Error::new(
            Code::NothingToUndo,
            message,
            "Pick a later checkpoint from `ckptctl list --all`.",
        ));
    };
    scope.require_in(guard, &[before.snapshot.tree, after.snapshot.tree])?;
    let (id, mut warnings) = (after.short_id(), Vec::new());
    if after.id != record.id {
        warnings.push(format!(
            "{} changed no file, so this is the step that led to its files",
            record.short_id()
        ));
    }
    if let merged @ 1.. = after.details.step.merged {
        warnings.push(format!(
            "pruning has merged {} into {id}, and all of them are taken back",
            count(merged + 1, "step")
        ));
    }
    let branch = |record: &Record| record.details.head.as_ref().map(|head| head.branch.clone());
    if branch(&before) != branch(&after) {
        warnings.push(format!(
            "the step to {id} switched branches; only its changes to files are taken back"
        ));
    }
    let steps = vec![step(guard, &before, &after, scope)?];
    Ok((after, Revert { steps, facts: RevertFacts::default(), warnings, named: Vec::new() }))
}

fn of_session(
    guard: &GcGuard<'_>,
    repo: &ckpt_core::model::RepoId,
    session: &SessionRow,
    scope: &Scope,
) -> Result<(Record, Revert)> {
    let history: Vec<Record> = guard.timeline(repo, None).collect::<Result<_, _>>()?;
    let Calls { known: calls, lost } = calls(guard, repo, &session.id)?;
    let mut unattributed: BTreeMap<_, _> = lost
        .into_iter()
        .map(|path| (path, "the checkpoints of that tool call have been pruned"))
        .collect();
    let is_labelled = |record: &Record| record.session.as_ref() == Some(&session.id);
    let (mut steps, mut target) = (Vec::new(), None);
    for [after, before] in history.array_windows() {
        if !is_labelled(after)
            && !calls
                .iter()
                .any(|call| call.before < Some(after.order) && after.order <= call.after)
        {
            continue;
        }
        let (changes, mut own) = (
            diff(guard, Some(before.snapshot.tree), Some(after.snapshot.tree), scope)?,
            Vec::new(),
        );
        for change in worth_showing(&changes).filter(|change| scope.covers(&change.path)) {
            match author(
                &calls,
                after.order,
                is_labelled(after) && after.kind == ckpt_api::Kind::Auto,
                &change.path,
            ) {
                Author::Session => own.push(change.path.clone()),
                Author::Unknown(why) => drop(unattributed.insert(change.path.clone(), why)),
                Author::Other => {}
            }
        }
        if !own.is_empty() {
            let is_all = own.len() == worth_showing(&changes).count();
            steps.push(step(
                guard,
                before,
                after,
                if is_all { scope.clone() } else { Scope(own) },
            )?);
            target.get_or_insert(after);
        }
    }
    let target = target.or(history.iter().find(|record| is_labelled(record))).or(history.first());
    let target = target.ok_or_else(|| {
        Error::new(Code::NothingToUndo, "this repo has no checkpoints", "Run `ckptctl watch`.")
    })?;
    let unattributed = unattributed
        .into_iter()
        .filter(|(path, _)| scope.covers(path))
        .map(|(path, why)| Snag { path: path.to_wire(), why: why.into() });
    let facts = RevertFacts {
        session: Some(session.id.clone()),
        unattributed: unattributed.collect(),
        ..RevertFacts::default()
    };
    Ok((target.clone(), Revert { steps, facts, warnings: Vec::new(), named: Vec::new() }))
}
