//! Lists filed tickets in the note of the work that they came from.

use ckpt_api::config::read_file;
use ckpt_api::text::{self, Encoding};
use ckpt_api::{FollowUp, real_path};
use ckpt_core::model::NoteRow;

use super::save::file_key;
use super::stored;
use super::{filed, files};
use crate::error::Result;
use crate::repos::LockedRepo;

/// Returns a warning if the stored note was changed, but its file could not be.
pub fn add_tickets(
    repo: &LockedRepo<'_>,
    row: &mut NoteRow,
    tickets: &[FollowUp],
) -> Result<Option<String>> {
    let added = filed::add(&mut row.note, tickets.iter().map(filed::item).collect());
    if added.is_empty() {
        return Ok(None);
    }
    stored::amend_note(repo, row, None)?;
    let failure = add_to_file(repo, row, &added).err();
    Ok(failure
        .map(|error| error.context("the note lists the tickets, but its file does not").message))
}

fn add_to_file(repo: &LockedRepo<'_>, row: &NoteRow, items: &[String]) -> Result<()> {
    let Some(file) = &row.file else { return Ok(()) };
    if real_path(file) != *file || !file.is_file() {
        return Ok(());
    }
    let took_the_file =
        |other: &NoteRow| other.file == row.file && other.record.order > row.record.order;
    if repo.store.notes(repo.id, filed::NOTES_SEARCHED)?.iter().any(took_the_file) {
        return Ok(());
    }
    let old = read_file(file)?;
    let (encoding, old_text) = (Encoding::of(&old), text::decode(&old));
    let content = if encoding.encode(&old_text) == old {
        encoding.encode(&filed::add_to_text(&old_text, items))
    } else {
        // Decoding lost some bytes, so only append to the file.
        [old, filed::add_to_text("", items).into()].concat()
    };
    // Stored first, so that the changed file is never imported as a new note.
    stored::amend_note(repo, row, Some(file_key(repo, file, &content)))?;
    files::replace(file, &content)
}
