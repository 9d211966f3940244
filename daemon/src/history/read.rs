//! Requests that read checkpoints.

use std::sync::Arc;

use ckpt_api::{
    Code, FileRequest, Kind, ListQuery, ListReply, NestedRepo, Place, RefQuery, ShowReply,
};
use ckpt_core::model::diff::{self, ShownChange};
use ckpt_core::model::{Context, GitState, Record, RelPath, Scope, Staged, Trees};
use ckpt_core::store::{Filter, GcGuard};

use super::Sink;
use crate::error::{Error, Result};
use crate::repos::resolve::{self, Found, resolve};
use crate::repos::{Daemon, paths};
use crate::wire::ToWire;

const PAGE: u32 = 20;
const LARGEST_PAGE: u32 = 1000;

pub fn list(daemon: &Arc<Daemon>, place: Place, query: ListQuery) -> Result<ListReply> {
    let repo = (!query.all_repos).then(|| daemon.repo(&place)).transpose()?;
    repo.iter().for_each(|repo| repo.ensure_startup_checkpoint(daemon));
    let session = repo.as_ref().zip(query.session.as_deref());
    let session = session
        .map(|(repo, word)| resolve::session(&daemon.store, &repo.id, word))
        .transpose()?
        .flatten();
    let filter = Filter {
        repo: repo.as_ref().map(|repo| &repo.id),
        kind: query.kind.map(|kind| resolve::kind(&kind, &Kind::ALL)).transpose()?,
        tag: query.tag.as_deref(),
        session: session.as_ref().map(|row| row.id.as_str()).or(query.session.as_deref()),
        before: resolve::cursor(query.cursor.as_deref())?,
        ..Filter::default()
    };
    let limit = query.limit.unwrap_or(PAGE).min(LARGEST_PAGE);
    let mut records = daemon.store.checkpoints(filter, limit + 1)?;
    let has_more = records.len() > limit as usize;
    records.truncate(limit as usize);
    let to_wire =
        |record: &Record| Ok(record.to_wire(daemon.registry.by_id(&record.repo.0)?.to_wire()));
    Ok(ListReply {
        next: records.last().filter(|_| has_more).map(|last| last.order.to_cursor()),
        checkpoints: records.iter().map(to_wire).collect::<Result<_>>()?,
    })
}

pub fn show(daemon: &Arc<Daemon>, place: Place, query: RefQuery) -> Result<ShowReply> {
    resolve::ensure_startup_checkpoint_for(daemon, &place, [&query.reference]);
    let guard = &daemon.store.gc_guard();
    let Found { record, owner, .. } = resolve(daemon, &place, &query.reference)?;
    let context: Context = guard.json(record.snapshot.context)?;
    let git = git_state(guard, &record)?;
    let parent =
        record.parent.as_ref().map(|parent| guard.checkpoint(parent)).transpose()?.flatten();
    let changes = diff::diff(
        guard,
        parent.map(|parent| parent.snapshot.tree),
        Some(record.snapshot.tree),
        &Scope::default(),
    )?;
    let nested = context.repos.iter().filter(|(path, _)| !path.is_root());
    let mut checkpoint = record.to_wire(owner.to_wire());
    checkpoint.skipped = context.skipped().collect();
    Ok(ShowReply {
        checkpoint,
        modified: diff::show(&changes, &context).iter().map(ShownChange::to_wire).collect(),
        staged: git.index.iter().map(Staged::to_wire).collect(),
        merging: git.is_merging(),
        operation: git.operation().map(|operation| operation.to_string()),
        nested_repos: nested
            .map(|(path, rules)| NestedRepo { path: path.to_wire(), git: rules.head.clone() })
            .collect(),
        left_out: context.left_out().collect(),
        note: guard.note(&record.id)?.map(|row| row.note),
        todos: record.details.todos,
    })
}

fn git_state(guard: &GcGuard<'_>, record: &Record) -> Result<GitState> {
    Ok(record.snapshot.git.map_or_else(|| Ok(GitState::default()), |git| guard.json(git))?)
}

/// Sends one file's bytes; for a symlink, its target.
pub fn file(daemon: &Arc<Daemon>, request: FileRequest, sink: &mut Sink<'_>) -> Result<()> {
    resolve::ensure_startup_checkpoint_for(daemon, &request.place, [&request.reference]);
    let guard = daemon.store.gc_guard();
    let Found { record, here, owner } = resolve(daemon, &request.place, &request.reference)?;
    // The reader may be slow, and the checkpoint be pruned meanwhile.
    let retained = guard.retain(&owner.id, record.snapshot);
    drop(guard);
    let guard = &daemon.store.guard_retained(vec![retained]);
    let path = paths::find_path_in(guard, &here, record.snapshot.tree, &request.file.to_path()?)?;
    let id = if request.staged {
        let git = git_state(guard, &record)?;
        git.staged_at(&path)
            .and_then(|staged| staged.entries.iter().find(|entry| entry.stage == 0)?.content)
            .ok_or_else(|| {
                Error::new(
                    Code::NoSuchPath,
                    format!("no change to {path} was staged then"),
                    "`ckptctl show REF` lists what was.",
                )
            })?
    } else {
        match guard.entry_at(record.snapshot.tree, &path)? {
            Some(entry) if !entry.is_dir() => entry.id,
            None if !path.is_root() => return Err(absent(guard, &record, &path)),
            _ => {
                return Err(Error::new(
                    Code::NoSuchPath,
                    format!("{path} is a directory"),
                    "Name a file, or use `ckptctl restore REF --to DIR -- PATH`.",
                ));
            }
        }
    };
    let located = |error| {
        Error::from(error).within(format_args!("{path} in checkpoint {}", record.short_id()))
    };
    guard.content(id).map_err(located)?.try_for_each(|piece| sink(piece.map_err(located)?))
}

fn absent(guard: &GcGuard<'_>, record: &Record, path: &RelPath) -> Error {
    let context: Context = guard.json(record.snapshot.context).unwrap_or_default();
    let mut error = Error::from(ckpt_core::Error::NotInCheckpoint { path: path.clone() });
    if let Some((_, reason)) = context.omitted.iter().find(|(omitted, _)| path.is_within(omitted)) {
        error.message = format!("{error}: it was {}", reason.describe());
    }
    error
}
