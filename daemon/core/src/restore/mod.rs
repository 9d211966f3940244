//! Makes a work tree match a checkpoint.
//!
//! `plan` and `git_plan` decide, from values alone, what should change. `ground`
//! meets that with the disk and saves whatever is in the way. `apply` writes.

pub mod apply;
pub mod databases;
mod folders;
pub mod git_plan;
pub mod ground;
pub mod open_files;
pub mod plan;
pub mod revert;
pub mod scratch;
