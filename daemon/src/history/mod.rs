//! Requests that read checkpoints: list, show, diff, log, search, blame and export.

pub mod blame;
pub mod deleted;
pub mod diff;
pub mod export;
pub mod list;
pub mod log;
pub mod read;
pub mod search;
pub mod selection;
pub mod timeline;
