//! Connects ckpt to coding agents, editors, shells and git.

pub mod agents;
pub mod handoff;
pub mod hook;
mod memory_pointer;
pub mod setup;
mod shells;
pub mod targets;
pub mod vscode;
