//! Serves restore, undo and revert. `ckpt_core::restore` plans and executes them; this folder asks
//! for consent, labels the checkpoints, and words the replies.

mod reply;
pub mod requests;
pub mod revert;
mod run;

pub use run::{MakePlan, Restore, run, run_in_reserved_work_tree};
