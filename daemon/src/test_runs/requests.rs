//! The two requests of `ckptctl run`: before its command, and after it.

use std::sync::Arc;

use ckpt_api::shell::TestCommand;
use ckpt_api::{
    Checkpoint, Evidence, Kind, RunFinish, RunReply, RunStart, TestResult, is_alive, redact, text,
};
use ckpt_core::history::Label;
use ckpt_core::model::{CheckpointId, Origin};
use ckpt_core::store::GcGuard;
use ckpt_core::working_copy::Depth;

use super::coverage;
use super::exit_status::{FinishedRun, conclude};
use super::open_runs::OpenRuns;
use crate::error::Result;
use crate::repos::paths::follow_links;
use crate::repos::{CapturedState, Daemon, LockedRepo, WatchCause};
use crate::wire::ToWire;

const MAX_COMMAND: usize = 2000;

pub fn start(daemon: &Arc<Daemon>, request: RunStart) -> Result<Checkpoint> {
    let repo = daemon.start_watching(&request.place, WatchCause::Event)?.repo;
    let mut locked = repo.lock(daemon)?;
    let depth = if request.verify { Depth::Walk } else { Depth::Changes };
    let state = CapturedState::capture(&mut locked, Label::auto(Origin::Run), depth)?;
    let checkpoint = state.record().to_wire(repo.to_wire());
    let OpenRuns(runs) = locked.state();
    runs.retain(|&pid, _| is_alive(pid));
    runs.insert(request.pid, state);
    Ok(checkpoint)
}

pub fn finish(daemon: &Arc<Daemon>, request: RunFinish) -> Result<RunReply> {
    let repo = daemon.repo(&request.place)?;
    let mut locked = repo.lock(daemon)?;
    let guard = daemon.store.gc_guard();
    let before = take_start(&mut locked, &guard, &request)?;
    let command = redact::head(&text::shell_line(&request.command), MAX_COMMAND);
    let test =
        TestCommand::of_words(&request.command, &request.env, &locked.settings.config.triggers);
    // A request that names its repo by id has no directory.
    let dir = request.place.absolute_path().unwrap_or_else(|_| repo.root());
    let dir = follow_links(&dir.join(&test.dir));
    let label = Label {
        session: request.session,
        env: request.env,
        command: Some(command.clone()),
        ..Label::new(Kind::Auto, Origin::Run).described(&command)
    };
    let after = CapturedState::capture(&mut locked, label.clone(), Depth::Changes)?;
    let result = TestResult {
        command: Some(command),
        exit_code: request.exit_code,
        partial: coverage::is_partial(&locked, &test, &dir),
        ..TestResult::new(Evidence::Run, request.exit_code == Some(0))
    };
    if result.passed
        && let Some(reason) = coverage::why_failures_are_ignored(&locked, &test, &dir)
    {
        return Ok(RunReply {
            test: TestResult { passed: false, ..result },
            checkpoint: before.map(|before| before.record().to_wire(repo.to_wire())),
            inconclusive: Some(reason),
        });
    }
    let run = FinishedRun {
        before: before.as_ref().unwrap_or(&after),
        after: &after,
        tested_before: before.is_some(),
        result,
    };
    let kind = if request.verify { Kind::Verified } else { Kind::TestsPassing };
    let recorded = conclude(&mut locked, run, Label { kind, ..label })?;
    let checkpoint = recorded.checkpoint.map(|record| record.to_wire(repo.to_wire()));
    Ok(RunReply { test: recorded.result, checkpoint, inconclusive: None })
}

/// The state that a run began in, if that is still known.
fn take_start(
    repo: &mut LockedRepo<'_>,
    guard: &GcGuard<'_>,
    request: &RunFinish,
) -> Result<Option<CapturedState>> {
    if let Some(state) = repo.state::<OpenRuns>().0.remove(&request.pid)
        && state.record().id.0 == request.checkpoint
    {
        return Ok(Some(state));
    }
    // After a restart of the daemon, only the checkpoint is left.
    let record = guard.checkpoint(&CheckpointId(request.checkpoint.clone()))?;
    let own = record.filter(|record| record.repo == *repo.id);
    Ok(own.map(|record| CapturedState::of_checkpoint(repo, guard, record)))
}
