//! What the daemon says about itself and its repos.

use chrono::{DateTime, Utc};

use crate::{Checkpoint, Reason, RepoRef, TestRun, WirePath};

wire! {
    pub struct DaemonInfo {
        pub running: bool,
        pub pid: u32,
        pub version: String,
        pub started_at: DateTime<Utc>,
        pub socket: String,
        pub store: String,
        pub log: String,
    }

    pub struct StatusReply {
        pub daemon: DaemonInfo,
        /// The repo that contains the given path, if the daemon knows one.
        pub repo: Option<RepoStatus>,
        /// Every known repo.
        pub repos: Vec<RepoStatus>,
        pub store_bytes: u64,
        pub max_store_bytes: u64,
        /// Problems that are not specific to one repo.
        pub problems: Vec<Problem>,
    }

    pub struct RepoStatus {
        #[serde(flatten)]
        pub repo: RepoRef,
        pub state: RepoState,
        /// How changes are detected; null while the repo is not being watched.
        pub watcher: Option<WatchMode>,
        /// How many directories are watched.
        pub watches: u64,
        pub checkpoints: u64,
        pub latest: Option<Checkpoint>,
        /// How many files were read since the daemon started.
        pub files_read: u64,
        pub last_test: Option<TestRun>,
        /// The newest `tests-passing` or `verified` checkpoint.
        #[serde(default)]
        pub last_pass: Option<Checkpoint>,
        /// How many hooks timed out before their capture ended, since the daemon started.
        pub missed_hooks: u64,
        pub problems: Vec<Problem>,
        /// Suggestions about things that work, but could work better.
        #[serde(default)]
        pub advice: Vec<Problem>,
    }

    #[derive(Copy)]
    #[serde(rename_all = "kebab-case")]
    pub enum RepoState {
        Watched,
        Unwatched,
        /// The repo's root directory no longer exists.
        Missing,
        /// A different project is now at the repo's path.
        Replaced,
        #[serde(other)]
        Other,
    }

    #[derive(Copy)]
    #[serde(rename_all = "kebab-case")]
    pub enum WatchMode {
        /// File system events name the paths to read.
        Events,
        /// A file system event triggers a walk of the whole repo.
        Walk,
        /// The whole repo is walked at a fixed interval.
        Poll,
        #[serde(other)]
        Other,
    }

    pub struct Problem {
        pub message: String,
        pub hint: String,
    }

    /// The progress of a repo's long-running job.
    #[derive(Default)]
    pub struct ProgressReply {
        /// `scanning`, `checking` or `restoring`; null when idle.
        pub activity: Option<String>,
        pub done: u64,
        pub total: Option<u64>,
    }

    pub struct WhyReply {
        #[serde(flatten)]
        pub path: WirePath,
        pub repo: Option<RepoRef>,
        pub protected: bool,
        pub reason: Option<Reason>,
        pub explanation: String,
        /// How to have the path saved in checkpoints.
        pub hint: Option<String>,
    }

    pub struct ConfigReply {
        /// The files that are read, in order. Each is optional.
        pub files: Vec<String>,
        pub settings: Vec<Setting>,
        /// True if a file is invalid, so that the last valid settings apply.
        pub broken: bool,
        pub problems: Vec<Problem>,
    }

    pub struct Setting {
        /// Such as `triggers.settle`.
        pub key: String,
        /// The value in TOML syntax.
        pub value: String,
        pub about: String,
    }
}

impl Problem {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into() }
    }
}

impl From<crate::Error> for Problem {
    fn from(error: crate::Error) -> Self {
        Self::new(error.message, error.hint)
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}. {}", self.message, self.hint)
    }
}
