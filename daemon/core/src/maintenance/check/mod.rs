//! Finds the objects that checkpoints need and that are damaged or missing, and deals with them.

mod find;
mod packs;
mod repair;

pub use find::{Lost, Report, find_lost};
pub use repair::{drop_lost, repair_from};
