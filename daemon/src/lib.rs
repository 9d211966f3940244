//! The ckpt daemon. `docs/architecture.md` says which module does what.

mod abort;
mod attributes;
mod capture;
mod check;
mod clock;
mod daemon;
mod disk;
#[cfg(test)]
mod fuzz;
mod gaps;
mod git;
mod history;
mod janitor;
mod log;
mod model;
mod note_files;
mod notes;
mod process;
mod progress;

mod repo;
mod reports;
mod requests;
mod restore;
mod retention;
mod run;
mod server;
mod settings;
mod shell;
mod stop;
mod store;
mod stretch;
mod triggers;
mod watch;

use ckpt_api::redact;
pub use run::{Options, run, salvage};

/// For every thread that may recurse through a tree of the greatest depth. Only the part in use takes memory.
const STACK_SIZE: usize = 32 << 20;
