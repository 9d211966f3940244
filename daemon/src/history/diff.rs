//! Requests that compare a checkpoint with another, or with the files as they are.

use std::sync::Arc;

use ckpt_api::{DiffReply, DiffRequest, FileDiff};
use ckpt_core::history::compare::{DiffEntry, changed_files};
use ckpt_core::history::patch::{self, Style};
use ckpt_core::model::CheckpointId;
use ckpt_core::store::GcGuard;
use ckpt_core::tree::require_paths;
use ckpt_core::working_copy::Depth;
use ckpt_core::working_copy::capture::LiveTrees;

use crate::error::Result;
use crate::repos::resolve::{self, Found, resolve};
use crate::repos::{Daemon, paths};
use crate::wire::Sink;

/// The most patch text in one JSON reply. The patch route has no limit.
pub(super) const MAX_PATCH_BYTES: usize = 32 << 20;

struct Comparison<'a> {
    from: CheckpointId,
    to: Option<CheckpointId>,
    files: Vec<DiffEntry>,
    style: Style,
    /// Keeps both sides in the store until the client has read the patch.
    guard: GcGuard<'a>,
}

fn compare<'a>(daemon: &'a Arc<Daemon>, request: &DiffRequest) -> Result<Comparison<'a>> {
    let place = &request.place;
    let from = request.from.as_deref().unwrap_or("latest");
    let refs = request.to.as_deref().into_iter().chain([from]);
    resolve::ensure_startup_checkpoint_for(daemon, place, refs);
    let guard = &daemon.store.gc_guard();
    let Found { record: from, owner, here } = resolve(daemon, place, from)?;
    let to = request.to.as_ref().map(|to| resolve(daemon, place, to)).transpose()?;
    let scope = paths::find_scope(&daemon.store, &here, &request.paths)?;
    let old = guard.retain(&owner.id, from.snapshot);
    let (new, context, live_tree) = match &to {
        Some(Found { record, owner, .. }) => {
            (guard.retain(&owner.id, record.snapshot), guard.json(record.snapshot.context)?, None)
        }
        None => {
            let mut locked = here.lock(daemon)?;
            let live = locked.refresh(Depth::Changes)?;
            (guard.retain(&here.id, live.snapshot), live.context.clone(), Some(live.root.clone()))
        }
    };
    let trees = LiveTrees::new(guard, &live_tree);
    require_paths(&trees, &scope, &[old.tree, new.tree])?;
    let mut files = changed_files(guard, &trees, Some(old.tree), new.tree, &context, &scope)?;
    if request.conceal_rescued {
        for file in &mut files {
            file.withheld = file.shown.change.is_rescued();
        }
    }
    let commit = from.details.head.and_then(|head| head.head);
    let style = Style { binary: request.binary, sha256: commit.is_some_and(|id| id.len() == 64) };
    let guard = daemon.store.guard_retained(vec![old, new]);
    Ok(Comparison { from: from.id, to: to.map(|to| to.record.id), files, style, guard })
}

/// Reads the file for its patch and its counts of lines, unless `style` is None.
pub(super) fn file_diff(
    guard: &GcGuard<'_>,
    file: &DiffEntry,
    style: Option<Style>,
) -> Result<FileDiff> {
    let has_contents = !file.withheld && !file.shown.skipped && file.shown.change.touches_file();
    let patch = match style {
        Some(style) if has_contents => Some(patch::of(guard, &file.shown, style)?),
        _ => None,
    };
    let text_patch = patch.as_ref().filter(|patch| !patch.is_binary);
    Ok(FileDiff {
        change: file.shown.to_wire(),
        withheld: file.withheld,
        binary: patch.as_ref().is_some_and(|patch| patch.is_binary),
        added: text_patch.map(|patch| patch.added),
        removed: text_patch.map(|patch| patch.removed),
        patch: patch.map(|patch| String::from_utf8_lossy(&patch.text).into_owned()),
    })
}

pub fn diff(daemon: &Arc<Daemon>, request: DiffRequest) -> Result<DiffReply> {
    let Comparison { from, to, files, style, guard } = compare(daemon, &request)?;
    let to = to.map(|to| to.0);
    let mut reply = DiffReply { from: from.0, to, files: Vec::new(), truncated: false };
    let mut patch_bytes = 0;
    for file in &files {
        let mut file = file_diff(&guard, file, (request.stat || request.patch).then_some(style))?;
        patch_bytes += file.patch.as_ref().map_or(0, String::len);
        reply.truncated = request.patch && patch_bytes > MAX_PATCH_BYTES;
        if !request.patch || reply.truncated {
            file.patch = None;
        }
        reply.files.push(file);
    }
    Ok(reply)
}

/// Sends a patch for `git apply`. Changes that it cannot hold come first, in lines that start with
/// `#`, which git skips.
pub fn patch(daemon: &Arc<Daemon>, request: DiffRequest, sink: &mut Sink<'_>) -> Result<()> {
    let Comparison { files, style, guard, .. } = compare(daemon, &request)?;
    let mut in_patch = Vec::new();
    for DiffEntry { shown, withheld, .. } in files {
        let reason = if shown.skipped {
            "it is there, but too large or unreadable"
        } else if withheld {
            "an ignored file; name its path to see its contents"
        } else if !patch::can_express(&shown) {
            "a change that a patch cannot hold"
        } else {
            in_patch.push(shown);
            continue;
        };
        let status = shown.to_wire().status.letter();
        sink(format!("# {status} {}: {reason}\n", shown.change.path).into())?;
    }
    in_patch.iter().try_for_each(|shown| sink(patch::of(&guard, shown, style)?.text))
}
