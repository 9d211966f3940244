//! A repo's checkpoints: adding to them, and comparing them.

mod commit;
mod label;
pub mod lines;
mod mass_deletion;
pub mod patch;
pub mod renames;

pub use commit::{Committed, History, NewCommit, SavedState, Transition};
pub use label::Label;

use crate::error::Result;
use crate::model::ObjectId;

/// Reads an object's bytes.
pub type Read<'a> = dyn Fn(ObjectId) -> Result<Vec<u8>> + 'a;
