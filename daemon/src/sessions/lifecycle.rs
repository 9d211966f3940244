//! Opens sessions and ends them: by a hook, when their process exits, or when they are idle.

use std::collections::btree_map::Entry;
use std::time::Instant;

use chrono::{DateTime, Utc};
use ckpt_api::{HookRequest, Kind, is_alive, redact};
use ckpt_core::clock;
use ckpt_core::history::Label;
use ckpt_core::model::{Origin, Record, SessionRow};
use ckpt_core::store::Filter;
use ckpt_core::working_copy::Depth;

use super::state::{OpenSession, Sessions, last_edit, open_sessions, put_session, session_label};
use crate::error::Result;
use crate::repos::LockedRepo;

const MAX_AGENT_NAME: usize = 40;

/// Opens the session if it is not open, and records that it is active now.
pub(super) fn mark_active<'a>(
    repo: &'a mut LockedRepo<'_>,
    id: &str,
    request: &HookRequest,
) -> Result<&'a mut OpenSession> {
    let now = clock::now();
    let store = repo.store;
    let shared = repo.repo;
    let session = match repo.state::<Sessions>().open.entry(id.into()) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(place) => {
            let row = match store.session(&shared.id, id)? {
                Some(earlier) => SessionRow { ended_at: None, pid: None, ..earlier },
                None => SessionRow {
                    id: id.into(),
                    agent: redact::head(&request.agent, MAX_AGENT_NAME),
                    started_at: now,
                    active_at: now,
                    ended_at: None,
                    pid: None,
                    state: Default::default(),
                },
            };
            shared.wake_scheduler();
            place.insert(OpenSession::new(row, Instant::now()))
        }
    };
    session.row.active_at = now;
    session.last_event_at = Instant::now();
    // Only a plugin, which runs inside the program, knows its process for sure.
    session.is_editor = request.pid.is_some() && session.row.state.prompts == 0;
    // A guess counts once two hooks in a row have made it.
    let mut pid = request.pid;
    if let Some(guess) = request.likely_pid
        && session.likely_pid.replace(guess) == Some(guess)
    {
        pid = pid.or(Some(guess));
    }
    // A process that cannot be found now is in another namespace, and tells nothing.
    if pid != session.row.pid && pid.is_some_and(is_alive) {
        session.row.pid = pid;
        shared.wake_scheduler();
    }
    Ok(session)
}

/// Ends a session with a `session-end` checkpoint.
pub(super) fn end(repo: &mut LockedRepo<'_>, id: &str, origin: Origin) -> Result<Record> {
    let label = Label { origin, ..session_label(repo, id, Kind::SessionEnd) };
    repo.features.before_turn_ends(repo)?;
    // Edits that the session's hooks have not accounted for are not its own.
    repo.checkpoint(Label::auto(origin), Depth::Changes)?;
    let record = repo.checkpoint(label, Depth::Changes)?.record;
    close(repo, id)?;
    Ok(record)
}

fn close(repo: &mut LockedRepo<'_>, id: &str) -> Result<()> {
    let Some(session) = repo.state::<Sessions>().open.remove(id) else { return Ok(()) };
    let row = SessionRow { ended_at: Some(clock::now()), pid: None, ..session.row };
    put_session(repo, &row, None)
}

/// Ends the sessions whose process has exited.
pub fn end_dead(repo: &mut LockedRepo<'_>) -> Result<()> {
    let dead: Vec<String> = open_sessions(repo)
        .filter(|session| session.row.pid.is_some_and(|pid| !is_alive(pid)))
        .map(|session| session.row.id.clone())
        .collect();
    for id in dead {
        end(repo, &id, Origin::Exit)?;
    }
    Ok(())
}

/// When the repo's sessions count as idle, if nothing happens until then.
pub fn idle_time(repo: &LockedRepo<'_>) -> Option<Instant> {
    let events = open_sessions(repo).map(|session| session.last_event_at);
    let last_active = events.chain(last_edit(repo)).max()?;
    Some(last_active + repo.settings.config.triggers.session_idle)
}

/// Ends all sessions. There is a `session-end` checkpoint only if files were edited.
pub fn end_idle(repo: &mut LockedRepo<'_>) -> Result<()> {
    let idle_since = last_edit(repo);
    repo.checkpoint(Label::auto(Origin::Idle), Depth::Changes)?;
    if last_edit(repo) != idle_since {
        return Ok(());
    }
    let had_edits = idle_since.is_some();
    let open: Vec<String> = open_sessions(repo).map(|session| session.row.id.clone()).collect();
    if had_edits && open.is_empty() {
        repo.checkpoint(Label::new(Kind::SessionEnd, Origin::Idle), Depth::Changes)?;
    }
    for id in open {
        if had_edits {
            end(repo, &id, Origin::Idle)?;
        } else {
            close(repo, &id)?;
        }
    }
    repo.state::<Sessions>().last_edit = None;
    Ok(())
}

/// Loads the sessions that were open when the daemon stopped, since they still have to end.
pub fn resume(repo: &mut LockedRepo<'_>) -> Result<()> {
    if let Some(last) = repo.store.newest(Filter::own(repo.id))?
        && last.kind != Kind::SessionEnd
        && last.parent.is_some()
        && last.details.step.files_changed > 0
    {
        repo.state::<Sessions>().last_edit = Some(instant_of(last.created_at));
    }
    for row in repo.store.open_sessions(repo.id)? {
        let last_event_at = instant_of(row.active_at);
        repo.state::<Sessions>().open.insert(row.id.clone(), OpenSession::new(row, last_event_at));
    }
    Ok(())
}

fn instant_of(time: DateTime<Utc>) -> Instant {
    let age = (clock::now() - time).to_std().unwrap_or_default();
    Instant::now().checked_sub(age).unwrap_or_else(Instant::now)
}
