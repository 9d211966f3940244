//! Requests about what a session or a range of work did.

use std::sync::Arc;

use ckpt_api::{Code, Commit, Place, WorkNoteReply, WorkNoteRequest, WorkQuery, WorkReply};
use ckpt_core::model::ShownChange;

use super::evidence::WorkCommit;
use super::rules;
use super::work_range::WorkRange;
use super::work_range::gather::{Gathered, gather};
use crate::error::{Error, Result};
use crate::notes::{self, CurrentTree};
use crate::repos::{Daemon, Repo, resolve};
use crate::wire::ToWire;

const MAX_FILES: usize = 100;

pub fn describe(daemon: &Arc<Daemon>, place: Place, query: WorkQuery) -> Result<WorkReply> {
    let repo = daemon.repo(&place)?;
    let (now, range) = find_range(daemon, &repo, &place, &query)?;
    let Gathered { changes, note, evidence, warnings } = gather(&now, &range)?;
    let branch = now.capture.git_state().and_then(|git| git.head.branch.as_deref());
    let earlier = range.start_of_day(&now)?.filter(|_| query.since.is_none());
    let own_commits = evidence.commits.iter().filter(|commit| commit.is_own);
    Ok(WorkReply {
        repo: repo.to_wire(),
        session: range.session_id().map(String::from),
        since: range.base.to_wire(repo.to_wire()),
        earlier: earlier.map(|record| record.id.0),
        branch: branch.map(ckpt_api::redact::redact),
        files_changed: changes.len() as u64,
        files: changes.iter().take(MAX_FILES).map(ShownChange::to_wire).collect(),
        commits: own_commits.map(commit_to_wire).collect(),
        note: note.map(|row| row.to_wire(repo.to_wire())),
        evidence: now.proof_of_passing()?.map(|record| record.to_wire(repo.to_wire())),
        gaps: rules::find(&evidence),
        warnings,
    })
}

fn commit_to_wire(commit: &WorkCommit) -> Commit {
    let message = ckpt_api::redact::outgoing(&commit.message, 4000);
    let (subject, body) = message.split_once('\n').unwrap_or((&message, ""));
    Commit {
        id: commit.id.clone(),
        subject: subject.trim().into(),
        body: body.trim().into(),
        merge: commit.is_merge,
    }
}

/// Lists the filed tickets in the work's note. If the work has no note, it derives one first.
pub fn note(daemon: &Arc<Daemon>, request: WorkNoteRequest) -> Result<WorkNoteReply> {
    let repo = daemon.repo(&request.place)?;
    let (now, range) = find_range(daemon, &repo, &request.place, &request.work)?;
    let mut locked = repo.lock(daemon)?;
    let mut row = match range.note(&now)? {
        Some(row) => row,
        None => {
            let Gathered { changes, evidence, .. } = gather(&now, &range)?;
            let own = evidence.commits.iter().filter(|commit| commit.is_own);
            let files =
                changes.iter().take(MAX_FILES).map(|shown| shown.change.path.to_wire().path);
            let done =
                own.map(|commit| format!("{} ({:.7})", commit_to_wire(commit).subject, commit.id));
            notes::save_derived(&mut locked, range.session_id(), done.collect(), files.collect())?
        }
    };
    let warning = notes::add_tickets(&locked, &mut row, &request.filed)?;
    let warnings = warning.into_iter().collect();
    Ok(WorkNoteReply { stored: row.to_wire(repo.to_wire()), warnings })
}

fn find_range<'a>(
    daemon: &'a Arc<Daemon>,
    repo: &'a Arc<Repo>,
    place: &Place,
    query: &WorkQuery,
) -> Result<(CurrentTree<'a>, WorkRange)> {
    repo.ensure_startup_checkpoint(daemon);
    notes::import_if_changed(daemon, repo)?;
    let now = CurrentTree::capture(&mut repo.lock(daemon)?)?;
    let store = &daemon.store;
    let caller = query.caller.as_ref().map(|id| store.session(&repo.id, id)).transpose()?.flatten();
    let range = match (&query.session, &query.since, caller) {
        (Some(_), Some(_), _) => {
            let message = "both `session` and `since` are given";
            return Err(Error::new(Code::BadRequest, message, "Leave one out."));
        }
        (Some(word), None, _) => {
            WorkRange::of_session(&now, resolve::known_session(store, &repo.id, word)?)?
        }
        (None, Some(since), _) => WorkRange::since(resolve::since(daemon, place, since)?),
        (None, None, Some(caller)) => WorkRange::of_session(&now, caller)?,
        (None, None, None) => WorkRange::latest(&now)?,
    };
    Ok((now, range))
}
