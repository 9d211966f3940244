//! Finishes a run whose exit status is known.

use ckpt_api::TestResult;
use ckpt_core::history::Label;

use super::record::{RecordedRun, record_run};
use super::report_tracker::claim_reports;
use super::reports::{MAX_NAMES, Run};
use crate::error::Result;
use crate::repos::{CapturedState, LockedRepo};

pub struct FinishedRun<'a> {
    pub before: &'a CapturedState,
    pub after: &'a CapturedState,
    /// Whether the tests are known to have begun on the files of `before`.
    pub tested_before: bool,
    pub result: TestResult,
}

/// Adds what the run's reports say, and records it.
pub fn conclude(
    repo: &mut LockedRepo<'_>,
    run: FinishedRun<'_>,
    label: Label,
) -> Result<RecordedRun> {
    // If it is unknown what passed, the reports stay unclaimed, since they may show it.
    let (reports, earlier) = if run.tested_before || !run.result.passed {
        claim_reports(repo, run.before)?
    } else {
        (Run::default(), None)
    };
    let observed = repo.observed_paths();
    let mut edited = run.before.changes_to(repo.store, run.after)?;
    edited.retain(|change| change.touches_file() && !observed.is_byproduct(&change.path));
    edited.truncate(MAX_NAMES);
    let result = TestResult {
        // A script can exit with 0 although its report shows a failure.
        passed: run.result.passed && !reports.failed(),
        partial: run.result.partial || reports.ran_no_test(),
        changed_during_run: edited.iter().map(|change| change.path.to_wire()).collect(),
        ..reports.describe(run.result)
    };
    record_run(repo, run.tested_before.then_some(run.before), result, label, earlier)
}
