//! The request that verifies the store, and repairs what it can.

use std::sync::Arc;

use ckpt_api::{CheckReply, CheckRequest, Code, Damage, Part};
use ckpt_core::maintenance::check::{Lost, drop_lost, find_lost, repair_from};
use ckpt_core::model::ObjectId;
use ckpt_core::store::GcGuard;
use ckpt_core::working_copy::Depth;

use super::state::Maintenance;
use crate::error::{Error, Result};
use crate::repos::Daemon;
use crate::repos::reservations::reserved_from;

pub fn check(daemon: &Arc<Daemon>, request: CheckRequest) -> Result<CheckReply> {
    let store = &daemon.store;
    let deep = request.deep;
    let mut reply = CheckReply { deep, database: store.faults(deep)?, ..CheckReply::default() };
    if !reply.database.is_empty() {
        return Ok(reply);
    }
    let cancellation = &daemon.stop.cancellation;
    let guard = store.gc_guard();
    let mut report = find_lost(&guard, deep, cancellation)?;
    // A repaired directory may turn out to have more damage inside, so this repeats.
    while request.repair && !report.lost.is_empty() {
        repair(daemon, &guard, &report.lost)?;
        let repaired_before = reply.healed.len();
        // A version that is a delta is repaired with its base, which only reading it again shows.
        let earlier = std::mem::replace(&mut report, find_lost(&guard, deep, cancellation)?);
        for repaired in earlier.lost.iter().filter(|lost| !store.is_damaged(lost.id)) {
            reply.healed.push(to_wire(daemon, repaired)?);
        }
        if reply.healed.len() == repaired_before {
            break;
        }
    }
    drop(guard);

    let plan: Vec<_> = report.lost.iter().map(|lost| (&lost.repo, &lost.path, lost.id)).collect();
    let plan = serde_json::to_vec(&plan).map_err(Error::internal)?;
    reply.id = format!("{:.16}", ObjectId::of(&plan));
    if let Some(consent) = &request.drop_lost
        && consent.allows(&reply.id)?
    {
        for lost in &report.lost {
            let can_drop = matches!(lost.part, Part::File | Part::Directory | Part::Commits);
            if can_drop && !lost.path.is_root() {
                drop_from_history(daemon, lost)?;
                reply.dropped.push(to_wire(daemon, lost)?);
            }
        }
        Maintenance::of(daemon).request_sweep();
        report = find_lost(&store.gc_guard(), deep, cancellation)?;
    }
    reply.checkpoints = report.checkpoints;
    reply.objects = report.objects;
    reply.damaged = report.lost.iter().map(|lost| to_wire(daemon, lost)).collect::<Result<_>>()?;
    reply.ok = reply.damaged.is_empty();
    Ok(reply)
}

fn repair(daemon: &Arc<Daemon>, guard: &GcGuard<'_>, lost: &[Lost]) -> Result<()> {
    // A walk stores every lost object that it finds, under any name and in any repo.
    for repo in daemon.registry.all().iter().filter(|repo| repo.is_watched()) {
        let _ = repo.lock(daemon).and_then(|mut locked| locked.refresh(Depth::Walk));
    }
    for of_one_repo in lost.chunk_by(|a, b| a.repo == b.repo) {
        let root = daemon.registry.by_id(&of_one_repo[0].repo.0)?.root();
        repair_from(guard, &root, of_one_repo)?;
    }
    Ok(())
}

fn drop_from_history(daemon: &Arc<Daemon>, lost: &Lost) -> Result<()> {
    let repo = daemon.registry.by_id(&lost.repo.0)?;
    let history = repo.lock_history(daemon)?;
    if reserved_from(&repo).is_some() {
        let message = "a bisect is using this history";
        return Err(Error::new(Code::Bisect, message, "Wait for it to end."));
    }
    let _locked = repo.lock(daemon)?;
    drop_lost(&daemon.store, &history, lost)?;
    daemon.publish(&repo, ckpt_api::StreamEvent::Lagged);
    Ok(())
}

fn to_wire(daemon: &Daemon, lost: &Lost) -> Result<Damage> {
    Ok(Damage {
        repo: daemon.registry.by_id(&lost.repo.0)?.to_wire(),
        part: lost.part,
        path: lost.path.to_wire_with_dot(),
        checkpoints: lost.needed_by.iter().map(|record| record.id.0.clone()).collect(),
    })
}
