//! A note as the store keeps it.

use std::path::PathBuf;

use ckpt_api::{Note, RepoRef, StoredNote};

use super::Record;

#[derive(Clone, Debug)]
pub struct NoteRow {
    pub note: Note,
    pub record: Record,
    pub derived: bool,
    /// A restore made it the current one.
    pub restored: bool,
    pub file: Option<PathBuf>,
}

impl NoteRow {
    pub fn to_wire(&self, repo: RepoRef) -> StoredNote {
        StoredNote {
            note: self.note.clone(),
            checkpoint: self.record.to_wire(repo),
            derived: self.derived,
            file: self.file.as_ref().map(Into::into),
        }
    }
}
