//! Tests through the real binaries, socket, SQLite and git. One binary, since each costs a link.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod capture;
mod commands;
mod daemon;
mod durability;
mod fake_tracker;
mod gaps;
mod git_state;
mod hooks;
mod identity;
mod markers;
mod mcp;
mod model;
mod notes;
mod restore;
mod retention;
mod run;
mod sandbox;
mod setup;
mod socket;
mod trackers;
mod triggers;
