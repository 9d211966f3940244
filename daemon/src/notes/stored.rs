//! Writes notes into the store, and tells the readers of the stream.

use ckpt_api::StreamEvent;
use ckpt_core::model::{NoteRow, ObjectId};

use crate::error::Result;
use crate::repos::LockedRepo;

/// Stores a note as the current one.
pub fn put_note(
    repo: &LockedRepo<'_>,
    row: &NoteRow,
    file_content: Option<ObjectId>,
) -> Result<()> {
    repo.store.put_note(row, file_content)?;
    repo.publish(StreamEvent::Note { note: row.record.id.0.clone() });
    Ok(())
}

/// Changes a note, and leaves its place in the order as it is.
pub fn amend_note(
    repo: &LockedRepo<'_>,
    row: &NoteRow,
    file_content: Option<ObjectId>,
) -> Result<()> {
    repo.store.amend_note(row, file_content)?;
    repo.publish(StreamEvent::Note { note: row.record.id.0.clone() });
    Ok(())
}
