//! The known repos, and how a checkpoint of one is made.
//!
//! Only the holder of a repo's [`LockedRepo`] may scan, checkpoint or restore it. This folder
//! knows no feature. Features keep their state in the repo ([`LockedRepo::state`]), and the repo
//! reaches them only through [`Features`].

mod captured_state;
mod daemon;
pub mod events;
pub mod identity;
mod lock;
mod locked;
mod lookup;
pub mod new_worktrees;
pub mod paths;
mod reconcile;
mod registry;
mod repo;
pub mod reservations;
pub mod resolve;
pub mod save;
mod services;
mod watched_roots;
mod why;

pub use captured_state::CapturedState;
pub use daemon::Daemon;
pub use locked::{Features, LockedRepo};
pub use lookup::WatchCause;
pub use repo::Repo;
pub use services::Services;
