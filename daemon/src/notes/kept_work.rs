//! Leaves the work that was taken back out of a session's record, before a note is derived from it.

use std::collections::HashSet;

use ckpt_api::{Happening, JournalEntry, SessionState};

use crate::sessions::changed_path;
use crate::sessions::turns::{Turn, turns};

pub struct KeptWork {
    pub state: SessionState,
    pub journal: Vec<JournalEntry>,
    /// If so, the session's last test run and to-dos are of work that is gone.
    pub last_turn_was_taken_back: bool,
}

/// `is_as_before` says whether a path is now as it was when the session began.
pub fn kept_work(
    session: &SessionState,
    journal: Vec<JournalEntry>,
    is_as_before: impl Fn(&str) -> bool,
) -> KeptWork {
    let mut state = session.clone();
    let restored = journal.iter().flat_map(|entry| match &entry.what {
        Happening::Restore(notice) => notice.changes.as_slice(),
        _ => &[],
    });
    let restored: HashSet<&str> = restored.map(|change| change.path.path.as_str()).collect();
    state.files_changed.retain(|file| {
        let path = changed_path(file);
        !restored.contains(path) || !is_as_before(path)
    });

    let is_taken_back = |turn: &Turn| session.turns_taken_back.contains(&turn.number);
    let (taken_back, kept): (Vec<Turn>, Vec<Turn>) =
        turns(journal).into_iter().partition(is_taken_back);
    let changes = |turns: &[Turn], path: &str| {
        turns.iter().flat_map(Turn::changes).any(|change| change.path.path == path)
    };
    state.files_changed.retain(|file| {
        let path = changed_path(file);
        changes(&kept, path) || !changes(&taken_back, path)
    });
    state.first_prompt = kept.iter().find(|turn| turn.number > 0).map(|turn| turn.prompt().into());
    let last_turn_was_taken_back = session.turns_taken_back.contains(&session.prompts);
    if last_turn_was_taken_back {
        state.last_reply = kept.iter().rev().find_map(Turn::reply).map(Into::into);
        state.todos.clear();
    }
    let journal = kept.into_iter().flat_map(|turn| turn.entries).collect();
    KeptWork { state, journal, last_turn_was_taken_back }
}
