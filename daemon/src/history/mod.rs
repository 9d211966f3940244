//! Requests that read checkpoints: list, show, diff, log and export.

pub mod diff;
pub mod export;
pub mod log;
pub mod read;

/// Takes one piece of a long reply.
pub type Sink<'a> = dyn FnMut(Vec<u8>) -> crate::error::Result<()> + 'a;
