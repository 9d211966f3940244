//! The one connection that writes, and the caches that depend on seeing every write.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_executor::block_on;
use parking_lot::Mutex;
use sqlx::sqlite::{SqliteConnectOptions, SqliteOperation};
use sqlx::{ConnectOptions, Connection, SqliteConnection};

use super::Store;
use crate::error::{Error, Result};
use crate::model::{Record, RepoId};

/// Each repo's newest checkpoint, cached so that a save needs one query less. It is filled under the
/// writer's lock, and SQLite's update hook empties it whenever a row changes, so it is never stale.
pub(super) type Newest = Arc<Mutex<HashMap<RepoId, Record>>>;

pub(super) struct Writer {
    options: SqliteConnectOptions,
    /// None until it is needed, and after it has been closed.
    db: Option<SqliteConnection>,
    /// Setting the pragma makes SQLite prepare every statement again, so it is set only to change it.
    syncs: bool,
    newest: Newest,
    /// The `seq` of each checkpoint that has been added, changed or deleted.
    changed_checkpoints: Arc<Mutex<HashSet<i64>>>,
    /// It changes when another program writes to the store.
    data_version: Option<i64>,
}

impl Writer {
    /// `options` must be set to sync.
    pub fn new(options: SqliteConnectOptions, newest: Newest) -> Self {
        let changed_checkpoints = Arc::default();
        Self { options, db: None, syncs: true, newest, changed_checkpoints, data_version: None }
    }

    pub async fn db(&mut self) -> sqlx::Result<&mut SqliteConnection> {
        let db = match self.db.take() {
            Some(db) => db,
            None => self.connect().await?,
        };
        Ok(self.db.insert(db))
    }

    async fn connect(&mut self) -> sqlx::Result<SqliteConnection> {
        let mut db = self.options.connect().await?;
        let (newest, changed) = (self.newest.clone(), self.changed_checkpoints.clone());
        db.lock_handle().await?.set_update_hook(move |change| {
            if change.table == "checkpoints" {
                changed.lock().insert(change.rowid);
                if change.operation != SqliteOperation::Insert {
                    newest.lock().clear();
                }
            }
        });
        self.syncs = true;
        self.data_version = None;
        Ok(db)
    }

    pub async fn close(&mut self) -> sqlx::Result<()> {
        match self.db.take() {
            Some(db) => db.close().await,
            None => Ok(()),
        }
    }

    pub async fn db_that_syncs(&mut self, syncs: bool) -> sqlx::Result<&mut SqliteConnection> {
        self.db().await?;
        if self.syncs != syncs {
            let pragma =
                if syncs { "PRAGMA synchronous = FULL" } else { "PRAGMA synchronous = NORMAL" };
            // Raw, since a pragma takes effect when it is prepared, and a cached one is not prepared again.
            sqlx::raw_sql(pragma).execute(self.db().await?).await?;
            self.syncs = syncs;
        }
        self.db().await
    }
}

impl Store {
    /// The checkpoints that have changed since the last call. None if any of them may have.
    pub(super) fn take_changed_checkpoints(&self) -> Result<Option<HashSet<i64>>> {
        // Under the writer's lock, every change that has been noted has also been committed.
        let mut writer = block_on(self.writer.lock());
        let version = block_on(async {
            sqlx::query_scalar("PRAGMA data_version").fetch_one(writer.db().await?).await
        });
        let version = version.map_err(|cause| Error::database(&self.path, cause))?;
        let changed = std::mem::take(&mut *writer.changed_checkpoints.lock());
        Ok((writer.data_version.replace(version) == Some(version)).then_some(changed))
    }
}
