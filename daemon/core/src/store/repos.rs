//! The repos table.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use chrono::DateTime;
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, Row};

use super::{Batch, HistoryLock, Store, from_json, to_json};
use crate::error::Result;
use crate::model::{ObjectId, RepoId, RepoRow};

impl Store {
    pub fn repos(&self) -> Result<Vec<RepoRow>> {
        let sql = "SELECT * FROM repos ORDER BY rowid";
        self.read(async |db| sqlx::query_as(sql).fetch_all(db).await)
    }

    pub fn put_repo(&self, repo: &RepoRow) -> Result<()> {
        let sql = "INSERT INTO repos (id, root, watched, replaced, identity, missing_since)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                   ON CONFLICT (id) DO UPDATE
                   SET root = ?2, watched = ?3, replaced = ?4, identity = ?5, missing_since = ?6";
        self.write(async |db| {
            sqlx::query(sql)
                .bind(&repo.id)
                .bind(repo.root.as_os_str().as_bytes())
                .bind(repo.watched)
                .bind(repo.replaced)
                .bind(to_json(&repo.identity)?)
                .bind(repo.missing_since.map(|since| since.timestamp_millis()))
                .execute(db)
                .await
                .map(drop)
        })
    }

    /// Deletes a repo's history. The repo stays, to remember that it was unwatched.
    pub fn forget_history(&self, history: &HistoryLock<'_>) -> Result<()> {
        self.write(async |db| {
            for sql in [
                "DELETE FROM checkpoints WHERE repo = ?",
                "DELETE FROM restores WHERE repo = ?",
                "DELETE FROM sessions WHERE repo = ?",
                "DELETE FROM pruned_sessions WHERE repo = ?",
                "DELETE FROM test_runs WHERE repo = ?",
                "DELETE FROM mirror_sources WHERE repo = ?",
                "UPDATE repos SET stat_cache = NULL, stat_tree = NULL WHERE id = ?",
            ] {
                sqlx::query(sql).bind(history.repo()).execute(&mut *db).await?;
            }
            Ok(())
        })
    }

    /// The persisted stat cache, and the tree that it describes.
    pub(crate) fn stat_cache(&self, repo: &RepoId) -> Result<Option<(ObjectId, ObjectId)>> {
        let sql = "SELECT stat_cache, stat_tree FROM repos WHERE id = ? AND stat_cache IS NOT NULL";
        self.read(async |db| sqlx::query_as(sql).bind(repo).fetch_optional(db).await)
    }
}

impl Batch<'_> {
    pub(crate) fn set_stat_cache(
        &self,
        repo: &RepoId,
        cache: ObjectId,
        tree: ObjectId,
    ) -> Result<()> {
        let sql = "UPDATE repos SET stat_cache = ?, stat_tree = ? WHERE id = ? AND watched";
        self.commit(async |db| {
            sqlx::query(sql).bind(cache).bind(tree).bind(repo).execute(db).await.map(drop)
        })
    }
}

impl FromRow<'_, SqliteRow> for RepoRow {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            root: OsString::from_vec(row.try_get("root")?).into(),
            watched: row.try_get("watched")?,
            replaced: row.try_get("replaced")?,
            identity: from_json(row.try_get("identity")?)?,
            missing_since: row
                .try_get::<Option<i64>, _>("missing_since")?
                .and_then(DateTime::from_timestamp_millis),
        })
    }
}
