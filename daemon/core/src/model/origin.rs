//! What made a checkpoint.

use serde::{Deserialize, Serialize};

/// Stored, and shown to clients as `created_by`, so the serde names never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Origin {
    /// A user asked for it.
    Save,
    /// A program fired a trigger by name.
    Event,
    /// The first scan since the watch, the daemon or the settings began.
    Watch,
    /// Edits paused.
    Settle,
    /// A request needed the history to end with the files as they were.
    Lookup,
    /// The periodic walk.
    Rescan,
    /// The daemon stopped.
    Shutdown,
    /// A session was inactive for a long time.
    Idle,
    /// A session's process exited.
    Exit,
    Hook,
    /// A command began or ended in a person's shell.
    Shell,
    /// Many files were edited in a short time.
    Burst,
    /// A test report appeared.
    #[serde(rename = "marker")]
    TestReport,
    /// A command was run through ckpt.
    Run,
    Purge,
    /// A push to the mirror began.
    Mirror,
    Restore,
    Recover,
    /// A bisect had put an older state into the work tree.
    Bisect,
    Note,
    /// A note file was imported.
    Import,
    WrapUp,
    #[default]
    #[serde(other)]
    Unknown,
}

impl std::fmt::Display for Origin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
