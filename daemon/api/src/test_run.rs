//! Test runs.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use crate::{Checkpoint, Place, WirePath};

wire! {
    pub struct TestResult {
        pub command: Option<String>,
        pub passed: bool,
        pub evidence: Evidence,
        /// Whether only a part of the suite ran, or nothing shows that all of it did.
        pub partial: bool,
        pub exit_code: Option<i32>,
        /// How many tests ran, if a report gives the number.
        pub tests: Option<u64>,
        /// The names of the first 100 tests that failed.
        #[serde(default)]
        pub failing: Vec<String>,
        /// The first 100 report files.
        #[serde(default)]
        pub reports: Vec<WirePath>,
        /// The first 100 files that changed while it ran, other than its own reports and caches.
        #[serde(default)]
        pub changed_during_run: Vec<WirePath>,
    }

    /// How the result of a test run is known.
    #[derive(Copy)]
    #[serde(rename_all = "kebab-case")]
    pub enum Evidence {
        /// `ckptctl run` saw the exit status.
        Run,
        /// An agent reported the exit status.
        Hook,
        /// A report on disk.
        Marker,
        /// An event claimed the result.
        Asserted,
        /// A person's shell reported the exit status.
        Shell,
        #[serde(other)]
        Other,
    }

    pub struct TestRun {
        pub at: DateTime<Utc>,
        pub session: Option<String>,
        /// The tree that was tested, and a checkpoint of it. Each is null if it is not known.
        pub tree: Option<String>,
        pub checkpoint: Option<String>,
        #[serde(flatten)]
        pub result: TestResult,
    }

    pub struct RunStart {
        #[serde(flatten)]
        pub place: Place,
        /// The process that will finish the run. If it dies, the run is forgotten.
        pub pid: u32,
        #[serde(default)]
        pub verify: bool,
    }

    pub struct RunFinish {
        #[serde(flatten)]
        pub place: Place,
        pub pid: u32,
        /// The id of the checkpoint that starting the run returned.
        pub checkpoint: String,
        pub command: Vec<String>,
        /// Null if it was interrupted.
        pub exit_code: Option<i32>,
        #[serde(default)]
        pub verify: bool,
        pub session: Option<String>,
        #[serde(default)]
        pub env: BTreeMap<String, String>,
    }

    pub struct RunReply {
        pub test: TestResult,
        /// The checkpoint of the tested files. It is `tests-passing` or `verified` only if the
        /// tests passed.
        pub checkpoint: Option<Checkpoint>,
        /// Set if the exit status of 0 proves nothing, with the reason. No run is recorded then.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub inconclusive: Option<String>,
    }
}

impl TestResult {
    pub fn new(evidence: Evidence, passed: bool) -> Self {
        Self {
            command: None,
            passed,
            evidence,
            partial: false,
            exit_code: None,
            tests: None,
            failing: Vec::new(),
            reports: Vec::new(),
            changed_during_run: Vec::new(),
        }
    }

    /// Says why a run counts as partial.
    pub fn partial_remark(&self) -> Option<&'static str> {
        self.partial.then_some(match self.evidence {
            Evidence::Marker => "by a report, which cannot show that the whole suite ran",
            _ => "on a part of the suite",
        })
    }
}
