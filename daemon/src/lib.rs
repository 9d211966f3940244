//! The ckpt daemon. `docs/architecture.md` says which module does what.

mod app;
mod bisect;
mod bursts;
mod commits;
mod disk_usage;
mod error;
#[cfg(test)]
mod fuzz;
mod gaps;
mod history;
mod maintenance;
mod mirror;
mod notes;
mod process;
mod repos;
mod restore;
mod server;
mod sessions;
mod settings;
mod status;
mod stop;
mod terminals;
mod test_runs;
mod transcripts;
mod wire;

pub use app::{Options, run, salvage};
