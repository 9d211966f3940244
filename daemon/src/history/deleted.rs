//! The request for the files that are gone.

use std::sync::Arc;

use ckpt_api::{DeletedFile, DeletedReply, DeletedRequest};
use ckpt_core::history::deleted::find_deleted;

use crate::error::Result;
use crate::repos::{Daemon, paths, resolve};

pub fn deleted(daemon: &Arc<Daemon>, request: DeletedRequest) -> Result<DeletedReply> {
    let repo = daemon.repo(&request.place)?;
    if repo.row().missing_since.is_some() {
        // Every file is gone, and the error says how to get them all back.
        repo.lock(daemon)?.require_root()?;
    }
    resolve::save_unsettled_edits(daemon, &repo);
    let guard = &daemon.store.gc_guard();
    let scope = paths::find_scope(guard, &repo, &request.paths)?;
    let limit = request.limit.map_or(usize::MAX, |limit| limit as usize);
    let root = repo.root();
    let mut files = Vec::new();
    find_deleted(guard, &repo.id, &scope, |deletion| {
        // A file also leaves the checkpoints when it becomes ignored, or too large.
        if !deletion.path.on_disk(&root).symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            files.push(DeletedFile {
                path: deletion.path.to_wire(),
                last: deletion.last.id.0,
                deleted_at: deletion.deleted_in.created_at,
                bytes: deletion.entry.size,
            });
        }
        files.len() < limit
    })?;
    Ok(DeletedReply { files })
}
