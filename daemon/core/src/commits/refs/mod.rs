//! Reads the refs of git repos, at a cost that follows what has changed.

mod action;
mod files;
mod reader;
mod reflog;
mod setup;
mod state;
mod table;
mod tracker;

pub use action::GitAction;
pub(crate) use reader::RefsReader;
pub(crate) use setup::is_saved as is_saved_setting;
pub(crate) use state::RefsState;
pub(crate) use tracker::{CopySettings, RecordedRefs, RefsTracker};
