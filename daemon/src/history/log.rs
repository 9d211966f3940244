//! The request for the versions of one path.

use std::collections::HashMap;
use std::sync::Arc;

use ckpt_api::{Code, Kind, LogReply, LogRequest, Version};
use ckpt_core::history::log::{PathVersion, versions};
use ckpt_core::history::patch::Style;
use ckpt_core::model::{Order, RelPath};
use ckpt_core::store::GcGuard;

use super::diff::{MAX_PATCH_BYTES, file_diff};
use crate::error::{Error, Result};
use crate::repos::{Daemon, Repo, paths, resolve};
use crate::sessions::authorship::{Author, Call, author};
use crate::sessions::calls::calls;
use crate::wire::ToWire;

const DEFAULT_LIMIT: u32 = 100;
const MAX_LIMIT: u32 = 1000;
const MAX_FILES_PER_VERSION: usize = 100;

pub fn log(daemon: &Arc<Daemon>, request: LogRequest) -> Result<LogReply> {
    let repo = daemon.repo(&request.place)?;
    repo.ensure_startup_checkpoint(daemon);
    let path = paths::find_path(&daemon.store, &repo, &request.file.to_path()?)?;
    let before = resolve::cursor(request.cursor.as_deref())?;
    let limit = request.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT);
    let guard = &daemon.store.gc_guard();
    let mut reply = LogReply { versions: Vec::new(), next: None };
    let mut patch_bytes = 0;
    let mut calls_by_session = HashMap::new();
    for found in versions(guard, &repo.id, &path, before) {
        let found = found?;
        let record = &found.record;
        if reply.versions.len() == limit as usize || patch_bytes > MAX_PATCH_BYTES {
            reply.next = Some(record.order.next().to_cursor());
            break;
        }
        let mut version = describe(guard, &repo, &found, &path, request.patch)?;
        if let (Some(session), Kind::Auto) = (&record.session, record.kind) {
            if !calls_by_session.contains_key(session) {
                calls_by_session.insert(session.clone(), calls(guard, &repo.id, session)?.known);
            }
            version.doubt = doubt_about_author(&calls_by_session[session], record.order, &version);
        }
        patch_bytes +=
            version.files.iter().flat_map(|file| &file.patch).map(String::len).sum::<usize>();
        if version.files_changed > 0 {
            reply.versions.push(version);
        }
    }
    if reply.versions.is_empty() && before.is_none() {
        let hint = "Unless it was purged, check the spelling, or ask `ckptctl why PATH`.";
        return Err(Error::new(Code::NoSuchPath, format!("no checkpoint holds {path}"), hint));
    }
    Ok(reply)
}

/// Why the session that a version is labelled with may not have made it.
fn doubt_about_author(calls: &[Call], at: Order, version: &Version) -> Option<String> {
    for file in &version.files {
        if let Author::Unknown(why) = author(calls, at, true, &RelPath::new(&file.change.path.path))
        {
            return Some(why.into());
        }
    }
    None
}

fn describe(
    guard: &GcGuard<'_>,
    repo: &Repo,
    version: &PathVersion,
    path: &RelPath,
    with_patch: bool,
) -> Result<Version> {
    let changed = version.changed_files(guard, path)?;
    // Counting the lines of every file in the first checkpoint would be slow, and say little.
    let should_read = with_patch || version.previous_tree.is_some() || changed.len() == 1;
    let style = should_read.then_some(Style { binary: false, sha256: false });
    let mut files = Vec::new();
    for file in changed.iter().take(MAX_FILES_PER_VERSION) {
        let mut file = file_diff(guard, file, style)?;
        file.patch = file.patch.filter(|_| with_patch);
        files.push(file);
    }
    let agent = match &version.record.session {
        Some(id) => guard.session(&repo.id, id)?.map(|row| row.agent),
        None => None,
    };
    let checkpoint = version.record.to_wire(repo.to_wire());
    Ok(Version { checkpoint, agent, doubt: None, files_changed: changed.len() as u64, files })
}
