//! Saves, compares and restores exact checkpoints of a directory.
//!
//! Every call blocks. The library starts no timer, opens no socket and prints nothing.
//!
//! It has its own [`Error`] and builds no replies. With `ckpt-api` it shares only the configuration
//! and the values that are stored just as they are sent, such as `Kind`, `Head`, `FileChange` and `Note`.
//!
//! | Module | Its job |
//! |---|---|
//! | [`model`] | Ids, paths, changes and checkpoints |
//! | [`tree`] | Reads, compares and edits directory listings |
//! | [`store`] | The SQLite database that holds them |
//! | [`working_copy`] | Watches a directory and reads its files into the store |
//! | [`git`] | Reads and writes git's own state |
//! | [`commits`] | Saves git's refs and commits, and puts them back |
//! | [`history`] | Adds checkpoints and compares them |
//! | [`restore`] | Puts a checkpoint's files back |
//! | [`maintenance`] | Prunes, purges and checks the store |
//! | [`mirror`] | Says what a mirror should hold, and takes in what comes from one |
//!
//! # Example
//!
//! Save a directory, lose a file, and read it from the checkpoint:
//!
//! ```
//! use std::sync::Arc;
//!
//! use ckpt_core::cancellation::Cancellation;
//! use ckpt_core::fs::DirHandle;
//! use ckpt_core::history::{History, Label, NewCommit};
//! use ckpt_core::model::{Origin, RelPath, RepoRow};
//! use ckpt_core::store::Store;
//! use ckpt_core::tree::Trees;
//! use ckpt_core::working_copy::{Depth, ScanRequest, WorkingCopy, WorkingCopyConfig};
//!
//! let (project, state) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! let file = project.path().join("plan.txt");
//! std::fs::write(&file, "a day's work")?;
//!
//! let store = Store::open(&state.path().join("store.db"))?;
//! let repo = RepoRow::new(project.path().into());
//! store.put_repo(&repo)?;
//! let mut working_copy = WorkingCopy::new(repo.id.clone(), Arc::default(), Arc::default());
//! working_copy.configure(WorkingCopyConfig { root: repo.root.clone(), ..Default::default() });
//!
//! // A scan puts the files into a batch. The commit stores them together with the checkpoint.
//! let batch = store.batch();
//! let root = DirHandle::open_root(&repo.root)?;
//! let request = ScanRequest {
//!     root: root.as_ref(),
//!     depth: Depth::Walk,
//!     should_watch: false,
//!     cancellation: &Cancellation::default(),
//! };
//! let scanned = working_copy.snapshot(&batch, request)?;
//! let new = NewCommit::of(&scanned.capture);
//! let saved = History::new(repo.id).commit(&batch, new, None, Label::auto(Origin::Save))?;
//!
//! std::fs::remove_file(&file)?;
//!
//! // Objects are read through a guard, which keeps a sweep from deleting them meanwhile.
//! let guard = store.gc_guard();
//! let entry = guard.entry_at(saved.record.snapshot.tree, &RelPath::new("plan.txt"))?;
//! assert_eq!(guard.bytes(entry.ok_or("not saved")?.id)?, b"a day's work");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod cancellation;
pub mod clock;
pub mod commits;
mod error;
pub mod fs;
#[cfg(test)]
mod fuzz;
pub mod git;
pub mod history;
pub mod maintenance;
pub mod mirror;
pub mod model;
pub mod progress;
pub mod restore;
pub mod store;
pub mod test_hooks;
pub mod tree;
pub mod working_copy;

pub use error::{DatabaseFault, Error, Result};

/// The stack that a thread needs to recurse through a tree of the greatest allowed depth. Only the
/// part in use takes memory.
pub const STACK_SIZE: usize = 32 << 20;
