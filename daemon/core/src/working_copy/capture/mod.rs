//! Turns the files on disk into a snapshot in the store.
//!
//! `scan` is the entry point. `stat_pass` finds what has changed where no events say so.
//! `walk` goes through the directories, `rules` decides what is saved,
//! and `read` stores a file. The outcome is a [`Capture`], which holds the new live tree.

mod captured;
mod databases;
mod live_tree;
mod patterns;
mod placeholders;
mod read;
pub mod rules;
pub(super) mod scan;
pub(super) mod scanner;
pub(super) mod stat_cache;
mod stat_pass;
mod walk;
mod why;

pub use captured::Capture;
pub use databases::is_database_on_disk;
pub(crate) use live_tree::Node;
pub use live_tree::{Dir, LiveTrees};
pub(crate) use patterns::Patterns;
pub(crate) use read::read_node;
pub use scanner::MAX_RESCUED_SIZE;
pub use why::{LeftOut, Protection, why};
