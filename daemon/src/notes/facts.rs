//! What the daemon adds to a note: the state of git, and what it saw a session do.

use ckpt_api::{GitFacts, Kind, Note};
use ckpt_core::clock;
use ckpt_core::model::{CheckpointId, NoteRow, Record, RelPath, SessionRow};
use ckpt_core::store::Filter;
use ckpt_core::tree::Trees;

use super::content::slug;
use super::files::NoteDirs;
use super::kept_work::kept_work;
use super::{derive, filed, threads};
use crate::error::Result;
use crate::repos::LockedRepo;
use crate::sessions;

const MAX_UNCOMMITTED: usize = 50;
const MAX_JOURNAL_ENTRIES: usize = 2000;
const MAX_EARLIER_NOTES: u32 = 50;

/// Looks in memory first, because an open session's stored row may be out of date.
pub fn find_session(repo: &LockedRepo<'_>, id: Option<&str>) -> Result<Option<SessionRow>> {
    let Some(id) = id else { return Ok(None) };
    match sessions::open_session(repo, id) {
        Some(open) => Ok(Some(open.row.clone())),
        None => Ok(repo.store.session(repo.id, id)?),
    }
}

/// Adds the facts that the daemon knows better than the writer. Call it after a capture.
pub fn add_facts(repo: &LockedRepo<'_>, mut note: Note, session: Option<&SessionRow>) -> Note {
    note.git = git_facts(repo);
    // An earlier note that cannot be read must not keep this one from being written.
    filed::add(&mut note, tickets_filed_so_far(repo, session).unwrap_or_default());
    note.time.get_or_insert_with(clock::now);
    note.topic = note.topic.or_else(|| note.task.as_deref().map(slug));
    if let Some(session) = session {
        let minutes = (clock::now() - session.started_at).num_minutes().max(0);
        note.session_length.get_or_insert(match minutes / 60 {
            0 => format!("{minutes}m"),
            hours => format!("{hours}h{}m", minutes % 60),
        });
    }
    note
}

fn git_facts(repo: &LockedRepo<'_>) -> Option<GitFacts> {
    let live = repo.last_capture()?;
    let head = live.git_state()?.head.clone();
    let dirs = NoteDirs::of(repo.services, repo.repo);
    let changed = live.git()?.dirs.uncommitted().into_iter();
    let work = changed.filter(|path| !dirs.contains(&path.on_disk(&repo.root)));
    let uncommitted = work.take(MAX_UNCOMMITTED).map(|path| path.to_wire()).collect();
    Some(GitFacts { head, uncommitted })
}

/// The tickets that an earlier note lists, if it is of this session or newer than the last
/// `session-end` checkpoint.
fn tickets_filed_so_far(
    repo: &LockedRepo<'_>,
    session: Option<&SessionRow>,
) -> Result<Vec<String>> {
    let ends = Filter { kind: Some(Kind::SessionEnd), ..Filter::own(repo.id) };
    let last_end = repo.store.newest(ends)?;
    let is_same_work = |row: &&NoteRow| match (session, &row.record.session) {
        (Some(ours), Some(theirs)) => ours.id == *theirs,
        _ => last_end.as_ref().is_none_or(|end| row.record.order > end.order),
    };
    let notes = repo.store.notes(repo.id, filed::NOTES_SEARCHED)?;
    let mut lists = notes.iter().filter(is_same_work).map(|row| filed::listed(&row.note));
    Ok(lists.find(|list| !list.is_empty()).unwrap_or_default())
}

/// A note of what a session was seen to do. None if there is no session, or it changed no file.
pub fn derive_note(repo: &LockedRepo<'_>, session: Option<&SessionRow>) -> Result<Option<Note>> {
    let Some(session) = session else { return Ok(None) };
    let journal = repo.store.journal(repo.id, &session.id, u32::MAX)?;
    let kept = kept_work(&session.state, journal, |path| is_as_at_start(repo, session, path));
    let last_test = repo.store.test_runs(repo.id, 1)?.pop().map(|(_, run)| run);
    let last_test =
        last_test.filter(|run| run.at >= session.started_at && !kept.last_turn_was_taken_back);
    let open = sessions::open_sessions(repo).map(|open| &open.row);
    let all = open.filter(|row| row.id != session.id).chain([session]);
    let unsaved = all.flat_map(|row| row.state.unsaved_buffers.clone()).collect();
    let journal = &kept.journal[kept.journal.len().saturating_sub(MAX_JOURNAL_ENTRIES)..];
    let Some(mut note) = derive::derive(&kept.state, journal, last_test.as_ref(), unsaved) else {
        return Ok(None);
    };
    let mut earlier = repo.store.notes(repo.id, MAX_EARLIER_NOTES)?;
    earlier.retain(|row| row.record.created_at <= session.started_at);
    // An editor has no task, so it does not carry on an agent's.
    let is_agent = session.state.prompts > 0 || session.state.steps > 0;
    if let Some(resumed) = threads::choose(&earlier, None).filter(|_| is_agent) {
        let resumed = resumed.later.unwrap_or(resumed.current);
        derive::carry_over(&mut note, &kept.state, &resumed.note);
    }
    if !is_agent {
        note.topic = Some(format!("Edits in {}", session.agent));
    }
    Ok(Some(note))
}

/// Whether a file is as it was when the session began. It is false if that cannot be read.
fn is_as_at_start(repo: &LockedRepo<'_>, session: &SessionRow, path: &str) -> bool {
    let guard = repo.store.gc_guard();
    let compare = || {
        let first = CheckpointId(session.state.first_checkpoint.clone()?);
        let first = guard.checkpoint(&first).ok()??;
        let newest = guard.newest(Filter::own(repo.id)).ok()??;
        let entry =
            |record: &Record| guard.entry_at(record.snapshot.tree, &RelPath::new(path)).ok();
        Some(entry(&first)? == entry(&newest)?)
    };
    compare() == Some(true)
}
