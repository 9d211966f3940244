//! A note as the store keeps it.

use std::path::PathBuf;

use ckpt_api::Note;

use super::record::Record;

#[derive(Clone, Debug)]
pub struct NoteRow {
    pub note: Note,
    pub record: Record,
    /// ckpt derived it from a session's journal, and nobody wrote it.
    pub derived: bool,
    /// A restore made it the current one.
    pub restored: bool,
    pub file: Option<PathBuf>,
}
