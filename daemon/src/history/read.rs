//! Requests that show a checkpoint, or read one of its files.

use std::sync::Arc;

use ckpt_api::{Code, FileRequest, NestedRepo, Place, RefQuery, ShowReply};
use ckpt_core::model::{
    self, Context, GitState, ObjectId, Record, RelPath, Scope, ShownChange, Staged,
};
use ckpt_core::store::GcGuard;
use ckpt_core::tree::{Trees, diff};

use crate::error::{Error, Result};
use crate::repos::resolve::{self, Found, resolve};
use crate::repos::{Daemon, paths};
use crate::wire::{Sink, ToWire};

pub fn show(daemon: &Arc<Daemon>, place: Place, query: RefQuery) -> Result<ShowReply> {
    resolve::update_latest_for(daemon, &place, [&query.reference]);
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
    resolve::update_latest_for(daemon, &request.place, [&request.reference]);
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
