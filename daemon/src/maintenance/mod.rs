//! The requests and the thread that prune, purge and check the store.
//!
//! `ckpt_core::maintenance` does the work. This module takes the locks, and words the replies.

pub mod check;
pub mod delete;
mod prune;
pub mod purge;
pub mod purge_text;
pub mod requests;
mod state;
mod sweep;
pub mod thread;

pub use state::Maintenance;
