//! Rewrites the columns that hold free text.

use std::collections::HashMap;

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

/// How far a pass has gone through the two tables that can be long.
#[derive(Clone, Default)]
pub struct TextCursor(HashMap<(&'static str, &'static str), i64>);

impl Store {
    /// Passes a repo's free text to `edit`, and stores nothing.
    pub fn read_text(&self, repo: &RepoId, edit: &mut Edit<'_>) -> Result<()> {
        for column in COLUMNS {
            let mut last_row = 0;
            while let Some(row) =
                self.read(async |db| visit(db, repo, column, last_row, edit, None).await)?
            {
                last_row = row;
            }
        }
        Ok(())
    }

    /// Stores what `edit` changes, a page at a time, and requests a vacuum to clear the old bytes.
    /// Of the journal and the checkpoints, it skips the rows that a pass with this cursor has seen.
    pub fn rewrite_text(
        &self,
        history: &HistoryLock<'_>,
        cursor: &mut TextCursor,
        edit: &mut Edit<'_>,
    ) -> Result<()> {
        let repo = history.repo();
        for column in COLUMNS {
            let last_row = cursor.0.entry(column).or_default();
            if !matches!(column.0, "journal" | "checkpoints") {
                *last_row = 0;
            }
            while let Some(row) = self.write_unsynced(async |db| {
                visit(db, repo, column, *last_row, edit, Some(self)).await
            })? {
                *last_row = row;
            }
        }
        self.request_vacuum()
    }
}

/// Visits the page after a row, and returns its last row. It stores changes only if given the store.
async fn visit(
    db: &mut SqliteConnection,
    repo: &RepoId,
    (table, column): (&'static str, &'static str),
    after_row: i64,
    edit: &mut Edit<'_>,
    store: Option<&Store>,
) -> sqlx::Result<Option<i64>> {
    // The `+` keeps SQLite in the order of rows, so that no page needs a sort.
    let select = format!(
        "SELECT rowid, CAST({column} AS BLOB) FROM {table}
         WHERE +repo = ? AND rowid > ? AND {column} IS NOT NULL ORDER BY rowid LIMIT ?"
    );
    let page =
        sqlx::query_as(AssertSqlSafe(select)).bind(repo).bind(after_row).bind(ROWS_AT_A_TIME);
    let rows: Vec<(i64, Vec<u8>)> = page.fetch_all(&mut *db).await?;
    for (row, bytes) in &rows {
        let mut value = String::from_utf8_lossy(bytes).into_owned();
        if edit(table, column, &mut value)
            && let Some(store) = store
        {
            // A note's path would name no file once a part is erased, so it is cleared.
            let value = Some(value).filter(|_| column != "file");
            let update = format!("UPDATE {table} SET {column} = ? WHERE rowid = ?");
            sqlx::query(AssertSqlSafe(update)).bind(value).bind(row).execute(&mut *db).await?;
            store.request_vacuum_in(db).await?;
        }
    }
    Ok(rows.last().map(|(row, _)| *row))
}
