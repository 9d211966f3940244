//! The routes that a client uses to copy the store to a mirror and back. The daemon itself never
//! touches the mirror.

pub mod pull;
pub mod push;

use crate::error::Result;
use crate::repos::Services;

/// What a purge cannot reach, if this store has been pushed to a mirror.
pub fn purge_warning(services: &Services) -> Result<Option<String>> {
    let warning = "the mirror keeps it until the next `ckptctl mirror push`. Other machines keep what they have pulled, and what they have pushed, until it is purged there too.";
    Ok(services.store.mirror_mark()?.map(|_| warning.into()))
}
