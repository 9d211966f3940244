//! The commands that people run in their own shells.
//!
//! They get the checkpoints that an agent's commands get. But a terminal is no session: it has no
//! journal and leaves no note, and a command may stay open for days. So nothing is attributed to a
//! command while it runs. That is decided when it ends, in `steps`.

mod commands;
mod line;
pub mod requests;
mod state;
mod steps;

pub use requests::may_have_open_command;
pub use state::{edit_text, forget_captured_states, forget_closed_shells, is_running_tests};
