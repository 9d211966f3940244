//! Requests from hooks, and about sessions.

use std::collections::HashSet;
use std::sync::Arc;

use ckpt_api::shell::Variables;
use ckpt_api::{
    Code, HookEvent, HookReply, HookRequest, HookRequestV2, JournalReply, Kind, Place,
    SessionQuery, SessionsQuery, SessionsReply, TurnsQuery, TurnsReply, redact,
};
use ckpt_core::history::Label;
use ckpt_core::model::Origin;
use ckpt_core::working_copy::Depth;

use super::events::{checkpoint_by_deadline, handle_hook};
use super::state::open_session_mut;
use super::tool_calls::{intent_of, target_path};
use super::turns::{self, Turn};
use super::{forks, open_session, restores};
use crate::error::{Error, Result};
use crate::repos::{Daemon, LockedRepo, Repo, WatchCause, resolve};
use crate::transcripts;
use crate::wire::ToWire;

const MAX_ID: usize = 200;
const MAX_ENTRIES: u32 = 5000;

pub fn hook(daemon: &Arc<Daemon>, request: HookRequestV2) -> Result<HookReply> {
    let HookRequestV2 { base: request, transcript, env } = request;
    let session = request.session.as_deref().filter(|id| (1..=MAX_ID).contains(&id.len()));
    let repo = repo_of_hook(daemon, &request)?;
    let record = match (&request.event, session) {
        (HookEvent::Trigger { kind, message }, _) => {
            let kind = resolve::kind(kind, &[Kind::PreRefactor, Kind::PreDeploy, Kind::Auto])?;
            let label = Label {
                is_unattributed: kind == Kind::Auto && session.is_none() && message.is_none(),
                description: message.as_deref().map(|message| redact::head(message, 2000)),
                session: session.map(String::from),
                ..Label::new(kind, Origin::Hook)
            };
            let mut locked = repo.lock(daemon)?;
            Some(checkpoint_by_deadline(&mut locked, label, Depth::Changes, request.deadline_ms)?)
        }
        (_, Some(session)) => {
            let mut locked = repo.lock(daemon)?;
            let handled = handle_hook(&mut locked, session, &request, &env);
            if let Some(file) = &transcript {
                keep_transcript(&locked, session, file, &request);
            }
            handled?
        }
        (_, None) => {
            let message = "the event has no `session`";
            let hint = "Give it an id of up to 200 bytes.";
            return Err(Error::new(Code::BadRequest, message, hint));
        }
    };
    if comes_before_destruction(daemon, &repo, &request.event) {
        daemon.wait_for_new_commits_until(&repo, request.deadline_ms);
    }
    let context = match (&request.event, request.context_bytes, session) {
        (HookEvent::SessionStart, Some(max_bytes), _) => {
            note(&mut repo.lock(daemon)?, session, max_bytes as usize)?
        }
        (HookEvent::Prompt { .. }, Some(max_bytes), Some(session)) => {
            context_at_prompt(&mut repo.lock(daemon)?, session, max_bytes as usize)?
        }
        _ => None,
    };
    Ok(HookReply { checkpoint: record.map(|record| record.to_wire(repo.to_wire())), context })
}

fn note(
    repo: &mut LockedRepo<'_>,
    session: Option<&str>,
    max_bytes: usize,
) -> Result<Option<String>> {
    match session {
        // A fork has the conversation itself, and a note would tell it of the turns that it lacks.
        Some(session) if is_new_fork(repo, session)? => Ok(None),
        _ => repo.features.session_context(repo, session, max_bytes),
    }
}

/// What has been restored since the last prompt, and the note if the session still lacks it.
fn context_at_prompt(
    repo: &mut LockedRepo<'_>,
    session: &str,
    max_bytes: usize,
) -> Result<Option<String>> {
    let mut parts = Vec::from_iter(restores::take_untold(repo, session, max_bytes)?);
    if open_session_mut(repo, session).is_some_and(|open| std::mem::take(&mut open.awaits_note)) {
        let room = max_bytes.saturating_sub(parts.concat().len() + 2);
        parts.extend(note(repo, Some(session), room)?);
    }
    Ok((!parts.is_empty()).then(|| parts.join("\n\n")))
}

fn is_new_fork(repo: &LockedRepo<'_>, session: &str) -> Result<bool> {
    let open = open_session(repo, session);
    // A note that comes with the first prompt comes after that prompt was counted.
    let is_new = open.is_none_or(|open| open.row.state.prompts <= u64::from(open.in_turn));
    Ok(is_new && forks::is_fork(repo.store, repo.id, session)?)
}

/// Has the agent's transcript copied, at the events between turns.
fn keep_transcript(repo: &LockedRepo<'_>, session: &str, file: &str, request: &HookRequest) {
    let turn = match request.event {
        HookEvent::Prompt { .. } => open_session(repo, session).map(|open| open.row.state.prompts),
        HookEvent::TurnEnd { .. } | HookEvent::Compact | HookEvent::SessionEnd => None,
        // At the start of a resumed session, Gemini CLI names a file that it then throws away.
        _ => return,
    };
    let dir = request.place.absolute_path().unwrap_or_else(|_| repo.root.clone());
    transcripts::keep(repo, &request.agent, session, file.as_ref(), dir, turn);
}

fn comes_before_destruction(daemon: &Daemon, repo: &Repo, event: &HookEvent) -> bool {
    match event {
        HookEvent::BeforeTool { call } => {
            intent_of(call, &Variables::new(), &daemon.repo_settings(repo).config.triggers)
                .is_risky()
        }
        HookEvent::Trigger { kind, .. } => Kind::parse(kind) != Some(Kind::Auto),
        _ => false,
    }
}

/// A tool call that reaches into another watched repo belongs to that repo.
fn repo_of_hook(daemon: &Arc<Daemon>, request: &HookRequest) -> Result<Arc<Repo>> {
    if let HookEvent::BeforeTool { call } | HookEvent::AfterTool { call, .. } = &request.event {
        let intent = intent_of(call, &Variables::new(), &daemon.settings().config.triggers);
        let place = Place::at(&target_path(request, call, intent.main_dir())?);
        if let Some(repo) = daemon.find_repo(&place)?.filter(|repo| repo.is_watched()) {
            return Ok(repo);
        }
    }
    Ok(daemon.start_watching(&request.place, WatchCause::Event)?.repo)
}

pub fn list(daemon: &Arc<Daemon>, place: Place, query: SessionsQuery) -> Result<SessionsReply> {
    let repo = daemon.repo(&place)?;
    let rows = daemon.store.sessions(&repo.id, "", query.limit.unwrap_or(20))?;
    let sessions = rows.into_iter().map(|row| row.to_wire(repo.to_wire())).collect();
    Ok(SessionsReply { sessions })
}

pub fn journal(daemon: &Arc<Daemon>, place: Place, query: SessionQuery) -> Result<JournalReply> {
    let repo = daemon.repo(&place)?;
    let row = resolve::known_session(&daemon.store, &repo.id, &query.session)?;
    let journal = daemon.store.journal(&repo.id, &row.id, MAX_ENTRIES)?;
    Ok(JournalReply { journal, session: row.to_wire(repo.to_wire()) })
}

pub fn turns(daemon: &Arc<Daemon>, place: Place, query: TurnsQuery) -> Result<TurnsReply> {
    let repo = daemon.repo(&place)?;
    let row = turns::session_or_newest(&daemon.store, &repo.id, query.session.as_deref())?;
    let to_wire = |turn: &Turn| {
        let mut seen = HashSet::new();
        let changes = turn.changes().filter(|change| seen.insert(&change.path.path));
        Some(ckpt_api::Turn {
            number: turn.number,
            prompt: turn.prompt().into(),
            reply: turn.reply().map(Into::into),
            started_at: turn.entries.first()?.at,
            before: turn.before().map(Into::into),
            after: turn.steps().last().and_then(|step| step.after.clone()),
            changes: changes.cloned().collect(),
            taken_back: row.state.turns_taken_back.contains(&turn.number),
        })
    };
    let all = turns::turns(daemon.store.journal(&repo.id, &row.id, u32::MAX)?);
    let turns = all.iter().filter(|turn| turn.number > 0).filter_map(to_wire).collect();
    Ok(TurnsReply { session: row.id, agent: row.agent, turns })
}
