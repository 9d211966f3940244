//! Makes a directory match a checkpoint.
//!
//! A [`plan::Planner`] works out a [`plan::RestorePlan`] for a restore, an undo, a revert or a step
//! of a bisect, and changes no file. [`execute`] carries out any such plan.
//!
//! A new directory has nothing to lose, so [`directory`] fills one without a safety checkpoint or a
//! journal. So does [`scratch`], for a directory that belongs to ckpt.

mod apply;
mod dir_cache;
pub mod directory;
mod execute;
mod journal;
pub mod plan;
pub mod scratch;
mod work_tree;
pub mod worktree;

pub use apply::{Originals, remove_temporaries};
pub use execute::{Host, Outcome, execute};
pub use work_tree::WorkTree;
