//! The restore and undo requests.

use std::sync::Arc;

use ckpt_api::{Code, HunkChoice, RestoreReply, RestoreRequestV2, UndoRequest};
use ckpt_core::commits::recover::shares_git_repo;
use ckpt_core::model::{Record, RelPath, Scope};
use ckpt_core::restore::plan::{GitOptions, Planner};
use ckpt_core::store::GcGuard;
use ckpt_core::working_copy::Depth;
use ckpt_core::working_copy::capture::LiveTrees;

use super::new_directory::{into_directory, into_worktree};
use super::run::{NoteChange, Restore, run};
use super::{partial_pass, versions};
use crate::error::{Error, Result};
use crate::repos::resolve::{self, Found, resolve};
use crate::repos::{Daemon, LockedRepo, Repo, paths};
use crate::sessions::restores::TakenBack;

pub fn restore(daemon: &Arc<Daemon>, request: RestoreRequestV2) -> Result<RestoreReply> {
    check_options(&request)?;
    let base = &request.base;
    if base.reference.is_empty() {
        return restore_last_versions(daemon, &request);
    }
    resolve::update_latest_for(daemon, &base.place, [&base.reference]);
    let guard = daemon.store.gc_guard();
    let Found { record, owner, here } = resolve(daemon, &base.place, &base.reference)?;
    let mut scope = paths::find_scope(&daemon.store, &here, &base.paths)?;
    if let Some(to) = &base.to {
        return into_directory(
            &guard,
            &owner,
            &record,
            &scope,
            &resolve::directory(to)?,
            &base.consent,
        );
    }
    let repo = daemon.repo(&base.place)?;
    require_same_project(&guard, &repo, &owner, &record)?;
    if let Some(dir) = &request.worktree {
        return into_worktree(
            daemon,
            &guard,
            &repo,
            &record,
            &resolve::directory(dir)?,
            &base.consent,
        );
    }
    let mut warnings = paths::add_link_targets(&guard, &repo, &mut scope, record.snapshot.tree)?;
    warnings.extend(partial_pass::warning(&daemon.store, &record)?);
    let sources = sources_of_deleted(&guard, &repo, &record, &scope, &mut warnings)?;
    // The wait for the repo's lock can be long, and the guard would delay sweeps meanwhile.
    drop(guard);

    let mut locked = repo.lock(daemon)?;
    let mut reply = match sources {
        Some(sources) => restore_each(&mut locked, &record, &sources, &request)?,
        None => restore_checkpoint(&mut locked, &record, &scope, &request)?,
    };
    reply.plan.target.repo = owner.to_wire();
    reply.plan.warnings.extend(warnings);
    Ok(reply)
}

fn check_options(request: &RestoreRequestV2) -> Result<()> {
    let RestoreRequestV2 { base, choice, worktree } = request;
    check_choice(choice, base.consent.dry_run)?;
    let is_partial = !base.paths.is_empty() || choice.is_used();
    let (message, hint) = if base.head && (base.to.is_some() || worktree.is_some() || is_partial) {
        (
            "`head` goes only with a restore of the whole repo",
            "Leave out `paths`, `hunks`, `to` and `worktree`.",
        )
    } else if worktree.is_some() && (base.to.is_some() || is_partial) {
        ("a new worktree gets the whole checkpoint", "Leave out `paths`, `hunks` and `to`.")
    } else if base.to.is_some() && choice.is_used() {
        ("a new directory has no hunks to choose from", "Leave out `to`.")
    } else if base.reference.is_empty() && (base.paths.is_empty() || base.to.is_some()) {
        (
            "the request has no `ref`",
            "Name a checkpoint, or only `paths` to get their last versions.",
        )
    } else {
        return Ok(());
    };
    Err(Error::new(Code::BadRequest, message, hint))
}

/// A request that only asks for the hunks must not apply all of them.
pub(super) fn check_choice(choice: &HunkChoice, is_dry_run: bool) -> Result<()> {
    if (choice.list_hunks || choice.review.is_some()) && !is_dry_run {
        let hint = "Add `dry_run`, then send the ids of the hunks to apply in `hunks`.";
        return Err(Error::new(
            Code::BadRequest,
            "`list_hunks` or `review` goes only with a dry run",
            hint,
        ));
    }
    Ok(())
}

/// Worktrees of one git repo accept each other's checkpoints.
fn require_same_project(
    guard: &GcGuard<'_>,
    repo: &Repo,
    owner: &Repo,
    record: &Record,
) -> Result<()> {
    // A project that took another's place has its git directory at the same path, too.
    if repo.id == owner.id
        || (!owner.row().replaced && shares_git_repo(guard, &repo.id, &owner.id)?)
    {
        return Ok(());
    }
    let (id, root) = (record.short_id(), owner.root());
    let message =
        format!("{id} is a checkpoint of another repo: {} at {}", owner.id, root.display());
    let hint = "Add `--to DIR` to get its files, or run the command in that repo.";
    Err(Error::new(Code::UnknownRef, message, hint))
}

fn restore_checkpoint(
    repo: &mut LockedRepo<'_>,
    record: &Record,
    scope: &Scope,
    RestoreRequestV2 { base, choice, .. }: &RestoreRequestV2,
) -> Result<RestoreReply> {
    let is_partial = !scope.is_whole() || choice.is_used();
    let git = GitOptions {
        head: base.head,
        force: base.force,
        keep_index: base.keep_index,
        names_paths: !base.paths.is_empty() || choice.is_used(),
    };
    let make_plan = |planner: Planner<'_>, target: &Record| {
        planner.with_hunks(choice).restore(target, scope, git)
    };
    let mut restore =
        Restore::new(record, format!("before restoring {}", record.short_id()), &make_plan);
    if !is_partial && record.repo == *repo.id {
        restore.note = NoteChange::ToTargets;
        restore.taken_back = TakenBack::AllSince(record);
    }
    let reply = run(repo, &restore, &base.consent)?;
    if !is_partial && !base.consent.dry_run {
        repo.store.mark_restored(record.order)?;
    }
    Ok(reply)
}

/// `log` lists the checkpoint that deleted a file, so people name that one to get the file back. If
/// any path of the scope is such a file, this returns the checkpoint to restore each path from.
fn sources_of_deleted(
    guard: &GcGuard<'_>,
    repo: &Repo,
    record: &Record,
    scope: &Scope,
    warnings: &mut Vec<String>,
) -> Result<Option<Vec<(RelPath, Record)>>> {
    let mut sources = Vec::new();
    for path in &scope.0 {
        let is_gone = path.on_disk(&repo.root()).symlink_metadata().is_err();
        let before = if is_gone { versions::before_deletion(guard, record, path)? } else { None };
        if let Some(before) = &before {
            let (id, earlier) = (record.short_id(), before.short_id());
            warnings.push(format!("{id} deleted {path}, so it is restored from {earlier}"));
        }
        sources.push((path.clone(), before.unwrap_or_else(|| record.clone())));
    }
    Ok(sources.iter().any(|(_, source)| source.id != record.id).then_some(sources))
}

/// Gives each path its newest version that differs from what is there now.
fn restore_last_versions(daemon: &Arc<Daemon>, request: &RestoreRequestV2) -> Result<RestoreReply> {
    let repo = daemon.repo(&request.base.place)?;
    resolve::save_unsettled_edits(daemon, &repo);
    let scope = paths::find_scope(&daemon.store, &repo, &request.base.paths)?;
    let named = if scope.is_whole() { vec![RelPath::root()] } else { scope.0 };
    let mut locked = repo.lock(daemon)?;
    let guard = &daemon.store.gc_guard();
    let live = locked.refresh(Depth::Changes)?;
    let trees = LiveTrees::new(guard, [&live.root]);
    let branch = live.git_state().and_then(|git| git.head.branch.as_deref());
    let mut sources = Vec::new();
    for path in named {
        let current = versions::entry_in(&trees, live.snapshot.tree, &path)?;
        let source = versions::last_different(guard, &repo.id, &path, current, branch)?;
        sources.push((path, source));
    }
    let newest = sources.iter().map(|(_, source)| source).max_by_key(|source| source.order);
    let target = newest.ok_or_else(|| Error::internal("a restore has no path"))?;
    let mut reply = restore_each(&mut locked, target, &sources, request)?;
    for (path, source) in &sources {
        let id = source.short_id();
        match source.branch().filter(|&other| Some(other) != branch) {
            Some(other) => reply
                .plan
                .warnings
                .push(format!("{path} is restored from {id}, which is from the branch {other}")),
            None if source.id != target.id => {
                reply.plan.warnings.push(format!("{path} is restored from {id}"))
            }
            None => {}
        }
    }
    Ok(reply)
}

fn restore_each(
    repo: &mut LockedRepo<'_>,
    target: &Record,
    sources: &[(RelPath, Record)],
    request: &RestoreRequestV2,
) -> Result<RestoreReply> {
    let store = repo.store;
    let make_plan = |planner: Planner<'_>, target: &Record| {
        // A purge may have rewritten them while this waited for the repo.
        let reload = |(path, source): &(RelPath, Record)| Ok((path.clone(), store.reload(source)?));
        let sources: Vec<_> = sources.iter().map(reload).collect::<ckpt_core::Result<_>>()?;
        planner.with_hunks(&request.choice).restore_each(target, &sources)
    };
    let restore =
        Restore::new(target, format!("before restoring {}", target.short_id()), &make_plan);
    run(repo, &restore, &request.base.consent)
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
    let description = safety.details.description.as_deref().unwrap_or_default();
    let undone = description.strip_prefix("before ").unwrap_or("a restore");
    restore.after = format!("undid {undone}");
    restore.taken_back = TakenBack::Undo(safety);
    if let Some(earlier) = &journal.note {
        restore.note = NoteChange::BackTo(earlier);
    }
    let mut reply = run(&mut locked, &restore, &request.consent)?;
    reply.plan.undoes = Some(undone.into());
    Ok(reply)
}
