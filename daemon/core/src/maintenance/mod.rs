//! Deletes and rewrites history, and checks the store.

pub mod purge;
pub mod retention;
