//! The SQLite database. All SQL lives in this module.
//!
//! Its callers run on threads of their own, so its methods block. sqlx gives each SQLite connection
//! a thread, so they need no async runtime.

mod batch;
mod bulk_read;
mod checkpoints;
mod encoding;
mod free_text;
mod gc_guard;
mod git_packs;
mod graph;
mod history_lock;
mod integrity;
mod mark;
mod mirror;
mod notes;
mod objects;
mod open;
mod outlines;
mod readers;
mod repos;
mod restores;
mod rewrite;
mod salvage;
mod sessions;
mod sizes;
mod sweep;
mod test_runs;
mod timeline;
mod transcripts;
mod usage_by_path;
mod vacuum;
mod writer;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

pub use batch::Batch;
pub(crate) use bulk_read::{BulkReader, FILES_PER_READ, OBJECTS_PER_QUERY};
pub use checkpoints::Filter;
pub(crate) use checkpoints::{NewCheckpoint, NewParent};
pub use free_text::TextCursor;
use futures_executor::block_on;
use gc_guard::GcState;
pub use gc_guard::{GcGuard, Retained};
pub use git_packs::PackId;
pub(crate) use git_packs::{Holder, Pack};
pub use graph::{Object, Reference, Role};
pub use history_lock::{HistoryLock, HistoryMutex};
pub(crate) use mark::RepoSnapshots;
pub use mirror::Source;
pub(crate) use mirror::{Pulled, PulledRow};
pub(crate) use objects::CHUNKED_ABOVE;
use outlines::OutlineCache;
pub use outlines::Outlines;
use parking_lot::{Mutex, RwLock};
use readers::Readers;
pub(crate) use rewrite::{Rewrite, RewrittenCheckpoint};
pub use salvage::{Salvage, salvage};
use sqlx::query::Query;
use sqlx::sqlite::{SqliteArguments, SqliteArgumentsBuffer, SqliteTypeInfo, SqliteValueRef};
use sqlx::{Connection, Sqlite, SqliteConnection};
pub use sweep::{Garbage, Sweep, Swept};
pub use transcripts::{StoredPiece, TranscriptPiece};
pub use usage_by_path::UsageByPath;
pub use vacuum::PendingVacuum;
use writer::{Newest, Writer};

use crate::error::{Error, Result};
use crate::model::ObjectId;

pub struct Store {
    path: PathBuf,
    /// This lock is fair, so a save waits only for the transactions that were queued before it.
    writer: tokio::sync::Mutex<Writer>,
    /// Bulk work takes this before `writer`, so that only one bulk transaction is ever queued.
    bulk_turn: Mutex<()>,
    newest: Newest,
    outlines: Mutex<OutlineCache>,
    readers: Readers,
    gc: GcState,
    /// The objects that were damaged or missing when read. The next scan that sees their content
    /// stores it again.
    damaged: RwLock<HashSet<ObjectId>>,
    damage_count: AtomicU64,
    bytes_written: AtomicU64,
    vacuums_requested: AtomicU64,
}

impl Store {
    /// Bytes of objects written since the store was opened.
    pub fn bytes_written(&self) -> u64 {
        self.bytes_written.load(Ordering::Relaxed)
    }

    /// The size of the database's pages that are in use.
    pub fn used_bytes(&self) -> Result<u64> {
        let sql = "SELECT (page_count - freelist_count) * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        self.scalar(sql)
    }

    /// A directory beside the database for git's temporary files. Opening the store empties it.
    pub(crate) fn scratch_dir(&self) -> PathBuf {
        self.path.with_extension("tmp")
    }

    /// The free space on the store's file system.
    pub fn free_bytes(&self) -> Option<u64> {
        rustix::fs::statvfs(&self.path).ok().map(|fs| fs.f_bavail.saturating_mul(fs.f_frsize))
    }

    fn read<T>(
        &self,
        query: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        block_on(self.readers.read(query)).map_err(|cause| Error::database(&self.path, cause))
    }

    /// Reads the one number that a query without parameters gives.
    fn scalar<T>(&self, sql: &'static str) -> Result<T>
    where
        T: for<'r> sqlx::Decode<'r, Sqlite> + sqlx::Type<Sqlite> + Send + Unpin,
    {
        self.read(async |db| sqlx::query_scalar(sql).fetch_one(db).await)
    }

    /// Runs one statement, which is on disk when this returns.
    fn execute(&self, query: Query<'_, Sqlite, SqliteArguments>) -> Result<()> {
        self.write(async |db| query.execute(db).await.map(drop))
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
                // transaction type would then think that one is open forever.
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
            work(writer.db_that_syncs(syncs).await?).await
        });
        outcome.map_err(|cause| Error::database(&self.path, cause))
    }

    /// Copies the write-ahead log into the database, and empties the log.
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
