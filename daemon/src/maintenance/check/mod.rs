//! Verifies the store, and mends what it can.

mod heal;
mod survey;

use std::sync::Arc;

use ckpt_api::{CheckReply, CheckRequest, Code, Part};
use ckpt_core::model::ObjectId;
use survey::{Lost, survey};

use crate::error::{Error, Result};
use crate::repos::Daemon;
use crate::repos::reservations::reserved_from;

pub fn check(daemon: &Arc<Daemon>, request: CheckRequest) -> Result<CheckReply> {
    let mut reply = CheckReply {
        deep: request.deep,
        database: daemon.store.faults(request.deep)?,
        ..CheckReply::default()
    };
    if !reply.database.is_empty() {
        return Ok(reply);
    }
    let mut lost = survey(daemon, request.deep, &mut reply)?;
    // A directory that is mended may show more damage inside.
    while request.repair && !lost.is_empty() {
        heal::heal(daemon, &lost)?;
        let healed: Vec<Lost> =
            lost.into_iter().filter(|lost| !daemon.store.is_damaged(lost.id)).collect();
        reply.healed.extend(healed.iter().map(Lost::to_wire));
        lost = survey(daemon, request.deep, &mut reply)?;
        if healed.is_empty() {
            break;
        }
    }
    let identity: Vec<_> = lost.iter().map(|lost| (&lost.repo.id, &lost.path, lost.id)).collect();
    reply.id =
        format!("{:.16}", ObjectId::of(&serde_json::to_vec(&identity).map_err(Error::internal)?));
    if let Some(consent) = &request.drop_lost
        && consent.allows(&reply.id)?
    {
        for lost in lost.iter().filter(|lost| {
            matches!(lost.part, Part::File | Part::Directory) && !lost.path.is_root()
        }) {
            let history_lock = lost.repo.lock_history(daemon)?;
            if reserved_from(&lost.repo).is_some() {
                return Err(Error::new(
                    Code::Bisect,
                    "a bisect is using this history",
                    "Wait for it to end.",
                ));
            }
            lost.repo.lock(daemon)?.drop_lost(&history_lock, &lost.path, lost.id)?;
            reply.dropped.push(lost.to_wire());
        }
        daemon.janitor.note_garbage();
        lost = survey(daemon, request.deep, &mut reply)?;
    }
    reply.damaged = lost.iter().map(Lost::to_wire).collect();
    reply.ok = reply.damaged.is_empty();
    Ok(reply)
}
