//! Writes a checkpoint's files to a directory. The client commits them, because git's filters must run.

use std::sync::Arc;

use ckpt_api::{Code, ExportReply, ExportRequest, NestedRepo, NoteFormat};
use ckpt_core::git::GitDirs;
use ckpt_core::model::{Change, Context, Record, RelPath, Scope};
use ckpt_core::restore::directory::Destination;
use ckpt_core::restore::plan::{self, Side, not_held};
use ckpt_core::tree::Trees;
use ckpt_core::working_copy::capture::LiveTrees;

use super::read::git_state;
use crate::error::{Error, Result};
use crate::notes;
use crate::repos::resolve::{self, resolve};
use crate::repos::{Daemon, Repo};
use crate::wire::ToWire;

/// How many of the newest notes are searched for one of the same files.
const NOTES_SEARCHED: u32 = 20;

pub fn export(daemon: &Arc<Daemon>, request: ExportRequest) -> Result<ExportReply> {
    resolve::update_latest_for(daemon, &request.place, [&request.reference]);
    let guard = &daemon.store.gc_guard();
    let to = resolve::directory(&request.to)?;
    let has_parent = || to.parent().is_some_and(|parent| parent.exists());
    let had_parent = has_parent();
    let repo = daemon.repo(&request.place)?;
    let record = resolve(daemon, &request.place, &request.reference)?.own()?;
    let refuse = |message| {
        Err(Error::new(Code::Git, message, "`ckptctl restore REF --to DIR` gives its files."))
    };
    let Some(git) = GitDirs::find(&repo.root()) else {
        return refuse(format!("{} is not a git repo", repo.root().display()));
    };
    let commit = record.details.head.as_ref().and_then(|head| head.head.as_deref());
    if let Some(gone) = commit.filter(|commit| !git.has_commit(commit)) {
        return refuse(format!("the checkpoint's commit {gone:.7} is no longer in the repo"));
    }
    let context: Context = guard.json(record.snapshot.context)?;
    let nested: Vec<_> = context.repos.iter().filter(|(path, _)| !path.is_root()).collect();
    let is_in_nested =
        |path: &RelPath| nested.iter().any(|(top, _)| path != top && path.is_within(top));
    let is_wanted = |change: &Change| {
        !change.after.is_some_and(|entry| entry.rescued) && !is_in_nested(&change.path)
    };
    // This waits for the repo and may time out, so it comes before any file is written.
    let note = note_of(daemon, &repo, &record)?;
    if had_parent && !has_parent() {
        // A client that is interrupted removes its temporary directory.
        let message = format!("the directory above {} was removed", to.display());
        return Err(Error::new(Code::NoSuchPath, message, "Export again."));
    }
    let destination = Destination::new(&to)?;
    let plan = plan::export(guard, &record, &Scope::default(), is_wanted)?;
    destination.fill(guard, &repo.progress, &plan)?;

    let trees = LiveTrees::new(guard, []);
    let side = Side { tree: record.snapshot.tree, context: &context };
    let committed = match commit {
        Some(commit) => git.read(|git| git.files_of(commit))?,
        None => Vec::new(),
    };
    let committed = committed.into_iter().map(|file| file.path);
    let missed = not_held(&trees, &|id| guard.bytes(id), side, committed)?;
    let mut added = Vec::new();
    for staged in git_state(guard, &record)?.index {
        if !staged.in_head
            && !staged.entries.is_empty()
            && matches!(trees.entry_at(side.tree, &staged.path), Ok(Some(entry)) if !entry.is_dir())
        {
            added.push(staged.path.to_wire());
        }
    }
    let outermost = nested.iter().filter(|(path, _)| !is_in_nested(path));
    Ok(ExportReply {
        checkpoint: record.to_wire(repo.to_wire()),
        not_held: missed.iter().map(RelPath::to_wire).collect(),
        added,
        nested_repos: outermost
            .map(|(path, rules)| NestedRepo { path: path.to_wire(), git: rules.head.clone() })
            .collect(),
        note,
    })
}

/// The checkpoint's own written note, or a written note of the same files, or its own derived note.
/// A note of other files is not used, because it may be about other work.
fn note_of(daemon: &Arc<Daemon>, repo: &Arc<Repo>, record: &Record) -> Result<Option<String>> {
    let now = notes::CurrentTree::capture(&mut repo.lock(daemon)?)?;
    let mut found = daemon.store.note(&record.id)?;
    for row in daemon.store.notes(&repo.id, NOTES_SEARCHED)?.into_iter().filter(|row| !row.derived)
    {
        if found.as_ref().is_none_or(|own| own.derived)
            && now.edits_between(row.record.snapshot.tree, record.snapshot.tree)?.is_empty()
        {
            found = Some(row);
        }
    }
    Ok(found.map(|row| notes::render(&row.note, NoteFormat::Dated)))
}
