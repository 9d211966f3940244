//! The request that lists checkpoints.

use std::sync::Arc;

use ckpt_api::{Kind, ListFilter, ListQuery, ListReply, Place};
use ckpt_core::model::{Record, Scope};
use ckpt_core::store::{Filter, GcGuard};
use ckpt_core::tree::diff;

use crate::error::Result;
use crate::repos::{Daemon, resolve};
use crate::wire::ToWire;

const DEFAULT_LIMIT: u32 = 20;
const MAX_LIMIT: u32 = 1000;

pub fn list(
    daemon: &Arc<Daemon>,
    place: Place,
    query: ListQuery,
    more: ListFilter,
) -> Result<ListReply> {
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
        branch: more.branch.as_deref(),
        machine: more.machine.as_deref(),
        made_since: more.since.as_deref().map(resolve::since_time).transpose()?,
        before: resolve::cursor(query.cursor.as_deref())?,
        ..Filter::default()
    };
    let limit = query.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT);
    let mut records = match &more.changed {
        Some(text) => that_changed(&daemon.store.gc_guard(), filter, text, limit + 1)?,
        None => daemon.store.checkpoints(filter, limit + 1)?,
    };
    let has_more = records.len() > limit as usize;
    records.truncate(limit as usize);
    let to_wire =
        |record: &Record| Ok(record.to_wire(daemon.registry.by_id(&record.repo.0)?.to_wire()));
    Ok(ListReply {
        next: records.last().filter(|_| has_more).map(|last| last.order.to_cursor()),
        checkpoints: records.iter().map(to_wire).collect::<Result<_>>()?,
    })
}

/// The checkpoints that changed a path with `text` in it.
fn that_changed(
    guard: &GcGuard<'_>,
    filter: Filter<'_>,
    text: &str,
    limit: u32,
) -> Result<Vec<Record>> {
    let text = text.to_lowercase();
    let mut found = Vec::new();
    for record in guard.checkpoints(filter, u32::MAX)? {
        if found.len() == limit as usize {
            break;
        }
        if changed_paths(guard, &record)?.iter().any(|path| path.to_lowercase().contains(&text)) {
            found.push(record);
        }
    }
    Ok(found)
}

/// Trees are compared only for a step with more changes than its checkpoint lists.
fn changed_paths(guard: &GcGuard<'_>, record: &Record) -> Result<Vec<String>> {
    let step = &record.details.step;
    let listed_files = step.preview.iter().filter(|change| !change.directory).count();
    if step.files_changed > listed_files as u64
        && let Some(parent) = &record.parent
        && let Some(parent) = guard.checkpoint(parent)?
    {
        let (old, new) = (parent.snapshot.tree, record.snapshot.tree);
        let changes = diff(guard, Some(old), Some(new), &Scope::default())?;
        return Ok(changes.iter().map(|change| change.path.to_wire().path).collect());
    }
    let paths = step.preview.iter().flat_map(|change| change.from.iter().chain([&change.path]));
    Ok(paths.map(|path| path.path.clone()).collect())
}
