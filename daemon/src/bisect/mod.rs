//! The daemon's side of a bisect: it lists the states to test, checks each out, and puts the work
//! tree back at the end. The client runs the command.

mod checkout;
mod finish;
mod range;
mod state;
mod written;

pub use checkout::step;
pub use finish::{end, finish};
pub use range::start;
pub use state::relabel;
