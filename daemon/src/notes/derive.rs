//! Makes a note from a session's journal. It states only what was observed.

use ckpt_api::{Explained, Happening, JournalEntry, Note, SessionState, TestRun, Todo, ToolStep};

use super::brief::test_outcome;
use super::checks::asks_to_continue;

const MAX_PROMPTS: usize = 5;
const MAX_FAILURES: usize = 10;

/// None for a session that changed no file. `last_test` is the last run since the session began.
pub fn derive(
    session: &SessionState,
    journal: &[JournalEntry],
    last_test: Option<&TestRun>,
    unsaved: Vec<String>,
) -> Option<Note> {
    if session.files_changed.is_empty() {
        return None;
    }
    let mut context = Vec::new();
    for entry in journal {
        if let Happening::Prompt { text } = &entry.what
            && Some(text) != session.first_prompt.as_ref()
        {
            context.push(format!("Asked later: {text}"));
        }
    }
    context.drain(..context.len().saturating_sub(MAX_PROMPTS));
    context.extend(session.last_reply.iter().map(|reply| format!("Last reply: {reply}")));
    let todos: Vec<Todo> = session.todos.iter().filter(|todo| todo.is_open()).cloned().collect();
    Some(Note {
        task: session.first_prompt.clone(),
        status: last_test.map(|run| format!("The last test run {}", test_outcome(&run.result))),
        failed: failures(journal),
        next_action: next_todo(&todos),
        key_context: context,
        files_changed: session.files_changed.clone(),
        files_not_written: unsaved,
        todos,
        ..Note::default()
    })
}

/// A session that was only told to continue takes the task and the failures of the note that it
/// started from. It takes that note's to-dos too, unless it kept its own.
pub fn carry_over(note: &mut Note, session: &SessionState, earlier: &Note) {
    if earlier.task.is_none() || !note.task.as_deref().is_none_or(asks_to_continue) {
        return;
    }
    let prompt = std::mem::replace(&mut note.task, earlier.task.clone());
    note.key_context.splice(..0, prompt.map(|text| format!("Asked later: {text}")));
    let known = earlier.failed.iter().filter(|failure| !note.failed.contains(failure));
    let known: Vec<_> = known.rev().take(MAX_FAILURES).cloned().collect();
    note.failed.splice(..0, known.into_iter().rev());
    if session.todos.is_empty() {
        note.todos = earlier.todos.iter().filter(|todo| todo.is_open()).cloned().collect();
        note.next_action = next_todo(&note.todos);
    }
}

fn next_todo(open: &[Todo]) -> Option<String> {
    let begun = open.iter().find(|todo| todo.status.as_deref() == Some("in_progress"));
    begun.or(open.first()).map(|todo| todo.text.clone())
}

/// The last failure of each command that failed, oldest first.
fn failures(journal: &[JournalEntry]) -> Vec<Explained> {
    let mut later_steps: Vec<&ToolStep> = Vec::new();
    let mut failures = Vec::new();
    for entry in journal.iter().rev() {
        let Happening::Step(step) = &entry.what else { continue };
        let reruns = || later_steps.iter().filter(|later| later.command == step.command);
        if let Some(command) = &step.command
            && step.outcome.failed
            && failures.len() < MAX_FAILURES
            && !reruns().any(|later| later.outcome.failed)
        {
            let succeeded_later = reruns().any(|later| later.outcome.exit_code == Some(0));
            failures.insert(0, failure(command, step, succeeded_later));
        }
        later_steps.push(step);
    }
    failures
}

fn failure(command: &str, step: &ToolStep, succeeded_later: bool) -> Explained {
    let mut text = match step.outcome.exit_code {
        Some(code) => format!("`{command}` exited with {code}"),
        None => format!("`{command}` failed"),
    };
    if succeeded_later {
        text += ", and later succeeded";
    }
    let last_line = step.outcome.output.as_deref().and_then(|output| output.lines().last());
    let reason = last_line.filter(|line| !line.starts_with("Exit code ")).map(str::trim);
    if let Some(reason) = reason {
        text += &format!(" — {reason}");
    }
    Explained { text, reason: reason.map(String::from) }
}
