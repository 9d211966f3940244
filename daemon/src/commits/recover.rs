//! The request that puts back what git has lost.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use ckpt_api::{
    Code, Consent, Fetched, LostKind, RecoverReply, RecoverRequest, Remote, without_dots,
};
use ckpt_core::clock;
use ckpt_core::commits::recover::{self as core, Recovery, RecoveryInput, shares_git_repo};
use ckpt_core::git::GitDirs;
use ckpt_core::history::{Label, last_before_deletion};
use ckpt_core::model::{Origin, Record, RelPath, RepoId, Scope};
use ckpt_core::restore::plan::{GitOptions, Planner, Warning};
use ckpt_core::working_copy::Depth;

use crate::error::{Error, Result};
use crate::repos::{Daemon, LockedRepo, Repo, resolve};
use crate::restore::{self, Restore};
use crate::wire::ToWire;

const MAX_COMMITS_TO_FETCH: usize = 100;

pub fn recover(daemon: &Arc<Daemon>, request: RecoverRequest) -> Result<RecoverReply> {
    let repo = daemon.repo(&request.place)?;
    let fetched = fetched_objects(&request.fetched)?;
    let other_worktrees = other_worktrees(daemon, &repo)?;
    let mut locked = repo.lock(daemon)?;
    // This refuses a path that another project has taken.
    locked.open_root()?;
    let files_from = files_to_restore(&locked)?;
    if files_from.is_none() {
        // Commits that were made and dropped since the last checkpoint are still in the reflog.
        save(&mut locked)?;
    }
    let (guard, root) = (daemon.store.gc_guard(), repo.root());
    let input = RecoveryInput {
        repo: &repo.id,
        root: &root,
        other_worktrees: &other_worktrees,
        names: &request.names,
        fetched: &fetched,
        files_from: files_from.as_ref(),
    };
    let mut recovery = Recovery::plan(&guard, &repo.progress, &input).map_err(cannot_read)?;
    let mut reply = describe(&repo, &recovery, files_from.as_ref());
    if reply.lost.is_empty() || !request.consent.allows(&reply.id)? {
        return Ok(reply);
    }

    recovery.gather(&guard, &repo.progress, &fetched)?;
    reply = describe(&repo, &recovery, files_from.as_ref());
    if let Some(record) = &files_from {
        reply.warnings.extend(restore_files(&mut locked, record)?);
    }
    let applied = recovery.apply(&guard, &repo.progress);
    locked.accept_rebuilt_git()?;
    reply.left_out = applied.map_err(unfinished)?;
    reply.applied = reply.lost.iter().any(|lost| !lost.incomplete);
    // The recovery has succeeded, so a failure here is only a warning.
    reply.warnings.extend(save(&mut locked).err().map(|error| error.message));
    Ok(reply)
}

fn save(repo: &mut LockedRepo<'_>) -> Result<()> {
    if repo.repo.is_watched() && repo.open_root()?.is_some() {
        repo.checkpoint(Label::auto(Origin::Recover), Depth::Changes)?;
    }
    Ok(())
}

fn fetched_objects(fetched: &[Fetched]) -> Result<BTreeMap<RelPath, PathBuf>> {
    let mut by_repo = BTreeMap::new();
    for Fetched { repo, objects, .. } in fetched {
        let objects = resolve::directory(objects)?;
        if !objects.is_dir() {
            let message = format!("{} is not a directory", objects.display());
            let hint = "If the daemon has just restarted, which deletes downloads, run `ckptctl recover` again.";
            return Err(Error::new(Code::BadRequest, message, hint));
        }
        by_repo
            .insert(RelPath::new(without_dots(&repo.to_path()?).as_os_str().as_bytes()), objects);
    }
    Ok(by_repo)
}

fn other_worktrees(daemon: &Daemon, repo: &Repo) -> Result<Vec<RepoId>> {
    let guard = daemon.store.gc_guard();
    let mut others = Vec::new();
    for other in daemon.registry.all().iter().filter(|other| other.id != repo.id) {
        if shares_git_repo(&guard, &repo.id, &other.id)? {
            others.push(other.id.clone());
        }
    }
    Ok(others)
}

/// If the files went with `.git`, the checkpoint to take them from.
fn files_to_restore(repo: &LockedRepo<'_>) -> Result<Option<Record>> {
    if GitDirs::find(&repo.root).is_some() {
        return Ok(None);
    }
    if let Some(interrupted) = repo.store.unfinished_restore(repo.id)? {
        return Ok(repo.store.checkpoint(&interrupted.target)?);
    }
    if repo.root.read_dir().is_ok_and(|mut names| names.next().is_some()) {
        return Ok(None);
    }
    let gone_at = repo.repo.row().missing_since.unwrap_or_else(clock::now);
    Ok(last_before_deletion(&repo.store.gc_guard(), repo.id, gone_at)?)
}

/// Returns the restore's warnings.
fn restore_files(repo: &mut LockedRepo<'_>, record: &Record) -> Result<Vec<String>> {
    let without_git = |planner: Planner<'_>, target: &Record| {
        let mut plan = planner.restore(target, &Scope::default(), GitOptions::default())?;
        plan.rebuilds.clear();
        plan.warnings.retain(|warning| !matches!(warning, Warning::GitDirectoryNotRebuilt { .. }));
        Ok(plan)
    };
    let restore = Restore::new(record, "before a recovery", &without_git);
    Ok(restore::run(repo, &restore, &Consent::default())?.plan.warnings)
}

fn cannot_read(error: ckpt_core::Error) -> Error {
    let hint = "If .git is damaged, move it out of the project, and run `ckptctl recover` again.";
    let error = Error::from(error);
    if error.code == Code::Git { Error { hint: hint.into(), ..error } } else { error }
}

fn unfinished(error: ckpt_core::Error) -> Error {
    let hint = "Nothing that git had was changed. Fix that, or move a damaged .git out of the project, then run `ckptctl recover` again.";
    let error = Error::from(error).context("the recovery did not finish");
    if error.code == Code::Git { Error { hint: hint.into(), ..error } } else { error }
}

fn describe(repo: &Repo, recovery: &Recovery, files_from: Option<&Record>) -> RecoverReply {
    let fetch = |fetch: core::Fetch| ckpt_api::Fetch {
        repo: fetch.dir.to_wire_with_dot(),
        root: repo.to_wire().root,
        remotes: fetch.remotes.into_iter().map(|(name, url)| Remote { name, url }).collect(),
        commits: fetch.commits.into_iter().take(MAX_COMMITS_TO_FETCH).collect(),
        object_format: if fetch.sha256 { "sha256" } else { "sha1" }.into(),
        filter: fetch.filter,
    };
    let root = repo.root();
    let outside = recovery.made_outside(&root).into_iter().map(|dir| {
        format!(
            "this makes {} again, without the files beside it. If that repo was only moved, run `git worktree repair` in its new place instead",
            dir.display()
        )
    });
    let lost: Vec<_> = recovery.lost().into_iter().map(lost_to_wire).collect();
    RecoverReply {
        applied: false,
        id: recovery.id(),
        fetch: recovery.fetches().into_iter().map(fetch).collect(),
        files: files_from.filter(|_| !lost.is_empty()).map(|record| record.to_wire(repo.to_wire())),
        lost,
        left_out: Vec::new(),
        warnings: outside.collect(),
    }
}

fn lost_to_wire(lost: &core::Lost) -> ckpt_api::Lost {
    ckpt_api::Lost {
        kind: match lost.kind {
            core::LostKind::Repository => LostKind::Repository,
            core::LostKind::Branch => LostKind::Branch,
            core::LostKind::Tag => LostKind::Tag,
            core::LostKind::Stash => LostKind::Stash,
            core::LostKind::Commit => LostKind::Commit,
        },
        name: lost.name.clone(),
        commit: lost.id.clone(),
        subject: lost.subject.clone(),
        repo: lost.dir.to_wire_with_dot(),
        checkpoint: lost.last_seen.id.0.clone(),
        last_seen: lost.last_seen.created_at,
        incomplete: lost.is_incomplete,
    }
}
