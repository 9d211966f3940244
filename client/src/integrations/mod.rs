//! Connects ckpt to coding agents, editors and git.

pub mod agents;
pub mod handoff;
pub mod hook;
mod memory_pointer;
pub mod setup;
pub mod targets;
