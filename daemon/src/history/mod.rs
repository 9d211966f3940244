//! Reasoning about steps of the history. Values in, values out.

pub mod authorship;
pub mod bisect;
pub mod lines;
pub mod purge;
pub mod renames;
pub mod revert;

use ckpt_api::Result;

use crate::model::ObjectId;

/// Reads an object's bytes.
pub type Read<'a> = dyn Fn(ObjectId) -> Result<Vec<u8>> + 'a;
