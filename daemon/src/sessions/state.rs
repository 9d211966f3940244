//! What a repo keeps in memory of the sessions that have not ended.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use ckpt_api::shell::Intent;
use ckpt_api::{Happening, HookEvent, JournalEntry, Kind, StreamEvent, ToolCall, redact};
use ckpt_core::history::Label;
use ckpt_core::model::{Change, Origin, RelPath, SessionRow};
use ckpt_core::working_copy::ObservedPaths;

use crate::error::Result;
use crate::repos::{CapturedState, LockedRepo};

/// The most characters in one item of a list, and the most items.
pub(super) const MAX_ITEM_LENGTH: usize = 500;
pub(super) const MAX_ITEMS: usize = 200;
const DELETED: &str = " (deleted)";

#[derive(Default)]
pub(super) struct Sessions {
    pub open: BTreeMap<String, OpenSession>,
    /// When a file was last edited, unless a `session-end` checkpoint has been made since.
    pub last_edit: Option<Instant>,
}

pub struct OpenSession {
    pub row: SessionRow,
    /// Set between a prompt and its reply.
    pub in_turn: bool,
    pub(super) calls: Vec<OpenCall>,
    pub(super) last_event_at: Instant,
    pub(super) is_editor: bool,
    /// What the last hook guessed the agent's process to be.
    pub(super) likely_pid: Option<u32>,
    /// Some agents also run another agent's hooks, and so report everything twice.
    pub(super) last_event: Option<HookEvent>,
    /// The hook at its start could not take the note, so its first prompt gets it.
    pub(super) awaits_note: bool,
}

/// A tool call that has begun and not ended.
pub(super) struct OpenCall {
    pub call: ToolCall,
    /// For the checkpoints of what it changes.
    pub label: Label,
    /// None if the capture ended after the call had begun.
    pub before: Option<CapturedState>,
    pub intent: Intent,
    /// Where its command starts.
    pub dir: PathBuf,
    /// Whether another session's call was open at the same time.
    pub overlapped: bool,
    pub saved_in_editor: Vec<RelPath>,
}

impl OpenSession {
    pub(super) fn new(row: SessionRow, last_event_at: Instant) -> Self {
        Self {
            row,
            in_turn: false,
            calls: Vec::new(),
            last_event_at,
            is_editor: false,
            likely_pid: None,
            last_event: None,
            awaits_note: false,
        }
    }

    /// Adds these changes to the session's list of changed files.
    pub(super) fn add_changed_files(&mut self, changes: &[Change], observed: &ObservedPaths) {
        let is_edit =
            |change: &&Change| change.touches_file() && !observed.is_byproduct(&change.path);
        for change in changes.iter().filter(is_edit).take(MAX_ITEMS) {
            self.add_changed_file(&change.path, change.file_after().is_some());
        }
    }

    pub(super) fn add_changed_file(&mut self, path: &RelPath, exists: bool) {
        let files = &mut self.row.state.files_changed;
        let path = path.to_wire().path;
        files.retain(|known| changed_path(known) != path);
        files.push(if exists { path } else { format!("{path}{DELETED}") });
        files.truncate(MAX_ITEMS);
    }
}

/// The path in an item of a session's `files_changed`.
pub fn changed_path(item: &str) -> &str {
    item.strip_suffix(DELETED).unwrap_or(item)
}

pub fn open_sessions<'a>(repo: &'a LockedRepo<'_>) -> impl Iterator<Item = &'a OpenSession> {
    repo.existing_state::<Sessions>().into_iter().flat_map(|sessions| sessions.open.values())
}

pub fn open_session<'a>(repo: &'a LockedRepo<'_>, id: &str) -> Option<&'a OpenSession> {
    repo.existing_state::<Sessions>()?.open.get(id)
}

pub(super) fn open_session_mut<'a>(
    repo: &'a mut LockedRepo<'_>,
    id: &str,
) -> Option<&'a mut OpenSession> {
    repo.state::<Sessions>().open.get_mut(id)
}

pub(super) fn last_edit(repo: &LockedRepo<'_>) -> Option<Instant> {
    repo.existing_state::<Sessions>()?.last_edit
}

/// Whether a session is open, or files have been edited since the last one ended.
pub fn is_active(repo: &LockedRepo<'_>) -> bool {
    last_edit(repo).is_some() || open_sessions(repo).next().is_some()
}

pub fn has_open_tool_call(repo: &LockedRepo<'_>) -> bool {
    open_sessions(repo).any(|session| !session.calls.is_empty())
}

pub fn is_running_tests(repo: &LockedRepo<'_>) -> bool {
    open_sessions(repo).flat_map(|session| &session.calls).any(|call| call.intent.test.is_some())
}

/// The newest open tool call, if exactly one session has any.
pub(super) fn only_open_call<'a>(repo: &'a LockedRepo<'_>) -> Option<&'a OpenCall> {
    let mut calls = open_sessions(repo).filter_map(|session| session.calls.last());
    let first = calls.next()?;
    calls.next().is_none().then_some(first)
}

/// The session that has a tool call open, if exactly one has.
pub fn session_in_tool_call(repo: &LockedRepo<'_>) -> Option<String> {
    only_open_call(repo)?.label.session.clone()
}

/// A label that names the session and its last prompt.
pub(super) fn session_label(repo: &LockedRepo<'_>, id: &str, kind: Kind) -> Label {
    let label = Label::new(kind, Origin::Hook);
    let Some(session) = open_session(repo, id) else { return label };
    let prompt = session.row.state.last_prompt.as_deref();
    let prompt = prompt.map(|prompt| redact::head(prompt, MAX_ITEM_LENGTH));
    let turn = Some(session.row.state.prompts).filter(|&turn| turn > 0);
    Label { session: Some(id.into()), turn, description: prompt.clone(), prompt, ..label }
}

/// Stores a session's row, and adds `what` to its journal.
pub(super) fn store_session(
    repo: &LockedRepo<'_>,
    id: &str,
    what: Option<Happening>,
) -> Result<()> {
    store_session_at(repo, id, what, None)
}

/// The same, for an entry that names a checkpoint.
pub(super) fn store_session_at(
    repo: &LockedRepo<'_>,
    id: &str,
    what: Option<Happening>,
    checkpoint: Option<String>,
) -> Result<()> {
    let Some(session) = open_session(repo, id) else { return Ok(()) };
    let entry = what.map(|what| JournalEntry { at: session.row.active_at, checkpoint, what });
    put_session(repo, &session.row, entry.as_ref())
}

pub(super) fn put_session(
    repo: &LockedRepo<'_>,
    row: &SessionRow,
    entry: Option<&JournalEntry>,
) -> Result<()> {
    repo.store.put_session(repo.id, row, entry)?;
    repo.publish(StreamEvent::Session { session: row.id.clone() });
    Ok(())
}

/// Changes a session, open or ended, and adds the entry that `change` returns to its journal.
pub(super) fn update_session(
    repo: &mut LockedRepo<'_>,
    id: &str,
    change: impl FnOnce(&mut SessionRow) -> Option<JournalEntry>,
) -> Result<Option<SessionRow>> {
    let in_memory = open_session(repo, id).map(|open| open.row.clone());
    let Some(mut row) = in_memory.or(repo.store.session(repo.id, id)?) else { return Ok(None) };
    let entry = change(&mut row);
    put_session(repo, &row, entry.as_ref())?;
    if let Some(open) = open_session_mut(repo, id) {
        open.row = row.clone();
    }
    Ok(Some(row))
}

/// Drops the states that open tool calls began in, because they may hold a purged path.
pub fn forget_captured_states(repo: &mut LockedRepo<'_>) {
    for session in repo.state::<Sessions>().open.values_mut() {
        for call in &mut session.calls {
            call.before = None;
        }
    }
}

/// Passes each free text in memory to `edit`. A purge must change these too, or they would be
/// written back to the store.
pub fn edit_text(repo: &mut LockedRepo<'_>, mut edit: impl FnMut(&mut String)) {
    for session in repo.state::<Sessions>().open.values_mut() {
        let state = &mut session.row.state;
        state.first_prompt.iter_mut().for_each(&mut edit);
        state.last_prompt.iter_mut().for_each(&mut edit);
        state.last_reply.iter_mut().for_each(&mut edit);
        state.files_changed.iter_mut().for_each(&mut edit);
        state.unsaved_buffers.iter_mut().for_each(&mut edit);
        for todo in &mut state.todos {
            edit(&mut todo.text);
        }
        for call in &mut session.calls {
            call.label.description.iter_mut().for_each(&mut edit);
            call.label.prompt.iter_mut().for_each(&mut edit);
            call.label.command.iter_mut().for_each(&mut edit);
        }
    }
}
