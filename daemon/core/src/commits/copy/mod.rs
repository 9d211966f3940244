//! Copies git's commits into the store, in the background.
//!
//! Two kinds of job can run side by side for one git repo. One copies the commits that have just
//! appeared, and is quick. The other copies all else that should be held, and may take minutes.

mod jobs;
mod listing;
mod new_tips;
mod packer;
mod queue;
mod source;

pub(crate) use packer::Packer;
pub use queue::{CopyQueue, CopyStatus, Job, Pause};
pub(crate) use source::Source;
pub use source::{Coverage, Limits};
