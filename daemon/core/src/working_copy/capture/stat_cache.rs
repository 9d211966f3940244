//! Keeps the live tree across a restart, so that no file has to be read again.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::captured::Capture;
use super::live_tree::{Dir, Node};
use crate::error::{Error, Result};
use crate::model::RepoId;
use crate::store::{GcGuard, Store};
use crate::working_copy::watch::dirty::event_time_ns;

/// It is only a cache: one from another release is not read, whatever its layout.
const HEADER: &[u8] = concat!("ckpt stat cache ", env!("CARGO_PKG_VERSION"), "\n").as_bytes();

/// How long written data may stay in memory only. Linux's default is half a minute.
const WRITEBACK_NS: i64 = 10 * 60 * 1_000_000_000;

#[derive(Serialize, Deserialize)]
struct StatCache {
    root: Arc<Dir>,
    boot: Option<String>,
    stored_at_ns: i64,
}

/// Stored as a chunked object, so that saving it again writes little.
pub fn save(store: &Store, repo: &RepoId, capture: &Capture) -> Result<()> {
    let cache =
        StatCache { root: capture.root.clone(), boot: boot_id(), stored_at_ns: event_time_ns() };
    let batch = store.batch();
    let id = batch.put(postcard::to_extend(&cache, HEADER.to_vec()).map_err(Error::internal)?)?;
    batch.set_stat_cache(repo, id, capture.snapshot.tree)
}

/// Keep the guard until the cache has been used.
pub fn load(guard: &GcGuard<'_>, repo: &RepoId) -> Option<Arc<Dir>> {
    let (id, _) = guard.stat_cache(repo).ok()??;
    let mut cache: StatCache =
        postcard::from_bytes(guard.bytes(id).ok()?.strip_prefix(HEADER)?).ok()?;
    // A power cut can lose a file's new data and keep its new timestamps.
    if cache.boot.is_none() || cache.boot != boot_id() {
        mark_racy_if_changed_since(&mut cache.root, cache.stored_at_ns - WRITEBACK_NS);
    }
    Some(cache.root)
}

/// Changes at each boot. None where the system does not say.
fn boot_id() -> Option<String> {
    #[cfg(feature = "test-hooks")]
    if let Ok(id) = std::env::var("CKPT_TEST_BOOT") {
        return Some(id);
    }
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

fn mark_racy_if_changed_since(dir: &mut Arc<Dir>, since_ns: i64) {
    for (_, node) in &mut Arc::make_mut(dir).children {
        match node {
            Node::File(file) => file.racy |= file.stat.ctime_ns >= since_ns,
            Node::Dir(dir) => mark_racy_if_changed_since(dir, since_ns),
            Node::Omitted(_) | Node::Observed(_) => {}
        }
    }
}
