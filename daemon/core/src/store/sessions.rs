//! The sessions and journal tables.

use chrono::DateTime;
use ckpt_api::JournalEntry;
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, Row};

use super::{Store, from_json, to_json};
use crate::error::Result;
use crate::model::{CheckpointId, RepoId, SessionRow};

impl Store {
    /// Saves a session, and with it a journal entry. A tool call's hook waits for this, so it
    /// is not synced: it survives a crash of the daemon, and the next checkpoint's sync covers it.
    pub fn put_session(
        &self,
        repo: &RepoId,
        session: &SessionRow,
        entry: Option<&JournalEntry>,
    ) -> Result<()> {
        let sql = "INSERT INTO sessions (repo, id, agent, started_at, active_at, ended_at, pid, state)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
                   ON CONFLICT (repo, id) DO UPDATE SET active_at = ?5, ended_at = ?6, pid = ?7, state = ?8";
        self.write_unsynced(async |db| {
            sqlx::query(sql)
                .bind(repo)
                .bind(&session.id)
                .bind(&session.agent)
                .bind(session.started_at.timestamp_millis())
                .bind(session.active_at.timestamp_millis())
                .bind(session.ended_at.map(|at| at.timestamp_millis()))
                .bind(session.pid)
                .bind(to_json(&session.state)?)
                .execute(&mut *db)
                .await?;
            if let Some(entry) = entry {
                let sql = "INSERT INTO journal (repo, session, entry) VALUES (?, ?, ?)";
                let query = sqlx::query(sql).bind(repo).bind(&session.id).bind(to_json(entry)?);
                let row = query.execute(&mut *db).await?.last_insert_rowid();
                let sql = "UPDATE checkpoints SET needed_by_session = 1
                           WHERE NOT needed_by_session AND id IN (
                               SELECT value FROM journal, json_each(entry)
                               WHERE seq = ? AND key IN ('before', 'after')
                                   AND json_array_length(entry, '$.changes') > 0)";
                sqlx::query(sql).bind(row).execute(db).await?;
            }
            Ok(())
        })
    }

    /// The sessions whose id has this prefix, most recently active first.
    pub fn sessions(&self, repo: &RepoId, id_prefix: &str, limit: u32) -> Result<Vec<SessionRow>> {
        let sql = "SELECT * FROM sessions WHERE repo = ?1 AND substr(id, 1, length(?2)) = ?2
                   ORDER BY active_at DESC LIMIT ?3";
        self.read(async |db| {
            sqlx::query_as(sql).bind(repo).bind(id_prefix).bind(limit).fetch_all(db).await
        })
    }

    pub fn session(&self, repo: &RepoId, id: &str) -> Result<Option<SessionRow>> {
        let sql = "SELECT * FROM sessions WHERE repo = ? AND id = ?";
        self.read(async |db| sqlx::query_as(sql).bind(repo).bind(id).fetch_optional(db).await)
    }

    pub fn open_sessions(&self, repo: &RepoId) -> Result<Vec<SessionRow>> {
        let sql = "SELECT * FROM sessions WHERE repo = ? AND ended_at IS NULL";
        self.read(async |db| sqlx::query_as(sql).bind(repo).fetch_all(db).await)
    }

    /// A session's newest entries, oldest first.
    pub fn journal(&self, repo: &RepoId, session: &str, limit: u32) -> Result<Vec<JournalEntry>> {
        let sql =
            "SELECT entry FROM journal WHERE repo = ? AND session = ? ORDER BY seq DESC LIMIT ?";
        self.read(async |db| {
            let entries: Vec<String> =
                sqlx::query_scalar(sql).bind(repo).bind(session).bind(limit).fetch_all(db).await?;
            entries.iter().rev().map(|entry| from_json(entry)).collect()
        })
    }

    /// Notes that an agent's turn began or ended at a checkpoint. Like the journal, it is not synced.
    pub fn mark_turn_boundary(&self, checkpoint: &CheckpointId) -> Result<()> {
        let sql =
            "UPDATE checkpoints SET needed_by_session = 1 WHERE id = ? AND NOT needed_by_session";
        self.write_unsynced(async |db| {
            sqlx::query(sql).bind(checkpoint).execute(db).await.map(drop)
        })
    }

    pub fn session_was_pruned(&self, repo: &RepoId, id_prefix: &str) -> Result<bool> {
        let sql = "SELECT count(*) > 0 FROM pruned_sessions
                   WHERE repo = ?1 AND substr(id, 1, length(?2)) = ?2";
        self.read(async |db| sqlx::query_scalar(sql).bind(repo).bind(id_prefix).fetch_one(db).await)
    }

    /// Drops the sessions that have ended and have no checkpoint left, and the test runs from
    /// before `cutoff` that have none. A checkpoint at either end of a tool call that changed something
    /// counts as the session's too, even if it was saved by hand or by another session.
    pub fn prune_sessions_and_test_runs(
        &self,
        repo: &RepoId,
        cutoff: DateTime<chrono::Utc>,
    ) -> Result<()> {
        let sessions = [
            "INSERT OR REPLACE INTO pruned_sessions
             SELECT repo, id, ended_at FROM sessions WHERE repo = ?1 AND ended_at IS NOT NULL
             AND NOT EXISTS (SELECT 1 FROM checkpoints WHERE repo = ?1 AND session = sessions.id)
             AND NOT EXISTS (SELECT 1 FROM journal JOIN checkpoints
                             ON checkpoints.id IN (entry ->> 'before', entry ->> 'after')
                             WHERE journal.repo = ?1 AND journal.session = sessions.id
                             AND json_array_length(entry, '$.changes') > 0)",
            "DELETE FROM sessions WHERE repo = ?1 AND (id, ended_at) IN
             (SELECT id, ended_at FROM pruned_sessions WHERE repo = ?1)",
            "DELETE FROM pruned_sessions WHERE repo = ?1 AND id NOT IN
             (SELECT id FROM pruned_sessions WHERE repo = ?1 ORDER BY ended_at DESC LIMIT 1000)",
        ];
        let runs = "DELETE FROM test_runs WHERE repo = ?1
                    AND NOT EXISTS (SELECT 1 FROM checkpoints WHERE id = run ->> 'checkpoint')
                    AND (at < ?2 OR seq NOT IN (SELECT seq FROM test_runs WHERE repo = ?1 ORDER BY seq DESC LIMIT 100))";
        self.write(async |db| {
            for sql in sessions {
                sqlx::query(sql).bind(repo).execute(&mut *db).await?;
            }
            sqlx::query(runs).bind(repo).bind(cutoff.timestamp_millis()).execute(db).await.map(drop)
        })
    }
}

impl FromRow<'_, SqliteRow> for SessionRow {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        let time = |column| {
            row.try_get::<Option<i64>, _>(column)
                .map(|at| at.and_then(DateTime::from_timestamp_millis))
        };
        Ok(Self {
            id: row.try_get("id")?,
            agent: row.try_get("agent")?,
            started_at: time("started_at")?.unwrap_or_default(),
            active_at: time("active_at")?.unwrap_or_default(),
            ended_at: time("ended_at")?,
            pid: row.try_get("pid")?,
            state: from_json(row.try_get("state")?)?,
        })
    }
}
