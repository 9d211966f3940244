//! Plans what a restore or an undo does to git's index, HEAD, branches and operation in progress.

mod git_plan;
mod operation;
mod rebuild;
mod restore;
mod rules;
mod undo;

pub use restore::plan_restore;
pub use rules::GitOptions;
pub use undo::plan_undo;
