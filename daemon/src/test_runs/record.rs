//! Stores a run, and labels the files that it tested.

use ckpt_api::{Kind, StreamEvent, TestResult, TestRun};
use ckpt_core::clock;
use ckpt_core::history::Label;
use ckpt_core::model::Record;

use crate::error::Result;
use crate::repos::{CapturedState, LockedRepo};
use crate::wire::ToWire;

/// How far back to look for the last whole run of a suite.
const RUNS_COMPARED: u32 = 50;

pub struct RecordedRun {
    pub result: TestResult,
    /// A checkpoint of the tested files, if it is known what they were.
    pub checkpoint: Option<Record>,
    /// The run's row in the store.
    number: i64,
    /// The checkpoint that this run added, which a correction of the run must update.
    added: Option<Record>,
}

/// Stores a run, or corrects the one that was recorded `earlier`.
pub fn record_run(
    repo: &mut LockedRepo<'_>,
    tested: Option<&CapturedState>,
    mut result: TestResult,
    label: Label,
    earlier: Option<RecordedRun>,
) -> Result<RecordedRun> {
    let store = repo.store;
    let session = label.session.clone();
    let number = earlier.as_ref().map(|run| run.number);
    let mut added = earlier.and_then(|run| run.added);
    let mut others = store.test_runs(repo.id, RUNS_COMPARED)?;
    others.retain(|(other, _)| Some(*other) != number);
    result.partial |= is_smaller_than_usual(&result, others.into_iter().map(|(_, run)| run.result));

    let checkpoint = match (tested, &mut added) {
        (_, Some(record)) => {
            store.set_test(record, &result)?;
            Some(record.clone())
        }
        (Some(state), None) if result.passed => {
            let committed = state.commit(repo, Label { test: Some(result.clone()), ..label })?;
            added = (!committed.duplicate).then(|| committed.record.clone());
            Some(committed.record)
        }
        (Some(state), None) => {
            let mut record = state.record().clone();
            // An earlier run's label stays, because that run did pass.
            if !matches!(record.kind, Kind::TestsPassing | Kind::Verified) {
                store.set_test(&mut record, &result)?;
            }
            Some(record)
        }
        (None, None) => None,
    };
    if let Some(record) = &checkpoint {
        repo.publish(StreamEvent::Updated {
            checkpoint: Box::new(record.to_wire(repo.repo.to_wire())),
        });
    }
    let run = TestRun {
        at: clock::now(),
        session,
        tree: checkpoint.as_ref().map(|record| record.snapshot.tree.to_string()),
        checkpoint: checkpoint.as_ref().map(|record| record.id.0.clone()),
        result,
    };
    let number = store.put_test_run(repo.id, number, &run)?;
    repo.publish(StreamEvent::TestRun { passed: run.result.passed });
    Ok(RecordedRun { result: run.result, checkpoint, number, added })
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
    // A failed run may have stopped early, so the search goes on to the last one that passed.
    for other in newest_first.filter(|other| !other.partial && suite(other) == suite(result)) {
        usual = usual.max(other.tests.unwrap_or(0));
        if other.passed {
            break;
        }
    }
    result.tests.is_some_and(|tests| tests < usual)
}
