//! Checkpoints before and after a person's command.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use ckpt_api::shell::Intent;
use ckpt_api::{CommandEnd, CommandStart, Evidence, WatchMode};
use ckpt_core::clock;
use ckpt_core::history::Label;
use ckpt_core::model::{Origin, Record};
use ckpt_core::working_copy::Depth;

use super::line::Line;
use super::state::{OpenCommand, OpenCommands};
use super::steps;
use crate::error::Result;
use crate::repos::{CapturedState, LockedRepo};
use crate::test_runs::{self, EndedCommand};

/// Where each capture walks the tree for longer than this, an ordinary command is not worth one.
const MAX_WALK: Duration = Duration::from_millis(25);

/// Saves the files as the command finds them. Returns None if the command is not worth that.
pub fn begin(
    repo: &mut LockedRepo<'_>,
    request: &CommandStart,
    dir: PathBuf,
) -> Result<Option<Record>> {
    let mut line = Line::new(request, &repo.settings.config.triggers);
    if request.from_editor {
        // The command is running already, so it is too late for a `pre-*` checkpoint.
        line.intent = Intent { refactors: false, deploys: false, ..line.intent };
    }
    let may_be_risky = line.intent.is_risky() || line.is_guess();
    let is_ordinary = !may_be_risky && line.intent.test.is_none();
    if is_ordinary && (request.from_editor || is_capture_slow(repo)) {
        return Ok(None);
    }
    let (before, record) = protect(repo, &line, request.deadline_ms)?;
    let began_after = before.record().order;
    // The shell waits only briefly for most commands, so the files' own times decide.
    let is_unchanged =
        request.entered_ms.is_none_or(|entered| before.last_edit.timestamp_millis() <= entered);
    let is_in_time = !clock::is_past(request.deadline_ms);
    let before = (is_unchanged || (line.intent.is_risky() && is_in_time)).then_some(before);
    let number = request.number;
    let command = OpenCommand { number, line, dir, began_at: Instant::now(), began_after, before };
    let OpenCommands(open) = repo.state();
    // A daemon that was frozen reads a shell's requests in any order.
    if is_in_time || open.get(&request.shell_pid).is_none_or(|other| other.number < number) {
        open.insert(request.shell_pid, command);
    }
    Ok(Some(record))
}

/// Captures the files, with the `pre-*` checkpoints that the line calls for. Also returns the
/// newest of the checkpoints.
pub fn protect(
    repo: &mut LockedRepo<'_>,
    line: &Line,
    deadline_ms: Option<i64>,
) -> Result<(CapturedState, Record)> {
    let depth = if line.intent.is_risky() { Depth::Changes } else { Depth::Quick };
    let before = CapturedState::capture(repo, Label::auto(Origin::Shell), depth)?;
    let mut record = before.record().clone();
    if line.intent.is_risky() && clock::is_past(deadline_ms) {
        repo.repo.health.lock().missed_hooks += 1;
    } else if !line.is_guess() {
        record = before.commit_before_command(repo, &line.intent, &line.label())?.unwrap_or(record);
    }
    Ok((before, record))
}

/// Saves what the command has changed, and records its tests. It does nothing the second time.
pub fn finish(repo: &mut LockedRepo<'_>, end: &CommandEnd) -> Result<Option<Record>> {
    let OpenCommands(open) = repo.state();
    if open.get(&end.shell_pid).is_none_or(|command| command.number != end.number) {
        return Ok(None);
    }
    let Some(mut command) = open.remove(&end.shell_pid) else { return Ok(None) };
    if command.line.is_guess() {
        let traced = end.traced.as_deref().unwrap_or_default();
        command.line.confirm(traced, &repo.settings.config.triggers);
        if let Some(before) = &command.before {
            before.commit_before_command(repo, &command.line.intent, &command.line.label())?;
        }
    }
    let after = steps::capture_with_command(repo, &command)?;

    let intent = &command.line.intent;
    let status = end.exit_code.filter(|&code| has_run_to_its_end(code));
    let (Some(before), Some(exit_code)) = (&command.before, status) else {
        return Ok(Some(after.record().clone()));
    };
    let ended = EndedCommand {
        intent,
        dir: &command.dir,
        exit_code,
        evidence: Evidence::Shell,
        before,
        after: &after,
        began_on_before: !may_rerun_on_edits(intent),
    };
    let recorded = test_runs::record_command(repo, &ended, command.line.label())?;
    Ok(Some(recorded.and_then(|run| run.checkpoint).unwrap_or_else(|| after.record().clone())))
}

fn is_capture_slow(repo: &LockedRepo<'_>) -> bool {
    let working_copy = repo.working_copy();
    working_copy.watcher().is_some_and(|watcher| watcher.mode() != WatchMode::Events)
        && working_copy.last_walk().is_some_and(|(_, took)| took > MAX_WALK)
}

/// False for the statuses of a command that was not found, or was suspended with Ctrl-Z.
fn has_run_to_its_end(exit_code: i32) -> bool {
    let stop_signals = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
    !matches!(exit_code, 126 | 127) && !stop_signals.contains(&exit_code.saturating_sub(128))
}

/// On a terminal, JavaScript's runners often stay to run the tests again after each edit. Their
/// status is then that of the last run, not of the files that they began on.
fn may_rerun_on_edits(intent: &Intent) -> bool {
    let mut runners = intent.test.iter().flat_map(|test| &test.runners);
    runners.any(|runner| match runner.program() {
        "vitest" => !runner.words.iter().any(|word| word == "run" || word == "--run"),
        program => matches!(program, "npm" | "pnpm" | "yarn" | "bun"),
    })
}
