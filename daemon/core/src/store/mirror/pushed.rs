//! The rows that go to the mirror, and where in it this store writes.

use std::collections::BTreeMap;

use ckpt_api::mirror::Mark;
use serde::Serialize;

use crate::error::Result;
use crate::model::{CheckpointId, RepoId, SessionRow};
use crate::store::{Store, to_json};

impl Store {
    pub fn mirror_mark(&self) -> Result<Option<Mark>> {
        Ok(self.mirror_state("mark")?.and_then(|text| serde_json::from_str(&text).ok()))
    }

    pub fn set_mirror_mark(&self, mark: &Mark) -> Result<()> {
        self.set_mirror_state("mark", mark)
    }

    /// By a repo's id, the item of `mirror.exclude` that left it out of the last push.
    pub fn excluded_from_mirror(&self) -> Result<BTreeMap<String, String>> {
        let text = self.mirror_state("excluded")?.unwrap_or_default();
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    pub fn set_excluded_from_mirror(&self, excluded: &BTreeMap<String, String>) -> Result<()> {
        self.set_mirror_state("excluded", excluded)
    }

    fn set_mirror_state(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let query = sqlx::query("INSERT OR REPLACE INTO mirror_state VALUES (?, ?)").bind(name);
        self.write(async |db| query.bind(to_json(value)?).execute(db).await.map(drop))
    }

    /// A number that grows with each purge.
    pub fn purge_count(&self) -> Result<u64> {
        Ok(self.mirror_state("purges")?.and_then(|text| text.parse().ok()).unwrap_or(0))
    }

    fn mirror_state(&self, name: &str) -> Result<Option<String>> {
        let sql = "SELECT value FROM mirror_state WHERE name = ?";
        self.read(async |db| sqlx::query_scalar(sql).bind(name).fetch_optional(db).await)
    }

    /// The checkpoint, the rank, whether it was derived, and the JSON of each note that was not pulled.
    pub(crate) fn own_notes(
        &self,
        repo: &RepoId,
    ) -> Result<Vec<(CheckpointId, i64, bool, String)>> {
        let sql = "SELECT checkpoint, rank, derived, note FROM notes n
                   JOIN checkpoints c ON c.id = checkpoint WHERE n.repo = ? AND position > 0";
        self.read(async |db| sqlx::query_as(sql).bind(repo).fetch_all(db).await)
    }

    pub(crate) fn own_sessions(&self, repo: &RepoId) -> Result<Vec<SessionRow>> {
        let sql = "SELECT * FROM sessions WHERE repo = ? AND NOT is_pulled";
        self.read(async |db| sqlx::query_as(sql).bind(repo).fetch_all(db).await)
    }

    /// Each entry's number and JSON.
    pub(crate) fn journal_rows(&self, repo: &RepoId, session: &str) -> Result<Vec<(i64, String)>> {
        let sql = "SELECT seq, entry FROM journal WHERE repo = ? AND session = ?";
        self.read(async |db| sqlx::query_as(sql).bind(repo).bind(session).fetch_all(db).await)
    }
}
