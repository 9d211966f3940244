//! Says what a mirror should hold, and takes in what comes from one.
//!
//! All that comes from a mirror is treated as a stranger's input. Each object is checked against
//! its hash, and `sanitize` checks every path and id that a restore would use.

mod checker;
pub mod exclude;
mod import;
mod incoming;
mod inventory;
mod project;
mod reach;
mod records;
mod sanitize;
mod without_absent;

pub use import::{Import, RelocateTranscript, assess};
pub use incoming::Incoming;
pub use inventory::{Inventory, Piece};
pub use project::describe;
