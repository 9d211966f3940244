//! The notes table.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, Row};

use super::{Store, from_json, to_json};
use crate::error::Result;
use crate::model::{CheckpointId, NoteRow, ObjectId, Record, RepoId};

const REMEMBER_FILE: &str = "INSERT OR IGNORE INTO note_files SELECT ?1 WHERE ?1 IS NOT NULL";

impl Store {
    /// Makes a note its repo's current one. It replaces the text of a derived note of the same
    /// checkpoint, but never that of a written one.
    pub fn put_note(&self, row: &NoteRow, file_content: Option<ObjectId>) -> Result<()> {
        let sql = "INSERT INTO notes (checkpoint, repo, rank, restored, derived, file, note)
                   VALUES (?1, ?2, (SELECT coalesce(max(rank), 0) + 1 FROM notes WHERE repo = ?2), ?3, ?4, ?5, ?6)
                   ON CONFLICT (checkpoint) DO UPDATE SET rank = excluded.rank, restored = ?3, note = iif(derived, ?6, note)";
        self.write(async |db| {
            sqlx::query(sql)
                .bind(&row.record.id)
                .bind(&row.record.repo)
                .bind(row.restored)
                .bind(row.derived)
                .bind(row.file.as_ref().map(|file| file.as_os_str().as_bytes()))
                .bind(to_json(&row.note)?)
                .execute(&mut *db)
                .await?;
            sqlx::query(REMEMBER_FILE).bind(file_content).execute(db).await.map(drop)
        })
    }

    /// Changes a note's text, and not its rank.
    pub fn amend_note(&self, row: &NoteRow, file_content: Option<ObjectId>) -> Result<()> {
        self.write(async |db| {
            let sql = "UPDATE notes SET note = ? WHERE checkpoint = ?";
            let query = sqlx::query(sql).bind(to_json(&row.note)?).bind(&row.record.id);
            query.execute(&mut *db).await?;
            sqlx::query(REMEMBER_FILE).bind(file_content).execute(db).await.map(drop)
        })
    }

    pub fn knows_note_file(&self, content: ObjectId) -> Result<bool> {
        let sql = "SELECT count(*) > 0 FROM note_files WHERE hash = ?";
        self.read(async |db| sqlx::query_scalar(sql).bind(content).fetch_one(db).await)
    }

    /// The highest rank first.
    pub fn notes(&self, repo: &RepoId, limit: u32) -> Result<Vec<NoteRow>> {
        let sql = "SELECT c.*, restored, derived, file, note
                   FROM notes n JOIN checkpoints c ON c.id = checkpoint
                   WHERE n.repo = ? ORDER BY rank DESC LIMIT ?";
        self.read(async |db| sqlx::query_as(sql).bind(repo).bind(limit).fetch_all(db).await)
    }

    pub fn note(&self, checkpoint: &CheckpointId) -> Result<Option<NoteRow>> {
        let sql = "SELECT c.*, restored, derived, file, note
                   FROM notes JOIN checkpoints c ON c.id = checkpoint WHERE checkpoint = ?";
        self.read(async |db| sqlx::query_as(sql).bind(checkpoint).fetch_optional(db).await)
    }
}

impl FromRow<'_, SqliteRow> for NoteRow {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self {
            note: from_json(row.try_get("note")?)?,
            record: Record::from_row(row)?,
            derived: row.try_get("derived")?,
            restored: row.try_get("restored")?,
            file: row
                .try_get::<Option<Vec<u8>>, _>("file")?
                .map(|file| OsString::from_vec(file).into()),
        })
    }
}
