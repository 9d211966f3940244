//! The one connection that writes, and a cache that depends on seeing every write.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use sqlx::SqliteConnection;

use crate::model::{Record, RepoId};

/// Each repo's newest checkpoint, cached so that a save needs one query less. It is filled under the
/// writer's lock, and SQLite's update hook empties it whenever a row changes, so it is never stale.
pub(super) type Newest = Arc<Mutex<HashMap<RepoId, Record>>>;

pub(super) struct Writer {
    pub db: SqliteConnection,
    /// Setting the pragma makes SQLite prepare every statement again, so it is set only to change it.
    syncs: bool,
}

impl Writer {
    /// `db` must be set to sync.
    pub async fn new(mut db: SqliteConnection, newest: Newest) -> sqlx::Result<Self> {
        db.lock_handle().await?.set_update_hook(move |change| {
            let is_insert = change.operation == sqlx::sqlite::SqliteOperation::Insert;
            if change.table == "checkpoints" && !is_insert {
                newest.lock().clear();
            }
        });
        Ok(Self { db, syncs: true })
    }

    pub async fn set_syncing(&mut self, syncs: bool) -> sqlx::Result<()> {
        if self.syncs != syncs {
            let pragma =
                if syncs { "PRAGMA synchronous = FULL" } else { "PRAGMA synchronous = NORMAL" };
            // Raw, since a pragma takes effect when it is prepared, and a cached one is not prepared again.
            sqlx::raw_sql(pragma).execute(&mut self.db).await?;
            self.syncs = syncs;
        }
        Ok(())
    }
}
