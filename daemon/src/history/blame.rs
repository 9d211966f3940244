//! The request that names the step, the session and the prompt behind each line of a file.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use ckpt_api::text::count;
use ckpt_api::{BlameLine, BlameReply, BlameRequest, Code};
use ckpt_core::history::blame;
use ckpt_core::history::log::PathVersion;
use ckpt_core::model::RelPath;

use crate::error::{Error, Result};
use crate::repos::resolve::{self, Found, resolve};
use crate::repos::{Daemon, paths};
use crate::sessions::calls::{Calls, Credit};

pub fn blame(daemon: &Arc<Daemon>, request: BlameRequest) -> Result<BlameReply> {
    let first = request.first_line.unwrap_or(1);
    let last = request.last_line.unwrap_or(u64::MAX);
    if first == 0 || last < first {
        let hint = "Lines are counted from 1, and the first one comes first, as in `-L 10,20`.";
        return Err(Error::new(Code::BadRequest, "that is not a range of lines", hint));
    }
    match &request.at {
        Some(at) => resolve::update_latest_for(daemon, &request.place, [at]),
        None => resolve::save_unsettled_edits(daemon, &daemon.repo(&request.place)?),
    }
    let guard = &daemon.store.gc_guard();
    let at = request.at.as_deref().unwrap_or("latest");
    let Found { record, here, .. } = resolve(daemon, &request.place, at)?;
    let path = paths::find_path_in(guard, &here, record.snapshot.tree, &request.file.to_path()?)?;
    let found = blame::blame(guard, &record, &path, first as usize - 1..last as usize)?;
    if found.lines.is_empty() && request.first_line.is_some() {
        let message = format!("{path} has fewer than {}", count(first, "line"));
        return Err(Error::new(Code::BadRequest, message, "Leave out -L to see all of them."));
    }

    let mut calls = Calls::new(guard, &record.repo)?;
    let mut origins = HashMap::new();
    let mut lines = Vec::new();
    for line in found.lines {
        let origin = match origins.entry(line.version) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(origin(&mut calls, &found.versions[line.version], &path)?)
            }
        };
        let text = String::from_utf8_lossy(&line.text).into_owned();
        lines.push(BlameLine { line: line.index as u64 + 1, text, ..origin.clone() });
    }
    Ok(BlameReply { lines })
}

/// What is known of the lines that a version introduced.
fn origin(calls: &mut Calls<'_>, version: &PathVersion, path: &RelPath) -> Result<BlameLine> {
    if version.previous_tree.is_none() {
        return Ok(BlameLine::default());
    }
    let record = &version.record;
    let Credit { agent, session, turn, prompt, doubt } = calls.credit(record, &version.path)?;
    let merged = record.details.step.merged;
    let pruned = (merged > 0)
        .then(|| format!("it is from one of {} steps that pruning has merged", merged + 1));
    Ok(BlameLine {
        checkpoint: Some(record.id.0.clone()),
        created_at: Some(record.created_at),
        agent,
        session,
        turn,
        prompt,
        doubt: doubt.or(pruned),
        former_path: (version.path != *path).then(|| version.path.to_wire()),
        ..BlameLine::default()
    })
}
