//! The request that erases a path from history.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ckpt_api::{Code, Holder, LogRequest, PurgeReply, PurgeRequest, SavedCommit, StreamEvent};
use ckpt_core::commits::copy::Pause;
use ckpt_core::history::Label;
use ckpt_core::history::log::versions;
use ckpt_core::maintenance::purge::{CommitPurge, Purge, PurgedCommit};
use ckpt_core::model::{ObjectId, Origin, RelPath, sqlite};

use ckpt_core::working_copy::Depth;

use super::sweep::finish_purge;
use crate::error::{Error, Result};
use crate::history::log::log;
use crate::repos::reservations::reserved_from;
use crate::repos::{Daemon, LockedRepo, Repo, paths};
use crate::{sessions, terminals, test_runs, transcripts};

const COPY_TIMEOUT: Duration = Duration::from_secs(60);

pub fn purge(daemon: &Arc<Daemon>, request: PurgeRequest) -> Result<PurgeReply> {
    let reply = rewrite_history(daemon, &request)?;
    if reply.applied {
        daemon.publish(&*daemon.repo(&request.place)?, StreamEvent::Lagged);
        // Another repo's stat cache may be of an older tree, which had a copy.
        for repo in daemon.registry.all() {
            repo.save_stat_cache(&daemon.store)?;
        }
        finish_purge(daemon)?;
    }
    Ok(reply)
}

/// It holds the repo's lock, which hooks wait for, only at the start and for the newest checkpoints.
fn rewrite_history(daemon: &Arc<Daemon>, request: &PurgeRequest) -> Result<PurgeReply> {
    let store = &daemon.store;
    let repo = daemon.repo(&request.place)?;
    let path = paths::find_path(store, &repo, &request.file.to_path()?)?;
    if path.is_root() {
        let hint = "`ckptctl unwatch --forget` deletes all of its history.";
        return Err(Error::new(Code::BadRequest, "that is the whole repo", hint));
    }
    let paths = paths_to_purge(daemon, &repo, &path)?;
    let history = repo.lock_history(daemon)?;
    if reserved_from(&repo).is_some() {
        let message = "a bisect is using this history; nothing was purged";
        return Err(Error::new(Code::Bisect, message, "Wait for it to end."));
    }
    let mut warnings = other_name_warnings(daemon, request, &path);
    warnings.extend(paths::purge_warnings(store, &repo, &path)?);
    let is_live = repo.is_watched() && repo.row().missing_since.is_none();
    // This puts what the live tree has among the checkpoints, so that it is purged too.
    let lock_and_save = || -> Result<LockedRepo<'_>> {
        let mut locked = repo.lock(daemon)?;
        if is_live {
            locked.checkpoint(Label::auto(Origin::Purge), Depth::Changes)?;
        }
        Ok(locked)
    };
    if is_live {
        warnings.extend(saved_again_warnings(&mut lock_and_save()?, &path)?);
    }
    let batch = if request.consent.dry_run { store.hashing_only() } else { store.batch() };
    let mut purge = Purge::plan(&batch, &history, &paths)?;
    let also_held_by = holders(daemon, &purge)?;

    let copies_paused = pause_copies(daemon, &repo)?;
    let commits = CommitPurge::plan(&batch.guard, &history, &paths)?;
    transcripts::copy_all_tails(daemon, &repo)?;
    warnings.extend(commit_warnings(&commits));
    warnings.extend(crate::mirror::purge_warning(daemon)?);
    if store.transcript_bytes(&repo.id)? > 0 {
        warnings.push("the kept transcripts of this repo's sessions may quote it, so they are dropped, and `rewind` can then take back only those sessions' files. The agents keep their own copies.".into());
    }

    if purge.checkpoint_count() == 0 && commits.commits.is_empty() {
        let hint = "Check the spelling: `ckptctl log .` lists what has changed here.";
        return Err(Error::new(Code::NoSuchPath, format!("no checkpoint holds {path}"), hint));
    }
    let contents = purge.contents();
    let dropped: Vec<SavedCommit> = commits.commits.iter().map(commit_to_wire).collect();
    let plan = serde_json::to_vec(&(&path, &contents, &dropped)).map_err(Error::internal)?;
    let id = format!("{:.16}", ObjectId::of(&plan));
    let mut reply = PurgeReply {
        applied: request.consent.allows(&id)?,
        id,
        path: path.to_wire(),
        checkpoints: purge.checkpoint_count() as u64,
        versions: contents.len() as u64,
        also_held_by,
        commits: dropped,
        warnings,
    };
    if reply.applied {
        commits.apply(&batch.guard, &daemon.stop.cancellation)?;
        drop(copies_paused);
        purge.apply_to_older()?;
        transcripts::copy_all_tails(daemon, &repo)?;
        store.drop_transcript_texts(&history)?;
        let mut locked = lock_and_save()?;
        if is_live {
            // A restore or an edit may have put the path back while the lock was free.
            let mut newer = saved_again_warnings(&mut locked, &path)?;
            newer.retain(|warning| !reply.warnings.contains(warning));
            reply.warnings.extend(newer);
        }
        // Wait for a stat cache that is being saved, or it would bring the path back afterwards.
        drop(repo.saving_stat_cache.lock());
        purge.apply()?;
        test_runs::forget_captured_states(&mut locked);
        sessions::forget_captured_states(&mut locked);
        terminals::forget_captured_states(&mut locked);
        locked.forget_paths(&paths)?;
    }
    Ok(reply)
}

/// Copies the commits that are due first. A copy that ended after the purge could bring the path back.
fn pause_copies<'a>(daemon: &'a Daemon, repo: &Repo) -> Result<Pause<'a>> {
    let keys = repo.git_keys();
    let deadline = Instant::now() + COPY_TIMEOUT;
    daemon.copies.wait_for_all_commits(&keys, deadline);
    daemon.copies.pause(&keys, deadline).ok_or_else(|| {
        let message = "git's history is still being copied; nothing was purged";
        Error::new(Code::Busy, message, "Try again when `ckptctl why .git` says that it is held.")
    })
}

fn commit_to_wire(commit: &PurgedCommit) -> SavedCommit {
    SavedCommit {
        repo: commit.dir.to_wire_with_dot(),
        commit: commit.id.clone(),
        subject: commit.subject.clone(),
    }
}

fn commit_warnings(commits: &CommitPurge) -> Vec<String> {
    let other_path = |path| {
        format!(
            "other saved commits have the same content at {path}, where it stays until that is purged too"
        )
    };
    let mut warnings: Vec<String> = commits.other_paths.iter().map(other_path).collect();
    if !commits.commits.is_empty() {
        warnings.push("git keeps its own copy of those commits, and ckpt does not save them again. A branch that has one in its history, as the current one may, then no longer survives the loss of .git, unless a remote has that commit. To avoid that, rewrite the history first.".into());
    }
    warnings
}

/// A SQLite database's rows may be in its log or journal, so those go with it, and never alone.
fn paths_to_purge(daemon: &Daemon, repo: &Repo, path: &RelPath) -> Result<Vec<RelPath>> {
    let guard = &daemon.store.gc_guard();
    let was_database = |path: &RelPath| -> Result<bool> {
        for version in versions(guard, &repo.id, path.clone(), None) {
            if version?.entry.is_some_and(|entry| guard.is_database(&entry)) {
                return Ok(true);
            }
        }
        Ok(false)
    };
    if let Some(database) = sqlite::database_of(path)
        && was_database(&database)?
    {
        let message = format!(
            "{path} is part of the SQLite database {database}, which would lose commits without it"
        );
        let hint =
            format!("Purge the database, which takes its log too: `ckptctl purge {database}`.");
        return Err(Error::new(Code::BadRequest, message, hint));
    }
    Ok(if was_database(path)? { sqlite::files_of(path).into() } else { vec![path.clone()] })
}

fn saved_again_warnings(repo: &mut LockedRepo<'_>, path: &RelPath) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    if let Some(git) = repo.refresh(Depth::Changes)?.git_state()
        && git.index.iter().any(|staged| staged.path.is_within(path) && !staged.entries.is_empty())
    {
        warnings.push(format!(
            "{path} is still staged, so the next checkpoint saves that copy again. `git rm --cached` prevents that."
        ));
    }
    if path.on_disk(&repo.root).symlink_metadata().is_ok() && repo.why(path)?.protected {
        warnings.push(format!(
            "{path} is still on disk, so the next checkpoint saves it again as it is now. To prevent that, delete it or add it to `capture.exclude`."
        ));
    }
    Ok(warnings)
}

/// A file that was renamed and edited has much the same content under its other name.
fn other_name_warnings(daemon: &Arc<Daemon>, purge: &PurgeRequest, path: &RelPath) -> Vec<String> {
    let query = LogRequest {
        place: purge.place.clone(),
        file: purge.file.clone(),
        limit: Some(u32::MAX),
        ..LogRequest::default()
    };
    let Ok(reply) = log(daemon, query.into()) else { return Vec::new() };
    let mut names = BTreeSet::new();
    for file in reply.versions.into_iter().flat_map(|version| version.files) {
        if let Some(from) = file.change.from {
            names.extend([RelPath::new(from.path), RelPath::new(file.change.path.path)]);
        }
    }
    names.retain(|name| !name.is_within(path));
    let warning = |name| {
        format!("it has also been named {name}, and those versions stay until that is purged too")
    };
    names.into_iter().map(warning).collect()
}

fn holders(daemon: &Daemon, purge: &Purge<'_>) -> Result<Vec<Holder>> {
    let mut holders = Vec::new();
    for copy in purge.other_copies()? {
        let repo = daemon.registry.by_id(&copy.repo.0)?.to_wire();
        holders.push(Holder { repo, checkpoint: copy.checkpoint.0, path: copy.path.to_wire() });
    }
    Ok(holders)
}
