//! Reads, compares and edits trees, wherever they are kept.

mod diff;
mod edit;
mod listing;
mod spellings;
#[cfg(test)]
pub(crate) mod testing;

pub use diff::diff;
pub(crate) use edit::overlay;
pub use listing::{Tree, Trees};
pub use spellings::{Spellings, require_paths};
