//! Copies what can still be read of a damaged database into a new one.

use std::fs;
use std::path::{Path, PathBuf};

use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use super::Store;
use crate::error::{DatabaseFault, Error, IoContext, Result};

/// Those that have row ids. The others hold only what is found out again.
const TABLES: [&str; 8] =
    ["objects", "repos", "checkpoints", "restores", "sessions", "journal", "test_runs", "notes"];
const ROWS_AT_ONCE: i64 = 256;
/// So many row ids in a row are tried one by one. After that the steps grow.
const PATIENCE: i64 = 2000;

/// Makes the rows that survived agree with each other. A stat cache may vouch for what is lost.
const MEND: &str = "
    UPDATE repos SET stat_cache = NULL, stat_tree = NULL;
    UPDATE repos SET identity = '{}' WHERE NOT json_valid(identity);
    INSERT OR IGNORE INTO repos (id, root, watched, replaced, identity)
        SELECT repo, CAST('/lost/' || repo AS BLOB), 0, 0, '{}' FROM checkpoints;
    UPDATE checkpoints SET details = '{}' WHERE NOT json_valid(details);
    UPDATE checkpoints SET parent = NULL WHERE parent NOT IN (SELECT id FROM checkpoints);
    DELETE FROM notes WHERE checkpoint NOT IN (SELECT id FROM checkpoints) OR NOT json_valid(note);
    DELETE FROM turn_boundaries WHERE checkpoint NOT IN (SELECT id FROM checkpoints);
    DELETE FROM pruned_sessions WHERE repo NOT IN (SELECT id FROM repos);
    DELETE FROM sessions WHERE repo NOT IN (SELECT id FROM repos) OR NOT json_valid(state);
    DELETE FROM journal WHERE (repo, session) NOT IN (SELECT repo, id FROM sessions) OR NOT json_valid(entry);
    DELETE FROM test_runs WHERE repo NOT IN (SELECT id FROM repos) OR NOT json_valid(run);
    DELETE FROM restores WHERE repo NOT IN (SELECT id FROM repos) OR NOT json_valid(journal);";

#[non_exhaustive]
pub struct Salvage {
    /// Where the damaged database is now.
    pub kept: PathBuf,
    pub checkpoints: u64,
    /// The tables that could not be copied whole.
    pub incomplete: Vec<String>,
}

/// Nobody may have the store open. The damaged files are only read, and are kept beside the new one.
pub fn salvage(path: &Path) -> Result<Salvage> {
    futures_executor::block_on(replace_with_copy(path))
}

async fn replace_with_copy(path: &Path) -> Result<Salvage> {
    if let Err(refusal) = Store::refuse_if_newer(path).await
        && !refusal.is_damaged()
    {
        return Err(refusal);
    }
    let (draft, kept) = (
        path.with_extension("salvage"),
        path.with_extension(format!(
            "damaged-{}.db",
            crate::clock::now().format("%Y%m%dT%H%M%S%3f")
        )),
    );
    for stale in [draft.clone(), beside(&draft, "-wal"), beside(&draft, "-shm")] {
        let _ = fs::remove_file(stale);
    }
    // Linked, so that whenever this is cut short the store is where it was.
    fs::hard_link(path, &kept).cannot("keep", path)?;
    if beside(path, "-wal").exists() {
        fs::copy(beside(path, "-wal"), beside(&kept, "-wal")).cannot("keep the log of", path)?;
    }
    let Store { writer, readers, .. } = Store::connect(&draft).await?;
    readers.close().await.map_err(|cause| Error::database(&draft, cause))?;
    let (checkpoints, incomplete) = copy(writer.into_inner().db, &kept)
        .await
        .map_err(|cause| Error::database(&draft, cause))?;
    for log in ["-wal", "-shm"] {
        let _ = fs::remove_file(beside(path, log));
    }
    fs::rename(&draft, path)
        .and_then(|()| fs::File::open(path.with_file_name(""))?.sync_all())
        .cannot("replace", path)?;
    Ok(Salvage { kept, checkpoints, incomplete })
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

async fn copy(mut db: SqliteConnection, old: &Path) -> sqlx::Result<(u64, Vec<String>)> {
    let escaped: String =
        old.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    // A writable schema makes SQLite put up with a file that is shorter than its header says.
    sqlx::raw_sql(
        "PRAGMA foreign_keys = OFF; PRAGMA writable_schema = ON; PRAGMA synchronous = OFF",
    )
    .execute(&mut db)
    .await?;
    let is_readable = sqlx::query("ATTACH ? AS old")
        .bind(format!("file:{escaped}?mode=ro"))
        .execute(&mut db)
        .await
        .is_ok();
    let mut incomplete = Vec::new();
    for table in TABLES {
        if !is_readable || !copy_table(&mut db, table).await? {
            incomplete.push(table.into());
        }
    }
    for table in ["chores", "note_files", "turn_boundaries", "pruned_sessions"] {
        let _ = sqlx::query(AssertSqlSafe(format!(
            "INSERT OR IGNORE INTO main.{table} SELECT * FROM old.{table}"
        )))
        .execute(&mut db)
        .await;
    }
    let _ = sqlx::query("DETACH old").execute(&mut db).await;
    sqlx::raw_sql("PRAGMA synchronous = FULL").execute(&mut db).await?;
    sqlx::raw_sql(MEND).execute(&mut db).await?;
    let checkpoints =
        sqlx::query_scalar("SELECT count(*) FROM checkpoints").fetch_one(&mut db).await?;
    sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(&mut db).await?;
    db.close().await.map(|()| (checkpoints, incomplete))
}

/// Goes through the row ids, and steps over those that cannot be read. Returns whether all could.
async fn copy_table(db: &mut SqliteConnection, table: &str) -> sqlx::Result<bool> {
    let ahead = format!(
        "SELECT max(n) FROM (SELECT rowid n FROM old.{table} NOT INDEXED WHERE rowid >= ? ORDER BY rowid LIMIT ?)"
    );
    let insert = format!(
        "INSERT OR IGNORE INTO main.{table} SELECT * FROM old.{table} NOT INDEXED WHERE rowid BETWEEN ? AND ?"
    );
    let (mut from, mut rows, mut misses, mut is_whole) = (0_i64, ROWS_AT_ONCE, 0, true);
    loop {
        let last = sqlx::query_scalar::<_, Option<i64>>(AssertSqlSafe(&*ahead))
            .bind(from)
            .bind(rows)
            .fetch_one(&mut *db)
            .await;
        let copied = match last {
            Ok(None) => return Ok(is_whole),
            Ok(Some(last)) => sqlx::query(AssertSqlSafe(&*insert))
                .bind(from)
                .bind(last)
                .execute(&mut *db)
                .await
                .map(|_| last.max(from)),
            Err(cause) => Err(cause),
        };
        let next = match copied {
            Ok(last) => {
                (rows, misses) = (ROWS_AT_ONCE.min(rows * 2), 0);
                last.checked_add(1)
            }
            Err(cause) if DatabaseFault::of(&cause) == DatabaseFault::DiskFull => {
                return Err(cause);
            }
            Err(_) if rows > 1 => {
                rows = 1;
                Some(from)
            }
            Err(_) => {
                (misses, is_whole) = (misses + 1, false);
                from.checked_add(if misses < PATIENCE { 1 } else { 1 + from / 50 })
            }
        };
        let Some(next) = next else { return Ok(is_whole) };
        from = next;
    }
}
