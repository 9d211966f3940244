//! Requests that compare a checkpoint with another or with the files as they are, or that show
//! what a session changed.

use std::sync::Arc;

use ckpt_api::{Code, DiffReply, DiffRequest, DiffRequestV2, FileDiff, Snag};
use ckpt_core::history::compare::{DiffEntry, changed_files, diff_entries};
use ckpt_core::history::patch::{self, Style};
use ckpt_core::model::{CheckpointId, Record};
use ckpt_core::store::GcGuard;
use ckpt_core::tree::require_paths;
use ckpt_core::working_copy::Depth;
use ckpt_core::working_copy::capture::LiveTrees;

use super::selection::Selection;
use crate::error::{Error, Result};
use crate::repos::resolve::{self, Found, resolve};
use crate::repos::{Daemon, paths};
use crate::sessions::turns::{SessionTurns, session_or_newest, turn_number};
use crate::wire::Sink;

/// The most patch text in one JSON reply. The patch route has no limit.
pub(super) const MAX_PATCH_BYTES: usize = 32 << 20;

struct Comparison<'a> {
    from: CheckpointId,
    to: Option<CheckpointId>,
    files: Vec<DiffEntry>,
    unattributed: Vec<Snag>,
    style: Style,
    /// Keeps both sides in the store until the client has read the patch.
    guard: GcGuard<'a>,
}

fn compare<'a>(daemon: &'a Arc<Daemon>, request: &DiffRequestV2) -> Result<Comparison<'a>> {
    let base = &request.base;
    let mut comparison = if request.session.is_none() && request.turn.is_none() {
        compare_states(daemon, base)?
    } else if base.from.is_none() && base.to.is_none() {
        compare_turns(daemon, request)?
    } else {
        let message = "a `session` or a `turn` does not go with `from` or `to`";
        return Err(Error::new(Code::BadRequest, message, "Leave one of them out."));
    };
    if base.conceal_rescued {
        for file in &mut comparison.files {
            file.withheld = file.shown.change.is_rescued();
        }
    }
    Ok(comparison)
}

fn patch_style(request: &DiffRequest, record: &Record) -> Style {
    let commit = record.details.head.as_ref().and_then(|head| head.head.as_ref());
    Style { binary: request.binary, sha256: commit.is_some_and(|id| id.len() == 64) }
}

fn compare_turns<'a>(daemon: &'a Arc<Daemon>, request: &DiffRequestV2) -> Result<Comparison<'a>> {
    let repo = daemon.repo(&request.base.place)?;
    let guard = &daemon.store.gc_guard();
    let scope = paths::find_scope(guard, &repo, &request.base.paths)?;
    let session = session_or_newest(guard, &repo.id, request.session.as_deref())?;
    let turn = request.turn.as_ref().map(|turn| turn_number(&session, turn)).transpose()?;
    let wanted = SessionTurns::one_or_all(&session, turn);
    let selection = Selection::of_turns(guard, &repo.id, &[wanted], &scope)?;
    let context = guard.json(selection.target.snapshot.context)?;
    let mut files = diff_entries(guard, &selection.changes(guard)?, &context, &[]);
    for file in &mut files {
        file.withheld &= !scope.0.contains(&file.shown.change.path);
    }
    let Selection { target, steps, unattributed, .. } = selection;
    let sides = steps.iter().flat_map(|step| [step.before.snapshot, step.after.snapshot]);
    let retained = sides.map(|snapshot| guard.retain(&repo.id, snapshot)).collect();
    Ok(Comparison {
        from: steps.last().map_or(&target, |oldest| &oldest.before).id.clone(),
        style: patch_style(&request.base, &target),
        to: Some(target.id),
        files,
        unattributed,
        guard: daemon.store.guard_retained(retained),
    })
}

fn compare_states<'a>(daemon: &'a Arc<Daemon>, request: &DiffRequest) -> Result<Comparison<'a>> {
    let place = &request.place;
    let from = request.from.as_deref().unwrap_or("latest");
    let refs = request.to.as_deref().into_iter().chain([from]);
    resolve::update_latest_for(daemon, place, refs);
    let (from, to) = match &request.to {
        Some(to) => (from, Some(to.as_str())),
        None => resolve::split_range(daemon, place, from).unwrap_or((from, None)),
    };
    let guard = &daemon.store.gc_guard();
    let Found { record: from, owner, here } = resolve(daemon, place, from)?;
    let to = to.map(|to| resolve(daemon, place, to)).transpose()?;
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
    let files = changed_files(guard, &trees, Some(old.tree), new.tree, &context, &scope)?;
    let style = patch_style(request, &from);
    let guard = daemon.store.guard_retained(vec![old, new]);
    Ok(Comparison {
        from: from.id,
        to: to.map(|to| to.record.id),
        files,
        unattributed: Vec::new(),
        style,
        guard,
    })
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

pub fn diff(daemon: &Arc<Daemon>, request: DiffRequestV2) -> Result<DiffReply> {
    let Comparison { from, to, files, unattributed, style, guard } = compare(daemon, &request)?;
    let request = request.base;
    let to = to.map(|to| to.0);
    let mut reply =
        DiffReply { from: from.0, to, files: Vec::new(), truncated: false, unattributed };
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
pub fn patch(daemon: &Arc<Daemon>, request: DiffRequestV2, sink: &mut Sink<'_>) -> Result<()> {
    let Comparison { files, unattributed, style, guard, .. } = compare(daemon, &request)?;
    for Snag { path, why } in unattributed {
        sink(format!("# ? {path}: perhaps this session's, but {why}\n").into())?;
    }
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
