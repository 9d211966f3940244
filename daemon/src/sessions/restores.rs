//! Tells sessions of a restore, and keeps track of which of their turns it has taken back.

use std::collections::{BTreeSet, HashMap};

use chrono::{DateTime, TimeDelta, Utc};
use ckpt_api::text::count;
use ckpt_api::{FileChange, Happening, JournalEntry, RestoreNotice};
use ckpt_core::model::{Order, Record, SessionRow};

use super::state::{changed_path, open_session_mut, store_session, update_session};
use super::turns::{SessionTurns, Turn, checkpoints_of, turns};
use crate::error::Result;
use crate::repos::LockedRepo;

/// A restore is noted in no more than this many of the newest sessions.
const MAX_SESSIONS: u32 = 50;
const MAX_CHANGES: usize = 100;
/// How far back in a journal the restores are looked for that the agent has not been told of.
const ENTRIES_SEARCHED: u32 = 500;

/// What a restore does to the agents' work.
#[derive(Clone)]
pub enum TakenBack<'a> {
    /// It changes single files or steps. That may bring back a turn that was taken back.
    SomeFiles,
    Turns(&'a [SessionTurns]),
    /// All files return to this checkpoint.
    AllSince(&'a Record),
    /// It undoes the restore that followed this safety checkpoint.
    Undo(&'a Record),
}

pub struct Restored<'a> {
    pub description: &'a str,
    pub changes: &'a [FileChange],
    pub taken_back: &'a TakenBack<'a>,
    /// When its safety checkpoint was made.
    pub began_at: DateTime<Utc>,
}

/// Adds the restore to the journals of the agents that are running, and of those whose work it
/// touched. Returns those sessions.
pub fn record(repo: &mut LockedRepo<'_>, restored: &Restored<'_>) -> Result<Vec<SessionRow>> {
    let mut rows = repo.store.sessions(repo.id, "", MAX_SESSIONS)?;
    for named in restored.named_turns() {
        if rows.iter().all(|row| row.id != named.session) {
            rows.extend(repo.store.session(repo.id, &named.session)?);
        }
    }
    rows.retain(|row| row.state.prompts > 0 && restored.may_concern(row));

    let mut told = Vec::new();
    for SessionRow { id, .. } in rows {
        let turns = turns(repo.store.journal(repo.id, &id, u32::MAX)?);
        let orders = repo.store.orders(&checkpoints_of(&turns))?;
        told.extend(update_session(repo, &id, |row| {
            let taken_back = restored.turns_taken_back(row, &turns, &orders);
            row.state.turns_taken_back = Vec::from_iter(taken_back);
            row.state.untold_restores += 1;
            Some(restored.journal_entry(row))
        })?);
    }
    Ok(told)
}

/// The turns that counted as taken back after a session's last restore, and when that was.
pub fn last_taken_back(journal: &[JournalEntry]) -> Option<(DateTime<Utc>, &[u64])> {
    journal.iter().rev().find_map(|entry| Some((entry.at, &notice_in(entry)?.turns_taken_back[..])))
}

impl Restored<'_> {
    fn named_turns(&self) -> &[SessionTurns] {
        match self.taken_back {
            TakenBack::Turns(named) => named,
            _ => &[],
        }
    }

    fn journal_entry(&self, row: &SessionRow) -> JournalEntry {
        let notice = RestoreNotice {
            description: self.description.into(),
            files_changed: self.changes.len() as u64,
            changes: self.changes.iter().take(MAX_CHANGES).cloned().collect(),
            turns_taken_back: row.state.turns_taken_back.clone(),
        };
        // This puts it between the safety checkpoint and the checkpoint of the result.
        let at = self.began_at + TimeDelta::milliseconds(1);
        JournalEntry { at, checkpoint: None, what: Happening::Restore(notice.into()) }
    }

    fn may_concern(&self, row: &SessionRow) -> bool {
        let is_named = self.named_turns().iter().any(|named| named.session == row.id);
        let changed_it = |change: &FileChange| {
            row.state.files_changed.iter().any(|file| changed_path(file) == change.path.path)
        };
        row.ended_at.is_none() || is_named || self.changes.iter().any(changed_it)
    }

    /// The turns of a session that count as taken back afterwards.
    fn turns_taken_back(
        &self,
        row: &SessionRow,
        turns: &[Turn],
        orders: &HashMap<String, Order>,
    ) -> BTreeSet<u64> {
        let mut taken_back = BTreeSet::from_iter(row.state.turns_taken_back.iter().copied());
        match self.taken_back {
            TakenBack::Turns(named) => {
                let own = named.iter().filter(|named| named.session == row.id);
                taken_back.extend(own.flat_map(|named| named.turns.clone()));
            }
            TakenBack::SomeFiles => {
                let is_restored =
                    |change: &FileChange| self.changes.iter().any(|it| it.path == change.path);
                for turn in turns.iter().filter(|turn| turn.changes().any(is_restored)) {
                    taken_back.remove(&turn.number);
                }
            }
            TakenBack::Undo(safety) => taken_back = taken_back_at(turns, safety.created_at),
            TakenBack::AllSince(target) => {
                taken_back = taken_back_at(turns, target.created_at);
                let first_edit = |turn: &Turn| {
                    let step = turn.steps().find(|step| !step.changes.is_empty())?;
                    orders.get(step.after.as_ref()?).copied()
                };
                let later = turns.iter().filter(|turn| first_edit(turn) > Some(target.order));
                taken_back.extend(later.map(|turn| turn.number));
            }
        }
        taken_back
    }
}

fn taken_back_at(turns: &[Turn], time: DateTime<Utc>) -> BTreeSet<u64> {
    let entries = turns.iter().flat_map(|turn| &turn.entries).filter(|entry| entry.at <= time);
    let last = entries.filter_map(notice_in).next_back();
    last.into_iter().flat_map(|notice| notice.turns_taken_back.iter().copied()).collect()
}

fn notice_in(entry: &JournalEntry) -> Option<&RestoreNotice> {
    match &entry.what {
        Happening::Restore(notice) => Some(notice),
        _ => None,
    }
}

/// What to tell an agent at a prompt, if there have been restores that it does not know of. It only
/// states facts, because an agent treats an order in a hook's output as an attack.
pub fn take_untold(
    repo: &mut LockedRepo<'_>,
    id: &str,
    max_bytes: usize,
) -> Result<Option<String>> {
    let Some(session) = open_session_mut(repo, id) else { return Ok(None) };
    let untold = std::mem::take(&mut session.row.state.untold_restores) as usize;
    if untold == 0 {
        return Ok(None);
    }
    store_session(repo, id, None)?;
    let journal = repo.store.journal(repo.id, id, ENTRIES_SEARCHED)?;
    let notices: Vec<&RestoreNotice> = journal.iter().filter_map(notice_in).collect();
    let mut text = String::from(
        "Since the last prompt, ckpt has changed files on request, so they may differ from what this conversation shows:",
    );
    for notice in &notices[notices.len().saturating_sub(untold)..] {
        let paths: Vec<String> =
            notice.changes.iter().map(|change| change.path.to_string()).collect();
        let changed = count(notice.files_changed, "file");
        text += &format!(
            "\n- It {}, which changed {changed}: {}",
            notice.description,
            paths.join(", ")
        );
    }
    text.truncate(text.floor_char_boundary(max_bytes));
    Ok(Some(text))
}
