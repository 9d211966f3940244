//! The restores table: what `undo` inverts, and what a crash left half done.

use super::{Store, to_json};
use crate::error::{Error, Result};
use crate::model::{CheckpointId, RepoId, RestoreJournal};

const CLEAR_UNFINISHED: &str = "DELETE FROM restores WHERE repo = ? AND NOT finished";

impl Store {
    pub fn unfinished_restore(&self, repo: &RepoId) -> Result<Option<RestoreJournal>> {
        self.restore_journal(repo, false)
    }

    pub fn last_restore(&self, repo: &RepoId) -> Result<Option<RestoreJournal>> {
        self.restore_journal(repo, true)
    }

    fn restore_journal(&self, repo: &RepoId, finished: bool) -> Result<Option<RestoreJournal>> {
        let sql = "SELECT journal FROM restores WHERE repo = ? AND finished = ?";
        let text: Option<String> = self.read(async |db| {
            sqlx::query_scalar(sql).bind(repo).bind(finished).fetch_optional(db).await
        })?;
        let Some(text) = text else { return Ok(None) };
        serde_json::from_str(&text).map_err(|cause| Error::JournalDamaged { source: cause.into() })
    }

    pub fn needed_by_undo(&self, repo: &RepoId) -> Result<Vec<CheckpointId>> {
        let sql = "SELECT value FROM restores, json_each(safety) WHERE repo = ?";
        self.read(async |db| sqlx::query_scalar(sql).bind(repo).fetch_all(db).await)
    }

    pub(crate) fn begin_restore(&self, repo: &RepoId, journal: &RestoreJournal) -> Result<()> {
        self.put_journal(repo, journal, false)
    }

    pub(crate) fn finish_restore(&self, repo: &RepoId, journal: &RestoreJournal) -> Result<()> {
        self.put_journal(repo, journal, true)
    }

    fn put_journal(&self, repo: &RepoId, journal: &RestoreJournal, finished: bool) -> Result<()> {
        self.write(async |db| {
            sqlx::query(CLEAR_UNFINISHED).bind(repo).execute(&mut *db).await?;
            let sql = "INSERT OR REPLACE INTO restores (repo, finished, safety, journal)
                       VALUES (?, ?, ?, ?)";
            let query = sqlx::query(sql).bind(repo).bind(finished).bind(to_json(&journal.safety)?);
            query.bind(to_json(journal)?).execute(db).await.map(drop)
        })
    }

    /// Forgets a restore that was rolled back.
    pub fn abandon_restore(&self, repo: &RepoId) -> Result<()> {
        self.execute(sqlx::query(CLEAR_UNFINISHED).bind(repo))
    }
}
