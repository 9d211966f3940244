//! A session as the store keeps it.

use chrono::{DateTime, Utc};
use ckpt_api::{RepoRef, Session, SessionState};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionRow {
    pub id: String,
    pub agent: String,
    pub started_at: DateTime<Utc>,
    pub active_at: DateTime<Utc>,
    pub ended_at: Option<DateTime<Utc>>,
    pub pid: Option<u32>,
    pub state: SessionState,
}

impl SessionRow {
    pub fn into_wire(self, repo: RepoRef) -> Session {
        let Self { id, agent, started_at, active_at, ended_at, state, .. } = self;
        Session { id, agent, repo, started_at, last_active_at: active_at, ended_at, state }
    }
}
