//! The daemon's error type, and the code and hint that each error of core gets.

use std::fmt::Display;
use std::io;
use std::path::Path;

use ckpt_api::text::{self, escape};
use ckpt_api::{Code, Problem};
use ckpt_core::{DatabaseFault, Error as Core};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A [`ckpt_api::Error`] on its way to a reply. It is a type of its own so that `?` can convert
/// core's errors to it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: String,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into() }
    }

    /// A bug in ckpt, which no input should be able to cause.
    pub fn internal(cause: impl Display) -> Self {
        ckpt_api::Error::internal(cause).into()
    }

    /// Prefixes the message with what was being done.
    pub fn context(self, context: impl Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }
}

/// Turns a failed system call into an [`Error`] that names the action and the path.
pub trait IoContext<T> {
    fn cannot(self, action: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn cannot(self, action: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| ckpt_api::Error::io(action, path.as_ref(), &cause.into()).into())
    }
}

impl From<ckpt_api::Error> for Error {
    fn from(ckpt_api::Error { code, message, hint }: ckpt_api::Error) -> Self {
        Self { code, message, hint }
    }
}

impl From<Error> for ckpt_api::Error {
    fn from(Error { code, message, hint }: Error) -> Self {
        Self { code, message, hint }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        ckpt_api::Error::from(error).into()
    }
}

impl From<Core> for Error {
    fn from(error: Core) -> Self {
        let mut message = error.to_string();
        let (code, hint) = match error {
            Core::Context { context, source } => return Self::from(*source).context(context),
            Core::Internal(cause) => return Self::internal(cause),
            Core::Io { action, path, source } => {
                return ckpt_api::Error::io(action, &path, &source).into();
            }
            Core::Cancelled => {
                message = "the daemon is stopping".into();
                (Code::Stopping, "Run the command again.")
            }
            Core::Database { fault: DatabaseFault::DiskFull, .. } => (
                Code::DiskFull,
                "Free some disk space, then run `ckptctl prune`. Earlier checkpoints are safe.",
            ),
            Core::Database { fault: DatabaseFault::Corrupt, .. } => (
                Code::Damaged,
                "The file was left as it is. `ckptctl check --repair` salvages what it can into a new one.",
            ),
            Core::Database { fault: DatabaseFault::ReadOnly, .. } => (
                Code::Store,
                "Make the file and its directory writable, then run `ckptctl daemon restart`.",
            ),
            Core::Database { fault: DatabaseFault::Other, .. } => (
                Code::Store,
                "Check the disk and the file's permissions, then run `ckptctl daemon restart`.",
            ),
            Core::StoreTooNew { .. } => {
                (Code::Store, "It was left as it is. Upgrade ckptd to open it.")
            }
            Core::StoreInUse { .. } => (Code::Store, "Close it, then run `ckptctl prune`."),
            Core::ObjectMissing { .. } => (
                Code::Missing,
                "It may have just been deleted, pruned or purged. If `ckptctl list --all` still shows the checkpoint, run `ckptctl check --repair`.",
            ),
            Core::ObjectDamaged { .. } => (
                Code::Damaged,
                "Run `ckptctl check --repair`, or use another checkpoint from `ckptctl list`.",
            ),
            Core::TreeDamaged => (Code::Damaged, "Use another checkpoint."),
            Core::JournalDamaged { .. } => (
                Code::Damaged,
                "`ckptctl restore pre-restore-safety` returns to the state before that restore.",
            ),
            Core::CheckpointGone { .. } => {
                (Code::UnknownRef, "`ckptctl list --all` shows what there is.")
            }
            Core::InvalidRef { .. } => (
                Code::UnknownRef,
                "Use an id or a name from `ckptctl list`, a kind, `latest`, `latest^`, `latest~2`, `@10m`, `@9am` or `@yesterday`.",
            ),
            Core::AmbiguousRef { .. } => (Code::AmbiguousRef, "Give the whole id."),
            Core::RefTooFarBack { .. } => (Code::UnknownRef, "See `ckptctl list --all`."),
            Core::InvalidName { .. } => (
                Code::BadRequest,
                "Pick another name, and put free text in the message: `ckptctl save NAME -m TEXT`.",
            ),
            Core::NotInCheckpoint { .. } => (
                Code::NoSuchPath,
                "`ckptctl restore -- PATH` brings back its last version, and `ckptctl log --deleted` lists deleted files. Or check the spelling, or ask `ckptctl why PATH`.",
            ),
            Core::InvalidPattern { .. } => (
                Code::BadRequest,
                "Give a text from one line. Without --regex, no character has a special meaning.",
            ),
            Core::NotText { .. } => (Code::BadRequest, "`ckptctl log PATH` lists its versions."),
            Core::HunkGone => {
                (Code::PlanChanged, "Run the command again to see the hunks as they are now.")
            }
            Core::NoWorktree { .. } => {
                (Code::Git, "`ckptctl restore REF --to DIR` writes the files without git.")
            }
            Core::BranchDeleted { branch } => {
                let name = escape(text::shell_word(&branch));
                let hint = format!(
                    "Add --force to put its files on this branch, or --head --force to make the branch again. `ckptctl recover {name}` brings back commits that only it had."
                );
                return Self::new(Code::OtherBranch, message, hint);
            }
            Core::TooManyFiles { .. } => (
                Code::Limit,
                "Ignore some, watch a directory inside it, or raise `capture.max_files`.",
            ),
            Core::Git { .. } | Core::Libgit { .. } => {
                (Code::Git, "Run `git status` there to see what is wrong.")
            }
            Core::GitTimedOut { .. } => {
                (Code::Git, "Run `git status` there to see what it is waiting for.")
            }
            Core::StagedVersionLost { .. } => {
                (Code::Git, "Add --keep-index to restore the files alone.")
            }
            Core::CommitsMissing { .. } => {
                message += "; nothing was changed";
                (
                    Code::Missing,
                    "`ckptctl restore REF` gives the files without it. In a clone that has it, or after `git init`, `ckptctl recover NAME` brings back single branches.",
                )
            }
            Core::NotLost { name, lost } => {
                let nearest = text::nearest(&name, lost.iter().map(String::as_str));
                let nearest = nearest.filter(|nearest| text::is_near(&name, nearest));
                let guess = nearest
                    .map(|nearest| format!("Did you mean `{nearest}`? "))
                    .unwrap_or_default();
                let hint = format!("{guess}`ckptctl recover --dry-run` lists what is lost.");
                return Self::new(Code::UnknownRef, message, hint);
            }
            Core::InTheWay { .. } => (
                Code::InTheWay,
                "Move it aside, restore other paths with `-- PATH`, or restore elsewhere with `--to DIR`.",
            ),
            Core::NotAnEmptyDirectory { .. } => {
                (Code::InTheWay, "Name a directory that does not exist yet.")
            }
            Core::RevertConflicts { .. } => (
                Code::Conflict,
                "Add --markers to get conflict markers, revert the later steps first, or name other paths with `-- PATH`.",
            ),
            Core::IndexLocked { .. } => (
                Code::InTheWay,
                "Wait for git to finish, remove the lock if it crashed, or add --keep-index.",
            ),
            Core::OperationInProgress { operation } => {
                let hint = format!("Finish it, or end it with `{}`.", operation.quit_command());
                return Self::new(Code::InTheWay, message, hint);
            }
            Core::BranchCheckedOutElsewhere { .. } => {
                (Code::InTheWay, "Switch that worktree to another branch.")
            }
            Core::ChangedDuringRestore { .. } => {
                (Code::PlanChanged, "Stop whatever is writing to it, then try again.")
            }
            Core::GitChangedDuringRestore { .. } => {
                (Code::PlanChanged, "Run the command again when git has finished.")
            }
            Core::OtherBranch { .. } => (
                Code::OtherBranch,
                "Switch branches first, or add --force to put its files on this branch.",
            ),
            Core::WouldResetOtherBranch { branch, current } => {
                message = format!(
                    "--head would reset the branch {}, and you are on {current}; nothing was changed",
                    escape(&branch)
                );
                (Code::OtherBranch, "Switch to that branch first, or add --force to reset it.")
            }
        };
        Self::new(code, message, hint)
    }
}
