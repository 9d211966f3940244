//! The terminal: output, questions and progress.

pub mod changes;
pub mod checkpoint;
pub mod hunk_picker;
mod messages;
pub mod notes;
mod out;
pub mod patch;
pub mod plan;
mod progress;
mod restore_plan;
mod rewind_plan;
pub mod steps;
pub mod table;
mod text;
pub mod time;

pub use messages::*;
pub use out::*;
pub use progress::{TerminalObserver, progress_bar, show_progress};
pub use text::*;
