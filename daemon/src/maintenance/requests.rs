//! Requests that keep or delete history.

use std::sync::Arc;

use ckpt_api::{
    Checkpoint, Code, DeleteReply, DeleteRequest, PinRequest, Place, PruneReply, PruneRequest,
    StreamEvent, UnwatchReply, UnwatchRequest,
};

use super::delete::delete_checkpoints;
use super::state::Maintenance;
use crate::error::{Error, Result};
use crate::repos::reservations::{has_unfinished_bisect, reserved_from};
use crate::repos::resolve::{self, Found, resolve};
use crate::repos::{Daemon, Repo};
use crate::wire::ToWire;

pub fn pin(daemon: &Arc<Daemon>, request: PinRequest) -> Result<Checkpoint> {
    resolve::update_latest_for(daemon, &request.place, [&request.reference]);
    let Found { record, owner, .. } = resolve(daemon, &request.place, &request.reference)?;
    let history_lock = owner.lock_history(daemon)?;
    let mut record = daemon.store.reload(&record)?;
    daemon.store.set_pinned(&history_lock, &record.id, request.pinned)?;
    record.pinned = request.pinned;
    let checkpoint = record.to_wire(owner.to_wire());
    daemon.publish(&owner, StreamEvent::Updated { checkpoint: Box::new(checkpoint.clone()) });
    Ok(checkpoint)
}

pub fn delete(daemon: &Arc<Daemon>, request: DeleteRequest) -> Result<DeleteReply> {
    resolve::update_latest_for(daemon, &request.place, &request.refs);
    let mut found = Vec::new();
    for reference in &request.refs {
        found.push(resolve(daemon, &request.place, reference)?);
    }
    found.sort_by_key(|found| (found.owner.id.clone(), std::cmp::Reverse(found.record.order)));
    found.dedup_by_key(|found| found.record.id.clone());
    let mut owners: Vec<&Arc<Repo>> = found.iter().map(|found| &found.owner).collect();
    owners.dedup_by_key(|owner| &owner.id);
    // They are sorted, so two requests take the locks in the same order.
    let history_locks: Vec<_> =
        owners.iter().map(|owner| owner.lock_history(daemon)).collect::<Result<_>>()?;
    let mut warnings = Vec::new();
    for Found { record, owner, .. } in &found {
        let record = daemon.store.reload(record)?;
        let id = record.short_id();
        if record.pinned {
            let message = format!("{id} is pinned; nothing was deleted");
            let hint = format!("Run `ckptctl unpin {id}` first.");
            return Err(Error::new(Code::Protected, message, hint));
        }
        if reserved_from(owner).is_some_and(|from| record.order >= from) {
            let message = format!("a bisect is using {id}; nothing was deleted");
            return Err(Error::new(Code::Bisect, message, "Wait for it to end."));
        }
        if daemon.store.needed_by_undo(&record.repo)?.contains(&record.id) {
            warnings.push(format!("without {id}, the last restore cannot be undone"));
        }
    }
    if !request.dry_run {
        let groups = found.chunk_by(|a, b| a.owner.id == b.owner.id);
        for (group, history_lock) in groups.zip(&history_locks) {
            // No new checkpoint may take one of these for its parent meanwhile.
            let _locked = group[0].owner.lock(daemon)?;
            let ids: Vec<_> = group.iter().map(|found| found.record.id.clone()).collect();
            delete_checkpoints(daemon, history_lock, &ids)?;
            Maintenance::of(daemon).request_sweep();
        }
    }
    let checkpoints =
        found.iter().map(|found| found.record.to_wire(found.owner.to_wire())).collect();
    Ok(DeleteReply { applied: !request.dry_run, checkpoints, warnings })
}

pub fn prune(daemon: &Arc<Daemon>, request: PruneRequest) -> Result<PruneReply> {
    let repo =
        (request.place != Place::default()).then(|| daemon.repo(&request.place)).transpose()?;
    Ok(super::prune::prune(daemon, repo.as_ref(), &request.consent)?.into())
}

pub fn unwatch(daemon: &Arc<Daemon>, request: UnwatchRequest) -> Result<UnwatchReply> {
    let repo = daemon.repo(&request.place)?;
    let was_watched = repo.is_watched();
    let checkpoints = daemon.store.count_checkpoints(&repo.id)?;
    if request.forget {
        require_no_bisect(daemon, &repo)?;
    }
    if !request.dry_run {
        daemon.stop_watching(&repo)?;
        let history_lock = repo.lock_history(daemon)?;
        let _locked = repo.lock(daemon)?;
        if request.forget {
            // One may have begun before the locks were taken.
            require_no_bisect(daemon, &repo)?;
            daemon.store.forget_history(&history_lock)?;
            daemon.publish(&repo, StreamEvent::Lagged);
            Maintenance::of(daemon).request_sweep();
        }
    }
    Ok(UnwatchReply {
        applied: !request.dry_run,
        repo: repo.to_wire(),
        was_watched,
        forget: request.forget,
        checkpoints,
    })
}

/// While a bisect has an older state in the work tree, the user's own files are only in the history.
fn require_no_bisect(daemon: &Daemon, repo: &Repo) -> Result<()> {
    if reserved_from(repo).is_none() && !has_unfinished_bisect(&daemon.store, repo) {
        return Ok(());
    }
    let message = "a bisect is using this history; nothing was deleted";
    let hint = "Wait for it to end. If it was interrupted, run `ckptctl undo`.";
    Err(Error::new(Code::Bisect, message, hint))
}
