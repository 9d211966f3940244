//! The requests that read what is to be pushed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ckpt_api::Place;
use ckpt_api::mirror::{
    Frame, FrameKind, Hash, InventoryEnd, InventoryPart, InventoryRequest, MarkReply, MarkRequest,
    ObjectsRequest, Project,
};
use ckpt_core::history::Label;
use ckpt_core::mirror::{Inventory, Piece, describe, exclude};
use ckpt_core::model::{ObjectId, Origin};
use ckpt_core::working_copy::Depth;

use crate::error::{Error, Result};
use crate::repos::{Daemon, Repo};
use crate::wire::Sink;

const COMMITS_TIMEOUT: Duration = Duration::from_secs(120);
const OBJECTS_PER_READ: usize = 32;
const BYTES_PER_REPLY: usize = 8 << 20;

pub fn mark(daemon: &Arc<Daemon>, request: MarkRequest) -> Result<MarkReply> {
    if let Some(mark) = &request.set {
        daemon.store.set_mirror_mark(mark)?;
    }
    Ok(MarkReply { mark: daemon.store.mirror_mark()? })
}

pub fn project(daemon: &Arc<Daemon>, place: Place) -> Result<Project> {
    Ok(describe(&daemon.store, &daemon.repo(&place)?.row())?)
}

pub fn inventory(daemon: &Arc<Daemon>, _: InventoryRequest, sink: &mut Sink<'_>) -> Result<()> {
    let settings = daemon.settings();
    if let Some(error) = settings.broken.clone() {
        return Err(error.context("nothing is pushed while the configuration is broken"));
    }
    let config = &settings.config.mirror;
    let (repos, warnings) = included_repos(daemon, &config.exclude)?;

    // It is read first, so that a purge during the push is also seen by the next one.
    let purges = daemon.store.purge_count()?;
    let mut end =
        InventoryEnd { purges, with_secrets: config.secrets, warnings, is_incomplete: false };
    let deadline = Instant::now() + COMMITS_TIMEOUT;
    for repo in &repos {
        end.warnings.extend(bring_up_to_date(daemon, repo, deadline));
    }
    crate::transcripts::copy_waiting(daemon);

    let mut send = |piece| sink(to_frame(piece)?);
    for repo in &repos {
        let cancellation = &daemon.stop.cancellation;
        let inventory =
            Inventory::of(&daemon.store.gc_guard(), &repo.row(), config.secrets, cancellation)?;
        if let Some(inventory) = inventory {
            end.is_incomplete |= inventory.is_incomplete;
            inventory.send(&daemon.store, &mut send)?;
        }
    }
    send(Piece::Part(InventoryPart::End(end)))
}

/// The repos that `mirror.exclude` does not leave out, and a warning for each item that names none.
fn included_repos(daemon: &Daemon, items: &[String]) -> Result<(Vec<Arc<Repo>>, Vec<String>)> {
    let (home, mut repos) = (ckpt_api::home_dir()?, daemon.registry.all());
    let rows: Vec<_> = repos.iter().map(|repo| (repo.row(), repo.git_keys())).collect();
    let before = daemon.store.excluded_from_mirror()?;
    let excluded = exclude::excluded(&rows, items, &before, &home);
    if excluded != before {
        daemon.store.set_excluded_from_mirror(&excluded)?;
    }
    repos.retain(|repo| !excluded.contains_key(&repo.id.0));
    let warning =
        |item| format!("`{item}` in `mirror.exclude` names no repo, so it leaves nothing out");
    let unused = exclude::unused_items(&rows, items, &excluded, &home);
    Ok((repos, unused.into_iter().map(warning).collect()))
}

/// Saves what has not settled, and waits for its commits. Returns a warning if that fails.
fn bring_up_to_date(daemon: &Arc<Daemon>, repo: &Arc<Repo>, deadline: Instant) -> Option<String> {
    if !repo.is_watched() || !repo.root().is_dir() {
        return None;
    }
    let saved = daemon
        .reconcile(repo)
        .and_then(|repo| repo.lock(daemon)?.checkpoint(Label::auto(Origin::Mirror), Depth::Quick));
    let root = repo.to_wire().root;
    if let Err(error) = saved {
        return Some(format!("the latest edits in {root} are not pushed: {error}"));
    }
    let has_commits = daemon.copies.wait_for_all_commits(&repo.git_keys(), deadline);
    (!has_commits).then(|| format!("some commits of {root} are not saved yet, and so not pushed"))
}

fn to_frame(piece: Piece) -> Result<Vec<u8>> {
    let (id, kind, data) = match piece {
        Piece::Object(data) => (Hash::of(&data), FrameKind::Raw, data),
        Piece::Part(part) => (
            Hash::default(),
            FrameKind::Message,
            serde_json::to_vec(&part).map_err(Error::internal)?,
        ),
    };
    let mut bytes = Vec::new();
    Frame { id, kind, data: &data }.write_to(&mut bytes);
    Ok(bytes)
}

pub fn read_objects(
    daemon: &Arc<Daemon>,
    request: ObjectsRequest,
    sink: &mut Sink<'_>,
) -> Result<()> {
    let mut sent = 0;
    for some in request.ids.chunks(OBJECTS_PER_READ) {
        let ids: Vec<ObjectId> = some.iter().map(|id| ObjectId(id.0)).collect();
        let mut bytes = Vec::new();
        daemon.store.write_frames(&ids, &mut bytes)?;
        sent += bytes.len();
        sink(bytes)?;
        if sent >= BYTES_PER_REPLY {
            break;
        }
    }
    Ok(())
}
