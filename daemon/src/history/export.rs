//! Lays a checkpoint out for git to commit. Git's filters have to run, so the client does the rest.

use std::sync::Arc;

use ckpt_api::{Code, Consent, ExportReply, ExportRequest, NestedRepo, NoteFormat};
use ckpt_core::git::GitDirs;
use ckpt_core::model::diff::Change;
use ckpt_core::model::{Context, GitState, Record, RelPath, Scope, Trees};
use ckpt_core::restore::plan::{Side, not_held};
use ckpt_core::working_copy::capture::LiveTrees;

use crate::error::{Error, Result};
use crate::notes;
use crate::repos::resolve::{self, resolve};
use crate::repos::{Daemon, Repo};
use crate::restore::into::restore_into;
use crate::wire::ToWire;

const NOTES_READ: u32 = 20;

pub fn export(daemon: &Arc<Daemon>, request: ExportRequest) -> Result<ExportReply> {
    resolve::ensure_startup_checkpoint_for(daemon, &request.place, [&request.reference]);
    let guard = &daemon.store.gc_guard();
    let to = resolve::directory(&request.to)?;
    let has_parent = || to.parent().is_some_and(|parent| parent.exists());
    let had_parent = has_parent();
    let (repo, record) =
        (daemon.repo(&request.place)?, resolve(daemon, &request.place, &request.reference)?.own()?);
    let instead = "`ckptctl restore REF --to DIR` gives its files.";
    let git = GitDirs::find(&repo.root()).ok_or_else(|| {
        Error::new(Code::Git, format!("{} is not a git repo", repo.root().display()), instead)
    })?;
    let commit = record.details.head.as_ref().and_then(|head| head.head.as_deref());
    if let Some(gone) = commit.filter(|commit| !git.has_commit(commit)) {
        return Err(Error::new(
            Code::Git,
            format!("the checkpoint's commit {gone:.7} is no longer in the repo"),
            instead,
        ));
    }
    let context: Context = guard.json(record.snapshot.context)?;
    let nested: Vec<_> = context.repos.iter().filter(|(path, _)| !path.is_root()).collect();
    let is_wanted = |change: &Change| {
        !change.after.is_some_and(|entry| entry.rescued)
            && nested.iter().all(|(top, _)| change.path == *top || !change.path.is_within(top))
    };
    // This waits for the repo and may be turned away, so it comes before any file is written.
    let note = note_of(daemon, &repo, &record)?;
    if had_parent && !has_parent() {
        // A client that is interrupted removes its temporary directory.
        let message = format!("the directory above {} was removed", to.display());
        return Err(Error::new(Code::NoSuchPath, message, "Export again."));
    }
    restore_into(guard, &repo, &record, (&Scope::default(), &is_wanted), &to, &Consent::default())?;

    let (trees, side) =
        (LiveTrees::new(guard, []), Side { tree: record.snapshot.tree, context: &context });
    let committed =
        commit.map(|commit| git.read(|git| git.files_of(commit))).transpose()?.unwrap_or_default();
    let missed =
        not_held(&trees, &|id| guard.bytes(id), side, committed.into_iter().map(|file| file.path))?;
    let state: GitState =
        record.snapshot.git.map(|git| guard.json(git)).transpose()?.unwrap_or_default();
    let added = state
        .index
        .iter()
        .filter(|staged| !staged.in_head && !staged.entries.is_empty())
        .map(|staged| &staged.path);
    let is_file = |path: &&RelPath| matches!(trees.entry_at(side.tree, path), Ok(Some(entry)) if !entry.is_dir());
    let outermost = nested
        .iter()
        .filter(|(path, _)| nested.iter().all(|(top, _)| top == path || !path.is_within(top)));
    Ok(ExportReply {
        checkpoint: record.to_wire(repo.to_wire()),
        not_held: missed.iter().map(RelPath::to_wire).collect(),
        added: added.filter(is_file).map(RelPath::to_wire).collect(),
        nested_repos: outermost
            .map(|(path, rules)| NestedRepo { path: path.to_wire(), git: rules.head.clone() })
            .collect(),
        note,
    })
}

/// Its own note, or else a written one of the same files. An older note may be about other work.
fn note_of(daemon: &Arc<Daemon>, repo: &Arc<Repo>, record: &Record) -> Result<Option<String>> {
    let now = notes::CurrentTree::capture(&mut repo.lock(daemon)?)?;
    let mut found = daemon.store.note(&record.id)?;
    for row in daemon.store.notes(&repo.id, NOTES_READ)?.into_iter().filter(|row| !row.derived) {
        if found.as_ref().is_none_or(|own| own.derived)
            && now.edits_between(row.record.snapshot.tree, record.snapshot.tree)?.is_empty()
        {
            found = Some(row);
        }
    }
    Ok(found.map(|row| notes::render(&row.note, NoteFormat::Dated)))
}
