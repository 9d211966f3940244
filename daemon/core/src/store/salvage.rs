//! Copies what can still be read of a damaged database into a new one.

use std::fs;
use std::path::{Path, PathBuf};

use sqlx::{AssertSqlSafe, SqliteConnection};

use super::Store;
use super::vacuum::uri;
use crate::error::{DatabaseFault, Error, IoContext, Result};

/// These have row ids, by which the readable part of a damaged table can be found.
const TABLES: [&str; 10] = [
    "objects",
    "repos",
    "checkpoints",
    "restores",
    "sessions",
    "journal",
    "test_runs",
    "notes",
    "git_packs",
    "mirror_sources",
];
/// These are copied whole or not at all. Losing them loses no work.
/// `mirror_state` is left behind, so that a store that has lost rows deletes nothing in the mirror.
const MINOR_TABLES: [&str; 5] =
    ["chores", "note_files", "pruned_sessions", "transcript_pieces", "pulled_records"];
const ROWS_AT_ONCE: i64 = 256;
/// After this many unreadable row ids in a row, the search takes larger steps.
const MAX_SINGLE_STEPS: i64 = 2000;

/// Makes the rows that survived agree with each other. Stat caches go, since they would
/// make scans skip files whose objects are lost.
const MAKE_CONSISTENT: &str = "
    UPDATE repos SET stat_cache = NULL, stat_tree = NULL;
    UPDATE repos SET identity = '{}' WHERE NOT json_valid(identity);
    INSERT OR IGNORE INTO repos (id, root, watched, replaced, identity)
        SELECT repo, CAST('/lost/' || repo AS BLOB), 0, 0, '{}' FROM checkpoints;
    UPDATE checkpoints SET details = '{}' WHERE NOT json_valid(details);
    UPDATE checkpoints SET parent = NULL WHERE parent NOT IN (SELECT id FROM checkpoints);
    DELETE FROM notes WHERE checkpoint NOT IN (SELECT id FROM checkpoints) OR NOT json_valid(note);
    DELETE FROM pruned_sessions WHERE repo NOT IN (SELECT id FROM repos);
    DELETE FROM sessions WHERE repo NOT IN (SELECT id FROM repos) OR NOT json_valid(state);
    DELETE FROM journal WHERE (repo, session) NOT IN (SELECT repo, id FROM sessions) OR NOT json_valid(entry);
    DELETE FROM transcript_pieces WHERE (repo, session) NOT IN (SELECT repo, id FROM sessions);
    DELETE FROM test_runs WHERE repo NOT IN (SELECT id FROM repos) OR NOT json_valid(run);
    DELETE FROM mirror_sources WHERE repo NOT IN (SELECT id FROM repos);
    DELETE FROM pulled_records WHERE source NOT IN (SELECT id FROM mirror_sources);
    DELETE FROM git_packs WHERE NOT json_valid(bases);
    DELETE FROM git_commits WHERE pack NOT IN (SELECT id FROM git_packs);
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
    let draft = path.with_extension("salvage");
    let time = crate::clock::now().format("%Y%m%dT%H%M%S%3f");
    let kept = path.with_extension(format!("damaged-{time}.db"));
    for stale in [draft.clone(), beside(&draft, "-wal"), beside(&draft, "-shm")] {
        let _ = fs::remove_file(stale);
    }
    // A link and not a rename, so that the store is still in place if this is interrupted.
    fs::hard_link(path, &kept).cannot("keep", path)?;
    if beside(path, "-wal").exists() {
        fs::copy(beside(path, "-wal"), beside(&kept, "-wal")).cannot("keep the log of", path)?;
    }
    let Store { writer, readers, .. } = Store::connect(&draft).await?;
    let failed = |cause| Error::database(&draft, cause);
    drop(readers.close().await.map_err(failed)?);
    let mut writer = writer.into_inner();
    let db = writer.db().await.map_err(failed)?;
    let (checkpoints, incomplete) = copy(db, &kept).await.map_err(failed)?;
    writer.close().await.map_err(failed)?;
    for log in ["-wal", "-shm"] {
        let _ = fs::remove_file(beside(path, log));
    }
    fs::rename(&draft, path)
        .and_then(|()| fs::File::open(path.with_file_name(""))?.sync_all())
        .cannot("replace", path)?;
    Ok(Salvage { kept, checkpoints, incomplete })
}

pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

async fn copy(db: &mut SqliteConnection, old: &Path) -> sqlx::Result<(u64, Vec<String>)> {
    // A writable schema makes SQLite put up with a file that is shorter than its header says.
    let sql = "PRAGMA foreign_keys = OFF; PRAGMA writable_schema = ON; PRAGMA synchronous = OFF";
    sqlx::raw_sql(sql).execute(&mut *db).await?;
    let attach = sqlx::query("ATTACH ? AS old").bind(format!("{}?mode=ro", uri(old)));
    let is_readable = attach.execute(&mut *db).await.is_ok();
    let mut incomplete = Vec::new();
    for table in TABLES {
        if !is_readable || !copy_table(db, table).await? {
            incomplete.push(table.into());
        }
    }
    if is_readable && !copy_git_commits(db).await? {
        incomplete.push("git_commits".into());
    }
    for table in MINOR_TABLES {
        let sql = format!("INSERT OR IGNORE INTO main.{table} SELECT * FROM old.{table}");
        let _ = sqlx::query(AssertSqlSafe(sql)).execute(&mut *db).await;
    }
    let _ = sqlx::query("DETACH old").execute(&mut *db).await;
    sqlx::raw_sql("PRAGMA synchronous = FULL").execute(&mut *db).await?;
    sqlx::raw_sql(MAKE_CONSISTENT).execute(&mut *db).await?;
    let checkpoints =
        sqlx::query_scalar("SELECT count(*) FROM checkpoints").fetch_one(&mut *db).await?;
    sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(&mut *db).await?;
    Ok((checkpoints, incomplete))
}

/// The table has no row ids, so it is copied pack by pack. Returns whether all of it could be read.
async fn copy_git_commits(db: &mut SqliteConnection) -> sqlx::Result<bool> {
    let packs: Vec<i64> =
        sqlx::query_scalar("SELECT id FROM main.git_packs").fetch_all(&mut *db).await?;
    let mut is_whole = true;
    for pack in packs {
        let sql =
            "INSERT OR IGNORE INTO main.git_commits SELECT * FROM old.git_commits WHERE pack = ?";
        is_whole &= sqlx::query(sql).bind(pack).execute(&mut *db).await.is_ok();
    }
    Ok(is_whole)
}

/// Goes through the row ids, and steps over those that cannot be read. Returns whether all could.
async fn copy_table(db: &mut SqliteConnection, table: &str) -> sqlx::Result<bool> {
    // A store of an earlier release lacks some tables and columns.
    let sql = "SELECT group_concat(name) FROM pragma_table_info(?, 'old')";
    let columns: String = match sqlx::query_scalar(sql).bind(table).fetch_one(&mut *db).await {
        Ok(Some(columns)) => columns,
        outcome => return Ok(outcome.is_ok()),
    };
    let mut from = 0;
    let mut rows = ROWS_AT_ONCE;
    let mut misses = 0;
    let mut is_whole = true;
    loop {
        let next = match copy_rows(db, table, &columns, from, rows).await {
            Ok(None) => None,
            Ok(Some(last)) => {
                rows = ROWS_AT_ONCE.min(rows * 2);
                misses = 0;
                last.max(from).checked_add(1)
            }
            Err(cause) if DatabaseFault::of(&cause) == DatabaseFault::DiskFull => {
                return Err(cause);
            }
            Err(_) if rows > 1 => {
                rows = 1;
                Some(from)
            }
            Err(_) => {
                misses += 1;
                is_whole = false;
                from.checked_add(if misses < MAX_SINGLE_STEPS { 1 } else { 1 + from / 50 })
            }
        };
        let Some(next) = next else { return Ok(is_whole) };
        from = next;
    }
}

/// Copies up to `rows` rows, starting at the row id `from`. Returns the last id, if there was any.
async fn copy_rows(
    db: &mut SqliteConnection,
    table: &str,
    columns: &str,
    from: i64,
    rows: i64,
) -> sqlx::Result<Option<i64>> {
    let source = format!("FROM old.{table} NOT INDEXED WHERE rowid");
    let sql = format!("SELECT max(n) FROM (SELECT rowid n {source} >= ? ORDER BY rowid LIMIT ?)");
    let query = sqlx::query_scalar(AssertSqlSafe(sql)).bind(from).bind(rows);
    let Some(last) = query.fetch_one(&mut *db).await? else { return Ok(None) };
    let sql = format!(
        "INSERT OR IGNORE INTO main.{table} ({columns}) SELECT {columns} {source} BETWEEN ? AND ?"
    );
    sqlx::query(AssertSqlSafe(sql)).bind(from).bind(last).execute(db).await?;
    Ok(Some(last))
}
