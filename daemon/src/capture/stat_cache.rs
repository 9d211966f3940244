//! Keeps the live tree across a restart, so that no file has to be read again.

use std::sync::Arc;

use ckpt_api::{Error, Result};

use super::{Capture, Dir};
use crate::model::RepoId;
use crate::store::Store;

/// It is only a cache: one from another release is not read, whatever its layout.
const HEADER: &[u8] = concat!("ckpt stat cache ", env!("CARGO_PKG_VERSION"), "\n").as_bytes();

/// Stored as a chunked object, so that saving it again writes little.
pub fn save(store: &Store, repo: &RepoId, capture: &Capture) -> Result<()> {
    let batch = store.batch();
    let cache =
        batch.put(postcard::to_extend(&capture.root, HEADER.to_vec()).map_err(Error::internal)?)?;
    batch.set_stat_cache(repo, cache, capture.snapshot.tree)
}

/// Call it under a hold on the store, and keep that until the cache has been used.
pub fn load(store: &Store, repo: &RepoId) -> Option<Arc<Dir>> {
    let (cache, _) = store.stat_cache(repo).ok()??;
    postcard::from_bytes(store.bytes(cache).ok()?.strip_prefix(HEADER)?).ok()
}
