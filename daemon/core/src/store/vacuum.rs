//! Clears purged bytes out of the database's files. SQLite leaves them in free pages, and in the
//! gaps of used ones.
//!
//! A plain `VACUUM` would keep every save waiting. Instead the database is copied while saves go on,
//! and triggers note the rows that they change. Then those rows are copied too, and the copy takes the
//! database's place.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;

use futures_executor::block_on;
use itertools::Itertools;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use super::Store;
use super::salvage::beside;
use crate::error::{Error, IoContext, Result};
use crate::fs::sync::sync;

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
        sqlx::query("INSERT OR IGNORE INTO chores VALUES ('wipe')").execute(&mut *db).await?;
        let sql = "INSERT INTO mirror_state VALUES ('purges', '1') ON CONFLICT DO UPDATE SET value = CAST(value + 1 AS TEXT)";
        sqlx::query(sql).execute(db).await?;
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

    /// Replaces the database with a copy that has only what is in use. No sweep may be under way.
    pub fn vacuum(&self, pending: PendingVacuum) -> Result<()> {
        self.vacuum_beside(pending, || ())
    }

    /// Calls `meanwhile` after the copy has been made, when other work can still write.
    #[doc(hidden)]
    pub fn vacuum_beside(&self, pending: PendingVacuum, meanwhile: impl FnOnce()) -> Result<()> {
        let database = self.path.canonicalize().cannot("find", &self.path)?;
        let tables = self.with_writer(true, note_changes)?;
        let outcome = self.copy_to(&copy_path(&database)).and_then(|()| {
            meanwhile();
            self.replace_with_copy(&database, &tables)
        });
        if outcome.is_err() {
            // The triggers end with their connection.
            let _ = block_on(async { self.writer.lock().await.close().await });
            self.remove_unfinished_copy();
        }
        outcome?;
        crate::test_hooks::point("purge-vacuumed");
        self.write(async |db| {
            if self.vacuums_requested.load(SeqCst) == pending.requests {
                sqlx::query("DELETE FROM chores WHERE name = 'wipe'").execute(db).await?;
            }
            Ok(())
        })
    }

    pub(super) fn remove_unfinished_copy(&self) {
        if let Ok(database) = self.path.canonicalize() {
            let copy = copy_path(&database);
            for file in [beside(&copy, "-journal"), copy] {
                let _ = fs::remove_file(file);
            }
        }
    }

    fn copy_to(&self, copy: &Path) -> Result<()> {
        self.remove_unfinished_copy();
        let file = File::options().write(true).create_new(true).mode(0o600).open(copy);
        let file = file.cannot("create", copy)?;
        let copied = block_on(async {
            let mut db = self.readers.extra_connection().await?;
            let outcome = sqlx::query("VACUUM INTO ?").bind(uri(copy)).execute(&mut db).await;
            db.close().await.and(outcome)
        });
        copied.map_err(|cause| Error::database(&self.path, cause))?;
        crate::test_hooks::point("purge-copied");
        sync(file).cannot("write", copy)
    }

    fn replace_with_copy(&self, database: &Path, tables: &[Table]) -> Result<()> {
        let failed = |cause| Error::database(&self.path, cause);
        let copy = copy_path(database);
        let readers = block_on(self.readers.close()).map_err(failed)?;
        let mut writer = block_on(self.writer.lock());
        let caught_up = block_on(async {
            let outcome = copy_changes(writer.db_that_syncs(true).await?, &copy, tables).await;
            writer.close().await.and(outcome)
        });
        caught_up.map_err(failed)?;
        // The last connection to close deletes the log.
        if beside(database, "-wal").exists() {
            return Err(Error::StoreInUse { path: self.path.clone() });
        }
        let dir = File::open(database.with_file_name("")).cannot("open", database)?;
        // If the old log came back after a power cut, it would be applied to the new database.
        sync(&dir).cannot("replace", database)?;
        // Freeing a large file takes time. While it is open, that waits until saves can go on.
        let old = File::open(database).cannot("open", database)?;
        fs::rename(&copy, database).and_then(|()| sync(&dir)).cannot("replace", database)?;
        // Only the writer can turn the log on again.
        block_on(writer.db()).map_err(failed)?;
        drop((writer, readers));
        drop(old);
        Ok(())
    }
}

struct Table {
    name: String,
    /// The columns that identify a row, in the copy too.
    key: Vec<String>,
}

fn copy_path(database: &Path) -> PathBuf {
    beside(database, ".vacuum")
}

/// SQL takes a file's name as text, and a path need not be UTF-8.
pub(super) fn uri(path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes().iter();
    format!("file:{}", bytes.map(|byte| format!("%{byte:02x}")).join(""))
}

/// From now on, the temporary table `changed_NAME` gets the key of each row of NAME that changes.
async fn note_changes(db: &mut SqliteConnection) -> sqlx::Result<Vec<Table>> {
    let sql = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c
               WHERE t.type = 'table' AND (c.pk > 0 OR (t.name, c.name) = ('objects', 'hash'))
               ORDER BY t.name, c.pk";
    let columns: Vec<(String, String)> = sqlx::query_as(sql).fetch_all(&mut *db).await?;
    let groups = columns.into_iter().into_group_map();
    let tables: Vec<Table> = groups.into_iter().map(|(name, key)| Table { name, key }).collect();

    let mut sql = String::from("PRAGMA temp_store = MEMORY;");
    for Table { name, key } in &tables {
        sql += &format!("CREATE TEMP TABLE IF NOT EXISTS changed_{name} ({});", key.join(", "));
        // No update changes a key.
        for (event, row) in [("INSERT", "new"), ("UPDATE", "old"), ("DELETE", "old")] {
            let values = key.iter().map(|column| format!("{row}.{column}")).join(", ");
            sql += &format!(
                "CREATE TEMP TRIGGER IF NOT EXISTS note_{event}_{name} AFTER {event} ON main.{name}
                 BEGIN INSERT INTO changed_{name} VALUES ({values}); END;"
            );
        }
    }
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(db).await?;
    Ok(tables)
}

/// The connection is not fit for other work afterwards.
async fn copy_changes(
    db: &mut SqliteConnection,
    copy: &Path,
    tables: &[Table],
) -> sqlx::Result<()> {
    sqlx::query("ATTACH ? AS copy").bind(uri(copy)).execute(&mut *db).await?;
    let mut sql = String::from("PRAGMA foreign_keys = OFF; PRAGMA copy.synchronous = FULL; BEGIN;");
    for Table { name, key } in tables {
        let has_changed = format!("({}) IN (SELECT * FROM changed_{name})", key.join(", "));
        sql += &format!(
            "DELETE FROM copy.{name} WHERE {has_changed};
             INSERT INTO copy.{name} SELECT * FROM main.{name} WHERE {has_changed};"
        );
    }
    sql += "DELETE FROM copy.sqlite_sequence;
            INSERT INTO copy.sqlite_sequence SELECT * FROM main.sqlite_sequence;
            COMMIT;";
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(db).await.map(drop)
}
