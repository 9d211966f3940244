//! Changes what checkpoints refer to, and clears the old bytes out of the database's files.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;

use sqlx::SqliteConnection;

use super::{Batch, HistoryLock, Store, to_json};
use crate::error::{Error, Result};
use crate::model::{ObjectId, Record, RestoreJournal};

/// New contents for some of a repo's rows.
#[derive(Default)]
pub(crate) struct Rewrite {
    pub checkpoints: Vec<RewrittenCheckpoint>,
    pub unfinished_restore: Option<RestoreJournal>,
    pub last_restore: Option<RestoreJournal>,
    /// Whether the old bytes must leave the database's files too.
    pub needs_vacuum: bool,
}

pub(crate) struct RewrittenCheckpoint {
    pub old_tree: ObjectId,
    pub record: Record,
}

impl Batch<'_> {
    /// Also drops the repo's stat cache, which refers to an old tree.
    pub(crate) fn rewrite(&self, history: &HistoryLock<'_>, rewrite: &Rewrite) -> Result<()> {
        let repo = history.repo();
        self.commit(async |db| {
            let mut new_trees = HashMap::new();
            for RewrittenCheckpoint { old_tree, record } in &rewrite.checkpoints {
                let sql = "UPDATE checkpoints SET tree = ?, context = ?, git = ?, details = ?
                           WHERE id = ?";
                let new = record.snapshot;
                let query = sqlx::query(sql).bind(new.tree).bind(new.context).bind(new.git);
                query.bind(to_json(&record.details)?).bind(&record.id).execute(&mut *db).await?;
                new_trees.insert(old_tree, new.tree);
            }
            let sql = "UPDATE test_runs SET run = json_set(run, '$.tree', new.value)
                       FROM json_each(?) new WHERE repo = ? AND run ->> 'tree' = new.key";
            sqlx::query(sql).bind(to_json(&new_trees)?).bind(repo).execute(&mut *db).await?;
            let journals = [(false, &rewrite.unfinished_restore), (true, &rewrite.last_restore)];
            for (finished, journal) in journals {
                let Some(journal) = journal else { continue };
                let sql = "UPDATE restores SET journal = ? WHERE repo = ? AND finished = ?";
                let query = sqlx::query(sql).bind(to_json(journal)?).bind(repo).bind(finished);
                query.execute(&mut *db).await?;
            }
            let sql = "UPDATE repos SET stat_cache = NULL, stat_tree = NULL WHERE id = ?";
            sqlx::query(sql).bind(repo).execute(&mut *db).await?;
            if rewrite.needs_vacuum {
                self.store.request_vacuum_in(db).await?;
            }
            Ok(())
        })
    }
}

/// The vacuums that had been requested when a sweep began. A later request needs another sweep.
#[derive(Clone, Copy)]
pub struct PendingVacuum {
    requests: u64,
}

impl Store {
    /// Records, across restarts, that deleted bytes have yet to leave the database's files.
    pub fn request_vacuum(&self) -> Result<()> {
        self.write(async |db| self.request_vacuum_in(db).await)
    }

    /// Call it in the transaction that drops the last reference to the bytes.
    pub(super) async fn request_vacuum_in(&self, db: &mut SqliteConnection) -> sqlx::Result<()> {
        sqlx::query("INSERT OR IGNORE INTO chores VALUES ('wipe')").execute(db).await?;
        self.vacuums_requested.fetch_add(1, SeqCst);
        Ok(())
    }

    pub fn pending_vacuum(&self) -> Result<Option<PendingVacuum>> {
        // Through the writer, so that every request that is counted has been committed.
        self.with_writer(true, async |db| {
            let sql = "SELECT count(*) > 0 FROM chores WHERE name = 'wipe'";
            let is_pending: bool = sqlx::query_scalar(sql).fetch_one(db).await?;
            Ok(is_pending.then(|| PendingVacuum { requests: self.vacuums_requested.load(SeqCst) }))
        })
    }

    /// Rebuilds the database and empties its log. SQLite otherwise leaves deleted bytes in free
    /// pages and in the gaps of used ones. It renumbers rows, so no sweep may be under way.
    pub fn vacuum(&self, pending: PendingVacuum) -> Result<()> {
        let is_busy: bool = self.with_writer(true, async |db| {
            sqlx::raw_sql("VACUUM").execute(&mut *db).await?;
            crate::test_hooks::point("purge-vacuumed");
            sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(db).await
        })?;
        if is_busy {
            return Err(Error::StoreInUse { path: self.path.clone() });
        }
        self.write(async |db| {
            if self.vacuums_requested.load(SeqCst) == pending.requests {
                sqlx::query("DELETE FROM chores WHERE name = 'wipe'").execute(db).await?;
            }
            Ok(())
        })
    }
}
