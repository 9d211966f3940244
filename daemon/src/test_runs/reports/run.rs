//! Dates reports, and adds up those of one run.

use std::collections::BTreeMap;

use chrono::{DateTime, Local, TimeDelta, Utc};
use ckpt_api::TestResult;
use ckpt_core::model::RelPath;

use super::{MAX_NAMES, Report, Start};

/// A report that appears this long after its run ended was copied, checked out or cached.
const STALE_AFTER: TimeDelta = TimeDelta::minutes(5);
/// The longest pause between two reports of one run.
const PAUSE: TimeDelta = TimeDelta::seconds(30);

const HELD_OPEN: TimeDelta = TimeDelta::milliseconds(50);

/// What the file system says of a report.
#[derive(Clone, Copy, Debug, Default)]
pub struct Written {
    pub modified: DateTime<Utc>,
    /// Its ctime: when it came to be here as it is.
    pub arrived: DateTime<Utc>,
    /// When it was last opened for writing, if an event said so.
    pub opened: Option<DateTime<Utc>>,
    pub created: Option<DateTime<Utc>>,
    pub directory_made: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug)]
pub struct Found {
    pub path: RelPath,
    pub report: Report,
    /// None where nothing tells.
    pub started: Option<DateTime<Utc>>,
    pub ended: DateTime<Utc>,
    pub stale: bool,
}

impl Found {
    pub fn new(path: RelPath, report: Report, written: Written) -> Self {
        // A clock that is far ahead of the file's is wrong, or in another zone.
        let is_possible = |time: &DateTime<Utc>| *time <= written.modified + TimeDelta::seconds(2);
        let claimed = match report.start {
            Start::At(time) => Some(time).filter(is_possible),
            Start::Zoneless(time) => {
                let local = time.and_local_timezone(Local).earliest().map(|time| time.to_utc());
                local.into_iter().chain([time.and_utc()]).filter(is_possible).max()
            }
            _ => None,
        };
        // An event from before the file was made was its predecessor's.
        let opened = written
            .opened
            .filter(|&opened| written.created.is_none_or(|created| created - opened < HELD_OPEN));
        // vitest opens its report as it starts, and its times leave out all but the tests themselves.
        let held_open = opened.filter(|&opened| written.modified - opened > HELD_OPEN);
        let by_duration =
            held_open.unwrap_or(written.modified).min(written.modified - report.duration());
        let started = match (report.start, claimed) {
            (Start::AtItsMtime, _) => Some(written.modified),
            (Start::WithItsDirectory, _) => written.directory_made,
            (_, Some(claimed)) => Some(claimed.min(by_duration)),
            _ if report.seconds > 0.0 => Some(by_duration),
            _ => opened.or(written.created),
        };
        let claimed_end = claimed
            .map_or(written.modified, |claimed| written.modified.min(claimed + report.duration()));
        let stale =
            report.start != Start::AtItsMtime && written.arrived - claimed_end > STALE_AFTER;
        Self { path, report, started, ended: written.arrived, stale }
    }
}

/// The reports of one run.
#[derive(Clone, Debug, Default)]
pub struct Run(BTreeMap<RelPath, Found>);

impl Run {
    pub fn add(&mut self, found: Vec<Found>) {
        self.0.extend(found.into_iter().map(|found| (found.path.clone(), found)));
    }

    /// Whether these reports go on with this run. A file that is written again starts the next.
    pub fn goes_on_with(&self, found: &[Found]) -> bool {
        let ended = self.ended();
        found.iter().all(|found| !self.0.contains_key(&found.path))
            && found.iter().any(|found| found.started.unwrap_or(found.ended) <= ended + PAUSE)
    }

    /// Whether it has a report beside this one, from a runner that writes one for each class.
    pub fn has_sibling_of(&self, found: &Found) -> bool {
        found.path.name().starts_with(b"TEST-")
            && self.0.keys().any(|path| path.parent() == found.path.parent())
    }

    pub fn ended(&self) -> DateTime<Utc> {
        self.0.values().map(|found| found.ended).max().unwrap_or_default()
    }

    pub fn started(&self) -> Option<DateTime<Utc>> {
        self.0.values().map(|found| found.started).min().flatten()
    }

    /// Some runners write all their files at the very end, so one fresh report vouches for the rest.
    pub fn is_fresh(&self) -> bool {
        self.0.values().any(|found| !found.stale)
    }

    pub fn failed(&self) -> bool {
        self.0.values().any(|found| found.report.failed)
    }

    /// Whether it says anything: a run in which no test was executed neither passed nor failed.
    pub fn has_verdict(&self) -> bool {
        self.is_fresh() && (self.failed() || self.tests() != Some(0))
    }

    fn tests(&self) -> Option<u64> {
        self.0.values().map(|found| found.report.tests).sum()
    }

    /// Fills in what the reports know.
    pub fn describe(&self, result: TestResult) -> TestResult {
        TestResult {
            tests: self.tests().filter(|_| !self.0.is_empty()),
            failing: self
                .0
                .values()
                .flat_map(|found| found.report.failing.clone())
                .take(MAX_NAMES)
                .collect(),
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
        let written = Written {
            modified: at(1000),
            arrived: at(1000),
            opened: Some(at(999)),
            created: None,
            directory_made: Some(at(900)),
        };
        let date = |start, seconds| {
            let found = Found::new(
                RelPath::root(),
                Report { start, seconds, ..Report::default() },
                written,
            );
            (found.started.unwrap().timestamp(), found.stale)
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
        assert_eq!(date(Start::Unsaid, 0.0), (999, false));
        assert_eq!(date(Start::WithItsDirectory, 0.0), (900, false));
        assert!(
            Found::new(
                RelPath::root(),
                Report::default(),
                Written { arrived: at(9000), ..written }
            )
            .stale
        );
    }
}
