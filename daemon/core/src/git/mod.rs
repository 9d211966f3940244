//! Git's state: read for every capture, and written only by a restore.
//!
//! A [`Reader`] answers questions about a repo, through libgit2 or else git's plumbing commands.
//! [`GitView`] keeps the answers that a capture needs, and `apply` writes a saved state back.

mod command;
mod config;
mod delta;
mod dirs;
mod fingerprint;
mod history;
pub(crate) mod index;
mod libgit;
mod libgit_thread;
mod nested;
mod operation;
mod plain_index;
mod plumbing;
mod queries;
mod reader;
mod time_budget;
mod tracked;
mod view;
mod worker;
mod write;

pub(crate) use command::Plumbing;
pub use dirs::{GitDirs, is_linked_worktree};
pub(crate) use fingerprint::{FileHasher, Fingerprint};
pub use history::{ChangedFile, Commit, ReflogEntry, own_commits};
pub(crate) use libgit::{config_entries, set_up_libgit};
pub(crate) use nested::plan_nested;
pub(crate) use queries::blob_id;
pub use reader::Reader;
pub(crate) use time_budget::TimeBudget;
pub(crate) use tracked::Tracked;
pub use view::GitView;
pub(crate) use view::RefreshOptions;
pub(crate) use worker::read_with_timeout;
pub(crate) use write::{
    WrittenPaths, apply, apply_in, branch_is_checked_out_elsewhere, can_write, sync_new_tree,
};
