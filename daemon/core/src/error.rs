//! What can go wrong. An error says what happened; what to do about it is for the caller to say.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ckpt_api::text::{escape, short_commit};
use ckpt_api::{Head, Reason};

use crate::model::{CheckpointId, ObjectId, Operation, RelPath};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message includes that of its source. Sources are in an `Arc`, so that an error can be kept
/// and reported more than once.
///
/// It is exhaustive, so that a new variant cannot reach users without a code and a hint.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: Arc<io::Error> },
    #[error("the job was cancelled")]
    Cancelled,
    /// A bug, which no input should be able to cause.
    #[error("internal error: {0}")]
    Internal(String),
    /// Another error, with what was being done. [`Error::without_context`] looks through it.
    #[error("{context}: {source}")]
    Context { context: String, source: Box<Error> },

    #[error("the store {} failed: {}", path.display(), sqlite_message(source))]
    Database { path: PathBuf, fault: DatabaseFault, source: Arc<sqlx::Error> },
    #[error("the store {} was written by a newer release of ckpt", path.display())]
    StoreTooNew { path: PathBuf },
    #[error("another program is reading {}", path.display())]
    StoreInUse { path: PathBuf },
    #[error("its stored copy (object {id:.12}) is missing from the store")]
    ObjectMissing { id: ObjectId },
    #[error("its stored copy (object {id:.12}) is damaged")]
    ObjectDamaged { id: ObjectId },
    #[error("a stored directory listing is not valid")]
    TreeDamaged,
    #[error("the journal of the last restore cannot be read: {source}")]
    JournalDamaged { source: Arc<serde_json::Error> },

    #[error("checkpoint {id:.8} has just been deleted or pruned")]
    CheckpointGone { id: CheckpointId },
    #[error("`{text}` is not a REF: {reason}")]
    InvalidRef { text: String, reason: &'static str },
    #[error("`{text}` could be {}", candidates.join(" or "))]
    AmbiguousRef { text: String, candidates: Vec<String> },
    #[error("`{text}` is further back than the history goes")]
    RefTooFarBack { text: String },
    #[error("a checkpoint cannot be named `{name}`: {reason}")]
    InvalidName { name: String, reason: &'static str },
    #[error("cannot search for that: {reason}")]
    InvalidPattern { reason: String },
    #[error("{path} is a directory, or a file that is not text")]
    NotText { path: RelPath },
    #[error("the checkpoint does not hold {path}")]
    NotInCheckpoint { path: RelPath },
    #[error("{} has more than {limit} files; nothing was saved", root.display())]
    TooManyFiles { root: PathBuf, limit: u64 },

    #[error("git: {message}")]
    Git { message: String },
    #[error("git: {}", source.message())]
    Libgit { source: Arc<git2::Error> },
    #[error("git did not answer within {} s", limit.as_secs())]
    GitTimedOut { limit: Duration },
    #[error("git: the staged version of {path} was not kept, and git has dropped it")]
    StagedVersionLost { path: RelPath },
    #[error("the history needs {}, which {}", name_commits(commits), if *are_purged { "a purge has dropped" } else { "the store does not hold" })]
    CommitsMissing { commits: Vec<String>, are_purged: bool },
    #[error("git has lost nothing that is called `{}`", escape(name))]
    NotLost { name: String, lost: Vec<String> },

    #[error(
        "{path} is in the way, and no checkpoint can hold it: it is {}; nothing was changed",
        reason.describe()
    )]
    InTheWay { path: RelPath, reason: Reason },
    #[error("{} is not a new or empty directory outside .git", path.display())]
    NotAnEmptyDirectory { path: PathBuf },
    #[error("nothing was changed: later edits conflict in {}", conflicts.join(", "))]
    RevertConflicts { conflicts: Vec<String> },
    #[error("nothing was changed: a hunk that was chosen no longer applies")]
    HunkGone,
    #[error("no worktree can be made: {reason}")]
    NoWorktree { reason: &'static str },
    #[error("{} exists; nothing was changed", lock.display())]
    IndexLocked { lock: PathBuf },
    #[error("a {operation} is in progress; nothing was changed")]
    OperationInProgress { operation: Operation },
    #[error("{branch} is checked out in another worktree; nothing was changed")]
    BranchCheckedOutElsewhere { branch: String },
    #[error("{path} changed while it was being restored")]
    ChangedDuringRestore { path: RelPath },
    #[error("{change} while the restore was running")]
    GitChangedDuringRestore { change: String },
    #[error("the checkpoint is from {saved}, and you are on {current}")]
    OtherBranch { saved: Box<Head>, current: Box<Head> },
    #[error("the checkpoint is from the branch {}, which has been deleted", escape(branch))]
    BranchDeleted { branch: String },
    #[error("the restore would reset the branch {}, and you are on {current}", escape(branch))]
    WouldResetOtherBranch { branch: String, current: Box<Head> },
}

/// The kinds of SQLite failure that call for different remedies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatabaseFault {
    DiskFull,
    Corrupt,
    ReadOnly,
    Other,
}

impl Error {
    /// Prefixes the message with what was being done.
    pub fn context(self, context: impl Display) -> Self {
        Self::Context { context: context.to_string(), source: Box::new(self) }
    }

    pub fn without_context(&self) -> &Self {
        match self {
            Self::Context { source, .. } => source.without_context(),
            other => other,
        }
    }

    /// Whether something that is stored is there, but corrupt.
    pub(crate) fn is_damaged(&self) -> bool {
        matches!(
            self.without_context(),
            Self::ObjectDamaged { .. }
                | Self::TreeDamaged
                | Self::JournalDamaged { .. }
                | Self::Database { fault: DatabaseFault::Corrupt, .. }
        )
    }

    pub(crate) fn is_missing(&self) -> bool {
        matches!(self.without_context(), Self::ObjectMissing { .. })
    }

    /// Whether a read failed because the data is damaged or missing, so that no retry can help.
    pub fn is_lost(&self) -> bool {
        self.is_damaged() || self.is_missing()
    }

    /// Whether git failed, and not the store or the file system.
    pub(crate) fn is_from_git(&self) -> bool {
        matches!(
            self.without_context(),
            Self::Git { .. }
                | Self::Libgit { .. }
                | Self::GitTimedOut { .. }
                | Self::StagedVersionLost { .. }
        )
    }

    pub(crate) fn internal(cause: impl Display) -> Self {
        Self::Internal(cause.to_string())
    }

    pub(crate) fn git(cause: impl Display) -> Self {
        Self::Git { message: cause.to_string() }
    }

    pub(crate) fn database(path: &Path, source: sqlx::Error) -> Self {
        let fault = DatabaseFault::of(&source);
        Self::Database { path: path.to_owned(), fault, source: Arc::new(source) }
    }
}

impl DatabaseFault {
    pub(crate) fn of(error: &sqlx::Error) -> Self {
        const READ_ONLY: u32 = 8;
        const CORRUPT: u32 = 11;
        const FULL: u32 = 13;
        const NOT_A_DATABASE: u32 = 26;

        let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
        // The low byte of an extended result code is the primary code.
        match code.map(|code| code & 0xFF) {
            Some(FULL) => Self::DiskFull,
            Some(CORRUPT | NOT_A_DATABASE) => Self::Corrupt,
            Some(READ_ONLY) => Self::ReadOnly,
            _ => Self::Other,
        }
    }
}

fn name_commits(commits: &[String]) -> String {
    match commits {
        [] => "a commit".into(),
        [only] => format!("commit {}", short_commit(only)),
        [first, rest @ ..] => format!("commit {} and {} more", short_commit(first), rest.len()),
    }
}

/// SQLite's own words, without the prefix that sqlx adds.
fn sqlite_message(error: &sqlx::Error) -> String {
    match error.as_database_error() {
        Some(error) => error.message().to_owned(),
        None => error.to_string(),
    }
}

/// Turns a failed system call into an [`Error`] that names the action and the path.
pub(crate) trait IoContext<T> {
    fn cannot(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn cannot(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|source| Error::Io {
            action,
            path: path.as_ref().to_owned(),
            source: Arc::new(source.into()),
        })
    }
}
