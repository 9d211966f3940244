//! Records test runs, and labels the tree that was tested.

use std::time::Duration;

use ckpt_api::{Evidence, Kind, Result, RunFinish, StreamEvent, TestResult, TestRun};

use super::moment::Moment;
use super::{Depth, Label, Work};
use crate::model::{CheckpointId, Record};
use crate::reports::{MAX_NAMES, Run, is_byproduct};
use crate::{clock, redact, shell};

/// How far back to look for the last whole run of a suite.
const RUNS_COMPARED: u32 = 50;

/// A run as it stands in the store, for the case that more of it turns up.
pub(super) struct Filed {
    number: i64,
    /// The checkpoint that this run labelled, unless an earlier run had.
    label: Option<Record>,
}

impl Work<'_> {
    pub fn start_run(&mut self, pid: u32, verify: bool) -> Result<Record> {
        let moment = self.moment(
            Label::new(Kind::Auto, "run"),
            if verify { Depth::Walk } else { Depth::Changes },
        )?;
        self.state.runs.retain(|&pid, _| ckpt_api::is_alive(pid));
        let record = moment.record.clone();
        self.state.runs.insert(pid, moment);
        Ok(record)
    }

    pub fn finish_run(&mut self, request: RunFinish) -> Result<(TestResult, Option<Record>)> {
        let _hold = self.daemon.store.hold();
        let started = self
            .state
            .runs
            .remove(&request.pid)
            .filter(|moment| moment.record.id.0 == request.checkpoint);
        // After a restart of the daemon, the checkpoint is all that is left of the start.
        let stored = || {
            let record = self.daemon.store.checkpoint(&CheckpointId(request.checkpoint.clone()))?;
            Ok(record
                .filter(|record| record.repo == self.repo.id)
                .map(|record| self.moment_of(record)))
        };
        let before =
            started.map_or_else(stored, |moment| Ok::<_, ckpt_api::Error>(Some(moment)))?;
        let command = redact::head(&ckpt_api::text::shell_line(&request.command), 2000);
        let label = Label {
            session: request.session,
            env: request.env,
            command: Some(command.clone()),
            ..Label::new(Kind::Auto, "run")
        };
        let label = label.described(&command);
        let after = self.moment(label.clone(), Depth::Changes)?;
        let result = TestResult {
            command: Some(command),
            exit_code: request.exit_code,
            partial: shell::is_partial(&request.command, &self.settings.config.triggers),
            ..TestResult::new(Evidence::Run, request.exit_code == Some(0))
        };
        let kind = if request.verify { Kind::Verified } else { Kind::TestsPassing };
        self.conclude_run(
            before.as_ref().unwrap_or(&after),
            &after,
            before.as_ref(),
            result,
            Label { kind, ..label },
        )
    }

    /// How long reports wait for more of their run, or for its exit status. None while `ckptctl run`
    /// lives. An agent's call may have been denied, and then no status ever comes.
    pub(super) fn patience_with_reports(&self) -> Option<Duration> {
        let agent_tests = self
            .state
            .sessions
            .0
            .values()
            .flat_map(|open| &open.calls)
            .any(|call| call.test.is_some());
        let patience = if agent_tests {
            Duration::from_secs(5)
        } else {
            self.settings.config.triggers.settle.min(Duration::from_secs(2))
        };
        (!self.state.runs.keys().any(|&pid| ckpt_api::is_alive(pid))).then_some(patience)
    }

    /// Finishes a run whose exit status is known, adding what its reports say.
    pub(super) fn conclude_run(
        &mut self,
        before: &Moment,
        after: &Moment,
        tested: Option<&Moment>,
        result: TestResult,
        label: Label,
    ) -> Result<(TestResult, Option<Record>)> {
        // Where the tree is not known from the outside, the reports may still tell it by themselves.
        let reports = if tested.is_some() { self.claim_reports(before)? } else { Run::default() };
        let (changes, policy) =
            (self.changes_between(before, after)?, self.state.sight.policy.clone());
        let edited = changes
            .iter()
            .filter(|change| change.touches_file() && !is_byproduct(&policy.markers, &change.path));
        let result = TestResult {
            // A script can swallow a failure that its report owns up to.
            passed: result.passed && !reports.failed(),
            changed_during_run: edited
                .take(MAX_NAMES)
                .map(|change| change.path.to_wire())
                .collect(),
            ..reports.describe(result)
        };
        let (result, record, _) = self.file_run(tested, result, label, None)?;
        Ok((result, record))
    }

    /// Stores a run, or corrects the one filed `earlier`. Returns a checkpoint of the tested tree too.
    pub(super) fn file_run(
        &mut self,
        tested: Option<&Moment>,
        mut result: TestResult,
        label: Label,
        earlier: Option<Filed>,
    ) -> Result<(TestResult, Option<Record>, Filed)> {
        let (store, session) = (&self.daemon.store, label.session.clone());
        let (number, mut own_label) =
            earlier.map_or((None, None), |filed| (Some(filed.number), filed.label));
        let others = store
            .test_runs(&self.repo.id, RUNS_COMPARED)?
            .into_iter()
            .filter(|(other, _)| Some(*other) != number);
        result.partial |= is_smaller_than_usual(&result, others.map(|(_, run)| run.result));

        let record = match (tested, &mut own_label) {
            (_, Some(labelled)) => {
                store.set_test(labelled, &result).map(|()| Some(labelled.clone()))?
            }
            (Some(moment), None) if result.passed => {
                let recorded =
                    self.name_moment(moment, Label { test: Some(result.clone()), ..label })?;
                own_label = (!recorded.duplicate).then(|| recorded.record.clone());
                Some(recorded.record)
            }
            (Some(moment), None) => {
                let mut record = moment.record.clone();
                // An earlier run's label stands: that run did pass.
                if !matches!(record.kind, Kind::TestsPassing | Kind::Verified) {
                    store.set_test(&mut record, &result)?;
                }
                Some(record)
            }
            (None, None) => None,
        };
        if let Some(record) = &record {
            self.daemon.publish(|| StreamEvent::Updated {
                checkpoint: Box::new(record.to_wire(self.repo.to_wire())),
            });
        }
        let run = TestRun {
            at: clock::now(),
            session,
            tree: record.as_ref().map(|record| record.snapshot.tree.to_string()),
            checkpoint: record.as_ref().map(|record| record.id.0.clone()),
            result,
        };
        let number = store.put_test_run(&self.repo.id, number, &run)?;
        Ok((
            run.result,
            record,
            Filed { number, label: own_label.filter(|record| record.kind != Kind::Auto) },
        ))
    }
}

/// Whether a run has fewer tests than the last whole one that reported to the same place.
fn is_smaller_than_usual(
    result: &TestResult,
    newest_first: impl Iterator<Item = TestResult>,
) -> bool {
    let suite = |result: &TestResult| {
        let first = std::path::Path::new(&result.reports.first()?.path);
        Some((first.parent()?.to_owned(), first.extension().map(ToOwned::to_owned)))
    };
    let mut usual = 0;
    // A red run may have stopped early, so the search goes on to the last green one.
    for other in newest_first.filter(|other| !other.partial && suite(other) == suite(result)) {
        usual = usual.max(other.tests.unwrap_or(0));
        if other.passed {
            break;
        }
    }
    result.tests.is_some_and(|tests| tests < usual)
}
