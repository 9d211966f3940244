//! The SQLite database. All SQL lives in this module.
//!
//! Its callers run on threads of their own, so its methods block. sqlx gives each SQLite connection
//! a thread, so they need no async runtime.

mod batch;
mod checkpoints;
mod history_lock;
mod integrity;
mod mark;
mod notes;
mod objects;
mod open;
mod purge;
mod purge_text;
mod readers;
mod repos;
mod restores;
mod roots;
mod salvage;
mod sessions;
mod sweep;
mod test_runs;
mod timeline;
mod writer;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Weak;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

pub use batch::Batch;
pub use checkpoints::{Filter, NewCheckpoint};
use futures_executor::block_on;
pub use history_lock::{HistoryLock, HistoryMutex};
pub use mark::ToWeigh;
pub use objects::CHUNKED_ABOVE;
use parking_lot::{Mutex, RwLock};
pub use purge::PendingWipe;
use readers::Readers;
use roots::Spared;
pub use roots::{GcGuard, Retained};
pub use salvage::{Salvage, salvage};
use sqlx::sqlite::{SqliteArgumentsBuffer, SqliteTypeInfo, SqliteValueRef};
use sqlx::{Connection, Sqlite, SqliteConnection};
pub use sweep::Swept;
use writer::{Newest, Writer};

use crate::error::{Error, Result};
use crate::model::{ObjectId, RepoId, Snapshot};

pub struct Store {
    path: PathBuf,
    /// This lock is fair, and bulk work queues for it one at a time: a save waits for one batch.
    writer: tokio::sync::Mutex<Writer>,
    bulk_turn: Mutex<()>,
    newest: Newest,
    readers: Readers,
    /// A token for each [`GcGuard`] that sweeps wait for.
    guards: Mutex<Vec<Weak<()>>>,
    /// Set during a sweep. It is locked while a batch is deleted.
    spared: Mutex<Option<Spared>>,
    /// When the sweep under way began to wait for older guards, while it still does.
    sweep_waiting_since: Mutex<Option<Instant>>,
    /// The last row from before a sweep first met a damaged tree, which may refer to any row up to it.
    blind_up_to: Mutex<Option<i64>>,
    /// Snapshots that no checkpoint need name: live trees, test runs and slow readers.
    retained: Mutex<Vec<(RepoId, Weak<Snapshot>)>>,
    /// The objects that failed a read, being damaged or missing. They are stored afresh when next seen.
    damaged: RwLock<HashSet<ObjectId>>,
    damage_count: AtomicU64,
    bytes_written: AtomicU64,
    wipes_requested: AtomicU64,
}

impl Store {
    /// Bytes of objects written since the daemon started.
    pub fn bytes_written(&self) -> u64 {
        self.bytes_written.load(Ordering::Relaxed)
    }

    /// The size of the database's pages that are in use.
    pub fn used_bytes(&self) -> Result<u64> {
        let sql = "SELECT (page_count - freelist_count) * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        self.read(async |db| sqlx::query_scalar(sql).fetch_one(db).await)
    }

    /// The free space on the store's file system.
    pub fn free_bytes(&self) -> Option<u64> {
        rustix::fs::statvfs(&self.path).ok().map(|fs| fs.f_bavail.saturating_mul(fs.f_frsize))
    }

    fn read<T>(
        &self,
        query: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        let outcome = block_on(self.readers.read(query));
        outcome.map_err(|cause| self.failure(cause))
    }

    /// Runs one transaction, which is on disk when this returns.
    fn write<T>(
        &self,
        change: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        self.transact(true, change)
    }

    /// Runs one transaction, which a power cut before the next synced one may undo.
    fn write_unsynced<T>(
        &self,
        change: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        self.transact(false, change)
    }

    fn transact<T>(
        &self,
        syncs: bool,
        change: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        self.with_writer(syncs, async |db| {
            sqlx::query("BEGIN IMMEDIATE").execute(&mut *db).await?;
            let outcome = match change(db).await {
                Ok(value) => sqlx::query("COMMIT").execute(&mut *db).await.map(|_| value),
                failed => failed,
            };
            if outcome.is_err() {
                self.newest.lock().clear();
                // On a full disk SQLite has rolled back already, and this fails. sqlx's own
                // transactions would then believe one to be open for good.
                let _ = sqlx::query("ROLLBACK").execute(db).await;
            }
            crate::test_hooks::point("commit");
            outcome
        })
    }

    fn with_writer<T>(
        &self,
        syncs: bool,
        work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        let outcome = block_on(async {
            let mut writer = self.writer.lock().await;
            writer.set_syncing(syncs).await?;
            work(&mut writer.db).await
        });
        outcome.map_err(|cause| self.failure(cause))
    }

    fn failure(&self, cause: sqlx::Error) -> Error {
        Error::database(&self.path, cause)
    }

    /// Folds the write-ahead log into the database and empties it.
    pub fn flush_log(&self) -> Result<()> {
        self.with_writer(true, async |db| {
            sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(&mut *db).await?;
            db.shrink_buffers();
            crate::test_hooks::point("log-flushed");
            Ok(())
        })
    }
}

fn to_json(value: &impl serde::Serialize) -> sqlx::Result<String> {
    serde_json::to_string(value).map_err(|cause| sqlx::Error::Encode(cause.into()))
}

fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> sqlx::Result<T> {
    serde_json::from_str(text).map_err(|cause| sqlx::Error::Decode(cause.into()))
}

impl sqlx::Type<Sqlite> for ObjectId {
    fn type_info() -> SqliteTypeInfo {
        <Vec<u8> as sqlx::Type<Sqlite>>::type_info()
    }
}

impl sqlx::Encode<'_, Sqlite> for ObjectId {
    fn encode_by_ref(
        &self,
        arguments: &mut SqliteArgumentsBuffer,
    ) -> Result<sqlx::encode::IsNull, sqlx::error::BoxDynError> {
        <Vec<u8> as sqlx::Encode<Sqlite>>::encode(self.0.to_vec(), arguments)
    }
}

impl<'r> sqlx::Decode<'r, Sqlite> for ObjectId {
    fn decode(value: SqliteValueRef<'r>) -> Result<Self, sqlx::error::BoxDynError> {
        Ok(Self(<&[u8] as sqlx::Decode<Sqlite>>::decode(value)?.try_into()?))
    }
}
