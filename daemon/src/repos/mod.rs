//! The known repos, and how a checkpoint of one is made.
//!
//! A repo does one thing at a time: whatever the holder of its [`LockedRepo`] does. This folder
//! knows no feature. Features keep their state in the repo ([`LockedRepo::state`]), and the repo
//! reaches them only through [`Features`].

mod captured_state;
mod daemon;
mod features;
pub mod identity;
mod lock;
mod locked;
pub mod paths;
mod registry;
mod repo;
pub mod resolve;
pub mod save;
mod why;

pub use captured_state::CapturedState;
pub use daemon::Daemon;
pub use features::Features;
pub use locked::LockedRepo;
pub use registry::{Registry, Start};
pub use repo::Repo;
