//! Finds what git has lost of all that checkpoints saw, and puts it back.
//!
//! A recovery only adds. It never moves or deletes a ref that exists, so it needs no undo, and one
//! that was interrupted can simply be run again.

mod empty_files;
mod lost;
mod objects;
mod plan;
mod put_back;
mod rebuild;
mod sightings;
mod stashes;
mod vanished;

pub use lost::{Lost, LostKind};
pub(crate) use objects::DroppedCommits;
pub use objects::SavedObjects;
pub use plan::{Fetch, Recovery, RecoveryInput, shares_git_repo};
pub use rebuild::Rebuild;
pub(crate) use rebuild::add_worktree;
pub use vanished::{VanishedBranch, VanishedBranches};
