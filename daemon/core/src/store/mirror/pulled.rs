//! Adds the rows that come from other machines, and remembers which have come.

use std::collections::HashMap;

use ckpt_api::{JournalEntry, Note};
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, Row, SqliteConnection};

use crate::error::Result;
use crate::model::{CheckpointId, Order, Record, RepoId, SessionRow, SourceId};
use crate::store::transcripts::{compress, insert_piece};
use crate::store::{HistoryLock, Store, TranscriptPiece, to_json};

#[derive(Clone)]
#[non_exhaustive]
pub struct Source {
    pub id: SourceId,
    pub machine: String,
    pub project: String,
    pub changes_ids: bool,
    pub restored: i64,
    pub restored_at: i64,
}

pub(crate) struct Pulled {
    pub key: String,
    pub version: i64,
    pub row: PulledRow,
}

pub(crate) enum PulledRow {
    Checkpoint(Box<Record>),
    Note {
        checkpoint: CheckpointId,
        rank: i64,
        derived: bool,
        note: Box<Note>,
    },
    Session(Box<SessionRow>),
    Journal {
        session: String,
        entry: Box<JournalEntry>,
    },
    /// There is no text if it was purged.
    Transcript {
        piece: TranscriptPiece,
        text: Option<Vec<u8>>,
    },
    /// A pack, which has been added already.
    Pack,
}

impl Store {
    pub fn sources(&self, repo: &RepoId) -> Result<Vec<Source>> {
        let sql = "SELECT * FROM mirror_sources WHERE repo = ? ORDER BY id";
        self.read(async |db| sqlx::query_as(sql).bind(repo).fetch_all(db).await)
    }

    /// Finds a repo's source, or adds it.
    pub(crate) fn source(&self, repo: &RepoId, machine: &str, project: &str) -> Result<Source> {
        let is_it = |known: &Source| known.machine == machine && known.project == project;
        if let Some(known) = self.sources(repo)?.into_iter().find(is_it) {
            return Ok(known);
        }
        let sql = "INSERT INTO mirror_sources (repo, machine, project, changes_ids)
                   VALUES (?1, ?2, ?3, coalesce(
                       (SELECT changes_ids FROM mirror_sources WHERE repo = ?1 AND project = ?3),
                       ?1 != ?3 AND (EXISTS (SELECT 1 FROM repos WHERE id = ?3)
                           OR EXISTS (SELECT 1 FROM mirror_sources WHERE project = ?3))))
                   RETURNING *";
        self.write(async |db| {
            let query = sqlx::query_as(sql).bind(repo).bind(machine).bind(project);
            query.fetch_all(db).await?.pop().ok_or(sqlx::Error::RowNotFound)
        })
    }

    /// Notes that a checkpoint has been restored. It does nothing unless that was pulled.
    pub fn mark_restored(&self, order: Order) -> Result<()> {
        let Some(source) = order.source() else { return Ok(()) };
        let sql = "UPDATE mirror_sources SET restored = max(restored, ?), restored_at =
                       (SELECT coalesce(max(position), 0) FROM checkpoints WHERE repo = mirror_sources.repo)
                   WHERE id = ?";
        self.execute(sqlx::query(sql).bind(order.position_at_source()).bind(source))
    }

    pub(crate) fn pulled_versions(&self, source: SourceId) -> Result<HashMap<String, i64>> {
        let sql = "SELECT key, version FROM pulled_records WHERE source = ?";
        let rows = self.read(async |db| sqlx::query_as(sql).bind(source).fetch_all(db).await)?;
        Ok(HashMap::from_iter(rows))
    }

    /// For the records that the source no longer has.
    pub(crate) fn forget_pulled(&self, source: SourceId, keys: &[&str]) -> Result<()> {
        let sql = "DELETE FROM pulled_records WHERE source = ? AND key IN (SELECT value FROM json_each(?))";
        self.write_unsynced(async |db| {
            sqlx::query(sql).bind(source).bind(to_json(&keys)?).execute(db).await.map(drop)
        })
    }

    /// Adds rows in one transaction. A row never replaces one that was made here. Returns how many
    /// checkpoints are new.
    pub(crate) fn add_pulled(
        &self,
        history: &HistoryLock<'_>,
        source: SourceId,
        rows: Vec<Pulled>,
    ) -> Result<u64> {
        let mut texts = Vec::new();
        for Pulled { row, .. } in &rows {
            match row {
                PulledRow::Checkpoint(record) => self.protect_from_running_sweep(record.snapshot),
                PulledRow::Transcript { text, .. } => {
                    texts.push(text.as_deref().map(compress).transpose()?);
                }
                _ => {}
            }
        }
        let mut texts = texts.into_iter();
        let repo = history.repo();
        self.write(async |db| {
            let mut added = 0;
            for Pulled { key, version, row } in rows {
                match row {
                    PulledRow::Checkpoint(record) => added += add_checkpoint(db, &record).await?,
                    PulledRow::Note { checkpoint, rank, derived, note } => {
                        let sql = "INSERT INTO notes (checkpoint, repo, rank, restored, derived, note)
                                   SELECT id, repo, ?3, 0, ?4, ?5 FROM checkpoints
                                   WHERE id = ?1 AND repo = ?2 AND position < 0
                                   ON CONFLICT DO UPDATE SET rank = max(rank, ?3), derived = ?4, note = ?5";
                        let query = sqlx::query(sql).bind(checkpoint).bind(repo).bind(rank);
                        query.bind(derived).bind(to_json(&note)?).execute(&mut *db).await?;
                    }
                    PulledRow::Session(session) => add_session(db, repo, &session).await?,
                    PulledRow::Journal { session, entry } => {
                        let sql = "INSERT INTO journal (repo, session, entry)
                                   SELECT repo, id, ? FROM sessions WHERE repo = ? AND id = ? AND is_pulled";
                        let query = sqlx::query(sql).bind(to_json(&entry)?).bind(repo).bind(session);
                        query.execute(&mut *db).await?;
                    }
                    PulledRow::Transcript { piece, .. } => {
                        insert_piece(repo, &piece, texts.next().flatten()).execute(&mut *db).await?;
                    }
                    PulledRow::Pack => {}
                }
                let sql = "INSERT OR REPLACE INTO pulled_records VALUES (?, ?, ?)";
                sqlx::query(sql).bind(source).bind(key).bind(version).execute(&mut *db).await?;
            }
            Ok(added)
        })
    }
}

async fn add_checkpoint(db: &mut SqliteConnection, record: &Record) -> sqlx::Result<u64> {
    let sql = "INSERT OR IGNORE INTO checkpoints
                   (id, repo, position, name, kind, created_at, session, parent, pinned,
                    before_mass_deletion, needed_by_session, machine, tree, context, git, refs, details)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, (SELECT id FROM checkpoints WHERE id = ?8 AND repo = ?2),
                   ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17)";
    let query = sqlx::query(sql)
        .bind(&record.id)
        .bind(&record.repo)
        .bind(record.order.position)
        .bind(&record.name)
        .bind(record.kind.as_str())
        .bind(record.created_at.timestamp_millis())
        .bind(&record.session)
        .bind(&record.parent)
        .bind(record.pinned)
        .bind(record.before_mass_deletion)
        .bind(record.needed_by_session)
        .bind(&record.machine)
        .bind(record.snapshot.tree)
        .bind(record.snapshot.context)
        .bind(record.snapshot.git)
        .bind(record.snapshot.refs)
        .bind(to_json(&record.details)?);
    Ok(query.execute(db).await?.rows_affected())
}

/// It counts as ended, since none of its hooks will come here.
async fn add_session(
    db: &mut SqliteConnection,
    repo: &RepoId,
    session: &SessionRow,
) -> sqlx::Result<()> {
    let sql =
        "INSERT INTO sessions (repo, id, agent, started_at, active_at, ended_at, state, is_pulled)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, 1)
               ON CONFLICT DO UPDATE SET active_at = ?5, ended_at = ?6, state = ?7 WHERE is_pulled";
    let query = sqlx::query(sql)
        .bind(repo)
        .bind(&session.id)
        .bind(&session.agent)
        .bind(session.started_at.timestamp_millis())
        .bind(session.active_at.timestamp_millis())
        .bind(session.ended_at.unwrap_or(session.active_at).timestamp_millis())
        .bind(to_json(&session.state)?);
    query.execute(db).await.map(drop)
}

impl FromRow<'_, SqliteRow> for Source {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            machine: row.try_get("machine")?,
            project: row.try_get("project")?,
            changes_ids: row.try_get("changes_ids")?,
            restored: row.try_get("restored")?,
            restored_at: row.try_get("restored_at")?,
        })
    }
}
