//! Deletes checkpoints, and tells those who need to know.

use std::sync::atomic::Ordering::Relaxed;

use ckpt_api::StreamEvent;
use ckpt_core::maintenance::delete::delete;
use ckpt_core::model::CheckpointId;
use ckpt_core::store::HistoryLock;

use super::state::Maintenance;
use crate::error::Result;
use crate::repos::Daemon;

pub fn delete_checkpoints(
    daemon: &Daemon,
    history: &HistoryLock<'_>,
    ids: &[CheckpointId],
) -> Result<()> {
    if !ids.is_empty() {
        delete(&daemon.store, history, ids)?;
        Maintenance::of(daemon).has_garbage.store(true, Relaxed);
        let checkpoints = ids.iter().map(|id| id.0.clone()).collect();
        daemon.publish(|| StreamEvent::Deleted { checkpoints });
    }
    Ok(())
}
