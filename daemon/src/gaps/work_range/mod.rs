//! Decides which work "this session" means. `gather` reads what it did, and `commits` asks git.

mod commits;
pub mod gather;

use chrono::{DateTime, Utc};
use ckpt_api::{Code, Kind};
use ckpt_core::model::{CheckpointId, NoteRow, ObjectId, Record, SessionRow};
use ckpt_core::store::Filter;

use crate::error::{Error, Result};
use crate::notes::CurrentTree;

const WORKING_DAY: chrono::TimeDelta = chrono::TimeDelta::hours(16);
/// How many of the newest sessions, notes or checkpoints are searched.
const MAX_ROWS: u32 = 200;

pub struct WorkRange {
    pub session: Option<SessionRow>,
    /// The state that it started from.
    pub base: Record,
    began: DateTime<Utc>,
    /// The commit that HEAD was at when it began.
    first_commit: Option<String>,
    /// Where a session ended, if other work has followed.
    end: Option<Record>,
}

impl WorkRange {
    pub fn since(base: Record) -> Self {
        let first_commit = base.details.head.clone().and_then(|head| head.head);
        Self { session: None, began: base.created_at, first_commit, base, end: None }
    }

    pub fn of_session(now: &CurrentTree<'_>, session: SessionRow) -> Result<Self> {
        let store = &now.guard;
        let first = session.state.first_checkpoint.clone().map(CheckpointId);
        let base = match first.map(|id| store.checkpoint(&id)).transpose()?.flatten() {
            Some(first) => first,
            None => state_at(now, session.started_at)?,
        };
        let last =
            store.newest(Filter { session: Some(&session.id), ..Filter::repo(&now.repo) })?;
        let end = match last.filter(|_| session.ended_at.is_some()) {
            Some(last) if !now.edits_since(&last)?.is_empty() => Some(last),
            _ => None,
        };
        let since = Self::since(base);
        Ok(Self {
            began: session.started_at,
            first_commit: session.state.first_commit.clone().or(since.first_commit),
            session: Some(session),
            base: since.base,
            end,
        })
    }

    /// The session of the agent that is at work. If there is none, the last work that changed files:
    /// either a session, or the edits made since one ended.
    pub fn latest(now: &CurrentTree<'_>) -> Result<Self> {
        let open = now.guard.open_sessions(&now.repo)?.into_iter().filter(is_agent);
        if let Some(session) = open.max_by_key(|row| (row.state.editing_steps > 0, row.active_at)) {
            return Self::of_session(now, session);
        }
        let ends = Filter { kind: Some(Kind::SessionEnd), ..Filter::own(&now.repo) };
        for end in now.guard.checkpoints(ends, MAX_ROWS)? {
            if !now.edits_since(&end)?.is_empty() {
                return Ok(Self::since(end));
            }
            let session = end.session.map(|id| now.guard.session(&now.repo, &id)).transpose()?;
            if let Some(session) = session.flatten().filter(is_agent) {
                let range = Self::of_session(now, session)?;
                if !now.edits_since(&range.base)?.is_empty() {
                    return Ok(range);
                }
            }
        }
        oldest(now).map(Self::since)
    }

    pub fn session_id(&self) -> Option<&str> {
        self.session.as_ref().map(|row| row.id.as_str())
    }

    /// The state before today's work, if files were changed between that and this range.
    pub fn start_of_day(&self, now: &CurrentTree<'_>) -> Result<Option<Record>> {
        let first = state_at(now, ckpt_core::clock::now() - WORKING_DAY)?;
        let is_earlier = first.order < self.base.order
            && !now.edits_between(first.snapshot.tree, self.base.snapshot.tree)?.is_empty();
        Ok(is_earlier.then_some(first))
    }

    fn last_tree(&self, now: &CurrentTree<'_>) -> ObjectId {
        self.end.as_ref().map_or(now.tree(), |end| end.snapshot.tree)
    }

    /// Its newest written note, or else its newest derived one.
    pub fn note(&self, now: &CurrentTree<'_>) -> Result<Option<NoteRow>> {
        let is_ours = |row: &NoteRow| match (self.session_id(), row.record.session.as_deref()) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => {
                row.record.order > self.base.order
                    && row.record.created_at >= self.began
                    && self.end.as_ref().is_none_or(|end| row.record.order < end.order)
            }
        };
        let notes = now.guard.notes(&now.repo, MAX_ROWS)?;
        Ok(notes.into_iter().filter(is_ours).max_by_key(|row| (!row.derived, row.record.order)))
    }
}

/// An editor may stay open for weeks, so its session does not show where work began.
fn is_agent(session: &SessionRow) -> bool {
    !matches!(session.agent.as_str(), "vim" | "nvim")
}

/// The newest checkpoint made by this time, or else the oldest of all.
fn state_at(now: &CurrentTree<'_>, time: DateTime<Utc>) -> Result<Record> {
    let newest = now.guard.newest(Filter { made_by: Some(time), ..Filter::repo(&now.repo) })?;
    newest.map_or_else(|| oldest(now), Ok)
}

fn oldest(now: &CurrentTree<'_>) -> Result<Record> {
    now.guard.oldest(&now.repo)?.ok_or_else(|| {
        Error::new(Code::UnknownRef, "this repo has no checkpoints", "Run `ckptctl watch` first.")
    })
}
