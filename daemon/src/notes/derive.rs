//! Makes a note from a session's journal. It states only what was observed.

use ckpt_api::{Explained, Happening, JournalEntry, Note, SessionState, TestRun, Todo, ToolStep};

use super::brief::outcome;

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
