//! Notices the reports that test runs leave on disk, and groups them into runs.

use std::io::Read;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use ckpt_api::{Evidence, Kind, TestResult};
use ckpt_core::fs::{DirHandle, Stat};
use ckpt_core::history::Label;
use ckpt_core::model::{Origin, RelPath};
use ckpt_core::working_copy::Depth;

use super::open_runs::OpenRuns;
use super::record::{RecordedRun, record_run};
use super::reports::{self, DatedReport, FileTimes, Run, Start};
use crate::error::Result;
use crate::repos::reservations::work_tree_holder;
use crate::repos::{CapturedState, LockedRepo};

const MAX_REPORT_BYTES: u64 = 64 << 20;
/// Reports are read after this short a pause, while the files are still those that were tested.
const READ_AFTER_QUIET: Duration = Duration::from_millis(100);
const READ_AT_THE_LATEST: Duration = Duration::from_secs(2);
const MAX_WAIT_FOR_MORE_REPORTS: Duration = Duration::from_secs(2);
/// An agent's call may have been denied, and then its exit status never comes.
const WAIT_FOR_STATUS: Duration = Duration::from_secs(5);
/// A command that fails later than this after the last report, such as an editor, did not write it.
const MAX_TIME_TO_EXIT: TimeDelta = TimeDelta::minutes(5);

#[derive(Default)]
struct ReportTracker {
    /// The latest run that is known only by its reports. More of them may follow.
    latest: Option<ReportedRun>,
}

struct ReportedRun {
    run: Run,
    /// None if files changed while it ran.
    tested: Option<CapturedState>,
    /// When its last report came. None once that report has been recorded.
    waiting_since: Option<Instant>,
    recorded: Option<RecordedRun>,
}

fn latest_run<'a>(repo: &'a mut LockedRepo<'_>) -> &'a mut Option<ReportedRun> {
    &mut repo.state::<ReportTracker>().latest
}

/// When the reports that the watcher has seen should be read.
pub fn read_time(repo: &LockedRepo<'_>) -> Option<Instant> {
    let writes = repo.repo.event_queue.observed_activity()?;
    Some((writes.last + READ_AFTER_QUIET).min(writes.first + READ_AT_THE_LATEST))
}

/// When the waiting run should be recorded. While a `ckptctl run` is alive, which will claim the
/// reports, the answer is `next_check`.
pub fn record_time(
    repo: &LockedRepo<'_>,
    expects_status: bool,
    next_check: Instant,
) -> Option<Instant> {
    let since = repo.existing_state::<ReportTracker>()?.latest.as_ref()?.waiting_since?;
    Some(if repo.existing_state().is_some_and(OpenRuns::any_is_alive) {
        next_check
    } else if expects_status {
        since + WAIT_FOR_STATUS
    } else {
        since + repo.settings.config.triggers.settle.min(MAX_WAIT_FOR_MORE_REPORTS)
    })
}

/// Reads the reports that are new in the last capture. The files are saved at once, and the run
/// is recorded when no more reports have come for a while.
pub fn read_new_reports(repo: &mut LockedRepo<'_>) -> Result<()> {
    let new = repo.working_copy_mut().take_new_observed();
    if new.is_empty() {
        return Ok(());
    }
    let Some(root) = repo.open_root()? else { return Ok(()) };
    let found: Vec<DatedReport> =
        new.iter().filter_map(|(path, stat)| read_report(repo, &root, path, stat)).collect();
    // A reserved work tree holds an old state, which a label would put at the end of the history.
    if found.is_empty() || work_tree_holder(repo.repo).is_some() {
        return Ok(());
    }
    let state = CapturedState::capture(repo, Label::auto(Origin::TestReport), Depth::Quick)?;
    let last_edit = state.last_edit;
    let earlier = latest_run(repo).take_if(|earlier| is_same_run(&earlier.run, &found, last_edit));
    record_reported_run(repo)?;
    let mut reported = earlier.unwrap_or(ReportedRun {
        run: Run::default(),
        tested: Some(state),
        waiting_since: None,
        recorded: None,
    });
    reported.run.add(found);
    if !began_after(&reported.run, last_edit) {
        reported.tested = None;
    }
    reported.waiting_since = Some(Instant::now());
    *latest_run(repo) = Some(reported);
    Ok(())
}

fn began_after(run: &Run, last_edit: DateTime<Utc>) -> bool {
    run.started().is_some_and(|started| last_edit <= started)
}

fn is_same_run(earlier: &Run, found: &[DatedReport], last_edit: DateTime<Utc>) -> bool {
    // After an edit, a report belongs to the earlier run only if it was begun before the edit, or
    // lies beside that run's reports.
    let spans_the_edit = found.iter().any(|found| {
        found.started.is_none_or(|started| started < last_edit) || earlier.has_sibling_of(found)
    });
    earlier.is_continued_by(found) && (began_after(earlier, last_edit) || spans_the_edit)
}

/// Records the run that is waiting, if there is one.
pub fn record_reported_run(repo: &mut LockedRepo<'_>) -> Result<()> {
    let Some(mut reported) = latest_run(repo).take_if(|run| run.waiting_since.is_some()) else {
        return Ok(());
    };
    reported.waiting_since = None;
    if reported.run.has_verdict() {
        let passed = !reported.run.failed();
        let mut result = reported.run.describe(TestResult::new(Evidence::Marker, passed));
        // A label that was given already covers only the part that ran before the edit.
        let was_split = reported.tested.is_none() && reported.recorded.is_some();
        result.partial = was_split || !reported.run.shows_exit_status();
        let first = result.reports.first().map(|path| path.path.clone()).unwrap_or_default();
        let label = Label::new(Kind::TestsPassing, Origin::TestReport).described(first);
        let earlier = reported.recorded.take();
        reported.recorded =
            Some(record_run(repo, reported.tested.as_ref(), result, label, earlier)?);
    }
    *latest_run(repo) = Some(reported);
    Ok(())
}

/// Whether a run that began after `start` has just left reports.
pub fn has_reports_since(repo: &mut LockedRepo<'_>, start: &CapturedState) -> Result<bool> {
    read_new_reports(repo)?;
    Ok(latest_run(repo).as_ref().is_some_and(|reported| {
        is_run_of(&reported.run, start) && Utc::now() - reported.run.ended() < MAX_TIME_TO_EXIT
    }))
}

/// Takes the reports written since `start` for the run that began then, so that it counts only once.
/// If they have been recorded as a run already, that is returned too, to be corrected.
pub fn claim_reports(
    repo: &mut LockedRepo<'_>,
    start: &CapturedState,
) -> Result<(Run, Option<RecordedRun>)> {
    read_new_reports(repo)?;
    let own = latest_run(repo).take_if(|reported| match reported.recorded {
        None => reported.run.ended() >= start.wall_time,
        Some(_) => is_run_of(&reported.run, start),
    });
    let fresh = own.filter(|reported| reported.run.is_fresh());
    Ok(fresh.map(|reported| (reported.run, reported.recorded)).unwrap_or_default())
}

fn is_run_of(run: &Run, start: &CapturedState) -> bool {
    // Some reports give their start in whole seconds.
    let earliest = start.wall_time - TimeDelta::seconds(1);
    run.first_report_at() >= start.wall_time && run.started().is_none_or(|at| at >= earliest)
}

/// The waiting run then earns no label.
pub fn forget_tested_state(repo: &mut LockedRepo<'_>) {
    if let Some(reported) = latest_run(repo) {
        reported.tested = None;
    }
}

/// None if the file is no report, or was not written by a test run.
fn read_report(
    repo: &LockedRepo<'_>,
    root: &DirHandle,
    path: &RelPath,
    stat: &Stat,
) -> Option<DatedReport> {
    if stat.size > MAX_REPORT_BYTES {
        tracing::warn!("the test report {path} is over 64 MiB, and is not read");
        return None;
    }
    let folder = root.descend(&path.parent()).ok()??;
    let file = folder.open_file(path.name()).ok()??;
    let mut bytes = Vec::new();
    (&file).take(MAX_REPORT_BYTES).read_to_end(&mut bytes).ok()?;
    let report = reports::parse(path.name(), &bytes)?;
    // If it has changed since the capture, the next capture reports it again.
    if Stat::of(&file).ok()? != *stat || repo.last_capture()?.is_as_checked_out(path, &bytes) {
        return None;
    }
    let creation_time = |file: &std::fs::File| {
        file.metadata().and_then(|found| found.created()).ok().map(DateTime::<Utc>::from)
    };
    let events = &repo.repo.event_queue;
    let written = FileTimes {
        modified: DateTime::from_timestamp_nanos(stat.mtime_ns),
        arrived: DateTime::from_timestamp_nanos(stat.ctime_ns),
        opened: events.observed_opened_at(path),
        created: creation_time(&file),
        directory_made: creation_time(&folder.0.into()),
    };
    // A real run renames ckpt's marker file. A copy that git or an archive writes was not renamed.
    let began = events.observed_opened_at(&path.parent().join(reports::STARTED));
    let was_renamed = written.arrived > written.modified
        || began.is_some_and(|began| (written.modified - began).num_milliseconds().abs() < 100);
    let is_from_a_run = report.start != Start::FileMtime || report.failed || was_renamed;
    is_from_a_run.then(|| DatedReport::new(path.clone(), report, written))
}
