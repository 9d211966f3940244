//! Works out when a report's tests ran, and combines the reports of one run.

use std::collections::BTreeMap;

use chrono::{DateTime, Local, TimeDelta, Utc};
use ckpt_api::TestResult;
use ckpt_core::model::RelPath;

use super::report::{MAX_NAMES, Report, Start};

/// A report that appears this long after its run ended was copied, checked out or cached.
const STALE_AFTER: TimeDelta = TimeDelta::minutes(5);
/// The longest pause between two reports of one run.
const MAX_PAUSE: TimeDelta = TimeDelta::seconds(30);
/// Opening and writing a report in one go takes less than this.
const WRITE_TIME: TimeDelta = TimeDelta::milliseconds(50);

/// The times of a report's file.
#[derive(Clone, Copy, Debug, Default)]
pub struct FileTimes {
    pub modified: DateTime<Utc>,
    /// Its ctime: when it was last written or moved.
    pub arrived: DateTime<Utc>,
    /// When it was last opened for writing, if an event said so.
    pub opened: Option<DateTime<Utc>>,
    pub created: Option<DateTime<Utc>>,
    pub directory_made: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug)]
pub struct DatedReport {
    pub path: RelPath,
    pub report: Report,
    /// None if neither the report nor its file shows that.
    pub started: Option<DateTime<Utc>>,
    pub ended: DateTime<Utc>,
    pub stale: bool,
}

impl DatedReport {
    pub fn new(path: RelPath, report: Report, times: FileTimes) -> Self {
        // A start after the file was written comes from a wrong clock, or from another zone.
        let is_possible = |time: &DateTime<Utc>| *time <= times.modified + TimeDelta::seconds(2);
        let claimed = match report.start {
            Start::At(time) => Some(time).filter(is_possible),
            Start::Zoneless(time) => {
                let local = time.and_local_timezone(Local).earliest().map(|time| time.to_utc());
                local.into_iter().chain([time.and_utc()]).filter(is_possible).max()
            }
            _ => None,
        };
        // An event from before the file was made was about an earlier file of that name.
        let is_of_this_file = |opened| times.created.is_none_or(|made| made - opened < WRITE_TIME);
        let opened = times.opened.filter(|&opened| is_of_this_file(opened));
        // vitest opens its report as it starts, and its times count only the tests themselves.
        let held_open = opened.filter(|&opened| times.modified - opened > WRITE_TIME);
        let by_duration =
            held_open.unwrap_or(times.modified).min(times.modified - report.duration());
        let started = match (report.start, claimed) {
            (Start::FileMtime, _) => Some(times.modified),
            (Start::DirectoryCreation, _) => times.directory_made,
            (_, Some(claimed)) => Some(claimed.min(by_duration)),
            _ if report.seconds > 0.0 => Some(by_duration),
            _ => opened.or(times.created),
        };
        let claimed_end = claimed
            .map_or(times.modified, |claimed| times.modified.min(claimed + report.duration()));
        let stale = report.start != Start::FileMtime && times.arrived - claimed_end > STALE_AFTER;
        Self { path, report, started, ended: times.arrived, stale }
    }
}

/// The reports of one run.
#[derive(Clone, Debug, Default)]
pub struct Run(BTreeMap<RelPath, DatedReport>);

impl Run {
    pub fn add(&mut self, reports: Vec<DatedReport>) {
        self.0.extend(reports.into_iter().map(|dated| (dated.path.clone(), dated)));
    }

    /// Whether these reports belong to this run. A file that is written again starts the next.
    pub fn is_continued_by(&self, reports: &[DatedReport]) -> bool {
        let ended = self.ended();
        reports.iter().all(|dated| !self.0.contains_key(&dated.path))
            && reports.iter().any(|dated| dated.started.unwrap_or(dated.ended) <= ended + MAX_PAUSE)
    }

    /// Whether it has a report in the same directory, from a runner that writes one for each class.
    pub fn has_sibling_of(&self, dated: &DatedReport) -> bool {
        dated.path.name().starts_with(b"TEST-")
            && self.0.keys().any(|path| path.parent() == dated.path.parent())
    }

    pub fn ended(&self) -> DateTime<Utc> {
        self.0.values().map(|dated| dated.ended).max().unwrap_or_default()
    }

    pub fn first_report_at(&self) -> DateTime<Utc> {
        self.0.values().map(|dated| dated.ended).min().unwrap_or_default()
    }

    pub fn started(&self) -> Option<DateTime<Utc>> {
        self.0.values().map(|dated| dated.started).min().flatten()
    }

    /// Some runners write all their files at the very end, so one fresh report shows that all are fresh.
    pub fn is_fresh(&self) -> bool {
        self.0.values().any(|dated| !dated.stale)
    }

    pub fn failed(&self) -> bool {
        self.0.values().any(|dated| dated.report.failed)
    }

    /// False for a stale run, and for one that executed no test, which neither passed nor failed.
    pub fn has_verdict(&self) -> bool {
        self.is_fresh() && (self.failed() || self.tests() != Some(0))
    }

    /// Only ckpt's own marker does. A runner's report looks the same after a filtered run, a crash
    /// or a module that did not compile, so it cannot show that the whole suite passed.
    pub fn shows_exit_status(&self) -> bool {
        self.0.values().any(|dated| dated.report.start == Start::FileMtime)
    }

    pub fn ran_no_test(&self) -> bool {
        !self.0.is_empty() && self.tests() == Some(0)
    }

    fn tests(&self) -> Option<u64> {
        self.0.values().map(|dated| dated.report.tests).sum()
    }

    /// Adds the reports' paths, test count and failing tests to a result.
    pub fn describe(&self, result: TestResult) -> TestResult {
        let failing = self.0.values().flat_map(|dated| dated.report.failing.clone());
        TestResult {
            tests: self.tests().filter(|_| !self.0.is_empty()),
            failing: failing.take(MAX_NAMES).collect(),
            reports: self.0.keys().take(MAX_NAMES).map(RelPath::to_wire).collect(),
            ..result
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_starts_at_the_earliest_time_that_its_report_gives() {
        let at = |seconds| DateTime::UNIX_EPOCH + TimeDelta::seconds(seconds);
        let times = FileTimes {
            modified: at(1000),
            arrived: at(1000),
            opened: Some(at(999)),
            created: None,
            directory_made: Some(at(900)),
        };
        let date = |start, seconds| {
            let report = Report { start, seconds, ..Report::default() };
            let dated = DatedReport::new(RelPath::root(), report, times);
            (dated.started.unwrap().timestamp(), dated.stale)
        };
        assert_eq!(date(Start::At(at(990)), 5.0), (990, false));
        assert_eq!(
            date(Start::At(at(1000)), 20.0),
            (980, false),
            "vitest stamps the time of writing"
        );
        assert_eq!(date(Start::At(at(5000)), 20.0), (980, false));
        assert_eq!(date(Start::At(at(100)), 5.0), (100, true));
        assert_eq!(date(Start::At(at(100)), 890.0), (100, false));
        assert_eq!(date(Start::At(at(1000)), 0.1), (999, false), "and held its report open");
        assert_eq!(date(Start::Unknown, 0.0), (999, false));
        assert_eq!(date(Start::DirectoryCreation, 0.0), (900, false));
        let copied = FileTimes { arrived: at(9000), ..times };
        assert!(DatedReport::new(RelPath::root(), Report::default(), copied).stale);
    }
}
