//! Records the tests of a shell line whose exit status an agent or a person's shell has reported.

use std::path::Path;

use ckpt_api::shell::{Intent, TestCommand};
use ckpt_api::{Evidence, Kind, TestResult, text};
use ckpt_core::history::Label;
use ckpt_core::model::RelPath;

use super::coverage;
use super::exit_status::{FinishedRun, conclude};
use super::record::RecordedRun;
use super::report_tracker::has_reports_since;
use crate::error::Result;
use crate::repos::paths::follow_links;
use crate::repos::{CapturedState, LockedRepo};

pub struct EndedCommand<'a> {
    pub intent: &'a Intent,
    /// Where the line started.
    pub dir: &'a Path,
    pub exit_code: i32,
    pub evidence: Evidence,
    pub before: &'a CapturedState,
    pub after: &'a CapturedState,
    /// Whether the line is known to have begun on the files of `before`.
    pub began_on_before: bool,
}

/// Returns None if the command ran no tests, or its status does not show how they went.
pub fn record_command(
    repo: &mut LockedRepo<'_>,
    command: &EndedCommand<'_>,
    label: Label,
) -> Result<Option<RecordedRun>> {
    let &EndedCommand { intent, exit_code, before, after, .. } = command;
    let passed = exit_code == 0;
    let unknown = TestCommand::default();
    let test = match &intent.test {
        // Where other commands share the line, a failure may be theirs.
        Some(test) if test.alone || passed => test,
        // Reports look fine after a crash or a failed build, so the status overrules them.
        test if !passed && intent.ends_with_any_tests && has_reports_since(repo, before)? => {
            test.as_ref().unwrap_or(&unknown)
        }
        _ => return Ok(None),
    };
    let dir = follow_links(&command.dir.join(&test.dir));
    if !is_saved_dir(repo, &dir)? {
        return Ok(None);
    }
    if passed && let Some(reason) = coverage::why_failures_are_ignored(repo, test, &dir) {
        tracing::info!("a test run in {} earns no label: {}", dir.display(), text::escape(reason));
        return Ok(None);
    }
    let result = TestResult {
        command: label.command.clone(),
        exit_code: Some(exit_code),
        partial: coverage::is_partial(repo, test, &dir),
        ..TestResult::new(command.evidence, passed)
    };
    // The line's other commands may have changed files before the tests began.
    let tested_before =
        (test.alone && command.began_on_before) || after.last_edit == before.last_edit;
    let run = FinishedRun { before, after, tested_before, result };
    conclude(repo, run, Label { kind: Kind::TestsPassing, ..label }).map(Some)
}

/// Tests that ran in an ignored directory or another worktree say nothing about this repo's files.
fn is_saved_dir(repo: &LockedRepo<'_>, dir: &Path) -> Result<bool> {
    match RelPath::below(&repo.root, dir) {
        Some(path) if dir.is_dir() => Ok(repo.why(&path)?.protected),
        _ => Ok(false),
    }
}
