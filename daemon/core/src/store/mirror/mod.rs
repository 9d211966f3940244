//! What the mirror reads from the store, and what it adds.

mod objects;
mod pulled;
mod pushed;

pub use pulled::Source;
pub(crate) use pulled::{Pulled, PulledRow};
