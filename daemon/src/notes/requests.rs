//! Requests about notes.

use std::sync::Arc;

use ckpt_api::{
    Code, Note, NoteDraft, NoteQuery, NoteShown, NoteWrite, NoteWritten, NotesReply, Place,
    ResumeReply,
};
use ckpt_core::model::{NoteRow, Origin};
use ckpt_core::working_copy::Depth;

use super::content::redacted;
use super::facts::{add_facts, derive_note, find_session};
use super::files::NoteDirs;
use super::import::{import, import_if_changed};
use super::{checks, read, render, save, threads};
use crate::error::{Error, Result};
use crate::repos::resolve::{self, Found, resolve};
use crate::repos::{Daemon, LockedRepo, Repo, WatchCause};
use crate::sessions;
use crate::wire::ToWire;

const MAX_NOTE_BYTES: usize = 512 << 10;

pub fn write(daemon: &Arc<Daemon>, request: NoteWrite) -> Result<NoteWritten> {
    let texts = request.text.iter().chain(request.fields.values().flatten());
    if texts.map(String::len).sum::<usize>() > MAX_NOTE_BYTES {
        let message = "the note was not stored: it is over 512 KiB";
        return Err(Error::new(Code::Limit, message, "Keep only what the next session needs."));
    }
    let mut written = read::read(request.text.as_deref().unwrap_or_default())?;
    read::apply_fields(&mut written, &request.fields)?;
    let note = redacted(written.clone());
    if !request.force {
        checks::check(&note)?;
    }
    let repo = daemon.start_watching(&request.place, WatchCause::Save)?.repo;
    let dirs = [Ok(repo.root()), request.place.absolute_path()];
    let mut warnings = checks::warnings(&note, |file| {
        dirs.iter().flatten().any(|dir| dir.join(file).symlink_metadata().is_ok())
    });
    if note != written {
        warnings.push("something that looks like a secret was redacted".into());
    }
    let row = write_and_save(&mut repo.lock(daemon)?, note, request)?;
    Ok(NoteWritten { stored: row.to_wire(repo.to_wire()), warnings })
}

fn write_and_save(repo: &mut LockedRepo<'_>, note: Note, request: NoteWrite) -> Result<NoteRow> {
    let dirs = NoteDirs::of(repo.services, repo.repo);
    dirs.dir(request.format)?;
    repo.require_root()?;
    // The file that is about to be moved aside may hold a note that is stored nowhere else.
    import(repo)?;
    repo.refresh(Depth::Changes)?;
    let author = request.session.or_else(|| sessions::session_in_tool_call(repo));
    let session = find_session(repo, author.as_deref())?;
    let mut note = add_facts(repo, Note { time: None, ..note }, session.as_ref());
    if note.todos.is_empty() {
        note.todos = session.map(|row| row.state.todos).unwrap_or_default();
    }
    let (file, content) = dirs.write(&note, request.format)?;
    save::save_written(repo, note, author, Origin::Note, file, content.as_bytes())
}

/// What is known of the work so far, for a person to complete.
pub fn draft(daemon: &Arc<Daemon>, place: Place, query: NoteQuery) -> Result<NoteDraft> {
    let repo = daemon.start_watching(&place, WatchCause::Save)?.repo;
    let mut repo = repo.lock(daemon)?;
    repo.refresh(Depth::Changes)?;
    let author = query.session.or_else(|| sessions::session_in_tool_call(&repo));
    let session = find_session(&repo, author.as_deref())?;
    let derived = derive_note(&repo, session.as_ref())?.unwrap_or_default();
    let mut note = Note { topic: None, ..add_facts(&repo, derived, session.as_ref()) };
    if note.files_changed.is_empty() {
        let uncommitted = note.git.iter().flat_map(|git| &git.uncommitted);
        note.files_changed = uncommitted.map(|path| path.path.clone()).collect();
    }
    Ok(NoteDraft { text: render::draft(&note) })
}

pub fn list(daemon: &Arc<Daemon>, place: Place, query: NoteQuery) -> Result<NotesReply> {
    let repo = daemon.repo(&place)?;
    import_if_changed(daemon, &repo)?;
    let limit = query.limit.unwrap_or(20);
    let stored = if query.session.is_some() { u32::MAX } else { limit };
    let mut rows = daemon.store.notes(&repo.id, stored)?;
    if let Some(word) = query.session {
        let id = resolve::session(&daemon.store, &repo.id, &word)?.map_or(word, |row| row.id);
        rows.retain(|row| row.record.session.as_ref() == Some(&id));
    }
    rows.sort_by_key(|row| std::cmp::Reverse(row.record.order));
    rows.truncate(limit as usize);
    Ok(NotesReply { notes: rows.iter().map(|row| row.to_wire(repo.to_wire())).collect() })
}

pub fn show(daemon: &Arc<Daemon>, place: Place, query: NoteQuery) -> Result<NoteShown> {
    let (repo, named) = find_named(daemon, &place, &query)?;
    let row = match named {
        Some(row) => row,
        None => {
            let rows = daemon.store.notes(&repo.id, threads::MAX_CANDIDATES)?;
            threads::choose(&rows, query.session.as_deref()).ok_or_else(no_notes)?.current.clone()
        }
    };
    let text = render::render(&row.note, query.format);
    Ok(NoteShown { text, stored: row.to_wire(repo.to_wire()) })
}

pub fn resume(daemon: &Arc<Daemon>, place: Place, query: NoteQuery) -> Result<ResumeReply> {
    let (repo, named) = find_named(daemon, &place, &query)?;
    let mut repo = repo.lock(daemon)?;
    let reply = super::resume::resume(&mut repo, named, query.session.as_deref(), usize::MAX)?;
    reply.ok_or_else(no_notes)
}

/// The repo, and the note that the query names by its checkpoint or by its file, if it names one.
fn find_named(
    daemon: &Arc<Daemon>,
    place: &Place,
    query: &NoteQuery,
) -> Result<(Arc<Repo>, Option<NoteRow>)> {
    if let Some(repo) = daemon.find_repo(place)? {
        import_if_changed(daemon, &repo)?;
    }
    let Some(reference) = &query.reference else { return Ok((daemon.repo(place)?, None)) };
    if reference.ends_with(".md") {
        let repo = daemon.repo(place)?;
        let name = reference.trim_start_matches("./");
        let has_file = |row: &NoteRow| row.file.as_ref().is_some_and(|file| file.ends_with(name));
        if let Some(row) = daemon.store.notes(&repo.id, u32::MAX)?.into_iter().find(has_file) {
            return Ok((repo, Some(row)));
        }
    }
    resolve::update_latest_for(daemon, place, [reference]);
    let Found { record, owner, .. } = resolve(daemon, place, reference)?;
    let Some(row) = daemon.store.note(&record.id)? else {
        let message = format!("checkpoint {} has no note", record.short_id());
        let hint = "`ckptctl note list` shows the checkpoints that have one.";
        return Err(Error::new(Code::NoNote, message, hint));
    };
    Ok((owner, Some(row)))
}

fn no_notes() -> Error {
    let hint =
        "`ckptctl note write` makes one. After `ckptctl setup`, each agent session leaves one.";
    Error::new(Code::NoNote, "this repo has no notes yet", hint)
}
