//! Which note to resume from.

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
    pub others: Vec<&'a NoteRow>,
}

/// Takes notes with the highest rank first. A session that has notes of its own, as after
/// compaction, goes on with those. A derived note never hides a recent one that was written.
pub fn choose<'a>(notes: &'a [NoteRow], session: Option<&str>) -> Option<Threads<'a>> {
    let is_own = |row: &&NoteRow| session.is_some() && row.record.session.as_deref() == session;
    let was_restored = notes.first()?.restored;
    let own: Vec<&NoteRow> = notes.iter().filter(is_own).filter(|_| !was_restored).collect();
    let candidates = if own.is_empty() { notes.iter().collect() } else { own };
    let top = *candidates.first()?;
    let is_recent = |row: &NoteRow| top.record.created_at - row.record.created_at < RECENT;
    let current = candidates
        .iter()
        .copied()
        .find(|row| row.restored || (!row.derived && is_recent(row)))
        .filter(|row| !row.derived)
        .unwrap_or(top);
    let later = Some(top).filter(|top| top.record.id != current.record.id);

    let thread = |row: &'a NoteRow| (row.derived, &row.record.session, &row.note.topic);
    let mut seen: HashSet<_> = [current].into_iter().chain(later).map(thread).collect();
    let newest_written = notes.iter().find(|row| !row.derived).map(|row| &row.record.id);
    let has_written_twin = |row: &NoteRow| {
        row.derived
            && notes
                .iter()
                .any(|other| !other.derived && other.record.session == row.record.session)
    };
    let was_carried_on =
        |row: &NoteRow| row.derived && row.note.task.is_some() && row.note.task == top.note.task;
    let others = notes.iter().filter(|row| {
        (is_recent(row) || Some(&row.record.id) == newest_written)
            && !has_written_twin(row)
            && !was_carried_on(row)
    });
    let mut others: Vec<_> = others.filter(|row| seen.insert(thread(row))).collect();
    others.sort_by_key(|row| row.derived);
    others.truncate(MAX_OTHERS);
    Some(Threads { current, later, others })
}
