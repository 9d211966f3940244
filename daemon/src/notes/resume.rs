//! Finds the note to resume from, and what has changed since it was written.

use ckpt_api::{Drift, Note, ResumeReply};
use ckpt_core::model::{CheckpointId, NoteRow, Record, ShownChange, show};

use super::brief::brief;
use super::current_tree::CurrentTree;
use super::import::import;
use super::later_work::later_work;
use super::threads::{self, Threads};
use crate::error::Result;
use crate::repos::LockedRepo;
use crate::wire::ToWire;

const MAX_FILES: usize = 100;
const MAX_COMMITS: usize = 10;

/// Resumes from the `named` note, or else from the current one. None if the repo has no notes.
pub fn resume(
    repo: &mut LockedRepo<'_>,
    named: Option<NoteRow>,
    session: Option<&str>,
    max_bytes: usize,
) -> Result<Option<ResumeReply>> {
    import(repo)?;
    let notes = repo.store.notes(repo.id, threads::MAX_CANDIDATES)?;
    let chosen = match &named {
        Some(current) => Some(Threads { current, later: None, others: Vec::new() }),
        None => threads::choose(&notes, session),
    };
    let Some(Threads { current, later, others }) = chosen else { return Ok(None) };
    let drift = drift(repo, &current.record)?;
    let newest_note = later.unwrap_or(current);
    let is_chosen = named.is_some() || current.restored;
    let later_work = if is_chosen { None } else { later_work(repo.store, &newest_note.record)? };
    let to_wire = |row: &NoteRow| row.to_wire(repo.repo.to_wire());
    let mut reply = ResumeReply {
        stored: to_wire(current),
        later: later.map(to_wire),
        later_work,
        drift,
        others: others.into_iter().map(to_wire).collect(),
        text: String::new(),
    };
    reply.text = brief(&reply, max_bytes);
    Ok(Some(reply))
}

fn drift(repo: &mut LockedRepo<'_>, since: &Record) -> Result<Drift> {
    let now = CurrentTree::capture(repo)?;
    let edits = show(&now.edits_since(since)?, &now.capture.context);
    let to_wire = |record: &Record| record.to_wire(repo.repo.to_wire());
    Ok(Drift {
        commits: commits_since(&now, since).unwrap_or_default(),
        git: now.capture.git_state().map(|git| git.head.clone()),
        files_changed: edits.len() as u64,
        files: edits.iter().take(MAX_FILES).map(ShownChange::to_wire).collect(),
        tests: now.test_runs()?.into_iter().next(),
        last_green: now.green_checkpoints()?.first().map(to_wire),
    })
}

fn commits_since(now: &CurrentTree<'_>, since: &Record) -> Option<Vec<String>> {
    let from = since.details.head.as_ref()?.head.as_deref();
    let to = now.capture.git_state()?.head.head.as_deref()?;
    let commits = now.capture.git()?.dirs.read(|git| git.commits(from, to, MAX_COMMITS)).ok()?;
    Some(commits.iter().map(|commit| format!("{:.7} {}", commit.id, commit.subject())).collect())
}

/// The checkpoint of the note that was stored or restored last.
pub fn current_note(repo: &LockedRepo<'_>) -> Result<Option<CheckpointId>> {
    Ok(repo.store.notes(repo.id, 1)?.pop().map(|row| row.record.id))
}

/// The note that restoring a checkpoint brings back: its own, or else one made from its to-dos.
pub fn note_to_restore(repo: &LockedRepo<'_>, record: &Record) -> Result<Option<NoteRow>> {
    if let Some(row) = repo.store.note(&record.id)? {
        return Ok(Some(NoteRow { restored: true, ..row }));
    }
    if record.machine.is_some() {
        // Whoever goes on from another machine needs the note that was current there.
        let mut notes = repo.store.notes(repo.id, u32::MAX)?;
        notes.retain(|row| {
            row.record.order.source() == record.order.source() && row.record.order <= record.order
        });
        if let Some(Threads { current, .. }) = threads::choose(&notes, None) {
            return Ok(Some(NoteRow { restored: true, ..current.clone() }));
        }
    }
    if record.details.todos.is_empty() {
        return Ok(None);
    }
    let note = Note {
        task: record.details.prompt.clone(),
        todos: record.details.todos.clone(),
        time: Some(record.created_at),
        ..Note::default()
    };
    Ok(Some(NoteRow { note, record: record.clone(), derived: true, restored: true, file: None }))
}
