//! A repo's checkpoints: adding to them, finding them by REF, and comparing them.

pub mod blame;
mod commit;
pub mod compare;
pub mod deleted;
mod label;
mod last_whole;
pub mod lines;
pub mod log;
mod mass_deletion;
mod open_step;
pub mod patch;
pub mod reference;
pub(crate) mod renames;
mod resolve;
pub mod search;
pub mod time;

pub use commit::{Committed, History, NewCommit, SavedState, Transition};
pub use label::Label;
pub use last_whole::last_before_deletion;
pub use resolve::resolve;

use crate::error::Result;
use crate::model::ObjectId;

/// Reads an object's bytes.
pub type Read<'a> = dyn Fn(ObjectId) -> Result<Vec<u8>> + 'a;
