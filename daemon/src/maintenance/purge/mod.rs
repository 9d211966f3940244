//! The request that erases a path from history.

mod rewrite;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use ckpt_api::{Code, Holder, LogRequest, PurgeReply, PurgeRequest, StreamEvent};
use ckpt_core::history::Label;
use ckpt_core::maintenance::purge::Walker;
use ckpt_core::model::{Entry, GitState, ObjectId, Origin, RelPath, RepoId, Trees, sqlite};
use ckpt_core::store::{CHUNKED_ABOVE, Filter};
use ckpt_core::working_copy::Depth;

use crate::error::{Error, Result};
use crate::repos::reservations::reserved_from;
use crate::repos::{Daemon, Repo, paths};

const MAX_HOLDERS: usize = 100;

pub fn purge(daemon: &Arc<Daemon>, request: PurgeRequest) -> Result<PurgeReply> {
    let repo = daemon.repo(&request.place)?;
    let path = paths::find_path(&daemon.store, &repo, &request.file.to_path()?)?;
    if path.is_root() {
        return Err(Error::new(
            Code::BadRequest,
            "that is the whole repo",
            "`ckptctl unwatch --forget` deletes all of its history.",
        ));
    }
    let paths = paths_to_purge(daemon, &repo, &path)?;
    let history_lock = repo.lock_history(daemon)?;
    if reserved_from(&repo).is_some() {
        return Err(Error::new(
            Code::Bisect,
            "a bisect is using this history; nothing was purged",
            "Wait for it to end.",
        ));
    }
    let mut warnings = other_names(daemon, &request, &path);
    warnings.extend(paths::purge_warnings(&daemon.store, &repo, &path)?);
    let mut work = repo.lock(daemon)?;
    if repo.is_watched() && repo.row().missing_since.is_none() {
        // So that what the live tree has is among the checkpoints.
        work.checkpoint(Label::auto(Origin::Purge), Depth::Changes)?;
        if work.refresh(Depth::Changes)?.git_state().is_some_and(|git| {
            git.index
                .iter()
                .any(|staged| staged.path.is_within(&path) && !staged.entries.is_empty())
        }) {
            warnings.push(format!("{path} is still staged, so the next checkpoint saves that copy again. `git rm --cached` prevents that."));
        }
        if path.on_disk(&repo.root()).symlink_metadata().is_ok() && work.why(&path)?.protected {
            warnings.push(format!(
                "{path} is still on disk, so the next checkpoint saves it again as it is now. To prevent that, delete it or add it to `capture.exclude`."
            ));
        }
    }
    let plan = work.plan_purge(&paths, request.consent.dry_run)?;
    if plan.holding.is_empty() {
        let message = format!("no checkpoint holds {path}");
        return Err(Error::new(
            Code::NoSuchPath,
            message,
            "Check the spelling: `ckptctl log .` lists what has changed here.",
        ));
    }
    let contents: BTreeSet<ObjectId> = plan.contents.keys().copied().collect();
    let id = format!(
        "{:.16}",
        ObjectId::of(&serde_json::to_vec(&(&path, &contents)).map_err(Error::internal)?)
    );
    let reply = PurgeReply {
        applied: request.consent.allows(&id)?,
        id,
        path: path.to_wire(),
        checkpoints: plan.holding.len() as u64,
        versions: contents.len() as u64,
        also_held_by: holders(
            daemon,
            (&repo.id, &paths),
            plan.contents.iter().map(|(id, size)| (*id, *size)),
        )?,
        warnings,
    };
    if reply.applied {
        work.purge(&history_lock, plan)?;
        drop(work);
        drop(history_lock);
        daemon.publish(|| StreamEvent::Lagged);
        // Another repo's stat cache may be of an older tree, which had a copy.
        for other in daemon.registry.all() {
            other.save_stat_cache(&daemon.store)?;
        }
        daemon.janitor.finish_purge(daemon)?;
    }
    Ok(reply)
}

/// A SQLite database's rows may be in its log or journal, so those go with it, and never alone.
fn paths_to_purge(daemon: &Daemon, repo: &Repo, path: &RelPath) -> Result<Vec<RelPath>> {
    let guard = &daemon.store.gc_guard();
    let was_database = |path: &RelPath| -> Result<bool> {
        for record in guard.timeline(&repo.id, None) {
            if guard.entry_at(record?.snapshot.tree, path)?.is_some_and(|e| guard.is_database(&e)) {
                return Ok(true);
            }
        }
        Ok(false)
    };
    if let Some(database) = sqlite::database_of(path)
        && was_database(&database)?
    {
        return Err(Error::new(
            Code::BadRequest,
            format!(
                "{path} is part of the SQLite database {database}, which would lose commits without it"
            ),
            format!("Purge the database, which takes its log too: `ckptctl purge {database}`."),
        ));
    }
    Ok(if was_database(path)? { sqlite::files_of(path).into() } else { vec![path.clone()] })
}

/// A file that was renamed and edited has much the same content under its other name.
fn other_names(daemon: &Arc<Daemon>, request: &PurgeRequest, path: &RelPath) -> Vec<String> {
    let query = LogRequest {
        place: request.place.clone(),
        file: request.file.clone(),
        limit: Some(u32::MAX),
        ..LogRequest::default()
    };
    let versions =
        crate::history::log::log(daemon, query).map(|reply| reply.versions).unwrap_or_default();
    let renames = versions
        .into_iter()
        .flat_map(|version| version.files)
        .filter_map(|file| Some([file.change.from?, file.change.path]));
    let names: BTreeSet<RelPath> = renames
        .flatten()
        .map(|name| RelPath::new(name.path))
        .filter(|name| !name.is_within(path))
        .collect();
    names
        .iter()
        .map(|name| {
            format!(
                "it has also been named {name}, and those versions stay until that is purged too"
            )
        })
        .collect()
}

/// The other paths, in any repo, that have one of these contents or a chunk of one.
fn holders(
    daemon: &Daemon,
    purged: (&RepoId, &[RelPath]),
    contents: impl Iterator<Item = (ObjectId, Option<u64>)>,
) -> Result<Vec<Holder>> {
    let guard = &daemon.store.gc_guard();
    let pieces = |id: ObjectId, size: Option<u64>| -> ckpt_core::Result<Vec<ObjectId>> {
        let chunks = if size.is_none_or(|size| size > CHUNKED_ABOVE) {
            guard.chunks_of(id)?
        } else {
            Vec::new()
        };
        Ok([vec![id], chunks].concat())
    };
    let mut wanted = HashSet::new();
    for (id, size) in contents.filter(|(id, _)| *id != ObjectId::of(b"")) {
        wanted.extend(pieces(id, size)?);
    }
    let mut holders: Vec<Holder> = Vec::new();
    for repo in daemon.registry.all() {
        let (except, mut walker, mut git_states) =
            (if repo.id == *purged.0 { purged.1 } else { &[] }, Walker::default(), HashSet::new());
        for record in guard.checkpoints(Filter::repo(&repo.id), u32::MAX)? {
            let mut consider = |path: &RelPath, id, size| {
                let is_known = || {
                    holders
                        .iter()
                        .any(|known| known.repo.id == repo.id.0 && known.path == path.to_wire())
                };
                if holders.len() < MAX_HOLDERS
                    && pieces(id, size)?.iter().any(|piece| wanted.contains(piece))
                    && !is_known()
                {
                    holders.push(Holder {
                        repo: repo.to_wire(),
                        checkpoint: record.id.0.clone(),
                        path: path.to_wire(),
                    });
                }
                Ok(())
            };
            let root = (&RelPath::root(), record.snapshot.tree);
            walker.files(guard, root, except, &mut |path, entry: &Entry| {
                consider(path, entry.id, Some(entry.size))
            })?;
            let Some(git) = record.snapshot.git.filter(|git| git_states.insert(*git)) else {
                continue;
            };
            let state: GitState = guard.json(git)?;
            for staged in state
                .index
                .iter()
                .filter(|staged| except.iter().all(|path| !staged.path.is_within(path)))
            {
                staged
                    .entries
                    .iter()
                    .filter_map(|entry| entry.content)
                    .try_for_each(|id| consider(&staged.path, id, None))?;
            }
        }
    }
    Ok(holders)
}
