//! Stores a note with a checkpoint.

use std::path::{Path, PathBuf};

use ckpt_api::{Kind, Note, redact};
use ckpt_core::history::{Committed, Label};
use ckpt_core::model::{NoteRow, ObjectId, Origin, Record, SessionRow};
use ckpt_core::working_copy::Depth;

use super::content::slug;
use super::facts::{add_facts, derive_note, find_session};
use super::filed;
use super::stored;
use super::threads::MAX_CANDIDATES;
use crate::error::Result;
use crate::repos::LockedRepo;

/// Makes a checkpoint for a note that is in `file`, and remembers `content` as already imported.
pub fn save_written(
    repo: &mut LockedRepo<'_>,
    note: Note,
    session: Option<String>,
    origin: Origin,
    file: PathBuf,
    content: &[u8],
) -> Result<NoteRow> {
    let name = format!("note-{}", slug(note.topic.as_deref().unwrap_or_default()));
    let label = Label { name: Some(name), session, ..Label::new(Kind::Manual, origin) };
    let label = label.described(redact::head(note.title(), 500));
    let record = repo.checkpoint(label, Depth::Changes)?.record;
    let key = file_key(repo, &file, content);
    let row = NoteRow { record, note, derived: false, restored: false, file: Some(file) };
    stored::put_note(repo, &row, Some(key))?;
    Ok(row)
}

/// Identifies a note file's content, so that it is imported once. Repos may share a reading room
/// that is outside them. The key of a file there leaves the repo out, so only one repo imports it.
pub fn file_key(repo: &LockedRepo<'_>, file: &Path, content: &[u8]) -> ObjectId {
    let owner = if file.starts_with(&repo.root) { repo.id.0.as_bytes() } else { b"" };
    ObjectId::of(&[owner, content].concat())
}

/// Makes a checkpoint with a derived note, for work that is wrapped up without a note.
pub fn save_derived(
    repo: &mut LockedRepo<'_>,
    session: Option<&str>,
    done: Vec<String>,
    files_changed: Vec<String>,
) -> Result<NoteRow> {
    let mut label = Label::new(Kind::Manual, Origin::WrapUp);
    label.session = session.map(String::from);
    let record = repo.checkpoint(label, Depth::Changes)?.record;
    let session = find_session(repo, session)?;
    let derived = derive_note(repo, session.as_ref())?.unwrap_or_default();
    let note = add_facts(repo, Note { done, files_changed, ..derived }, session.as_ref());
    put_derived(repo, record, note)
}

/// Gives a `session-end` or `pre-compact` checkpoint a note of what its session did.
pub fn after_commit(repo: &LockedRepo<'_>, committed: &Committed) -> Result<()> {
    let record = &committed.record;
    if matches!(record.kind, Kind::SessionEnd | Kind::PreCompact) {
        let session = find_session(repo, record.session.as_deref())?;
        if let Some(note) = derive_note(repo, session.as_ref())? {
            put_derived(repo, record.clone(), add_facts(repo, note, session.as_ref()))?;
        }
    }
    Ok(())
}

/// Brings a session's newest derived note up to date, after a restore has taken back some of its
/// work or brought that back.
pub fn derive_again(repo: &LockedRepo<'_>, session: &SessionRow) -> Result<()> {
    let mut notes = repo.store.notes(repo.id, MAX_CANDIDATES)?;
    notes.retain(|row| row.derived && row.record.session.as_ref() == Some(&session.id));
    let newest = notes.into_iter().max_by_key(|row| row.record.order);
    // A note that a restore has made current describes the state that was restored.
    let Some(mut row) = newest.filter(|row| !row.restored) else { return Ok(()) };
    let derived = derive_note(repo, Some(session))?.unwrap_or_else(|| Note {
        status: Some("All of this session's changes have been taken back.".into()),
        ..Note::default()
    });
    let tickets = filed::listed(&row.note);
    let Note { time, session_length, done, .. } = row.note;
    row.note = add_facts(repo, Note { time, session_length, done, ..derived }, Some(session));
    filed::add(&mut row.note, tickets);
    stored::amend_note(repo, &row, None)
}

fn put_derived(repo: &LockedRepo<'_>, record: Record, note: Note) -> Result<NoteRow> {
    let row = NoteRow { note, record, derived: true, restored: false, file: None };
    stored::put_note(repo, &row, None)?;
    Ok(row)
}
