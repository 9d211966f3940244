//! Requests from hooks and test runs, and about sessions.

pub mod spool;

use std::sync::Arc;

use ckpt_api::{
    Checkpoint, Code, Error, HookEvent, HookReply, HookRequest, JournalReply, Kind, Place, Result,
    RunFinish, RunReply, RunStart, SessionQuery, SessionsQuery, SessionsReply,
};

use super::resolve;
use crate::daemon::Daemon;
use crate::repo::{Depth, Label, Repo, Start, site_of};
use crate::{redact, shell};

const MAX_ID: usize = 200;
const MAX_ENTRIES: u32 = 5000;

pub fn hook(daemon: &Arc<Daemon>, request: HookRequest) -> Result<HookReply> {
    let session = request.session.as_deref().filter(|id| (1..=MAX_ID).contains(&id.len()));
    let repo = repo_at_work(daemon, &request)?;
    let record = match (&request.event, session) {
        (HookEvent::Trigger { kind, message }, _) => {
            let kind = resolve::kind(kind, &[Kind::PreRefactor, Kind::PreDeploy, Kind::Auto])?;
            let description = message.as_deref().map(|message| redact::head(message, 2000));
            let label = Label {
                description,
                session: session.map(String::from),
                deadline_ms: request.deadline_ms,
                ..Label::new(kind, "hook")
            };
            Some(repo.work(daemon)?.checkpoint(label, Depth::Changes)?.record)
        }
        (_, Some(session)) => repo.work(daemon)?.hear(session, &request)?,
        (_, None) => {
            return Err(Error::new(
                Code::BadRequest,
                "the event has no `session`",
                "Give it an id of up to 200 bytes.",
            ));
        }
    };
    let room = request.context_bytes.filter(|_| request.event == HookEvent::SessionStart);
    let resume = room
        .map(|room| repo.work(daemon)?.resume(None, session, room as usize))
        .transpose()?
        .flatten();
    Ok(HookReply {
        checkpoint: record.map(|record| record.to_wire(repo.to_wire())),
        context: resume.map(|resume| resume.text),
    })
}

/// A tool call that reaches into another watched repo is that repo's.
fn repo_at_work(daemon: &Arc<Daemon>, request: &HookRequest) -> Result<Arc<Repo>> {
    if let HookEvent::BeforeTool { call } | HookEvent::AfterTool { call, .. } = &request.event {
        let intent = shell::intent_of(call, &daemon.settings().config.triggers);
        let dir = intent.test.filter(|_| !intent.refactors).map(|(_, dir)| dir).or(intent.dir);
        if let Some(repo) = daemon
            .find_repo(&Place::at(&site_of(request, call, dir.as_deref())?))?
            .filter(|repo| repo.is_watched())
        {
            return Ok(repo);
        }
    }
    Ok(daemon.start_watching(&request.place, Start::Event)?.0)
}

pub fn start_run(daemon: &Arc<Daemon>, request: RunStart) -> Result<Checkpoint> {
    let (repo, _) = daemon.start_watching(&request.place, Start::Event)?;
    let record = repo.work(daemon)?.start_run(request.pid, request.verify)?;
    Ok(record.to_wire(repo.to_wire()))
}

pub fn finish_run(daemon: &Arc<Daemon>, request: RunFinish) -> Result<RunReply> {
    let repo = daemon.repo(&request.place)?;
    let (test, record) = repo.work(daemon)?.finish_run(request)?;
    Ok(RunReply { test, checkpoint: record.map(|record| record.to_wire(repo.to_wire())) })
}

pub fn list(daemon: &Arc<Daemon>, place: Place, query: SessionsQuery) -> Result<SessionsReply> {
    let repo = daemon.repo(&place)?;
    let rows = daemon.store.sessions(&repo.id, "", query.limit.unwrap_or(20))?;
    Ok(SessionsReply {
        sessions: rows.into_iter().map(|row| row.into_wire(repo.to_wire())).collect(),
    })
}

pub fn journal(daemon: &Arc<Daemon>, place: Place, query: SessionQuery) -> Result<JournalReply> {
    let repo = daemon.repo(&place)?;
    let row = resolve::known_session(&daemon.store, &repo.id, &query.session)?;
    Ok(JournalReply {
        journal: daemon.store.journal(&repo.id, &row.id, MAX_ENTRIES)?,
        session: row.into_wire(repo.to_wire()),
    })
}
