//! The copies of agents' conversations. They may hold secrets, so they are read only to fork a
//! conversation or to purge it.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use sqlx::query::Query;
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{FromRow, Row, Sqlite};

use super::{HistoryLock, Store};
use crate::error::{Error, Result};
use crate::model::{ObjectId, RepoId};

const ZSTD_LEVEL: i32 = 1;
const PIECE_COLUMNS: &str = "seq, session, file, dir, start, length, hash, turn";

/// Where a piece of a transcript came from.
#[derive(Clone, Debug)]
pub struct TranscriptPiece {
    pub session: String,
    /// The agent's file, and the directory that the agent ran in.
    pub file: PathBuf,
    pub dir: PathBuf,
    pub start: u64,
    pub length: u64,
    pub hash: ObjectId,
    /// The prompt that was sent when the file ended with this piece.
    pub turn: Option<u64>,
}

pub struct StoredPiece {
    pub seq: i64,
    pub piece: TranscriptPiece,
}

impl Store {
    /// Like the journal, it is not synced. It does nothing if the session has been pruned.
    pub fn add_transcript_piece(
        &self,
        repo: &RepoId,
        piece: &TranscriptPiece,
        text: &[u8],
    ) -> Result<()> {
        let query = insert_piece(repo, piece, Some(compress(text)?));
        self.write_unsynced(async |db| query.execute(db).await.map(drop))
    }

    /// The last piece of a session's transcript that is not empty.
    pub fn last_transcript_piece(
        &self,
        repo: &RepoId,
        session: &str,
    ) -> Result<Option<TranscriptPiece>> {
        let sql = format!(
            "SELECT {PIECE_COLUMNS} FROM transcript_pieces
             WHERE repo = ? AND session = ? AND (length > 0 OR start = 0) ORDER BY seq DESC LIMIT 1"
        );
        let query = sqlx::query_as(sqlx::AssertSqlSafe(sql)).bind(repo).bind(session);
        let last: Option<StoredPiece> = self.read(async |db| query.fetch_optional(db).await)?;
        Ok(last.map(|last| last.piece))
    }

    /// The pieces of one session, or of all the repo's sessions, oldest first.
    pub fn transcript_pieces(
        &self,
        repo: &RepoId,
        session: Option<&str>,
    ) -> Result<Vec<StoredPiece>> {
        let sql = format!(
            "SELECT {PIECE_COLUMNS} FROM transcript_pieces
             WHERE repo = ? AND session = coalesce(?, session) ORDER BY seq"
        );
        let query = sqlx::query_as(sqlx::AssertSqlSafe(sql)).bind(repo).bind(session);
        self.read(async |db| query.fetch_all(db).await)
    }

    /// None if the piece has been purged, or is damaged.
    pub fn transcript_text(&self, seq: i64) -> Result<Option<Vec<u8>>> {
        Ok(self
            .compressed_transcript_text(seq)?
            .and_then(|data| zstd::decode_all(data.as_slice()).ok()))
    }

    pub(crate) fn compressed_transcript_text(&self, seq: i64) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT data FROM transcript_pieces WHERE seq = ? AND data IS NOT NULL";
        self.read(async |db| sqlx::query_scalar(sql).bind(seq).fetch_optional(db).await)
    }

    /// The caller must request a vacuum, which clears the old bytes.
    pub fn replace_transcript_text(
        &self,
        history: &HistoryLock<'_>,
        seq: i64,
        text: &[u8],
    ) -> Result<()> {
        let sql = "UPDATE transcript_pieces SET data = ? WHERE seq = ? AND repo = ?";
        self.execute(sqlx::query(sql).bind(compress(text)?).bind(seq).bind(history.repo()))
    }

    /// Drops the text of a repo's transcripts. The rows stay, so that it is not copied again. The
    /// caller must request a vacuum.
    pub fn drop_transcript_texts(&self, history: &HistoryLock<'_>) -> Result<()> {
        let sql = "UPDATE transcript_pieces SET data = NULL WHERE repo = ? AND length > 0";
        self.execute(sqlx::query(sql).bind(history.repo()))
    }

    /// What a repo's transcripts take in the store.
    pub fn transcript_bytes(&self, repo: &RepoId) -> Result<u64> {
        let sql = "SELECT coalesce(sum(length(data)), 0) FROM transcript_pieces
                   WHERE repo = ? AND length > 0";
        self.read(async |db| sqlx::query_scalar(sql).bind(repo).fetch_one(db).await)
    }
}

pub(super) fn insert_piece(
    repo: &RepoId,
    piece: &TranscriptPiece,
    compressed: Option<Vec<u8>>,
) -> Query<'static, Sqlite, SqliteArguments> {
    let sql =
        "INSERT INTO transcript_pieces (repo, session, file, dir, start, length, hash, turn, data)
               SELECT repo, id, ?, ?, ?, ?, ?, ?, ? FROM sessions WHERE repo = ? AND id = ?";
    sqlx::query(sql)
        .bind(piece.file.as_os_str().as_bytes())
        .bind(piece.dir.as_os_str().as_bytes())
        .bind(piece.start as i64)
        .bind(piece.length as i64)
        .bind(piece.hash)
        .bind(piece.turn.map(|turn| turn as i64))
        .bind(compressed)
        .bind(repo)
        .bind(&piece.session)
}

/// With a checksum, since the row's hash is that of the text before any purge.
pub(super) fn compress(text: &[u8]) -> Result<Vec<u8>> {
    let compress = || {
        let mut encoder = zstd::Encoder::new(Vec::new(), ZSTD_LEVEL)?;
        encoder.include_checksum(true)?;
        encoder.set_pledged_src_size(Some(text.len() as u64))?;
        encoder.write_all(text)?;
        encoder.finish()
    };
    compress().map_err(Error::internal)
}

impl FromRow<'_, SqliteRow> for StoredPiece {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        let path = |column| row.try_get(column).map(|bytes| OsString::from_vec(bytes).into());
        let piece = TranscriptPiece {
            session: row.try_get("session")?,
            file: path("file")?,
            dir: path("dir")?,
            start: row.try_get("start")?,
            length: row.try_get("length")?,
            hash: row.try_get("hash")?,
            turn: row.try_get("turn")?,
        };
        Ok(Self { seq: row.try_get("seq")?, piece })
    }
}
