//! Requests that read checkpoints: list, show, diff, log and export.

pub mod diff;
pub mod export;
pub mod log;
pub mod read;
