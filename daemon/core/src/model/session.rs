//! A session as the store keeps it.

use chrono::{DateTime, Utc};
use ckpt_api::SessionState;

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
