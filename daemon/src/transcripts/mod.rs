//! Keeps copies of agents' conversations, and forks one at a prompt.
//!
//! A transcript is raw, and may hold secrets. No reply, note or log ever has a part of one.

mod copy;
mod fork;
mod format;
mod queue;
mod relocate;

pub use fork::{Fork, NewRoot};
pub use queue::{copy_all_tails, copy_waiting, keep, start_copier};
pub use relocate::relocate;
