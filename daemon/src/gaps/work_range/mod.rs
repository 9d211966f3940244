//! Which work "this session" means, and gathering what it did.

mod commits;
mod gather;

use chrono::{DateTime, Utc};
use ckpt_api::{Code, Kind};
use ckpt_core::model::{CheckpointId, NoteRow, ObjectId, Record, SessionRow};
use ckpt_core::store::Filter;
pub use gather::{Gathered, gather};

use crate::error::{Error, Result};
use crate::notes::CurrentTree;

const A_DAYS_WORK: chrono::TimeDelta = chrono::TimeDelta::hours(16);
const CONSIDERED: u32 = 200;

pub struct Stretch {
    pub session: Option<SessionRow>,
    /// The state that it started from.
    pub base: Record,
    began: DateTime<Utc>,
    first_commit: Option<String>,
    /// Where a session ended, if other work has followed.
    end: Option<Record>,
}

impl Stretch {
    pub fn since(base: Record) -> Self {
        let first_commit = base.details.head.clone().and_then(|head| head.head);
        Self { session: None, began: base.created_at, first_commit, base, end: None }
    }

    pub fn of_session(now: &CurrentTree<'_>, session: SessionRow) -> Result<Self> {
        let (store, all) = (now.store, Filter::repo(&now.repo));
        let first = session.state.first_checkpoint.clone().map(CheckpointId);
        let base = match first.map(|id| store.checkpoint(&id)).transpose()?.flatten() {
            Some(first) => first,
            None => store
                .newest(Filter { made_by: Some(session.started_at), ..all })?
                .map_or_else(|| oldest(now), Ok)?,
        };
        let last = store.newest(Filter { session: Some(&session.id), ..all })?;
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

    /// The agent that is at work; or else whatever last changed files, back to where it began.
    pub fn latest(now: &CurrentTree<'_>) -> Result<Self> {
        let open = now.store.open_sessions(&now.repo)?.into_iter().filter(is_agent);
        if let Some(session) = open.max_by_key(|row| (row.state.editing_steps > 0, row.active_at)) {
            return Self::of_session(now, session);
        }
        let ends = Filter { kind: Some(Kind::SessionEnd), ..Filter::repo(&now.repo) };
        for end in now.store.checkpoints(ends, CONSIDERED)? {
            if !now.edits_since(&end)?.is_empty() {
                return Ok(Self::since(end));
            }
            let session = end.session.map(|id| now.store.session(&now.repo, &id)).transpose()?;
            if let Some(session) = session.flatten().filter(is_agent) {
                let stretch = Self::of_session(now, session)?;
                if !now.edits_since(&stretch.base)?.is_empty() {
                    return Ok(stretch);
                }
            }
        }
        oldest(now).map(Self::since)
    }

    pub fn session_id(&self) -> Option<&str> {
        self.session.as_ref().map(|row| row.id.as_str())
    }

    /// The state before the day's work, if some of that came before this stretch.
    pub fn earlier(&self, now: &CurrentTree<'_>) -> Result<Option<Record>> {
        let morning = Filter {
            made_by: Some(ckpt_core::clock::now() - A_DAYS_WORK),
            ..Filter::repo(&now.repo)
        };
        let first = now.store.newest(morning)?.map_or_else(|| oldest(now), Ok)?;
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
        let notes = now.store.notes(&now.repo, CONSIDERED)?;
        Ok(notes.into_iter().filter(is_ours).max_by_key(|row| (!row.derived, row.record.order)))
    }
}

/// An editor may stay open for weeks, so its session says nothing of where work began.
fn is_agent(session: &SessionRow) -> bool {
    !matches!(session.agent.as_str(), "vim" | "nvim")
}

fn oldest(now: &CurrentTree<'_>) -> Result<Record> {
    now.store.oldest(&now.repo)?.ok_or_else(|| {
        Error::new(Code::UnknownRef, "this repo has no checkpoints", "Run `ckptctl watch` first.")
    })
}
