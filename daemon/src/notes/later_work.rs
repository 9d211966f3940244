//! Finds the last work that was done by hand, which no note describes.

use chrono::TimeDelta;
use ckpt_api::{FileChange, LaterWork};
use ckpt_core::model::{Origin, Record};
use ckpt_core::store::Store;

use crate::error::Result;

/// A longer pause separates two pieces of work.
const PAUSE: TimeDelta = TimeDelta::hours(8);
const MAX_CHECKPOINTS: usize = 500;
const MAX_FILES: usize = 30;

/// The last edits by hand, if they are a piece of work of their own: later than the note at
/// `noted` by a long pause, or on another branch.
pub fn later_work(store: &Store, noted: &Record) -> Result<Option<LaterWork>> {
    let mut edits: Vec<Record> = Vec::new();
    for record in store.timeline(&noted.repo, None).take(MAX_CHECKPOINTS) {
        let record = record?;
        let is_other_work = |newer: &Record| {
            newer.created_at - record.created_at > PAUSE || newer.branch() != record.branch()
        };
        if record.order <= noted.order || edits.last().is_some_and(is_other_work) {
            break;
        }
        if is_edit_by_hand(&record) {
            edits.push(record);
        }
    }
    let Some(last) = edits.first() else { return Ok(None) };
    if last.created_at - noted.created_at <= PAUSE && last.branch() == noted.branch() {
        return Ok(None);
    }
    let mut files: Vec<FileChange> = Vec::new();
    for change in edits.iter().flat_map(|record| &record.details.step.preview) {
        if files.len() < MAX_FILES && files.iter().all(|known| known.path != change.path) {
            files.push(change.clone());
        }
    }
    let checkpoint = last.id.0.clone();
    Ok(Some(LaterWork {
        checkpoint,
        ended_at: last.created_at,
        branch: last.branch().map(Into::into),
        files,
    }))
}

/// A git command that changes files, such as a switch of branches, is no edit. A commit changes none.
fn is_edit_by_hand(record: &Record) -> bool {
    let details = &record.details;
    let is_by_git = details.git_action.as_ref().is_some_and(|action| !action.contains("commit"));
    record.session.is_none()
        && details.step.files_changed > 0
        && !details.step.only_busy_files
        && details.origin != Origin::Restore
        && !is_by_git
}
