//! Requests about notes.

use std::sync::Arc;

use ckpt_api::{
    Code, Error, NoteDraft, NoteQuery, NoteShown, NoteWrite, NoteWritten, NotesReply, Place,
    Result, ResumeReply,
};
use ckpt_core::model::NoteRow;

use super::gates;
use crate::notes::{self};
use crate::repos::resolve::{self, Found, resolve};
use crate::repos::{Daemon, Repo, Start};

const MAX_NOTE_BYTES: usize = 512 << 10;

pub fn write(daemon: &Arc<Daemon>, request: NoteWrite) -> Result<NoteWritten> {
    if request.text.iter().chain(request.fields.values().flatten()).map(String::len).sum::<usize>()
        > MAX_NOTE_BYTES
    {
        return Err(Error::new(
            Code::Limit,
            "the note was not stored: it is over 512 KiB",
            "Keep only what the next session needs.",
        ));
    }
    let mut written = notes::read(request.text.as_deref().unwrap_or_default())?;
    notes::lay_over(&mut written, &request.fields)?;
    let note = notes::redacted(written.clone());
    let refusal = gates::check(&note).err();
    if let Some(refusal) = refusal.filter(|_| !request.force) {
        return Err(refusal);
    }
    let (repo, _) = daemon.start_watching(&request.place, Start::Save)?;
    let dirs = [Ok(repo.root()), request.place.absolute_path()];
    let mut warnings = gates::warnings(&note, |file| {
        dirs.iter().flatten().any(|dir| dir.join(file).symlink_metadata().is_ok())
    });
    warnings.extend(
        (note != written).then(|| "something that looks like a secret was redacted".into()),
    );
    let row = repo.lock(daemon)?.write_note(note, request.format, request.session.as_deref())?;
    Ok(NoteWritten { stored: row.to_wire(repo.to_wire()), warnings })
}

pub fn draft(daemon: &Arc<Daemon>, place: Place, query: NoteQuery) -> Result<NoteDraft> {
    let (repo, _) = daemon.start_watching(&place, Start::Save)?;
    let note = repo.lock(daemon)?.draft_note(query.session.as_deref())?;
    Ok(NoteDraft { text: notes::draft(&note) })
}

pub fn list(daemon: &Arc<Daemon>, place: Place, query: NoteQuery) -> Result<NotesReply> {
    let repo = daemon.repo(&place)?;
    repo.import_notes(daemon)?;
    let session = query
        .session
        .map(|word| {
            resolve::session(&daemon.store, &repo.id, &word)
                .map(|row| row.map_or(word, |row| row.id))
        })
        .transpose()?;
    let limit = query.limit.unwrap_or(20);
    let mut rows =
        daemon.store.notes(&repo.id, if session.is_some() { u32::MAX } else { limit })?;
    rows.retain(|row| session.is_none() || row.record.session == session);
    rows.sort_by_key(|row| std::cmp::Reverse(row.record.order));
    Ok(NotesReply {
        notes: rows.iter().take(limit as usize).map(|row| row.to_wire(repo.to_wire())).collect(),
    })
}

pub fn show(daemon: &Arc<Daemon>, place: Place, query: NoteQuery) -> Result<NoteShown> {
    let (repo, named) = named(daemon, &place, &query)?;
    let current = || {
        let rows = daemon.store.notes(&repo.id, notes::threads::CONSIDERED)?;
        notes::threads::choose(&rows, query.session.as_deref())
            .map(|threads| threads.current.clone())
            .ok_or_else(no_notes)
    };
    let row = named.map_or_else(current, Ok)?;
    Ok(NoteShown {
        text: notes::render(&row.note, query.format),
        stored: row.to_wire(repo.to_wire()),
    })
}

pub fn resume(daemon: &Arc<Daemon>, place: Place, query: NoteQuery) -> Result<ResumeReply> {
    let (repo, named) = named(daemon, &place, &query)?;
    let reply = repo.lock(daemon)?.resume(named, query.session.as_deref(), usize::MAX)?;
    reply.ok_or_else(no_notes)
}

/// The repo, and the note that a REF names: a checkpoint's, or the one with that file.
fn named(
    daemon: &Arc<Daemon>,
    place: &Place,
    query: &NoteQuery,
) -> Result<(Arc<Repo>, Option<NoteRow>)> {
    if let Some(repo) = daemon.find_repo(place)? {
        repo.import_notes(daemon)?;
    }
    let Some(reference) = &query.reference else { return Ok((daemon.repo(place)?, None)) };
    if reference.ends_with(".md") {
        let repo = daemon.repo(place)?;
        let has_file = |row: &NoteRow| {
            row.file.as_ref().is_some_and(|file| file.ends_with(reference.trim_start_matches("./")))
        };
        if let Some(row) = daemon.store.notes(&repo.id, u32::MAX)?.into_iter().find(has_file) {
            return Ok((repo, Some(row)));
        }
    }
    let Found { record, owner, .. } = resolve(daemon, place, reference)?;
    let missing = || {
        Error::new(
            Code::NoNote,
            format!("checkpoint {} has no note", record.short_id()),
            "`ckptctl note list` shows those that have.",
        )
    };
    Ok((owner, Some(daemon.store.note(&record.id)?.ok_or_else(missing)?)))
}

fn no_notes() -> Error {
    Error::new(
        Code::NoNote,
        "this repo has no notes yet",
        "`ckptctl note write` makes one, and after `ckptctl setup` each agent's session leaves one.",
    )
}
