//! Rewrites the columns that hold free text.

use sqlx::{AssertSqlSafe, SqliteConnection};

use super::{HistoryLock, Store};
use crate::error::Result;
use crate::model::RepoId;

const ROWS_AT_A_TIME: u32 = 500;

/// Each column that holds free text, with its table.
const COLUMNS: [(&str, &str); 7] = [
    ("journal", "entry"),
    ("sessions", "state"),
    ("checkpoints", "name"),
    ("checkpoints", "details"),
    ("test_runs", "run"),
    ("notes", "note"),
    ("notes", "file"),
];

/// Gets a table, a column and one row's value. Returns whether it changed the value.
pub type Edit<'a> = dyn FnMut(&'static str, &'static str, &mut String) -> bool + 'a;

impl Store {
    /// Passes a repo's free text to `edit`, and stores nothing.
    pub fn read_text(&self, repo: &RepoId, edit: &mut Edit<'_>) -> Result<()> {
        self.read(async |db| visit(db, repo, edit, false).await)
    }

    /// Stores what `edit` changes, and requests a vacuum to clear the old bytes.
    pub fn rewrite_text(&self, history: &HistoryLock<'_>, edit: &mut Edit<'_>) -> Result<()> {
        self.write(async |db| {
            visit(db, history.repo(), edit, true).await?;
            self.request_vacuum_in(db).await
        })
    }
}

async fn visit(
    db: &mut SqliteConnection,
    repo: &RepoId,
    edit: &mut Edit<'_>,
    stores_changes: bool,
) -> sqlx::Result<()> {
    for (table, column) in COLUMNS {
        // The `+` keeps SQLite in the order of rows, so that no page needs a sort.
        let select = format!(
            "SELECT rowid, CAST({column} AS BLOB) FROM {table}
             WHERE +repo = ? AND rowid > ? AND {column} IS NOT NULL ORDER BY rowid LIMIT ?"
        );
        let mut last_row = 0;
        loop {
            let page = sqlx::query_as(AssertSqlSafe(select.as_str()));
            let page = page.bind(repo).bind(last_row).bind(ROWS_AT_A_TIME);
            let rows: Vec<(i64, Vec<u8>)> = page.fetch_all(&mut *db).await?;
            if rows.is_empty() {
                break;
            }
            for (row, bytes) in rows {
                last_row = row;
                let mut value = String::from_utf8_lossy(&bytes).into_owned();
                if edit(table, column, &mut value) && stores_changes {
                    // A note's path would name no file once a part is erased, so it is cleared.
                    let value = Some(value).filter(|_| column != "file");
                    let update = format!("UPDATE {table} SET {column} = ? WHERE rowid = ?");
                    let query = sqlx::query(AssertSqlSafe(update)).bind(value).bind(row);
                    query.execute(&mut *db).await?;
                }
            }
        }
    }
    Ok(())
}
