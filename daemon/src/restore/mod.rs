//! Restore, undo and revert.

mod aim;
mod files;
mod git;
mod in_use;
pub mod into;
mod report;
pub mod requests;
pub mod revert;

pub use aim::{Aim, Revert};
pub use in_use::scope_for_copy;
