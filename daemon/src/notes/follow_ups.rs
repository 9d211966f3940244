//! Keeps the tickets that were filed in the note of the work that they came from.

use ckpt_api::config::read_file;
use ckpt_api::text::{self, Encoding};
use ckpt_api::{FollowUp, Kind, Note, Result};
use ckpt_core::history::Label;
use ckpt_core::model::{NoteRow, Origin, SessionRow};
use ckpt_core::store::Filter;
use ckpt_core::working_copy::Depth;

use super::{filed, files as note_files};
use crate::repos::LockedRepo;

const NOTES_READ: u32 = 20;

impl LockedRepo<'_> {
    /// Derives a note for work that has none.
    pub fn note_observed(
        &mut self,
        session: Option<&str>,
        done: Vec<String>,
        files: Vec<String>,
    ) -> Result<NoteRow> {
        let label = Label {
            session: session.map(String::from),
            ..Label::new(Kind::Manual, Origin::WrapUp)
        };
        let record = self.checkpoint(label, Depth::Changes)?.record;
        let session = self.session_row(session)?;
        let observed = session.as_ref().map(|row| self.observed(row)).transpose()?.flatten();
        let note = Note { done, files_changed: files, ..observed.unwrap_or_default() };
        let note = self.complete(note, session.as_ref());
        let row = NoteRow { note, record, derived: true, restored: false, file: None };
        self.daemon.store.put_note(&row, None).map(|()| row)
    }

    /// Also returns a warning, if the note's file could not be brought up to date.
    pub fn list_filed(
        &mut self,
        mut row: NoteRow,
        tickets: &[FollowUp],
    ) -> Result<(NoteRow, Option<String>)> {
        let new = filed::add(&mut row.note, tickets.iter().map(filed::item).collect());
        if new.is_empty() {
            return Ok((row, None));
        }
        self.daemon.store.amend_note(&row, None)?;
        let warning = self.add_to_file(&row, &new).err();
        Ok((
            row,
            warning.map(|error| {
                error.within("the note has the tickets, but its file has not").message
            }),
        ))
    }

    fn add_to_file(&self, row: &NoteRow, new: &[String]) -> Result<()> {
        let store = &self.daemon.store;
        let Some(file) =
            row.file.as_ref().filter(|file| ckpt_api::real_path(file) == **file && file.is_file())
        else {
            return Ok(());
        };
        let notes = store.notes(&self.repo.id, NOTES_READ)?;
        if notes.iter().any(|other| other.file == row.file && other.record.order > row.record.order)
        {
            return Ok(());
        }
        let old = read_file(file)?;
        let amended = Encoding::of(&old).encode(&filed::add_to_text(&text::decode(&old), new));
        let is_lossless = Encoding::of(&old).encode(&text::decode(&old)) == old;
        let content =
            if is_lossless { amended } else { [old, filed::add_to_text("", new).into()].concat() };
        // First, so that the file is never taken for somebody's new note.
        store.amend_note(row, Some(self.file_key(Some(file), &content)))?;
        note_files::replace(file, &content)
    }

    /// What an earlier note of the same session, or since the last `session-end`, lists.
    pub fn filed_so_far(&self, session: Option<&SessionRow>) -> Result<Vec<String>> {
        let (store, repo) = (&self.daemon.store, &self.repo.id);
        let ended = store.newest(Filter { kind: Some(Kind::SessionEnd), ..Filter::repo(repo) })?;
        let is_same_work = |row: &&NoteRow| match (session, &row.record.session) {
            (Some(ours), Some(theirs)) => ours.id == *theirs,
            _ => ended.as_ref().is_none_or(|end| row.record.order > end.order),
        };
        let notes = store.notes(repo, NOTES_READ)?;
        let mut lists = notes.iter().filter(is_same_work).map(|row| filed::listed(&row.note));
        Ok(lists.find(|list| !list.is_empty()).unwrap_or_default())
    }
}
