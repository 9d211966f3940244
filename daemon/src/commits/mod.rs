//! Runs the copies of git's commits, serves `recover`, and reports what is held and what is lost.
//! `ckpt_core::commits` does the work.

pub mod copier;
pub mod recover;
pub mod report;
