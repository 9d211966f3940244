//! Settings: the user's `config.toml`, then a repo's `.ckpt.toml`.

mod keys;
mod parse;
mod value;

use std::io::Read;
use std::path::Path;
use std::time::Duration;

pub use parse::{Parsed, parse};

use crate::{IoContext, Result, Setting};

/// The name of a repo's own configuration file.
pub const REPO_FILE: &str = ".ckpt.toml";

const MAX_FILE_BYTES: u64 = 1 << 20;
const MINUTE: Duration = Duration::from_secs(60);

/// Which file is being read. A repo's file is not trusted, since anyone may have written it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    User,
    Repo,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    pub capture: Capture,
    pub triggers: Triggers,
    pub retention: Retention,
    pub sessions: Sessions,
    pub notes: Notes,
    pub tracker: Tracker,
    pub mirror: Mirror,
}

/// An empty string means that the key is not set.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mirror {
    pub secrets: bool,
    pub exclude: Vec<String>,
    pub machine: String,
    pub endpoint: String,
    pub region: String,
    pub access_key_id: String,
    pub secret_access_key: String,
    pub timeout: Duration,
}

impl Default for Mirror {
    fn default() -> Self {
        Self {
            secrets: false,
            exclude: Vec::new(),
            machine: String::new(),
            endpoint: String::new(),
            region: String::new(),
            access_key_id: String::new(),
            secret_access_key: String::new(),
            timeout: Duration::from_secs(20),
        }
    }
}

/// Only the client reads these. An empty string means that the key is not set.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tracker {
    pub provider: String,
    pub project: String,
    pub issue_type: String,
    pub done_state: String,
    pub github_url: String,
    pub jira_url: String,
    pub linear_url: String,
    pub timeout: Duration,
}

impl Default for Tracker {
    fn default() -> Self {
        Self {
            provider: "none".into(),
            project: String::new(),
            issue_type: "Task".into(),
            done_state: String::new(),
            github_url: "https://api.github.com".into(),
            jira_url: String::new(),
            linear_url: "https://api.linear.app/graphql".into(),
            timeout: Duration::from_secs(20),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sessions {
    pub transcripts: bool,
}

impl Default for Sessions {
    fn default() -> Self {
        Self { transcripts: true }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notes {
    /// Empty if it is not set.
    pub reading_room: String,
    pub memory_pointer: bool,
}

impl Default for Notes {
    fn default() -> Self {
        Self { reading_room: String::new(), memory_pointer: true }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capture {
    pub max_file_size: u64,
    pub max_files: u64,
    pub max_git_size: u64,
    pub exclude: Vec<String>,
    pub rescue: Vec<String>,
    pub context_files: Vec<String>,
    pub env: Vec<String>,
    pub watcher: WatcherChoice,
    pub max_watches: u64,
    pub poll_interval: Duration,
    pub rescan_interval: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatcherChoice {
    Auto,
    Walk,
    Poll,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Triggers {
    pub settle: Duration,
    pub settle_max: Duration,
    pub refactor_files: u64,
    pub session_idle: Duration,
    pub auto_watch: bool,
    pub test_markers: Vec<String>,
    pub test_commands: Vec<String>,
    pub refactor_commands: Vec<String>,
    pub deploy_commands: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    pub interval: Duration,
    pub max_checkpoints: u64,
    pub max_auto: u64,
    pub max_age: Duration,
    pub keep_verified: bool,
    pub keep_named: bool,
    pub max_store_size: u64,
}

impl Default for Capture {
    fn default() -> Self {
        Self {
            max_file_size: 100 << 20,
            max_files: 2_000_000,
            max_git_size: 1 << 30,
            exclude: Vec::new(),
            rescue: [".env", ".env.*", ".envrc", "*.local", "*.local.*"].map(String::from).into(),
            context_files: vec![".claude/tasks/context_session_latest.md".into()],
            env: Vec::new(),
            watcher: WatcherChoice::Auto,
            max_watches: 100_000,
            poll_interval: Duration::from_secs(5),
            rescan_interval: 30 * MINUTE,
        }
    }
}

impl Default for Triggers {
    fn default() -> Self {
        Self {
            settle: Duration::from_secs(2),
            settle_max: Duration::from_secs(30),
            refactor_files: 10,
            session_idle: 30 * MINUTE,
            auto_watch: true,
            test_markers: Vec::new(),
            test_commands: Vec::new(),
            refactor_commands: Vec::new(),
            deploy_commands: Vec::new(),
        }
    }
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            interval: 60 * MINUTE,
            max_checkpoints: 50,
            max_auto: 1000,
            max_age: 7 * 24 * 60 * MINUTE,
            keep_verified: true,
            keep_named: true,
            max_store_size: 5 << 30,
        }
    }
}

impl Config {
    /// Lists every key with its value.
    pub fn settings(&self) -> Vec<Setting> {
        let mut config = self.clone();
        keys::KEYS
            .iter()
            .map(|key| Setting {
                key: key.name.into(),
                value: (key.slot)(&mut config).to_toml(),
                about: key.about.into(),
            })
            .collect()
    }
}

/// Reads a configuration file. A missing one reads as empty.
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    read_small_file(path).cannot("read", path)
}

/// [`read_file`], for a caller that has its own error type.
pub fn read_small_file(path: &Path) -> std::io::Result<Vec<u8>> {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    // Check before opening, because an untrusted repo can make the file a link to a FIFO or a
    // device.
    match std::fs::metadata(path) {
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => return Ok(Vec::new()),
        Ok(metadata) if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES => {
            return Err(std::io::Error::other("it is not a file of at most 1 MiB"));
        }
        _ => {}
    }
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path)?;
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
