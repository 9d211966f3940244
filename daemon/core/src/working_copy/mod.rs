//! The files on disk, and what is known of them between scans.
//!
//! `watch` collects the paths that change, and `capture` reads them. [`WorkingCopy`] trusts the
//! watcher where it can, and walks the whole directory where it cannot.

pub mod capture;
mod edits;
mod observed;
mod running_command;
mod state;
pub mod watch;

pub use edits::Edits;
pub use observed::ObservedPaths;
pub use running_command::is_command_running;
pub use state::{Depth, PendingStatCache, ScanRequest, Scanned, WorkingCopy, WorkingCopyConfig};
