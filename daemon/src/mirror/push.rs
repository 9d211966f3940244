//! The requests that read what is to be pushed.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ckpt_api::Place;
use ckpt_api::mirror::{
    Frame, FrameKind, Hash, InventoryEnd, InventoryPart, InventoryRequest, MarkReply, MarkRequest,
    ObjectsRequest, Project,
};
use ckpt_core::history::Label;
use ckpt_core::mirror::{Inventory, Piece, describe};
use ckpt_core::model::{ObjectId, Origin, RepoRow};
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
    let home = ckpt_api::home_dir()?;
    let mut repos = daemon.registry.all();
    repos.retain(|repo| !config.exclude.iter().any(|it| is_named_by(&repo.row(), it, &home)));

    // It is read first, so that a purge during the push is also seen by the next one.
    let purges = daemon.store.purge_count()?;
    let mut end = InventoryEnd { purges, with_secrets: config.secrets, ..InventoryEnd::default() };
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

/// Whether an item of `mirror.exclude` is a repo's name, its id, or a directory that holds it.
fn is_named_by(repo: &RepoRow, item: &str, home: &Path) -> bool {
    let item = item.trim();
    let path = item.strip_prefix("~/").map_or_else(|| item.into(), |inside| home.join(inside));
    if path.is_absolute() {
        return repo.root.starts_with(ckpt_api::real_path(&path));
    }
    let lower_case = |path: &Path| path.to_string_lossy().to_lowercase();
    item == repo.id.0
        || (!item.is_empty() && Path::new(&lower_case(&repo.root)).ends_with(lower_case(&path)))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repo_is_excluded_by_its_name_its_id_or_a_directory_above_it() {
        let repo = RepoRow::new("/no/such/home/work/Client".into());
        let names = |item| is_named_by(&repo, item, Path::new("/no/such/home"));
        for item in
            ["Client", "client/", "work/client", "~/work", "/no/such/home/work/Client/", &repo.id.0]
        {
            assert!(names(item), "{item}");
        }
        for item in ["", "lient", "work", "~/wor", "/no/such/home/work/Client/src"] {
            assert!(!names(item), "{item}");
        }
    }
}
