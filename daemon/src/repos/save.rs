//! Requests that make a checkpoint.

use std::sync::Arc;

use ckpt_api::{
    Code, EventRequest, Evidence, Kind, Place, SaveRequest, Saved, TestResult, WatchReply,
    WatchRequest,
};
use ckpt_core::history::{Committed, Label};
use ckpt_core::model::Origin;
use ckpt_core::model::reference::check_name;
use ckpt_core::working_copy::Depth;

use super::{Daemon, Repo, Start, resolve};
use crate::error::{Error, Result};
use crate::wire::ToWire;

/// Of a message, session, tags and variables together. Every listing carries them.
const MAX_LABEL_BYTES: usize = 64 << 10;

pub fn watch(daemon: &Arc<Daemon>, request: WatchRequest) -> Result<WatchReply> {
    let (repo, already_watched) =
        daemon.start_watching(&request.place, Start::Watch { force: request.force })?;
    let Saved { checkpoint, warnings, .. } =
        record(daemon, &repo, &request.place, Label::auto(Origin::Watch), Depth::Changes)?;
    Ok(WatchReply { repo: repo.to_wire(), already_watched, checkpoint, warnings })
}

pub fn save(daemon: &Arc<Daemon>, request: SaveRequest) -> Result<Saved> {
    let SaveRequest { place, name, message, mut tags, session, rescan, env } = request;
    name.as_deref().map(check_name).transpose()?;
    tags.sort();
    tags.dedup();
    let label = bounded(Label {
        name,
        description: message,
        tags,
        session,
        env,
        ..Label::new(Kind::Manual, Origin::Save)
    })?;
    let (repo, _) = daemon.start_watching(&place, Start::Save)?;
    record(daemon, &repo, &place, label, if rescan { Depth::Walk } else { Depth::Changes })
}

pub fn event(daemon: &Arc<Daemon>, request: EventRequest) -> Result<Saved> {
    let EventRequest { place, kind, message, session, env } = request;
    let kind = resolve::kind(&kind, &Kind::EVENTS)?;
    let test = matches!(kind, Kind::TestsPassing | Kind::Verified)
        .then(|| TestResult::new(Evidence::Asserted, true));
    let label = bounded(Label {
        is_unattributed: kind == Kind::Auto && session.is_none() && message.is_none(),
        description: message,
        session,
        test,
        env,
        ..Label::new(kind, Origin::Event)
    })?;
    let (repo, _) = daemon.start_watching(&place, Start::Event)?;
    record(
        daemon,
        &repo,
        &place,
        label,
        if kind == Kind::Verified { Depth::Walk } else { Depth::Changes },
    )
}

fn bounded(label: Label) -> Result<Label> {
    let texts =
        label.description.iter().chain(&label.session).chain(&label.tags).chain(label.env.values());
    if texts.map(|text| text.len() + 1).sum::<usize>() > MAX_LABEL_BYTES {
        return Err(Error::new(
            Code::Limit,
            "the message and tags are over 64 KiB; nothing was saved",
            "Shorten them and save again.",
        ));
    }
    Ok(label)
}

fn record(
    daemon: &Arc<Daemon>,
    repo: &Arc<Repo>,
    place: &Place,
    label: Label,
    depth: Depth,
) -> Result<Saved> {
    let mut work = repo.lock(daemon)?;
    let Committed { record, duplicate, .. } = work.checkpoint(label, depth)?;
    let mut warnings = repo.warnings(daemon);
    // Whoever saves from inside an ignored directory believes that it is being saved.
    let dir = place
        .absolute_path()
        .ok()
        .filter(|path| path.is_dir())
        .and_then(|dir| repo.inside(&dir).ok());
    if let Some(why) = dir.map(|dir| work.why(&dir)).transpose()?.filter(|why| !why.protected) {
        let own_repo =
            "If it is a git repo, `ckptctl watch` at its top gives it a history of its own.";
        warnings.push(format!(
            "{} is not saved with {}: {}. {own_repo}",
            why.path,
            repo.to_wire().root,
            why.explanation
        ));
    }
    Ok(Saved { checkpoint: record.to_wire(repo.to_wire()), duplicate, warnings })
}
