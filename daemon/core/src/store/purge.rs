//! Rewrites checkpoints without a path, and wipes what is left of it from the files.

use std::sync::atomic::Ordering::SeqCst;

use sqlx::SqliteConnection;

use super::{Batch, HistoryLock, Store, to_json};
use crate::error::{Error, Result};
use crate::model::{ObjectId, Record, RestoreJournal};

impl Batch<'_> {
    /// Swaps what checkpoints and restores refer to, and notes if a wipe is owed. Each record
    /// comes with the tree that it had.
    pub fn rewrite(
        &self,
        history: &HistoryLock<'_>,
        records: &[(ObjectId, Record)],
        journals: &[(bool, RestoreJournal)],
        wipe: bool,
    ) -> Result<()> {
        let repo = history.repo();
        self.commit(async |db| {
            for (_, record) in records {
                let sql = "UPDATE checkpoints SET tree = ?, context = ?, git = ?, details = ? WHERE id = ?";
                let snapshot = record.snapshot;
                let update = sqlx::query(sql).bind(snapshot.tree).bind(snapshot.context).bind(snapshot.git);
                update.bind(to_json(&record.details)?).bind(&record.id).execute(&mut *db).await?;
            }
            let trees: std::collections::HashMap<_, _> = records.iter().map(|(old, record)| (old, record.snapshot.tree)).collect();
            let sql = "UPDATE test_runs SET run = json_set(run, '$.tree', new.value) FROM json_each(?) new
                       WHERE repo = ? AND run ->> 'tree' = new.key";
            sqlx::query(sql).bind(to_json(&trees)?).bind(repo).execute(&mut *db).await?;
            for (finished, journal) in journals {
                let sql = "UPDATE restores SET journal = ? WHERE repo = ? AND finished = ?";
                sqlx::query(sql).bind(to_json(journal)?).bind(repo).bind(finished).execute(&mut *db).await?;
            }
            let sql = "UPDATE repos SET stat_cache = NULL, stat_tree = NULL WHERE id = ?";
            sqlx::query(sql).bind(repo).execute(&mut *db).await?;
            if wipe {
                self.store.request_wipe(db).await?;
            }
            Ok(())
        })
    }
}

/// How many wipes had been requested when a sweep began. That sweep covers no later request.
#[derive(Clone, Copy)]
pub struct PendingWipe(u64);

impl Store {
    /// Call it in the transaction that lets go of the bytes.
    pub(super) async fn request_wipe(&self, db: &mut SqliteConnection) -> sqlx::Result<()> {
        sqlx::query("INSERT OR IGNORE INTO chores VALUES ('wipe')").execute(db).await?;
        self.wipes_requested.fetch_add(1, SeqCst);
        Ok(())
    }

    pub fn pending_wipe(&self) -> Result<Option<PendingWipe>> {
        // Through the writer, so that every request that is counted has been committed.
        self.with_writer(true, async |db| {
            let sql = "SELECT count(*) > 0 FROM chores WHERE name = 'wipe'";
            let is_pending: bool = sqlx::query_scalar(sql).fetch_one(db).await?;
            Ok(is_pending.then(|| PendingWipe(self.wipes_requested.load(SeqCst))))
        })
    }

    /// Builds the database anew, since SQLite leaves deleted bytes in free pages and in the gaps of
    /// used ones, and empties the log. It renumbers rows, so no sweep may be under way.
    pub fn wipe(&self, pending: PendingWipe) -> Result<()> {
        let (busy, ..): (i64, i64, i64) = self.with_writer(true, async |db| {
            sqlx::raw_sql("VACUUM").execute(&mut *db).await?;
            crate::test_hooks::point("purge-vacuumed");
            sqlx::query_as("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(db).await
        })?;
        if busy != 0 {
            return Err(Error::StoreInUse { path: self.path.clone() });
        }
        self.write(async |db| {
            if self.wipes_requested.load(SeqCst) == pending.0 {
                sqlx::query("DELETE FROM chores WHERE name = 'wipe'").execute(db).await?;
            }
            Ok(())
        })
    }
}
