//! Drives the library in one process, without a daemon.

#![allow(clippy::unwrap_used)]

mod capture;
mod commits;
mod deltas;
mod fixture;
mod history;
mod maintenance;
mod restore;
mod save;
mod sweep;
