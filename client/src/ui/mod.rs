//! The terminal: output, questions and progress.

pub mod changes;
pub mod checkpoint;
mod messages;
pub mod notes;
mod out;
pub mod patch;
pub mod plan;
mod progress;
mod restore_plan;
pub mod table;
mod text;
pub mod time;

pub use messages::*;
pub use out::*;
pub use progress::TerminalObserver;
pub use text::*;
