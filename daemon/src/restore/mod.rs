//! Serves restore, undo, revert and rewind. `ckpt_core::restore` plans and executes them; this
//! folder asks for consent, labels the checkpoints, and words the replies.

mod new_directory;
mod partial_pass;
mod reply;
pub mod requests;
pub mod revert;
pub mod rewind;
mod run;
mod versions;

pub use run::{MakePlan, Restore, run, run_in_reserved_work_tree};
