//! Requests that compare a checkpoint with another, or with the files as they are.

use std::sync::Arc;

use ckpt_api::{DiffReply, DiffRequest, FileDiff, Result};

use super::Sink;
use super::patch::{self, Style};
use super::resolve::{self, resolve};
use crate::capture::LiveTrees;
use crate::daemon::Daemon;
use crate::model::Record;
use crate::model::diff::{self, Shown};
use crate::repo::Depth;
use crate::restore::plan::named_rescues;

/// The most patch text in one JSON reply. The patch route has no limit.
const MAX_PATCHES: usize = 32 << 20;

struct Comparison {
    from: Record,
    to: Option<Record>,
    /// Each with whether its contents are withheld.
    files: Vec<(Shown, bool)>,
    style: Style,
}

fn compare(daemon: &Arc<Daemon>, request: &DiffRequest) -> Result<Comparison> {
    let _hold = daemon.store.hold();
    let from = resolve(daemon, &request.place, request.from.as_deref().unwrap_or("latest"))?;
    let to = request
        .to
        .as_ref()
        .map(|to| resolve(daemon, &request.place, to))
        .transpose()?
        .map(|to| to.record);
    let scope = resolve::scope(&from.here, &request.paths)?;
    let (new, live) = match &to {
        Some(to) => (to.snapshot.tree, None),
        None => from
            .here
            .work(daemon)
            .refresh(Depth::Changes)
            .map(|live| (live.snapshot.tree, Some(live)))?,
    };
    let (old, trees) = (
        from.record.snapshot.tree,
        LiveTrees::new(&daemon.store, live.iter().map(|live| &live.root)),
    );
    scope.require_in(&trees, &[old, new])?;
    let named = named_rescues(&trees, [old, new], &scope)?;
    let mut changes = diff::diff(&trees, Some(old), Some(new), &scope)?;
    changes.retain(|change| scope.covers(&change.path));
    let context = match (&live, &to) {
        (Some(live), _) => live.context.clone(),
        (_, to) => to
            .as_ref()
            .map(|to| daemon.store.json(to.snapshot.context))
            .transpose()?
            .unwrap_or_default(),
    };
    let files = diff::show(&changes, &context).into_iter().map(|shown| {
        let change = &shown.change;
        let is_rescued =
            change.file_before().into_iter().chain(change.file_after()).any(|entry| entry.rescued);
        let withheld = is_rescued && !named.iter().any(|named| change.path.is_within(named));
        (shown, withheld)
    });
    let commit = from.record.details.head.as_ref().and_then(|head| head.head.as_ref());
    let style = Style { binary: request.binary, sha256: commit.is_some_and(|id| id.len() == 64) };
    Ok(Comparison { files: files.collect(), from: from.record, to, style })
}

pub fn diff(daemon: &Arc<Daemon>, request: DiffRequest) -> Result<DiffReply> {
    let _hold = daemon.store.hold();
    let Comparison { from, to, files, style } = compare(daemon, &request)?;
    let mut reply = DiffReply {
        from: from.id.0,
        to: to.map(|to| to.id.0),
        files: Vec::new(),
        truncated: false,
    };
    let mut patch_bytes = 0;
    for (shown, withheld) in files {
        let mut file = FileDiff {
            change: shown.to_wire(),
            withheld,
            binary: false,
            added: None,
            removed: None,
            patch: None,
        };
        if (request.stat || request.patch)
            && !withheld
            && !shown.skipped
            && shown.change.touches_file()
        {
            let patch = patch::of(&daemon.store, &shown, style)?;
            (file.binary, (file.added, file.removed)) =
                (patch.lines.is_none(), patch.lines.unzip());
            patch_bytes += patch.text.len();
            reply.truncated = request.patch && patch_bytes > MAX_PATCHES;
            file.patch = (request.patch && !reply.truncated)
                .then(|| String::from_utf8_lossy(&patch.text).into_owned());
        }
        reply.files.push(file);
    }
    Ok(reply)
}

/// Sends a patch that `git apply` takes. It passes over lines that start with `#`.
pub fn patch(daemon: &Arc<Daemon>, request: DiffRequest, sink: &mut Sink<'_>) -> Result<()> {
    let Comparison { files, style, .. } = compare(daemon, &request)?;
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
    files.iter().try_for_each(|(shown, _)| sink(patch::of(&daemon.store, shown, style)?.text))
}
