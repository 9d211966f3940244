//! What each request does, free of HTTP. These functions block.

pub mod bisect;
mod calls;
pub mod diff;
pub mod export;
pub mod history;
pub mod log;
pub mod notes;
mod patch;
pub mod purge;
pub mod purge_text;
pub mod read;
mod resolve;
pub mod restore;
pub mod revert;
pub mod save;
pub mod sessions;
pub mod status;
pub mod work;

/// Takes a reply's bytes a piece at a time, and fails once nobody is reading.
pub type Sink<'a> = dyn FnMut(Vec<u8>) -> ckpt_api::Result<()> + 'a;
