//! Works out what a restore would do.
//!
//! Each planner compares trees to get a desired state: what should be at each path. It then
//! resolves that against the disk, which also holds files that no capture sees, and leaves out the
//! files that are in use.

mod databases;
pub(super) mod desired;
pub(super) mod disk;
mod git;
mod hunks;
mod in_use;
mod new_directory;
mod open_files;
mod planner;
mod restore_plan;
mod revert;

pub use desired::{Side, not_held};
pub use git::GitOptions;
pub use new_directory::{export, into_directory};
pub use planner::{Planner, PlannerOptions};
pub use restore_plan::{Obstacle, RestorePlan, Warning};
pub use revert::RevertStep;
