//! The error type of every reply: a code for programs, and a message and a hint for people.

use std::fmt::Display;
use std::io;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

wire! {
    #[derive(Copy)]
    #[serde(rename_all = "kebab-case")]
    pub enum Code {
        BadRequest,
        RequestTooLarge,
        NoSuchRoute,
        Forbidden,
        NotWatched,
        RefusedRoot,
        RootMissing,
        OutsideRepo,
        UnknownRef,
        AmbiguousRef,
        NoSuchPath,
        BadConfig,
        BadNote,
        NoNote,
        OtherBranch,
        InTheWay,
        PlanChanged,
        Conflict,
        Bisect,
        NothingToUndo,
        Protected,
        NotConfirmed,
        NoTracker,
        Tracker,
        NoEvidence,
        Damaged,
        DiskFull,
        Store,
        Io,
        Git,
        Limit,
        AlreadyRunning,
        Stopping,
        Unreachable,
        Timeout,
        Service,
        Internal,
        Busy,
        Missing,
Mirror,
#[serde(other)]
        Other,
    }

    #[derive(thiserror::Error)]
    #[error("{message}")]
    pub struct Error {
        pub code: Code,
        /// What went wrong, with its cause.
        pub message: String,
        /// What to try next.
        pub hint: String,
    }

    /// The body of every reply that is not a success.
    pub struct ErrorReply {
        pub error: Error,
    }
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into() }
    }

    /// A bug in ckpt, which no input should be able to cause.
    pub fn internal(cause: impl Display) -> Self {
        Self::new(
            Code::Internal,
            format!("internal error: {cause}"),
            "Try `ckptctl daemon restart`, and report this with the log that `ckptctl daemon status` names.",
        )
    }

    /// A failed system call.
    pub fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        let (code, hint) = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                (Code::DiskFull, "Free some disk space, then try again.")
            }
            // macOS denies a background service these directories with EPERM, and asks nobody.
            _ if cfg!(target_os = "macos") && cause.raw_os_error() == Some(libc::EPERM) => (
                Code::Io,
                "macOS guards Documents, Desktop, Downloads, iCloud Drive and other volumes. Add ckptd to Full Disk Access in System Settings, under Privacy & Security, then run `ckptctl daemon restart`.",
            ),
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                (Code::Io, "Check its owner and permissions with `ls -ld`, then try again.")
            }
            _ => (Code::Io, "Check the path with `ls -ld`, then try again."),
        };
        Self::new(code, format!("cannot {action} {}: {cause}", path.display()), hint)
    }

    /// Prefixes the message with what was being done.
    pub fn within(mut self, context: impl Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }
}

/// Turns a failed system call into an [`Error`] that names the action and the path.
pub trait IoContext<T> {
    fn cannot(self, action: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn cannot(self, action: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::io(action, path.as_ref(), &cause.into()))
    }
}
