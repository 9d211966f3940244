//! Facts about a checkpoint that several commands print.

use ckpt_api::text::{count, escape};
use ckpt_api::{Checkpoint, Kind, Saved, TestResult, Todo};

use super::{DIM, Out, changes, first_line, short, table, time};

const PATHS_SHOWN: usize = 5;

/// The id, the name and the age.
pub fn title(out: &Out, checkpoint: &Checkpoint) -> String {
    let id = out.short_id(&checkpoint.id);
    let name =
        if out.width.is_some() { name_or_kind(checkpoint) } else { escape(&checkpoint.name) };
    format!("{id} {name} ({})", time::ago(checkpoint.created_at))
}

/// The name, or only the kind if the name was made from that and the time.
pub fn name_or_kind(checkpoint: &Checkpoint) -> String {
    let day = checkpoint.created_at.format("%Y%m%dT");
    let is_generated = checkpoint.name.starts_with(&format!("{}-{day}", checkpoint.kind));
    if is_generated { checkpoint.kind.to_string() } else { escape(&checkpoint.name) }
}

/// Prints the prompt and the command that led to a checkpoint, and its message if that differs.
pub fn show_cause(out: &mut Out, checkpoint: &Checkpoint) {
    let Checkpoint { prompt, command, description, .. } = checkpoint;
    let is_repeated = [prompt, command, &checkpoint.git_action].contains(&description);
    let git = &git_summary(checkpoint);
    let message = if is_repeated { &None } else { description };
    for (label, text) in
        [("Prompt: ", prompt), ("Command:", command), ("Git:    ", git), ("Message:", message)]
    {
        if let Some(text) = text {
            out.line(format!(
                "  {} {}",
                out.paint(DIM, label),
                out.fit(&first_line(text), label.len() + 3)
            ));
        }
    }
}

/// Who made a change, such as `by claude, session acb439ad, turn 3`.
pub fn author(agent: Option<&str>, session: Option<&str>, turn: Option<u64>) -> String {
    let Some(session) = session else { return "by you, or outside any tool call".into() };
    let turn = turn.map(|turn| format!(", turn {turn}")).unwrap_or_default();
    escape(format!("by {}, session {}{turn}", agent.unwrap_or("an agent"), short(session)))
}

/// What git had just done, and which of its operations was in progress.
pub fn git_summary(checkpoint: &Checkpoint) -> Option<String> {
    let operation =
        checkpoint.git_operation.as_ref().map(|operation| format!("[{operation} in progress]"));
    let parts: Vec<String> = operation.into_iter().chain(checkpoint.git_action.clone()).collect();
    (!parts.is_empty()).then(|| first_line(&parts.join(" ")))
}

/// Summarises a checkpoint's changes in at most `room` columns.
pub fn what_changed(checkpoint: &Checkpoint, room: usize) -> String {
    match (&checkpoint.parent, checkpoint.changes.as_slice()) {
        (None, _) => table::cut(&format!("{} in all", count(checkpoint.files, "file")), room),
        (Some(parent), []) if checkpoint.files_changed == 0 => {
            table::cut(&format!("same files as {}", short(parent)), room)
        }
        (_, changed) => changes::summary(changed, checkpoint.files_changed, room),
    }
}

/// A sentence that says how a checkpoint came to be saved.
pub fn origin(checkpoint: &Checkpoint) -> String {
    let how = match checkpoint.created_by.as_str() {
        "save" => "on request",
        "event" => "by `ckptctl event`",
        "watch" => "by `ckptctl watch`",
        "run" => "by `ckptctl run`",
        "wrap-up" => "by `ckptctl wrap-up`",
        "note" => "with a handoff note",
        "import" => "automatically when a note's file was written",
        "hook" => "by a hook of an agent, an editor or git",
        "shell" => "before or after a command in your shell",
        "settle" if checkpoint.git_action.is_some() => "automatically after a git command",
        "settle" => "automatically after edits paused",
        "lookup" => "automatically when a command needed the latest edits",
        "rescan" => "automatically after a full scan of the files",
        "shutdown" => "automatically when the daemon stopped",
        "idle" => "automatically after a period without activity",
        "exit" => "automatically when a session's process exited",
        "burst" => "automatically, from just before many files changed",
        "marker" => "automatically when a test report was written",
        "restore" => "automatically as part of a restore, revert or undo",
        "recover" => "automatically before or after `ckptctl recover`",
        "mirror" => "automatically before a push to the mirror",
        "purge" => "automatically before a purge",
        "bisect" => "while a bisect had an older state in the work tree",
        other => &format!("by {other}"),
    };
    match checkpoint.kind {
        Kind::Auto | Kind::Manual => format!("Saved {how}"),
        kind => format!("Saved {how}, as a {kind} checkpoint"),
    }
}

pub fn test_result(test: &TestResult) -> String {
    let evidence = serde_json::to_value(test.evidence).unwrap_or_default();
    format!(
        "{}{}{} (evidence: {})",
        test.command.as_ref().map(|command| format!("`{command}` ")).unwrap_or_default(),
        if test.passed { "passed" } else { "failed" },
        test.partial_remark().map(|remark| format!(", {remark}")).unwrap_or_default(),
        evidence.as_str().unwrap_or_default(),
    )
}

pub fn checklist_item(_: &Out, todo: &Todo) -> String {
    format!("[{}] {}", if todo.is_open() { ' ' } else { 'x' }, escape(&todo.text))
}

pub fn show_saved(out: &mut Out, Saved { checkpoint, duplicate, .. }: &Saved) {
    let id = out.short_id(&checkpoint.id);
    let name = escape(&checkpoint.name);
    if *duplicate {
        return out.line(format!("Nothing new since {id} {name}."));
    }
    let room = out.width.map_or(200, |width| width.saturating_sub(name.len() + 17).max(30));
    out.line(format!("Saved {id} {name}: {}", what_changed(checkpoint, room)));
    show_incomplete(out, checkpoint);
}

/// Lists the files that the checkpoint lacks, or may hold only in part.
pub fn show_incomplete(out: &mut Out, checkpoint: &Checkpoint) {
    out.section("Not saved:", &checkpoint.skipped, PATHS_SHOWN, changes::with_reason);
    let heading = "Saved while still being written, or without its database log:";
    out.list(heading, &checkpoint.unstable, PATHS_SHOWN);
}
