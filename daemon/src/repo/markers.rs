//! Notices the reports that test runs leave on disk.

use std::collections::HashMap;
use std::io::Read;
use std::time::Instant;

use chrono::{DateTime, Utc};
use ckpt_api::{Evidence, Kind, Result, TestResult};

use super::moment::Moment;
use super::test_runs::Filed;
use super::{Depth, Label, Work};
use crate::capture::Capture;
use crate::disk::{Folder, Stat};
use crate::model::RelPath;
use crate::reports::{self, Found, Run, Start, Written};

const MAX_REPORT_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub(super) struct Desk {
    /// The reports as last seen. Those that were there before anyone watched are never read.
    seen: Option<HashMap<RelPath, Stat>>,
    /// The latest run that is known only by its reports. More of them may follow.
    run: Option<Reported>,
}

struct Reported {
    run: Run,
    /// None if files changed while it ran.
    tested: Option<Moment>,
    /// When the last report came, until the run is filed.
    waiting_since: Option<Instant>,
    filed: Option<Filed>,
}

impl Desk {
    /// Takes the reports that are there now for old news.
    pub fn overlook(&mut self, capture: &Capture) {
        self.seen = Some(capture.reports.iter().cloned().collect());
    }

    /// The run that is waiting earns no label.
    pub fn drop_tested(&mut self) {
        self.run.iter_mut().for_each(|reported| reported.tested = None);
    }

    pub fn has_looked(&self) -> bool {
        self.seen.is_some()
    }

    pub fn waiting_since(&self) -> Option<Instant> {
        self.run.as_ref()?.waiting_since
    }
}

impl Work<'_> {
    /// Takes in the reports that the last capture found new. The tree is saved at once, and
    /// the run is filed when it has been quiet for a while.
    pub(super) fn notice_reports(&mut self) -> Result<()> {
        let found = self.read_new_reports()?;
        // A label would put a state from the middle of a bisect's range at the end of history.
        if found.is_empty() || self.repo.is_bisecting_in_place() {
            return Ok(());
        }
        let moment = self.moment(Label::new(Kind::Auto, "marker"), Depth::Quick)?;
        let untouched =
            |run: &Run| run.started().is_some_and(|started| moment.last_edit <= started);
        let goes_on = |earlier: &mut Reported| {
            // After an edit, only a report that was under way, or a sibling of the earlier ones, is of the same run.
            let spans_the_edit = found.iter().any(|found| {
                found.started.is_none_or(|at| at < moment.last_edit)
                    || earlier.run.has_sibling_of(found)
            });
            earlier.run.goes_on_with(&found) && (untouched(&earlier.run) || spans_the_edit)
        };
        let earlier = self.state.desk.run.take_if(goes_on);
        self.file_reported()?;
        let mut reported = earlier.unwrap_or(Reported {
            run: Run::default(),
            tested: Some(moment.clone()),
            waiting_since: None,
            filed: None,
        });
        reported.run.add(found);
        reported.tested.take_if(|_| !untouched(&reported.run));
        reported.waiting_since = Some(Instant::now());
        self.state.desk.run = Some(reported);
        Ok(())
    }

    /// Files the run that is waiting, if there is one.
    pub(super) fn file_reported(&mut self) -> Result<()> {
        let Some(mut reported) =
            self.state.desk.run.take_if(|reported| reported.waiting_since.is_some())
        else {
            return Ok(());
        };
        reported.waiting_since = None;
        if reported.run.has_verdict() {
            let mut result =
                reported.run.describe(TestResult::new(Evidence::Marker, !reported.run.failed()));
            // A label that was given already covers only the part that ran before the edit.
            result.partial = reported.tested.is_none() && reported.filed.is_some();
            let first = result.reports.first().map(|path| path.path.clone()).unwrap_or_default();
            let label = Label::new(Kind::TestsPassing, "marker").described(first);
            reported.filed = Some(
                self.file_run(reported.tested.as_ref(), result, label, reported.filed.take())?.2,
            );
        }
        self.state.desk.run = Some(reported);
        Ok(())
    }

    /// Hands the reports written since a moment to the run that began then, so that one run counts once.
    pub(super) fn claim_reports(&mut self, since: &Moment) -> Result<Run> {
        self.notice_reports()?;
        let is_its_own = |reported: &mut Reported| {
            reported.filed.is_none() && reported.run.ended() >= since.wall_time
        };
        Ok(self
            .state
            .desk
            .run
            .take_if(is_its_own)
            .map(|reported| reported.run)
            .filter(Run::is_fresh)
            .unwrap_or_default())
    }

    fn read_new_reports(&mut self) -> Result<Vec<Found>> {
        let Some(capture) = self.state.sight.live.clone() else { return Ok(Vec::new()) };
        let seen = self.state.desk.seen.take();
        self.state.desk.overlook(&capture);
        let is_new = |(path, stat): &&(RelPath, Stat)| {
            seen.as_ref()
                .is_some_and(|seen| !seen.get(path).is_some_and(|old| is_same_report(old, stat)))
        };
        let new: Vec<_> = capture.reports.iter().filter(is_new).collect();
        let Some(root) = (!new.is_empty()).then(|| self.open_root()).transpose()?.flatten() else {
            return Ok(Vec::new());
        };
        Ok(new
            .into_iter()
            .filter_map(|(path, stat)| self.read_report(&capture, &root, path, stat))
            .collect())
    }

    fn read_report(
        &self,
        capture: &Capture,
        root: &Folder,
        path: &RelPath,
        stat: &Stat,
    ) -> Option<Found> {
        if stat.size > MAX_REPORT_BYTES {
            tracing::warn!("the test report {path} is over 64 MiB, and is not read");
            return None;
        }
        let folder = root.descend(&path.parent()).ok()??;
        let file = folder.open_file(path.name()).ok()??;
        let mut bytes = Vec::new();
        (&file).take(MAX_REPORT_BYTES).read_to_end(&mut bytes).ok()?;
        let report = reports::parse(path.name(), &bytes)?;
        // If it has changed since the capture, the next capture brings it up again.
        if Stat::of(&file).ok()? != *stat || capture.is_as_checked_out(path, &bytes) {
            return None;
        }
        let born = |file: &std::fs::File| {
            file.metadata().and_then(|found| found.created()).ok().map(DateTime::<Utc>::from)
        };
        let written = Written {
            modified: DateTime::from_timestamp_nanos(stat.mtime_ns),
            arrived: DateTime::from_timestamp_nanos(stat.ctime_ns),
            opened: self.repo.inbox.report_opened(path),
            created: born(&file),
            directory_made: born(&folder.0.into()),
        };
        // Our own marker was renamed, and a copy of it that git or an archive writes was not.
        let began = self.repo.inbox.report_opened(&path.parent().join(reports::STARTED));
        let was_renamed = written.arrived > written.modified
            || began.is_some_and(|began| (written.modified - began).num_milliseconds().abs() < 100);
        (report.start != Start::AtItsMtime || report.failed || was_renamed)
            .then(|| Found::new(path.clone(), report, written))
    }
}

/// A `chmod` or a new link changes a report's ctime, and is no run.
fn is_same_report(old: &Stat, new: &Stat) -> bool {
    (old.inode, old.size, old.mtime_ns) == (new.inode, new.size, new.mtime_ns)
}
