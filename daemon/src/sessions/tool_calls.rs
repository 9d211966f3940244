//! Checkpoints before and after an agent's tool calls.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ckpt_api::config::Triggers;
use ckpt_api::shell::{Intent, Variables};
use ckpt_api::{Evidence, Happening, HookRequest, Kind, Outcome, ToolCall, ToolStep, redact};
use ckpt_core::clock;
use ckpt_core::history::Label;
use ckpt_core::model::{Change, Origin, Record, RelPath, Scope, ShownChange, show};
use ckpt_core::tree::diff;
use ckpt_core::working_copy::Depth;
use ckpt_core::working_copy::capture::{Dir, LiveTrees};

use super::state::{
    MAX_ITEMS, OpenCall, Sessions, open_session, open_session_mut, session_label, store_session,
};
use crate::error::Result;
use crate::repos::paths::follow_links;
use crate::repos::{CapturedState, LockedRepo, paths};
use crate::test_runs::{self, EndedCommand};

const MAX_COMMAND: usize = 2000;
const MAX_OUTPUT: usize = 1500;
const MAX_CHANGES: usize = 100;
/// Calls that were denied are never closed, and must not pile up.
const MAX_OPEN_CALLS: usize = 32;
/// A command that began within this time of its hook began on the files that the hook saw.
const MAX_START_DELAY_MS: i64 = 1000;

/// A call without the parts that two agents' hooks would report differently.
pub fn comparison_key(call: &ToolCall) -> ToolCall {
    ToolCall { tool: String::new(), dir: None, ..call.clone() }
}

/// A tool call that runs no command has no intent.
pub fn intent_of(call: &ToolCall, env: &Variables, config: &Triggers) -> Intent {
    call.command.as_deref().map(|line| Intent::of(line, env, config)).unwrap_or_default()
}

/// Where a call does its work: the file that it edits, or the directory that its `cd`s lead to.
pub fn target_path(
    request: &HookRequest,
    call: &ToolCall,
    dir: Option<&PathBuf>,
) -> Result<PathBuf> {
    let mut path = request.place.absolute_path()?;
    path.extend(call.dir.iter().chain(&call.file).map(Path::new));
    path.extend(dir);
    Ok(follow_links(&path))
}

pub fn begin(
    repo: &mut LockedRepo<'_>,
    session: &str,
    call: &ToolCall,
    request: &HookRequest,
    env: &Variables,
) -> Result<Record> {
    let intent = intent_of(call, env, &repo.settings.config.triggers);
    let label = call_label(repo, session, call);
    // A request that names its repo by id has no directory.
    let dir = target_path(request, call, None).unwrap_or_else(|_| repo.root.clone());
    let call = comparison_key(call);
    if let Some(session) = open_session_mut(repo, session) {
        session.calls.retain(|open| open.call != call);
    }
    // What has changed up to here is not this call's work, so it gets a checkpoint of its own.
    let depth = if intent.is_risky() { Depth::Changes } else { depth_for(repo, &call) };
    let before = CapturedState::capture(repo, Label::auto(Origin::Hook), depth)?;
    let mut record = before.record().clone();
    let is_late = clock::is_past(request.deadline_ms);
    if is_late {
        repo.repo.health.lock().missed_hooks += 1;
    } else if let Some(labelled) = before.commit_before_command(repo, &intent, &label)? {
        record = labelled;
    }
    let mut open = OpenCall {
        call,
        label,
        before: (!is_late).then_some(before),
        intent,
        dir,
        overlapped: false,
        saved_in_editor: Vec::new(),
    };

    let sessions = repo.state::<Sessions>().open.values_mut();
    for other in sessions.filter(|other| other.row.id != session).flat_map(|other| &mut other.calls)
    {
        other.overlapped = true;
        open.overlapped = true;
    }
    if let Some(session) = open_session_mut(repo, session) {
        session.calls.drain(..session.calls.len().saturating_sub(MAX_OPEN_CALLS));
        session.calls.push(open);
    }
    Ok(record)
}

pub fn finish(
    repo: &mut LockedRepo<'_>,
    session: &str,
    call: &ToolCall,
    outcome: &Outcome,
    request: &HookRequest,
    is_repeat: bool,
) -> Result<Record> {
    let key = comparison_key(call);
    let calls = open_session(repo, session).map(|session| &session.calls[..]).unwrap_or_default();
    let index = calls.iter().position(|open| {
        open.call == key || (key.id.is_some() && open.call.id == key.id && key.command.is_none())
    });
    // Prefer the label from the call's start: any text that was purged meanwhile is gone from it.
    let label = match index {
        Some(index) => calls[index].label.clone(),
        None => call_label(repo, session, call),
    };
    let last_committed = repo.history().last_committed().filter(|_| calls.is_empty()).cloned();
    let after = CapturedState::capture(repo, label.clone(), depth_for(repo, call))?;
    let open = open_session_mut(repo, session)
        .zip(index)
        .map(|(session, index)| session.calls.remove(index));
    let mut record = after.record().clone();
    if open.is_none() && is_repeat {
        return Ok(record);
    }

    let before = open.as_ref().and_then(|open| open.before.as_ref());
    let mut changes = match before {
        Some(before) => before.changes_to(repo.store, &after)?,
        // The hook before the call was missed, so compare with the last checkpoint.
        None => changes_since(repo, last_committed, &record)?,
    };
    let saved_in_editor = open.as_ref().map_or(&[][..], |open| &open.saved_in_editor);
    changes.retain(|change| !saved_in_editor.contains(&change.path));
    let context = repo.last_capture().map(|live| live.context.clone()).unwrap_or_default();
    let shown = show(&changes, &context);
    let mut step = ToolStep {
        tool: redact::head(&call.tool, 100),
        command: label.command.clone(),
        file: edited_file(repo, request, call, &changes),
        outcome: outcome_to_store(outcome),
        test: None,
        before: before.map(|before| before.record().id.0.clone()),
        after: Some(record.id.0.clone()),
        files_changed: shown.iter().filter(|shown| shown.change.touches_file()).count() as u64,
        changes: shown.iter().take(MAX_CHANGES).map(ShownChange::to_wire).collect(),
        overlapped: open.as_ref().is_some_and(|open| open.overlapped),
        saved_in_editor: saved_in_editor.iter().map(RelPath::to_wire).collect(),
    };

    // Codex says only afterwards where a command ran.
    let dir = call.dir.as_ref().and_then(|_| target_path(request, call, None).ok());
    if let Some(open) = &open
        && let Some(command) = ended_command(open, dir.as_deref(), outcome, &after)
        && let Some(recorded) = test_runs::record_command(repo, &command, label)?
    {
        step.test = Some(recorded.result);
        record = recorded.checkpoint.unwrap_or(record);
    }
    let observed = repo.observed_paths();
    if let Some(session) = open_session_mut(repo, session) {
        session.row.state.steps += 1;
        session.row.state.editing_steps += u64::from(step.files_changed > 0);
        session.add_changed_files(&changes, &observed);
        // The turn was taken back while it ran, and now has changes again.
        let state = &mut session.row.state;
        state.turns_taken_back.retain(|&turn| turn != state.prompts || changes.is_empty());
    }
    store_session(repo, session, Some(Happening::Step(Box::new(step))))?;
    Ok(record)
}

/// Notes that a person saved a file, so that no running tool call is credited with it.
pub fn note_editor_save(
    repo: &mut LockedRepo<'_>,
    editor: &str,
    file: &str,
    request: &HookRequest,
) -> Result<()> {
    let file = follow_links(&request.place.absolute_path()?.join(file));
    let Some(path) = RelPath::below(&repo.root, &file) else { return Ok(()) };
    let mut is_during_call = false;
    for call in repo.state::<Sessions>().open.values_mut().flat_map(|session| &mut session.calls) {
        is_during_call = true;
        if !call.saved_in_editor.contains(&path) && call.saved_in_editor.len() < MAX_ITEMS {
            call.saved_in_editor.push(path.clone());
        }
    }
    // Any other save is credited to the editor when its checkpoint is made.
    if let Some(editor) = open_session_mut(repo, editor).filter(|_| is_during_call) {
        editor.add_changed_file(&path, true);
    }
    Ok(())
}

fn call_label(repo: &LockedRepo<'_>, session: &str, call: &ToolCall) -> Label {
    let mut label = session_label(repo, session, Kind::Auto);
    if let Some(line) = &call.command {
        label.command = Some(redact::head(line.trim(), MAX_COMMAND));
        label.description = label.command.clone();
    }
    label
}

fn changes_since(
    repo: &LockedRepo<'_>,
    earlier: Option<Arc<Dir>>,
    now: &Record,
) -> Result<Vec<Change>> {
    let Some(from) = earlier.as_ref().and_then(|root| root.entry) else { return Ok(Vec::new()) };
    let guard = repo.store.gc_guard();
    let trees = LiveTrees::new(&guard, &earlier);
    Ok(diff(&trees, Some(from.id), Some(now.snapshot.tree), &Scope::default())?)
}

/// Output is kept only for a call that failed.
fn outcome_to_store(outcome: &Outcome) -> Outcome {
    let failed = outcome.failed || outcome.exit_code.is_some_and(|code| code != 0);
    let output = if failed { outcome.output.as_deref() } else { None };
    Outcome {
        exit_code: outcome.exit_code,
        duration_ms: outcome.duration_ms,
        failed,
        output: output.map(|text| redact::tail(text, MAX_OUTPUT)),
    }
}

/// Busy files are not read around a tool call, unless it edits a file with such a name.
fn depth_for(repo: &LockedRepo<'_>, call: &ToolCall) -> Depth {
    let Some(name) = call.file.as_deref().and_then(|file| Path::new(file).file_name()) else {
        return Depth::Quick;
    };
    let busy = repo.repo.event_queue.busy_files();
    let is_busy = busy.iter().any(|path| path.name() == name.as_encoded_bytes());
    if is_busy { Depth::Changes } else { Depth::Quick }
}

/// The file that an editing tool has really written, or else the path that it was given.
fn edited_file(
    repo: &LockedRepo<'_>,
    request: &HookRequest,
    call: &ToolCall,
    changes: &[Change],
) -> Option<String> {
    let given = call.file.as_deref()?;
    // A request that names its repo by id has no directory.
    let target = target_path(request, call, None).unwrap_or_else(|_| repo.root.join(given));
    match paths::written_file(repo.repo, &target, changes) {
        Some(file) => Some(file.to_wire().path),
        None => Some(redact::head(given, 1000)),
    }
}

/// None if the call's exit status, or the state that it began in, is not known.
fn ended_command<'a>(
    open: &'a OpenCall,
    dir: Option<&'a Path>,
    outcome: &Outcome,
    after: &'a CapturedState,
) -> Option<EndedCommand<'a>> {
    let before = open.before.as_ref()?;
    // The user may have changed files while the agent waited for permission.
    let elapsed_ms = (after.wall_time - before.wall_time).num_milliseconds();
    let waited =
        outcome.duration_ms.is_some_and(|ran| elapsed_ms > i64::from(ran) + MAX_START_DELAY_MS);
    Some(EndedCommand {
        intent: &open.intent,
        dir: dir.unwrap_or(&open.dir),
        exit_code: outcome.exit_code?,
        evidence: Evidence::Hook,
        before,
        after,
        began_on_before: !waited,
    })
}
