//! Stores the note files that people and agents wrote without ckpt.

use std::path::Path;
use std::sync::Arc;

use ckpt_api::config::read_file;
use ckpt_api::{Note, text};
use ckpt_core::model::{NoteRow, Origin, RelPath};
use ckpt_core::working_copy::Depth;
use parking_lot::Mutex;

use super::content::redacted;
use super::facts::{add_facts, find_session};
use super::files::{NoteDirs, NoteFile, is_state_file};
use super::read::read;
use super::save::{file_key, save_written};
use super::stored;
use crate::error::Result;
use crate::repos::{Daemon, LockedRepo, Repo};
use crate::sessions;

/// When many files are new at once, as in a repo that was just added, only the newest are imported.
const MAX_IMPORTED: usize = 5;

/// A repo's note files as they were at the last import.
#[derive(Default)]
struct SeenFiles(Mutex<Vec<NoteFile>>);

/// Locks the repo and imports, if a note file has changed. If none has, it costs a few system calls.
pub fn import_if_changed(daemon: &Arc<Daemon>, repo: &Arc<Repo>) -> Result<()> {
    if has_changed_files(daemon, repo) { import(&mut repo.lock(daemon)?) } else { Ok(()) }
}

/// The same, for the loop that polls every repo. A busy repo is left for the next round.
pub fn import_if_idle(daemon: &Arc<Daemon>, repo: &Arc<Repo>) -> Result<()> {
    if has_changed_files(daemon, repo)
        && let Some(mut locked) = repo.try_lock(daemon)
    {
        import(&mut locked)?;
    }
    Ok(())
}

fn has_changed_files(daemon: &Daemon, repo: &Repo) -> bool {
    let seen = repo.shared_state::<SeenFiles>();
    repo.is_watched() && NoteDirs::of(daemon, repo).list() != *seen.0.lock()
}

pub fn import(repo: &mut LockedRepo<'_>) -> Result<()> {
    let files = NoteDirs::of(repo.services, repo.repo).list();
    let seen = repo.repo.shared_state::<SeenFiles>();
    let seen_before = seen.0.lock().clone();
    // A note in a shared reading room most likely belongs to the repo that is being worked in.
    let watched = repo.services.registry.all().iter().filter(|repo| repo.is_watched()).count();
    let owns_shared_notes = sessions::is_active(repo) || watched == 1;
    for (n, file) in files.iter().enumerate() {
        let is_recent = n + MAX_IMPORTED >= files.len() || is_state_file(&file.path);
        let is_ours = owns_shared_notes || RelPath::below(&repo.root, &file.path).is_some();
        if is_recent && is_ours && !seen_before.contains(file) {
            import_file(repo, &file.path)?;
        }
    }
    // Set last, so that a note whose import failed is tried again.
    *seen.0.lock() = files;
    Ok(())
}

fn import_file(repo: &mut LockedRepo<'_>, file: &Path) -> Result<()> {
    let Ok(bytes) = read_file(file) else { return Ok(()) };
    if repo.store.knows_note_file(file_key(repo, file, &bytes))? {
        return Ok(());
    }
    let capture = repo.refresh(Depth::Changes)?;
    // A note that git checked out is somebody else's, and describes other files.
    let path = RelPath::below(&repo.root, file);
    let is_checked_out = path.is_some_and(|path| capture.is_as_checked_out(&path, &bytes));
    let Ok(note) = read(&text::decode(&bytes)) else { return Ok(()) };
    if is_checked_out || !is_worth_importing(&note, file) {
        return Ok(());
    }
    let author = sessions::session_in_tool_call(repo).or_else(|| only_session_in_turn(repo));
    let note = add_facts(repo, redacted(note), find_session(repo, author.as_deref())?.as_ref());
    let current = note_to_keep_current(repo, file)?;
    save_written(repo, note, author, Origin::Import, file.into(), &bytes)?;
    if let Some(current) = current {
        stored::put_note(repo, &current, None)?;
    }
    Ok(())
}

/// Any text in the state file is kept, because the next two notes overwrite it and its backup.
fn is_worth_importing(note: &Note, file: &Path) -> bool {
    let has_text = *note != Note::default();
    note.task.is_some() || note.next_action.is_some() || (is_state_file(file) && has_text)
}

fn only_session_in_turn(repo: &LockedRepo<'_>) -> Option<String> {
    let mut in_turn = sessions::open_sessions(repo).filter(|session| session.in_turn);
    let first = in_turn.next()?;
    in_turn.next().is_none().then(|| first.row.id.clone())
}

/// The current note, if `file` is an older note's. Editing an old note must not make it current.
fn note_to_keep_current(repo: &LockedRepo<'_>, file: &Path) -> Result<Option<NoteRow>> {
    let notes = repo.store.notes(repo.id, u32::MAX)?;
    let has_this_file = |row: &NoteRow| row.file.as_deref() == Some(file);
    let is_edit = !is_state_file(file) && notes.iter().any(has_this_file);
    let current = notes.into_iter().find(|row| !row.derived);
    Ok(current.filter(|row| is_edit && !has_this_file(row)))
}
