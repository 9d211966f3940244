//! What a report says, in any format.

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};

/// How many failing tests a result names.
pub const MAX_NAMES: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub failed: bool,
    pub failing: Vec<String>,
    /// How many tests were executed, if it counts them.
    pub tests: Option<u64>,
    pub start: Start,
    pub seconds: f64,
}

/// When the run began, according to its report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Unknown,
    At(DateTime<Utc>),
    /// Runners that give no zone mean UTC or local time.
    Zoneless(NaiveDateTime),
    /// Playwright recreates its output directory for each run.
    DirectoryCreation,
    /// ckpt's own marker file is made when the run starts.
    FileMtime,
}

impl Report {
    pub(super) fn add_failure(&mut self, name: &str) {
        self.failed = true;
        if self.failing.len() < MAX_NAMES {
            self.failing.push(ckpt_api::redact::head(name, 300));
        }
    }

    pub(super) fn count_test(&mut self) {
        *self.tests.get_or_insert(0) += 1;
    }

    pub(super) fn duration(&self) -> TimeDelta {
        TimeDelta::milliseconds((self.seconds.clamp(0.0, 1e7) * 1000.0) as i64)
    }
}
