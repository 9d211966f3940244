//! Saves, compares and restores exact checkpoints of a directory.
//!
//! Every call blocks. The library starts no timer, opens no socket and prints nothing.
//!
//! It has its own [`Error`] and builds no replies. With `ckpt-api` it shares only the configuration
//! and the values that are stored just as they are sent, such as `Kind`, `Head`, `FileChange` and `Note`.

pub mod cancellation;
pub mod clock;
mod error;
pub mod fs;
#[cfg(test)]
mod fuzz;
pub mod git;
pub mod history;
pub mod maintenance;
pub mod model;
pub mod progress;
pub mod restore;
pub mod store;
pub mod test_hooks;
pub mod working_copy;

pub use error::{DatabaseFault, Error, Result};

/// The stack that a thread needs to recurse through a tree of the greatest allowed depth. Only the
/// part in use takes memory.
pub const STACK_SIZE: usize = 32 << 20;
