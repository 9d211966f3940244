//! Chooses the note to resume from. A thread is the notes of one session on one topic.

use std::collections::HashSet;

use chrono::TimeDelta;
use ckpt_core::model::NoteRow;

/// How many of a repo's notes the current one is chosen from.
pub const MAX_CANDIDATES: u32 = 200;
const RECENT: TimeDelta = TimeDelta::weeks(1);
const MAX_OTHERS: usize = 5;

pub struct Threads<'a> {
    pub current: &'a NoteRow,
    /// A derived note that is newer than the current one.
    pub later: Option<&'a NoteRow>,
    /// The newest note of each other recent thread.
    pub others: Vec<&'a NoteRow>,
}

/// `notes` has the last one stored or restored first. A session that has notes of its own, as after
/// compaction, resumes from those. A derived note never hides a recent one that was written.
pub fn choose<'a>(notes: &'a [NoteRow], session: Option<&str>) -> Option<Threads<'a>> {
    let is_own = |row: &&NoteRow| session.is_some() && row.record.session.as_deref() == session;
    let was_restored = notes.first()?.restored;
    let own: Vec<&NoteRow> = notes.iter().filter(is_own).filter(|_| !was_restored).collect();
    let candidates = if own.is_empty() { notes.iter().collect() } else { own };
    let top = *candidates.first()?;
    let is_recent = |row: &NoteRow| top.record.created_at - row.record.created_at < RECENT;
    let preferred = candidates.iter().find(|row| row.restored || (!row.derived && is_recent(row)));
    let current = preferred.copied().filter(|row| !row.derived).unwrap_or(top);
    let later = Some(top).filter(|top| top.record.id != current.record.id);

    let thread = |row: &'a NoteRow| (row.derived, &row.record.session, &row.note.topic);
    let mut seen: HashSet<_> = [current].into_iter().chain(later).map(thread).collect();
    let newest_written = notes.iter().find(|row| !row.derived).map(|row| &row.record.id);
    let is_superseded = |derived: &NoteRow| {
        let is_written_in_its_session =
            |other: &NoteRow| !other.derived && other.record.session == derived.record.session;
        let was_continued = derived.note.task.is_some() && derived.note.task == top.note.task;
        was_continued || notes.iter().any(is_written_in_its_session)
    };
    let mut others: Vec<_> = notes
        .iter()
        .filter(|row| is_recent(row) || Some(&row.record.id) == newest_written)
        .filter(|row| !(row.derived && is_superseded(row)))
        .filter(|row| seen.insert(thread(row)))
        .collect();
    others.sort_by_key(|row| row.derived);
    others.truncate(MAX_OTHERS);
    Some(Threads { current, later, others })
}
