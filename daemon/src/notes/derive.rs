//! Makes a note from a session's journal. It states only what was observed.

use ckpt_api::{Explained, Happening, JournalEntry, Note, SessionState, TestRun, Todo, ToolStep};

use super::brief::outcome;
use super::checks::carries_on;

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
    let prompts = journal.iter().filter_map(|entry| {
        if let Happening::Prompt { text } = &entry.what { Some(text) } else { None }
    });
    let later_prompts: Vec<_> =
        prompts.filter(|text| Some(*text) != session.first_prompt.as_ref()).collect();
    let asked = later_prompts
        .iter()
        .skip(later_prompts.len().saturating_sub(MAX_PROMPTS))
        .map(|text| format!("Asked later: {text}"));
    let todos: Vec<Todo> = session.todos.iter().filter(|todo| todo.is_open()).cloned().collect();
    Some(Note {
        task: session.first_prompt.clone(),
        status: last_test.map(|run| format!("The last test run {}", outcome(&run.result))),
        failed: failures(journal),
        next_action: next_todo(&todos),
        key_context: asked
            .chain(session.last_reply.iter().map(|reply| format!("Last reply: {reply}")))
            .collect(),
        files_changed: session.files_changed.clone(),
        files_not_written: unsaved,
        todos,
        ..Note::default()
    })
}

/// A session that was told only to go on has the task of the note that it started from, and what
/// that note had found out. Its own to-dos, if it kept any, replace that note's.
pub fn carry_over(note: &mut Note, session: &SessionState, earlier: &Note) {
    if earlier.task.is_none() || !note.task.as_deref().is_none_or(carries_on) {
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
    open.iter()
        .find(|todo| todo.status.as_deref() == Some("in_progress"))
        .or(open.first())
        .map(|todo| todo.text.clone())
}

/// Each command that failed, once, as it last did.
fn failures(journal: &[JournalEntry]) -> Vec<Explained> {
    let steps: Vec<&ToolStep> = journal
        .iter()
        .filter_map(
            |entry| if let Happening::Step(step) = &entry.what { Some(&**step) } else { None },
        )
        .collect();
    let last_failures = steps.iter().enumerate().rev().filter_map(|(n, step)| {
        let command = step.command.as_deref().filter(|_| step.outcome.failed)?;
        let reruns = || steps[n + 1..].iter().filter(|later| later.command == step.command);
        if reruns().any(|later| later.outcome.failed) {
            return None;
        }
        let ending =
            step.outcome.exit_code.map_or("failed".into(), |code| format!("exited with {code}"));
        let mended = if reruns().any(|later| later.outcome.exit_code == Some(0)) {
            ", and later succeeded"
        } else {
            ""
        };
        let last_line = step
            .outcome
            .output
            .as_deref()
            .and_then(|output| output.lines().last())
            .filter(|line| !line.starts_with("Exit code "));
        let reason = last_line.map(|line| line.trim().to_owned());
        Some(Explained {
            text: format!(
                "`{command}` {ending}{mended}{}",
                reason.as_ref().map(|line| format!(" — {line}")).unwrap_or_default()
            ),
            reason,
        })
    });
    let mut failures: Vec<_> = last_failures.take(MAX_FAILURES).collect();
    failures.reverse();
    failures
}
