//! The request for the versions of one path.

use std::sync::Arc;

use ckpt_api::{Code, LogReply, LogRequestV2, Version};
use ckpt_core::history::log::{PathVersion, versions, versions_through_renames};
use ckpt_core::history::patch::Style;
use ckpt_core::model::{Order, RelPath};
use ckpt_core::store::GcGuard;

use super::diff::{MAX_PATCH_BYTES, file_diff};
use crate::error::{Error, Result};
use crate::repos::{Daemon, Repo, paths, resolve};
use crate::sessions::calls::{Calls, Credit};
use crate::wire::ToWire;

const DEFAULT_LIMIT: u32 = 100;
const MAX_LIMIT: u32 = 1000;
const MAX_FILES_PER_VERSION: usize = 100;

pub fn log(daemon: &Arc<Daemon>, request: LogRequestV2) -> Result<LogReply> {
    let LogRequestV2 { base: request, follow } = request;
    let repo = daemon.repo(&request.place)?;
    repo.ensure_startup_checkpoint(daemon);
    let named = paths::find_path(&daemon.store, &repo, &request.file.to_path()?)?;
    let (before, former_path) = read_cursor(request.cursor.as_deref())?;
    let path = former_path.unwrap_or_else(|| named.clone());
    let limit = request.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT);
    let guard = &daemon.store.gc_guard();
    let all: Box<dyn Iterator<Item = _>> = if follow {
        Box::new(versions_through_renames(guard, &repo.id, path, before))
    } else {
        Box::new(versions(guard, &repo.id, path, before))
    };
    let mut reply = LogReply { versions: Vec::new(), next: None };
    let mut patch_bytes = 0;
    let mut calls = Calls::new(guard, &repo.id)?;
    for found in all {
        let found = found?;
        if reply.versions.len() == limit as usize || patch_bytes > MAX_PATCH_BYTES {
            reply.next = Some(cursor_at(&found, &named));
            break;
        }
        let version = describe(guard, &repo, &mut calls, &found, request.patch)?;
        patch_bytes +=
            version.files.iter().flat_map(|file| &file.patch).map(String::len).sum::<usize>();
        if version.files_changed > 0 {
            reply.versions.push(version);
        }
    }
    if reply.versions.is_empty() && before.is_none() {
        let hint = "Unless it was purged, check the spelling, or ask `ckptctl why PATH`.";
        return Err(Error::new(Code::NoSuchPath, format!("no checkpoint holds {named}"), hint));
    }
    Ok(reply)
}

/// After a rename has been followed, the cursor carries the file's name at that point.
fn cursor_at(version: &PathVersion, named: &RelPath) -> String {
    let place = version.record.order.next().to_cursor();
    if version.path == *named {
        return place;
    }
    format!("{place}:{}", hex::encode(version.path.as_bytes()))
}

fn read_cursor(cursor: Option<&str>) -> Result<(Option<Order>, Option<RelPath>)> {
    if let Some((place, path)) = cursor.and_then(|cursor| cursor.split_once(':'))
        && let Ok(path) = hex::decode(path)
    {
        return Ok((resolve::cursor(Some(place))?, Some(RelPath::new(path))));
    }
    Ok((resolve::cursor(cursor)?, None))
}

fn describe(
    guard: &GcGuard<'_>,
    repo: &Repo,
    calls: &mut Calls<'_>,
    version: &PathVersion,
    with_patch: bool,
) -> Result<Version> {
    let changed = version.changed_files(guard)?;
    // Counting the lines of every file in the first checkpoint would be slow, and say little.
    let should_read = with_patch || version.previous_tree.is_some() || changed.len() == 1;
    let style = should_read.then_some(Style { binary: false, sha256: false });
    let mut files = Vec::new();
    let mut credits = Vec::new();
    for file in changed.iter().take(MAX_FILES_PER_VERSION) {
        credits.push(calls.credit(&version.record, &file.shown.change.path)?);
        let mut file = file_diff(guard, file, style)?;
        file.patch = file.patch.filter(|_| with_patch);
        files.push(file);
    }
    let Credit { agent, session, turn, prompt, doubt } = joint_credit(&credits);
    let checkpoint = version.record.to_wire(repo.to_wire());
    let files_changed = changed.len() as u64;
    Ok(Version { checkpoint, agent, session, turn, prompt, doubt, files_changed, files })
}

/// One credit for all the files of a version. It is certain only if theirs agree.
fn joint_credit(credits: &[Credit]) -> Credit {
    let Some(first) = credits.iter().find(|credit| credit.session.is_some()) else {
        return Credit::default();
    };
    let mut doubt = credits.iter().find_map(|credit| credit.doubt.clone());
    if credits.iter().any(|credit| credit.session != first.session) {
        doubt.get_or_insert("someone else changed some of these files".into());
    }
    Credit { doubt, ..first.clone() }
}
