//! What each request does, free of HTTP. These functions block.

pub mod diff;
pub mod history;
pub mod notes;
mod patch;
pub mod read;
mod resolve;
pub mod restore;
pub mod save;
pub mod sessions;
pub mod status;
pub mod work;

/// Takes a reply's bytes a piece at a time, and fails once nobody is reading.
pub type Sink<'a> = dyn FnMut(Vec<u8>) -> ckpt_api::Result<()> + 'a;
