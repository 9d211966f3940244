//! The versions of one path.

use std::collections::HashMap;
use std::sync::Arc;

use ckpt_api::{ChangeStatus, Code, FileDiff, Kind, LogReply, LogRequest, Version};
use ckpt_core::history::patch::Style;
use ckpt_core::model::{Entry, ObjectId, Record, RelPath, Scope, Trees};
use ckpt_core::store::GcGuard;

use super::diff::{MAX_PATCHES, file_diff, shown};
use crate::error::{Error, Result};
use crate::repos::{Daemon, Repo, paths, resolve};
use crate::sessions::authorship::{Author, author};
use crate::sessions::calls::calls;
use crate::wire::ToWire;

const PAGE: u32 = 100;
const LARGEST_PAGE: u32 = 1000;
const MAX_FILES: usize = 100;

/// Looks one path up in tree after tree. It stops at the first directory that is as it was in the last.
struct Tracer<'a> {
    path: &'a RelPath,
    /// The directories on the way in the last tree, and what was at the end.
    way: Vec<ObjectId>,
    found: Option<Entry>,
}

impl Tracer<'_> {
    fn find(&mut self, guard: &GcGuard<'_>, root: ObjectId) -> Result<Option<Entry>> {
        let mut entry = Some(Entry::directory(root));
        for (depth, name) in self.path.names().enumerate() {
            let Some(dir) = entry.filter(Entry::is_dir) else {
                self.way.truncate(depth);
                entry = None;
                break;
            };
            match self.way.get_mut(depth) {
                Some(known) if *known == dir.id => return Ok(self.found),
                Some(known) => *known = dir.id,
                None => self.way.push(dir.id),
            }
            entry = guard.tree(dir.id)?.get(name).copied();
        }
        self.found = entry;
        Ok(entry)
    }
}

pub fn log(daemon: &Arc<Daemon>, request: LogRequest) -> Result<LogReply> {
    let repo = daemon.repo(&request.place)?;
    repo.ensure_startup_checkpoint(daemon);
    let (path, before) = (
        paths::find_path(&daemon.store, &repo, &request.file.to_path()?)?,
        resolve::cursor(request.cursor.as_deref())?,
    );
    let guard = &daemon.store.gc_guard();
    let limit = request.limit.unwrap_or(PAGE).clamp(1, LARGEST_PAGE);
    let mut tracer = Tracer { path: &path, way: Vec::new(), found: None };
    let (mut reply, mut patch_bytes) = (LogReply { versions: Vec::new(), next: None }, 0);
    let mut sessions = HashMap::new();
    let mut newer: Option<(Record, Option<Entry>)> = None;
    // After the oldest checkpoint comes nothing, against which all that it holds is new.
    for older in guard.timeline(&repo.id, before).map(|record| record.map(Some)).chain([Ok(None)]) {
        let older = older?;
        let entry = older
            .as_ref()
            .map(|record| tracer.find(guard, record.snapshot.tree))
            .transpose()?
            .flatten();
        if let Some((record, _)) = newer.filter(|(_, newer)| *newer != entry) {
            if reply.versions.len() == limit as usize || patch_bytes > MAX_PATCHES {
                reply.next = Some(record.order.next().to_cursor());
                break;
            }
            let mut version =
                version(guard, &repo, (older.as_ref(), &record), &path, request.patch)?;
            if let Some(session) = record.session.as_ref().filter(|_| record.kind == Kind::Auto) {
                if !sessions.contains_key(session) {
                    sessions.insert(session.clone(), calls(guard, &repo.id, session)?.known);
                }
                let judge = |file: &FileDiff| {
                    author(
                        &sessions[session],
                        record.order,
                        true,
                        &RelPath::new(&file.change.path.path),
                    )
                };
                version.doubt = version.files.iter().find_map(|file| {
                    if let Author::Unknown(why) = judge(file) { Some(why.into()) } else { None }
                });
            }
            patch_bytes += version
                .files
                .iter()
                .filter_map(|file| file.patch.as_ref())
                .map(String::len)
                .sum::<usize>();
            reply.versions.extend((version.files_changed > 0).then_some(version));
        }
        newer = older.map(|record| (record, entry));
    }
    if reply.versions.is_empty() && before.is_none() {
        let hint = "Unless it was purged, check the spelling, or ask `ckptctl why PATH`.";
        return Err(Error::new(Code::NoSuchPath, format!("no checkpoint holds {path}"), hint));
    }
    Ok(reply)
}

fn version(
    guard: &GcGuard<'_>,
    repo: &Repo,
    (older, record): (Option<&Record>, &Record),
    path: &RelPath,
    patch: bool,
) -> Result<Version> {
    let (trees, context) = (
        (older.map(|older| older.snapshot.tree), record.snapshot.tree),
        guard.json(record.snapshot.context)?,
    );
    let mut files = shown(guard, guard, trees, &context, &Scope(vec![path.clone()]))?;
    // A file that came or went may have been renamed, which only the whole step shows.
    if let ([(only, _)], Some(_)) = (&files[..], older)
        && matches!(only.to_wire().status, ChangeStatus::Added | ChangeStatus::Deleted)
    {
        let is_it = |(file, _): &(ckpt_core::model::diff::ShownChange, bool)| {
            file.from
                .as_ref()
                .is_some_and(|from| [from, &file.change.path].contains(&&only.change.path))
        };
        let renamed =
            shown(guard, guard, trees, &context, &Scope::default())?.into_iter().find(is_it);
        files = renamed.map_or(files, |renamed| vec![renamed]);
    }
    // Reading all that the first checkpoint of a directory holds is of no use to anyone.
    let style = (patch || older.is_some() || files.len() == 1)
        .then_some(Style { binary: false, sha256: false });
    let describe = |file| {
        file_diff(guard, file, style)
            .map(|file| FileDiff { patch: file.patch.filter(|_| patch), ..file })
    };
    let session =
        record.session.as_ref().map(|id| guard.session(&repo.id, id)).transpose()?.flatten();
    Ok(Version {
        checkpoint: record.to_wire(repo.to_wire()),
        agent: session.map(|row| row.agent),
        doubt: None,
        files_changed: files.len() as u64,
        files: files.iter().take(MAX_FILES).map(describe).collect::<Result<_>>()?,
    })
}
