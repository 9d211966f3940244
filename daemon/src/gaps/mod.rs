//! Finds gaps: the follow-ups that a piece of work left behind, such as a skipped test.
//!
//! `work_range` decides which work is meant and reads what it did into an `evidence::Evidence`.
//! The `rules` are pure functions of that. `paths` tells tests, docs and so on by their names.

pub mod evidence;
mod finding;
mod paths;
pub mod requests;
pub mod rules;
mod work_range;
