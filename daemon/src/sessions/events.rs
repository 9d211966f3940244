//! Applies a hook's event to its session, and makes the checkpoint that the event calls for.

use chrono::TimeDelta;
use ckpt_api::shell::Variables;
use ckpt_api::{Happening, HookEvent, HookRequest, Kind, SessionState, Todo, redact};
use ckpt_core::clock;
use ckpt_core::history::Label;
use ckpt_core::model::{Origin, Record};
use ckpt_core::store::Filter;
use ckpt_core::working_copy::Depth;

use super::state::{
    MAX_ITEM_LENGTH, MAX_ITEMS, open_session, open_session_mut, session_label, store_session,
    store_session_at, update_session,
};
use super::{lifecycle, tool_calls};
use crate::bursts;
use crate::error::Result;
use crate::repos::LockedRepo;

const MAX_TEXT: usize = 4000;
const MAX_TODO_FIELD: usize = 40;
const MAX_EVENT_DELAY: TimeDelta = TimeDelta::seconds(10);

/// Returns the checkpoint that the event led to, if any.
pub fn handle_hook(
    repo: &mut LockedRepo<'_>,
    id: &str,
    request: &HookRequest,
    env: &Variables,
) -> Result<Option<Record>> {
    if open_session(repo, id).is_some_and(|session| session.row.state.first_checkpoint.is_some()) {
        return apply_event(repo, id, request, env);
    }
    let earlier = repo.store.newest(Filter::own(repo.id))?;
    let record = apply_event(repo, id, request, env)?;
    let first = match request.event {
        // By the event after a tool call, the session's first edits have been made.
        HookEvent::AfterTool { .. } => earlier.as_ref(),
        _ => record.as_ref().or(earlier.as_ref()),
    };
    if let Some(first) = first {
        set_first_checkpoint(repo, id, first)?;
    }
    Ok(record)
}

/// Makes a checkpoint that must come before whatever the hook announces. If the capture ends after
/// the hook's deadline, that may have begun, so the checkpoint is stored as `auto`.
pub fn checkpoint_by_deadline(
    repo: &mut LockedRepo<'_>,
    label: Label,
    depth: Depth,
    deadline_ms: Option<i64>,
) -> Result<Record> {
    let shared = repo.repo;
    let committed = repo.checkpoint_with(depth, || {
        if clock::is_past(deadline_ms) {
            shared.health.lock().missed_hooks += 1;
            return Label::auto(Origin::Hook);
        }
        label
    })?;
    Ok(committed.record)
}

fn set_first_checkpoint(repo: &mut LockedRepo<'_>, id: &str, first: &Record) -> Result<()> {
    // The checkpoint may be from before the last commit, if that had not settled yet.
    let git = repo.last_capture().and_then(|live| live.git_state());
    let head = git.map(|git| &git.head).or(first.details.head.as_ref());
    let commit = head.and_then(|head| head.head.clone());
    let Some(session) = open_session_mut(repo, id) else { return Ok(()) };
    let state = &mut session.row.state;
    if state.first_checkpoint.is_none() {
        state.first_checkpoint = Some(first.id.0.clone());
        state.first_commit = commit;
    }
    store_session(repo, id, None)
}

fn apply_event(
    repo: &mut LockedRepo<'_>,
    id: &str,
    request: &HookRequest,
    env: &Variables,
) -> Result<Option<Record>> {
    if request.event == HookEvent::SessionEnd
        && open_session(repo, id).is_none()
        && repo.store.session(repo.id, id)?.is_some_and(|row| row.ended_at.is_some())
    {
        return Ok(None);
    }
    if is_overtaken_by_end(repo, id, &request.event)? {
        update_session(repo, id, |row| {
            update_state(&mut row.state, &request.event);
            None
        })?;
        return Ok(None);
    }
    let session = lifecycle::mark_active(repo, id, request)?;
    let previous = session.last_event.replace(comparison_key(&request.event));
    let is_repeat = previous == session.last_event;
    let happening =
        if is_repeat { None } else { update_state(&mut session.row.state, &request.event) };

    let record = match &request.event {
        HookEvent::BeforeTool { call } => tool_calls::begin(repo, id, call, request, env)?,
        HookEvent::AfterTool { call, outcome } => {
            tool_calls::finish(repo, id, call, outcome, request, is_repeat)?
        }
        HookEvent::SessionEnd => lifecycle::end(repo, id, Origin::Hook)?,
        HookEvent::Compact => {
            store_session(repo, id, happening)?;
            let label = session_label(repo, id, Kind::PreCompact);
            checkpoint_by_deadline(repo, label, Depth::Quick, request.deadline_ms)?
        }
        HookEvent::SessionStart if !is_repeat => {
            session.awaits_note = request.context_bytes.is_none();
            store_session(repo, id, None)?;
            repo.checkpoint(Label::auto(Origin::Hook), Depth::Quick)?.record
        }
        HookEvent::Prompt { .. } if !is_repeat => {
            // A call that was denied or interrupted has no event after it, and the edits since
            // then are the user's.
            session.calls.clear();
            let record = checkpoint_between_turns(repo);
            // The prompt is recorded even if the files cannot be saved.
            let checkpoint = record.as_ref().ok().map(|record| record.id.0.clone());
            store_session_at(repo, id, happening, checkpoint)?;
            let record = record?;
            set_in_turn(repo, id, true);
            record
        }
        HookEvent::Saved { file } => {
            tool_calls::note_editor_save(repo, id, file, request)?;
            store_session(repo, id, None)?;
            return Ok(None);
        }
        HookEvent::TurnEnd { .. } => {
            store_session(repo, id, happening)?;
            repo.features.before_turn_ends(repo)?;
            let record = if is_repeat { None } else { Some(checkpoint_between_turns(repo)?) };
            set_in_turn(repo, id, false);
            return Ok(record);
        }
        _ => {
            store_session(repo, id, None)?;
            return Ok(None);
        }
    };
    Ok(Some(record))
}

/// An editor waits for no reply, so its last events may be handled after the one that it quit with.
/// They must not open the session again.
fn is_overtaken_by_end(repo: &LockedRepo<'_>, id: &str, event: &HookEvent) -> Result<bool> {
    let is_from_editor = matches!(event, HookEvent::Buffers { .. } | HookEvent::Saved { .. });
    if !is_from_editor || open_session(repo, id).is_some() {
        return Ok(false);
    }
    let ended_at = repo.store.session(repo.id, id)?.and_then(|row| row.ended_at);
    Ok(ended_at.is_some_and(|at| clock::now() - at < MAX_EVENT_DELAY))
}

fn checkpoint_between_turns(repo: &mut LockedRepo<'_>) -> Result<Record> {
    let record = repo.checkpoint(Label::auto(Origin::Hook), Depth::Quick)?.record;
    repo.store.mark_turn_boundary(&record.id)?;
    Ok(record)
}

fn set_in_turn(repo: &mut LockedRepo<'_>, id: &str, in_turn: bool) {
    if let Some(session) = open_session_mut(repo, id) {
        session.in_turn = in_turn;
        session.calls.clear();
    }
    bursts::end(repo);
}

/// Notes an event in the session's state, and returns its entry for the journal.
fn update_state(state: &mut SessionState, event: &HookEvent) -> Option<Happening> {
    match event {
        HookEvent::Compact => return Some(Happening::Compact),
        HookEvent::Prompt { text } => {
            let text = redact::head(text.trim(), MAX_TEXT);
            state.first_prompt.get_or_insert_with(|| text.clone());
            state.last_prompt = Some(text.clone());
            state.prompts += 1;
            return Some(Happening::Prompt { text });
        }
        HookEvent::TurnEnd { reply: Some(reply) } => {
            let text = redact::head(reply.trim(), MAX_TEXT);
            state.last_reply = Some(text.clone());
            return Some(Happening::Reply { text });
        }
        HookEvent::Todos { todos } => {
            state.todos = todos.iter().take(MAX_ITEMS).map(redacted).collect();
        }
        HookEvent::Todo { todo } => update_todo(&mut state.todos, redacted(todo)),
        HookEvent::Buffers { unsaved } => {
            let names = unsaved.iter().take(MAX_ITEMS);
            state.unsaved_buffers = names.map(|name| redact::head(name, MAX_ITEM_LENGTH)).collect();
        }
        _ => {}
    }
    None
}

/// An event without the parts that two agents' hooks would report differently.
fn comparison_key(event: &HookEvent) -> HookEvent {
    match event {
        HookEvent::AfterTool { call, .. } => HookEvent::AfterTool {
            call: tool_calls::comparison_key(call),
            outcome: Default::default(),
        },
        other => other.clone(),
    }
}

fn redacted(todo: &Todo) -> Todo {
    let short =
        |text: &Option<String>| text.as_deref().map(|text| redact::head(text, MAX_TODO_FIELD));
    Todo {
        id: short(&todo.id),
        text: redact::head(&todo.text, MAX_ITEM_LENGTH),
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
        None if update.text.is_empty() => {}
        None => todos.push(update),
    }
    todos.retain(|todo| todo.status.as_deref() != Some("deleted"));
    todos.drain(..todos.len().saturating_sub(MAX_ITEMS));
}
