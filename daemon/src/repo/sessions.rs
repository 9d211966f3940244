//! The sessions at work in a repo: their start, their journal and their end.

use std::collections::BTreeMap;
use std::time::Instant;

use ckpt_api::{Happening, HookEvent, HookRequest, JournalEntry, Kind, Result, Todo};

use super::tool_calls::OpenCall;
use super::{Depth, Label, Work};
use crate::model::diff::Change;
use crate::model::{Record, SessionRow};
use crate::reports::{Markers, is_byproduct};
use crate::store::Filter;
use crate::{clock, redact};

const MAX_TEXT: usize = 4000;
const MAX_ITEM: usize = 500;
const MAX_ITEMS: usize = 200;

/// The sessions that have not ended, by id.
#[derive(Default)]
pub(super) struct Sessions(pub BTreeMap<String, Open>);

pub(super) struct Open {
    pub row: SessionRow,
    pub calls: Vec<OpenCall>,
    pub heard_at: Instant,
    /// Between a prompt and its reply, where no pause ends a burst.
    pub in_turn: bool,
    pub is_editor: bool,
    likely_pid: Option<u32>,
    /// Some agents also run another's hooks, and so report everything twice.
    last_event: Option<HookEvent>,
}

impl Open {
    pub fn new(row: SessionRow, heard_at: Instant) -> Self {
        Self {
            row,
            calls: Vec::new(),
            heard_at,
            in_turn: false,
            is_editor: false,
            likely_pid: None,
            last_event: None,
        }
    }

    pub fn credit(&mut self, changes: &[Change], markers: &Markers) {
        let files = &mut self.row.state.files_changed;
        for change in changes
            .iter()
            .filter(|change| change.touches_file() && !is_byproduct(markers, &change.path))
            .take(MAX_ITEMS)
        {
            let path = change.path.to_wire().path;
            files.retain(|known| known.strip_suffix(" (deleted)").unwrap_or(known) != path);
            files.push(if change.file_after().is_some() {
                path
            } else {
                format!("{path} (deleted)")
            });
        }
        files.truncate(MAX_ITEMS);
    }

    pub fn label(&self, kind: Kind) -> Label {
        let prompt =
            self.row.state.last_prompt.as_deref().map(|prompt| redact::head(prompt, MAX_ITEM));
        Label {
            session: Some(self.row.id.clone()),
            description: prompt.clone(),
            prompt,
            ..Label::new(kind, "hook")
        }
    }
}

impl Sessions {
    /// The label of the tool call under way, if only one session has any.
    pub fn author(&self) -> Option<&Label> {
        let mut busy = self.0.values().filter_map(|open| open.calls.last());
        busy.next().filter(|_| busy.next().is_none()).map(|call| &call.label)
    }

    pub fn with_process(&self) -> impl Iterator<Item = (&String, u32)> {
        self.0.iter().filter_map(|(id, open)| Some((id, open.row.pid?)))
    }
}

impl Work<'_> {
    /// Takes in one event of a session, and returns the checkpoint that it led to.
    pub fn hear(&mut self, id: &str, request: &HookRequest) -> Result<Option<Record>> {
        let is_known = self
            .state
            .sessions
            .0
            .get(id)
            .is_some_and(|open| open.row.state.first_checkpoint.is_some());
        let newest = || self.daemon.store.newest(Filter::repo(&self.repo.id));
        let earlier = if is_known { None } else { newest()? };
        let record = self.take_in(id, request)?;
        // By the event after a tool call, the session's first edits have been made.
        let is_late = matches!(request.event, HookEvent::AfterTool { .. });
        if let Some(first) = record.clone().filter(|_| !is_late).or(earlier).filter(|_| !is_known) {
            self.note_start(id, &first)?;
        }
        Ok(record)
    }

    fn note_start(&mut self, id: &str, first: &Record) -> Result<()> {
        // A commit makes no `auto` checkpoint, so the checkpoint's own HEAD may be an older one.
        let live = self.state.sight.live.as_ref().and_then(|live| live.git_state());
        let head = live.map(|git| &git.head).or(first.details.head.as_ref());
        let commit = head.and_then(|head| head.head.clone());
        let Some(open) = self.state.sessions.0.get_mut(id) else { return Ok(()) };
        if open.row.state.first_checkpoint.is_none() {
            open.row.state.first_checkpoint = Some(first.id.0.clone());
            open.row.state.first_commit = commit;
        }
        self.journal(id, None)
    }

    fn take_in(&mut self, id: &str, request: &HookRequest) -> Result<Option<Record>> {
        if request.event == HookEvent::SessionEnd && !self.state.sessions.0.contains_key(id) {
            let known = self.daemon.store.session(&self.repo.id, id)?;
            if known.is_some_and(|row| row.ended_at.is_some()) {
                return Ok(None);
            }
        }
        let open = self.open_session(id, request)?;
        let is_repeat = open.last_event.replace(essence(&request.event)) == open.last_event;
        let before_next = |kind| Label { deadline_ms: request.deadline_ms, ..open.label(kind) };
        let (compact, state) = (before_next(Kind::PreCompact), &mut open.row.state);
        let (mut label, mut happening) = (None, None);
        match &request.event {
            HookEvent::BeforeTool { call } => return self.before_tool(id, call, request).map(Some),
            HookEvent::AfterTool { call, outcome } => {
                return self.after_tool(id, call, outcome, request, is_repeat).map(Some);
            }
            HookEvent::SessionEnd => return self.end_session(id, "hook").map(Some),
            HookEvent::Trigger { .. } => {}
            HookEvent::Compact => (label, happening) = (Some(compact), Some(Happening::Compact)),
            _ if is_repeat => {}
            HookEvent::SessionStart => label = Some(Label::new(Kind::Auto, "hook")),
            HookEvent::Prompt { text } => {
                let text = redact::head(text.trim(), MAX_TEXT);
                state.first_prompt.get_or_insert_with(|| text.clone());
                (state.last_prompt, state.prompts) = (Some(text.clone()), state.prompts + 1);
                (label, happening) =
                    (Some(Label::new(Kind::Auto, "hook")), Some(Happening::Prompt { text }));
            }
            HookEvent::TurnEnd { reply } => {
                let text = reply.as_deref().map(|reply| redact::head(reply.trim(), MAX_TEXT));
                state.last_reply = text.clone().or(state.last_reply.take());
                happening = text.map(|text| Happening::Reply { text });
                label = Some(Label::new(Kind::Auto, "hook"));
            }
            HookEvent::Todos { todos } => {
                state.todos = todos.iter().take(MAX_ITEMS).map(cleaned).collect()
            }
            HookEvent::Todo { todo } => update_todo(&mut state.todos, cleaned(todo)),
            HookEvent::Buffers { unsaved } => {
                state.unsaved_buffers = unsaved
                    .iter()
                    .take(MAX_ITEMS)
                    .map(|name| redact::head(name, MAX_ITEM))
                    .collect();
            }
        }
        let turn = match request.event {
            HookEvent::Prompt { .. } if !is_repeat => Some(true),
            HookEvent::TurnEnd { .. } => Some(false),
            _ => None,
        };
        if turn == Some(true) {
            // A call that was denied or interrupted has no event after it, and the edits since are the user's.
            open.calls.clear();
        }
        self.journal(id, happening.filter(|_| !is_repeat))?;
        if turn == Some(false) {
            self.import_notes()?;
        }
        let record = label.map(|label| self.checkpoint(label, Depth::Quick)).transpose()?;
        if let Some((in_turn, open)) = turn.zip(self.state.sessions.0.get_mut(id)) {
            open.in_turn = in_turn;
            open.calls.clear();
            self.state.burst.end();
        }
        if let (Some(_), Some(recorded)) = (turn, &record) {
            self.daemon.store.mark_turn_boundary(&recorded.record.id)?;
        }
        Ok(record.map(|recorded| recorded.record))
    }

    fn open_session(&mut self, id: &str, request: &HookRequest) -> Result<&mut Open> {
        let now = clock::now();
        let open = match self.state.sessions.0.entry(id.into()) {
            std::collections::btree_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::btree_map::Entry::Vacant(place) => {
                let (agent, state) = (redact::head(&request.agent, 40), Default::default());
                let new = SessionRow {
                    id: id.into(),
                    agent,
                    started_at: now,
                    active_at: now,
                    ended_at: None,
                    pid: None,
                    state,
                };
                let resumed = self.daemon.store.session(&self.repo.id, id)?.map(|row| SessionRow {
                    ended_at: None,
                    pid: None,
                    ..row
                });
                self.repo.rouse();
                place.insert(Open::new(resumed.unwrap_or(new), Instant::now()))
            }
        };
        (open.row.active_at, open.heard_at) = (now, Instant::now());
        // Only a plugin, which runs inside the program, knows its process for sure.
        open.is_editor = request.pid.is_some() && open.row.state.prompts == 0;
        let agreed = request.likely_pid.filter(|_| {
            std::mem::replace(&mut open.likely_pid, request.likely_pid) == request.likely_pid
        });
        // A process that is not there now is in another namespace, and tells nothing.
        if let Some(pid) = request
            .pid
            .or(agreed)
            .filter(|&pid| open.row.pid != Some(pid) && ckpt_api::is_alive(pid))
        {
            open.row.pid = Some(pid);
            self.repo.rouse();
        }
        Ok(open)
    }

    /// Saves a session, and what has just happened in it.
    pub(super) fn journal(&self, id: &str, what: Option<Happening>) -> Result<()> {
        let Some(open) = self.state.sessions.0.get(id) else { return Ok(()) };
        let entry = what.map(|what| JournalEntry { at: open.row.active_at, what });
        self.daemon.store.put_session(&self.repo.id, &open.row, entry.as_ref())
    }

    pub(super) fn end_session(&mut self, id: &str, created_by: &'static str) -> Result<Record> {
        let label = self.state.sessions.0.get(id).map_or_else(
            || Label::new(Kind::SessionEnd, created_by),
            |open| open.label(Kind::SessionEnd),
        );
        self.import_notes()?;
        // Edits that the session's hooks have not accounted for are not its own.
        self.checkpoint(Label::new(Kind::Auto, created_by), Depth::Changes)?;
        let record = self.checkpoint(Label { created_by, ..label }, Depth::Changes)?.record;
        self.close_session(id)?;
        Ok(record)
    }

    pub(super) fn close_session(&mut self, id: &str) -> Result<()> {
        let Some(open) = self.state.sessions.0.remove(id) else { return Ok(()) };
        self.daemon.store.put_session(
            &self.repo.id,
            &SessionRow { ended_at: Some(clock::now()), pid: None, ..open.row },
            None,
        )
    }
}

/// An event without what two dialects would word differently.
fn essence(event: &HookEvent) -> HookEvent {
    match event {
        HookEvent::AfterTool { call, .. } => HookEvent::AfterTool {
            call: super::tool_calls::essence(call),
            outcome: Default::default(),
        },
        other => other.clone(),
    }
}

fn cleaned(todo: &Todo) -> Todo {
    let short = |text: &Option<String>| text.as_deref().map(|text| redact::head(text, 40));
    Todo {
        id: short(&todo.id),
        text: redact::head(&todo.text, MAX_ITEM),
        status: short(&todo.status),
    }
}

fn update_todo(todos: &mut Vec<Todo>, update: Todo) {
    match todos.iter_mut().find(|todo| todo.id.is_some() && todo.id == update.id) {
        Some(todo) => {
            todo.status = update.status.or(todo.status.take());
            if !update.text.is_empty() {
                todo.text = update.text;
            }
        }
        None => todos.extend((!update.text.is_empty()).then_some(update)),
    }
    todos.retain(|todo| todo.status.as_deref() != Some("deleted"));
    todos.drain(..todos.len().saturating_sub(MAX_ITEMS));
}
