//! Requests that compare a checkpoint with another, or with the files as they are.

use std::sync::Arc;

use ckpt_api::{DiffReply, DiffRequest, FileDiff};
use ckpt_core::history::patch::{self, Style};
use ckpt_core::history::renames::pair_similar;
use ckpt_core::model::diff::{self, ShownChange};
use ckpt_core::model::{Context, ObjectId, Record, Scope, Trees};
use ckpt_core::restore::plan::named_rescues;
use ckpt_core::store::GcGuard;
use ckpt_core::working_copy::Depth;
use ckpt_core::working_copy::capture::LiveTrees;

use super::Sink;
use crate::error::Result;
use crate::repos::resolve::{self, resolve};
use crate::repos::{Daemon, paths};

/// The most patch text in one JSON reply. The patch route has no limit.
pub(super) const MAX_PATCHES: usize = 32 << 20;

struct Comparison<'a> {
    from: Record,
    to: Option<Record>,
    /// Each with whether its contents are withheld.
    files: Vec<(ShownChange, bool)>,
    style: Style,
    /// Keeps both sides in the store for as long as a patch takes to be read.
    guard: GcGuard<'a>,
}

fn compare<'a>(daemon: &'a Arc<Daemon>, request: &DiffRequest) -> Result<Comparison<'a>> {
    resolve::ensure_startup_checkpoint_for(
        daemon,
        &request.place,
        [request.from.as_deref().unwrap_or("latest")].into_iter().chain(request.to.as_deref()),
    );
    let guard = &daemon.store.gc_guard();
    let from = resolve(daemon, &request.place, request.from.as_deref().unwrap_or("latest"))?;
    let to = request.to.as_ref().map(|to| resolve(daemon, &request.place, to)).transpose()?;
    let mut retained: Vec<_> = std::iter::once(&from)
        .chain(&to)
        .map(|side| guard.retain(&side.owner.id, side.record.snapshot))
        .collect();
    let to = to.map(|to| to.record);
    let scope = paths::find_scope(&daemon.store, &from.here, &request.paths)?;
    let (new, live) = match &to {
        Some(to) => (to.snapshot.tree, None),
        None => {
            let mut work = from.here.lock(daemon)?;
            let live = work.refresh(Depth::Changes)?;
            retained.push(guard.retain(&from.here.id, live.snapshot));
            (live.snapshot.tree, Some(live))
        }
    };
    let (old, trees) =
        (from.record.snapshot.tree, LiveTrees::new(guard, live.iter().map(|live| &live.root)));
    scope.require_in(&trees, &[old, new])?;
    let context = match (&live, &to) {
        (Some(live), _) => live.context.clone(),
        (_, to) => {
            to.as_ref().map(|to| guard.json(to.snapshot.context)).transpose()?.unwrap_or_default()
        }
    };
    let mut files = shown(guard, &trees, (Some(old), new), &context, &scope)?;
    for (shown, withheld) in files.iter_mut().filter(|_| request.conceal_rescued) {
        *withheld = shown.change.is_rescued();
    }
    let commit = from.record.details.head.as_ref().and_then(|head| head.head.as_ref());
    let style = Style { binary: request.binary, sha256: commit.is_some_and(|id| id.len() == 64) };
    Ok(Comparison {
        files,
        from: from.record,
        to,
        style,
        guard: daemon.store.guard_retained(retained),
    })
}

/// The changes within a scope, each with whether its contents are withheld.
pub(super) fn shown(
    guard: &GcGuard<'_>,
    trees: &impl Trees,
    (old, new): (Option<ObjectId>, ObjectId),
    newer: &Context,
    scope: &Scope,
) -> Result<Vec<(ShownChange, bool)>> {
    let named = named_rescues(trees, [old.unwrap_or(new), new], scope)?;
    let mut changes = diff::diff(trees, old, Some(new), scope)?;
    changes.retain(|change| scope.covers(&change.path));
    let mut files = diff::show(&changes, newer);
    // A damaged file is reported where its contents are asked for.
    let _ = pair_similar(&|id| guard.bytes(id), &mut files);
    let judged = files.into_iter().map(|shown| {
        let change = &shown.change;
        let withheld =
            change.is_rescued() && !named.iter().any(|named| change.path.is_within(named));
        (shown, withheld)
    });
    Ok(judged.collect())
}

/// With a style, it reads the file for its patch and its counts of lines.
pub(super) fn file_diff(
    guard: &GcGuard<'_>,
    (shown, withheld): &(ShownChange, bool),
    style: Option<Style>,
) -> Result<FileDiff> {
    let style = style.filter(|_| !withheld && !shown.skipped && shown.change.touches_file());
    let patch = style.map(|style| patch::of(guard, shown, style)).transpose()?;
    let (added, removed) = patch.as_ref().and_then(|patch| patch.lines).unzip();
    Ok(FileDiff {
        change: shown.to_wire(),
        withheld: *withheld,
        binary: patch.as_ref().is_some_and(|patch| patch.lines.is_none()),
        added,
        removed,
        patch: patch.map(|patch| String::from_utf8_lossy(&patch.text).into_owned()),
    })
}

pub fn diff(daemon: &Arc<Daemon>, request: DiffRequest) -> Result<DiffReply> {
    let Comparison { from, to, files, style, guard } = compare(daemon, &request)?;
    let mut reply = DiffReply {
        from: from.id.0,
        to: to.map(|to| to.id.0),
        files: Vec::new(),
        truncated: false,
    };
    let mut patch_bytes = 0;
    for shown in &files {
        let mut file = file_diff(&guard, shown, (request.stat || request.patch).then_some(style))?;
        patch_bytes += file.patch.as_ref().map_or(0, String::len);
        reply.truncated = request.patch && patch_bytes > MAX_PATCHES;
        file.patch.take_if(|_| !request.patch || reply.truncated);
        reply.files.push(file);
    }
    Ok(reply)
}

/// Sends a patch that `git apply` takes. It passes over lines that start with `#`.
pub fn patch(daemon: &Arc<Daemon>, request: DiffRequest, sink: &mut Sink<'_>) -> Result<()> {
    let Comparison { files, style, guard, .. } = compare(daemon, &request)?;
    let (files, remarks): (Vec<_>, Vec<_>) = files
        .into_iter()
        .partition(|(shown, withheld)| !withheld && !shown.skipped && patch::can_express(shown));
    for (shown, withheld) in remarks {
        let change = shown.to_wire();
        let remark = if shown.skipped {
            "it is there, but too large or unreadable"
        } else if withheld {
            "an ignored file; name its path to see its contents"
        } else {
            "a change that a patch cannot hold"
        };
        sink(format!("# {} {}: {remark}\n", change.status.letter(), shown.change.path).into())?;
    }
    files.iter().try_for_each(|(shown, _)| sink(patch::of(&guard, shown, style)?.text))
}
