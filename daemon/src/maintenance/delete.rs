//! Deletes checkpoints, and tells those who need to know.

use std::sync::atomic::Ordering::Relaxed;

use ckpt_api::StreamEvent;
use ckpt_core::maintenance::delete::delete;
use ckpt_core::model::CheckpointId;
use ckpt_core::store::HistoryLock;

use super::state::Maintenance;
use crate::error::Result;
use crate::repos::Services;

pub fn delete_checkpoints(
    services: &Services,
    history: &HistoryLock<'_>,
    ids: &[CheckpointId],
) -> Result<()> {
    if !ids.is_empty() {
        delete(&services.store, history, ids)?;
        Maintenance::of(services).has_garbage.store(true, Relaxed);
        let checkpoints = ids.iter().map(|id| id.0.clone()).collect();
        let repo = services.registry.by_id(&history.repo().0)?;
        services.publish(&repo, StreamEvent::Deleted { checkpoints });
    }
    Ok(())
}
