//! Makes writes durable, on any file system.
//!
//! On macOS, `fsync` only hands the data to the drive, and `F_FULLFSYNC` flushes the drive's whole
//! cache, which is slow. So many files get an `fsync` each, and then their drive one flush.

use std::io;
use std::os::fd::AsFd;

use rustix::io::Errno;

/// On macOS the data is durable only after [`flush_drive`].
pub fn write_out(file: impl AsFd) -> io::Result<()> {
    unless_unsupported(rustix::fs::fsync(file))
}

/// Flushes the cache of the drive that holds this file. Elsewhere than on macOS, `fsync` has done so.
pub fn flush_drive(file: impl AsFd) -> io::Result<()> {
    #[cfg(target_os = "macos")]
    return unless_unsupported(rustix::fs::fcntl_fullfsync(file));
    #[cfg(not(target_os = "macos"))]
    {
        let _ = file;
        Ok(())
    }
}

/// Both steps, for one file or directory.
pub fn sync(file: impl AsFd) -> io::Result<()> {
    write_out(&file)?;
    flush_drive(file)
}

/// Some file systems cannot sync a directory, and SMB has no `F_FULLFSYNC`.
fn unless_unsupported(outcome: rustix::io::Result<()>) -> io::Result<()> {
    let unsupported = [Errno::INVAL, Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTTY, Errno::NOSYS];
    match outcome {
        Err(cause) if unsupported.contains(&cause) => Ok(()),
        other => Ok(other?),
    }
}
