//! The sessions of agents and editors in a repo: their start, their journal and their end.

mod attribution;
pub mod authorship;
pub mod calls;
mod events;
pub mod forks;
mod lifecycle;
pub mod requests;
pub mod restores;
pub mod spool;
mod state;
mod tool_calls;
pub mod turns;

pub use attribution::{add_todos, after_commit, attribute};
pub use lifecycle::{end_dead, end_idle, idle_time, resume};
pub use state::{
    changed_path, edit_text, forget_captured_states, has_open_tool_call, is_active,
    is_running_tests, open_session, open_sessions, session_in_tool_call,
};
