//! Records test runs, and labels the files that were tested.
//!
//! A run is known by its exit status (`exit_status`), by the reports that it leaves on disk
//! (`report_tracker`), or by both. Either way it ends in `record`. The status comes from a shell
//! line (`commands`) or from `ckptctl run` (`requests`), and `coverage` says how much it proves.

mod commands;
mod coverage;
mod exit_status;
mod makefile;
mod open_runs;
mod record;
mod report_tracker;
pub mod reports;
pub mod requests;
mod runner_settings;

pub use commands::{EndedCommand, record_command};
pub use report_tracker::{read_new_reports, read_time, record_reported_run, record_time};
pub use reports::observed_paths;

use crate::repos::LockedRepo;

/// Drops the states that runs under way began in, because they may hold a purged path.
pub fn forget_captured_states(repo: &mut LockedRepo<'_>) {
    repo.state::<open_runs::OpenRuns>().0.clear();
    report_tracker::forget_tested_state(repo);
}
