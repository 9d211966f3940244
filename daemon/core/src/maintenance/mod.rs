//! Deletes and rewrites history, and checks the store.

pub mod check;
pub mod delete;
mod file_walker;
pub mod prune;
pub mod purge;
pub mod retention;
