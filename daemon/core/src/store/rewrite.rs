//! Changes what checkpoints refer to.

use std::collections::HashMap;

use super::{Batch, HistoryLock, to_json};
use crate::error::Result;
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
                // The other details may have changed since the record was read.
                let sql = "UPDATE checkpoints SET tree = ?, context = ?, git = ?,
                               details = json_set(iif(json_valid(details), details, '{}'),
                                   '$.files', ?, '$.step', json(?), '$.skipped', json(?))
                           WHERE id = ?";
                let (new, details) = (record.snapshot, &record.details);
                let query = sqlx::query(sql)
                    .bind(new.tree)
                    .bind(new.context)
                    .bind(new.git)
                    .bind(details.files as i64)
                    .bind(to_json(&details.step)?)
                    .bind(to_json(&details.skipped)?);
                query.bind(&record.id).execute(&mut *db).await?;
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
