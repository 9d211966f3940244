//! Requests that list checkpoints, show one, or read one file of one.

use std::sync::Arc;

use ckpt_api::{
    Code, FileRequest, Kind, ListQuery, ListReply, NestedRepo, Place, RefQuery, ShowReply,
};
use ckpt_core::model::{
    self, Context, GitState, ObjectId, Record, RelPath, Scope, ShownChange, Staged,
};
use ckpt_core::store::{Filter, GcGuard};
use ckpt_core::tree::{Trees, diff};

use crate::error::{Error, Result};
use crate::repos::resolve::{self, Found, resolve};
use crate::repos::{Daemon, paths};
use crate::wire::{Sink, ToWire};

const DEFAULT_LIMIT: u32 = 20;
const MAX_LIMIT: u32 = 1000;

pub fn list(daemon: &Arc<Daemon>, place: Place, query: ListQuery) -> Result<ListReply> {
    let repo = if query.all_repos { None } else { Some(daemon.repo(&place)?) };
    let mut session = query.session;
    if let Some(repo) = &repo {
        repo.ensure_startup_checkpoint(daemon);
        if let Some(prefix) = &session
            && let Some(row) = resolve::session(&daemon.store, &repo.id, prefix)?
        {
            session = Some(row.id);
        }
    }
    let filter = Filter {
        repo: repo.as_ref().map(|repo| &repo.id),
        kind: query.kind.map(|kind| resolve::kind(&kind, &Kind::ALL)).transpose()?,
        tag: query.tag.as_deref(),
        session: session.as_deref(),
        before: resolve::cursor(query.cursor.as_deref())?,
        ..Filter::default()
    };
    let limit = query.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT);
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
    let parent_tree = match &record.parent {
        Some(id) => guard.checkpoint(id)?.map(|parent| parent.snapshot.tree),
        None => None,
    };
    let changes = diff(guard, parent_tree, Some(record.snapshot.tree), &Scope::default())?;
    let nested = context.repos.iter().filter(|(path, _)| !path.is_root());
    let mut checkpoint = record.to_wire(owner.to_wire());
    checkpoint.skipped = context.skipped().collect();
    Ok(ShowReply {
        checkpoint,
        modified: model::show(&changes, &context).iter().map(ShownChange::to_wire).collect(),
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

pub(super) fn git_state(guard: &GcGuard<'_>, record: &Record) -> Result<GitState> {
    Ok(record.snapshot.git.map(|id| guard.json(id)).transpose()?.unwrap_or_default())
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
    let find = if request.staged { staged_content } else { content };
    let id = find(guard, &record, &path)?;
    let context = format!("{path} in checkpoint {}", record.short_id());
    let add_context = |error| Error::from(error).context(&context);
    guard.content(id).map_err(add_context)?.try_for_each(|piece| sink(piece.map_err(add_context)?))
}

fn staged_content(guard: &GcGuard<'_>, record: &Record, path: &RelPath) -> Result<ObjectId> {
    let git = git_state(guard, record)?;
    let staged = git.staged_at(path);
    let id =
        staged.and_then(|staged| staged.entries.iter().find(|entry| entry.stage == 0)?.content);
    id.ok_or_else(|| {
        let message = format!("no change to {path} was staged then");
        Error::new(Code::NoSuchPath, message, "`ckptctl show REF` lists what was.")
    })
}

fn content(guard: &GcGuard<'_>, record: &Record, path: &RelPath) -> Result<ObjectId> {
    let entry = guard.entry_at(record.snapshot.tree, path)?;
    if path.is_root() || entry.is_some_and(|entry| entry.is_dir()) {
        let hint = "Name a file, or use `ckptctl restore REF --to DIR -- PATH`.";
        return Err(Error::new(Code::NoSuchPath, format!("{path} is a directory"), hint));
    }
    if let Some(entry) = entry {
        return Ok(entry.id);
    }
    let context: Context = guard.json(record.snapshot.context).unwrap_or_default();
    let mut error = Error::from(ckpt_core::Error::NotInCheckpoint { path: path.clone() });
    if let Some((_, reason)) = context.omitted.iter().find(|(omitted, _)| path.is_within(omitted)) {
        error.message = format!("{error}: it was {}", reason.describe());
    }
    Err(error)
}
