//! The checkpoints table.

use chrono::{DateTime, Utc};
use ckpt_api::Kind;
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, QueryBuilder, Row};

use super::{Batch, HistoryLock, Store, from_json, to_json};
use crate::error::{Error, Result};
use crate::model::{
    ChangeSummary, CheckpointId, Details, Order, Record, RepoId, Snapshot, default_name,
    unique_name,
};

pub(crate) struct NewCheckpoint<'a> {
    pub repo: &'a RepoId,
    /// Made from the kind and the time, if none.
    pub name: Option<String>,
    pub kind: Kind,
    pub created_at: DateTime<Utc>,
    pub session: Option<String>,
    pub parent: Option<&'a Record>,
    /// Puts it straight after the checkpoints at this position in history, instead of last.
    pub position: Option<i64>,
    /// Marks the parent as the last checkpoint before a mass deletion.
    pub mass_deletion: bool,
    pub snapshot: Snapshot,
    pub details: Details,
}

/// What replaces a checkpoint's parent, when that is deleted.
pub(crate) struct NewParent<'a> {
    pub child: &'a CheckpointId,
    pub parent: Option<&'a CheckpointId>,
    pub step: ChangeSummary,
}

/// Selects checkpoints. Every field that is set must match.
#[derive(Clone, Copy, Default)]
pub struct Filter<'a> {
    pub repo: Option<&'a RepoId>,
    pub id_prefix: Option<&'a str>,
    pub name: Option<&'a str>,
    pub kind: Option<Kind>,
    pub tag: Option<&'a str>,
    pub session: Option<&'a str>,
    pub branch: Option<&'a str>,
    pub made_by: Option<DateTime<Utc>>,
    pub made_since: Option<DateTime<Utc>>,
    pub before: Option<Order>,
    /// Only those that record git's refs.
    pub with_refs: bool,
    /// Only those that were saved here, and not pulled.
    pub own: bool,
    pub machine: Option<&'a str>,
    pub skip: u32,
}

impl<'a> Filter<'a> {
    pub fn repo(repo: &'a RepoId) -> Self {
        Self { repo: Some(repo), ..Self::default() }
    }

    /// A repo's checkpoints, without those that it has pulled.
    pub fn own(repo: &'a RepoId) -> Self {
        Self { own: true, ..Self::repo(repo) }
    }
}

impl Batch<'_> {
    /// Commits a checkpoint together with the last of its objects.
    pub(crate) fn add_checkpoint(&self, new: NewCheckpoint<'_>) -> Result<Record> {
        let id = CheckpointId::random();
        let parent = new.parent.map(|parent| &parent.id);
        self.store.protect_from_running_sweep(new.snapshot);
        self.commit(async |db| {
            let name = match new.name {
                Some(name) => name,
                None => {
                    let stamped = default_name(new.kind, new.created_at);
                    let sql = "SELECT name FROM checkpoints
                               WHERE repo = ?1 AND name >= ?2 AND name < ?2 || '.'";
                    let query = sqlx::query_scalar(sql).bind(new.repo).bind(&stamped);
                    let taken = query.fetch_all(&mut *db).await?;
                    unique_name(&stamped, &taken)
                }
            };
            if new.mass_deletion {
                let sql = "UPDATE checkpoints SET before_mass_deletion = 1 WHERE id = ?";
                sqlx::query(sql).bind(parent).execute(&mut *db).await?;
            }
            // Positions come from the one sequence, so that they also order different repos.
            let sql = "INSERT INTO checkpoints
                         (id, repo, position, name, kind, created_at, session, parent, tree, context, git, refs, details)
                       VALUES (?, ?, coalesce(?, (SELECT max(seq) + 1 FROM checkpoints), 1), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
                       RETURNING *";
            let record: Record = sqlx::query_as(sql).bind(&id)
                .bind(new.repo)
                .bind(new.position)
                .bind(name)
                .bind(new.kind.as_str())
                .bind(new.created_at.timestamp_millis())
                .bind(&new.session)
                .bind(parent)
                .bind(new.snapshot.tree)
                .bind(new.snapshot.context)
                .bind(new.snapshot.git)
                .bind(new.snapshot.refs)
                .bind(to_json(&new.details)?)
                .fetch_all(db)
                .await?
                .pop()
                .ok_or(sqlx::Error::RowNotFound)?;
            match new.position {
                None => self.store.newest.lock().insert(new.repo.clone(), record.clone()),
                Some(_) => self.store.newest.lock().remove(new.repo),
            };
            Ok(record)
        })
    }
}

impl Store {
    /// Lists checkpoints, newest first.
    pub fn checkpoints(&self, filter: Filter<'_>, limit: u32) -> Result<Vec<Record>> {
        let mut sql = QueryBuilder::new("SELECT * FROM checkpoints WHERE true");
        if let Some(prefix) = filter.id_prefix {
            sql.push(" AND id >= ").push_bind(prefix);
            // Ids are hexadecimal, so `g` sorts after all their digits.
            sql.push(" AND id < ").push_bind(format!("{prefix}g"));
        }
        if let Some(repo) = filter.repo {
            // The `+` keeps SQLite on the index of ids.
            sql.push(if filter.id_prefix.is_some() { " AND +repo = " } else { " AND repo = " })
                .push_bind(repo);
        }
        let kind = filter.kind.map(Kind::as_str);
        for (column, value) in [("name", filter.name), ("kind", kind), ("session", filter.session)]
        {
            if let Some(value) = value {
                sql.push(format_args!(" AND {column} = ")).push_bind(value);
            }
        }
        if let Some(tag) = filter.tag {
            sql.push(" AND ").push_bind(tag);
            sql.push(" IN (SELECT value FROM json_each(details, '$.tags'))");
        }
        if let Some(time) = filter.made_by {
            sql.push(" AND created_at <= ").push_bind(time.timestamp_millis());
        }
        if let Some(time) = filter.made_since {
            sql.push(" AND created_at >= ").push_bind(time.timestamp_millis());
        }
        if let Some(branch) = filter.branch {
            sql.push(" AND details ->> '$.head.branch' = ").push_bind(branch);
        }
        if filter.own {
            sql.push(" AND position > 0");
        }
        if let Some(machine) = filter.machine {
            sql.push(" AND machine = ").push_bind(machine).push(" COLLATE NOCASE");
        }
        if filter.with_refs {
            sql.push(" AND refs IS NOT NULL");
        }
        if let Some(order) = filter.before {
            sql.push(" AND (position, seq) < (").push_bind(order.position);
            sql.push(", ").push_bind(order.seq).push(")");
        }
        sql.push(" ORDER BY position DESC, seq DESC LIMIT ").push_bind(limit);
        sql.push(" OFFSET ").push_bind(filter.skip);
        self.read(async |db| sql.build_query_as().fetch_all(db).await)
    }

    /// All checkpoints of a repo, newest first.
    pub fn all_checkpoints(&self, repo: &RepoId) -> Result<Vec<Record>> {
        self.checkpoints(Filter::repo(repo), u32::MAX)
    }

    pub fn newest(&self, filter: Filter<'_>) -> Result<Option<Record>> {
        Ok(self.checkpoints(filter, 1)?.pop())
    }

    /// The parent of a repo's next checkpoint. Only the thread that adds the repo's checkpoints may
    /// call it: another could get one that is not committed yet.
    pub(crate) fn next_parent(&self, repo: &RepoId) -> Result<Option<Record>> {
        if let Some(record) = self.newest.lock().get(repo) {
            return Ok(Some(record.clone()));
        }
        self.newest(Filter::own(repo))
    }

    /// Pulled checkpoints do not count.
    pub fn oldest(&self, repo: &RepoId) -> Result<Option<Record>> {
        let sql = "SELECT * FROM checkpoints WHERE repo = ? AND position > 0 ORDER BY position, seq LIMIT 1";
        self.read(async |db| sqlx::query_as(sql).bind(repo).fetch_optional(db).await)
    }

    pub fn checkpoint(&self, id: &CheckpointId) -> Result<Option<Record>> {
        self.newest(Filter { id_prefix: Some(&id.0), ..Filter::default() })
    }

    /// Reads a checkpoint again. While its reader waited for a lock, a purge may have rewritten it
    /// or a prune deleted it.
    pub fn reload(&self, record: &Record) -> Result<Record> {
        self.checkpoint(&record.id)?.ok_or_else(|| Error::CheckpointGone { id: record.id.clone() })
    }

    pub fn count_checkpoints(&self, repo: &RepoId) -> Result<u64> {
        let sql = "SELECT count(*) FROM checkpoints WHERE repo = ?";
        self.read(async |db| sqlx::query_scalar(sql).bind(repo).fetch_one(db).await)
    }

    pub fn set_pinned(
        &self,
        history: &HistoryLock<'_>,
        id: &CheckpointId,
        pinned: bool,
    ) -> Result<()> {
        let sql = "UPDATE checkpoints SET pinned = ? WHERE id = ? AND repo = ?";
        self.execute(sqlx::query(sql).bind(pinned).bind(id).bind(history.repo()))
    }

    /// Names the command that made a checkpoint's changes.
    pub fn set_command(&self, record: &mut Record, command: &str) -> Result<()> {
        record.details.command = Some(command.into());
        record.details.description = Some(command.into());
        let sql = "UPDATE checkpoints
                   SET details = json_set(details, '$.command', ?1, '$.description', ?1) WHERE id = ?2";
        self.execute(sqlx::query(sql).bind(command).bind(&record.id))
    }

    /// Deletes checkpoints, and gives their children new parents.
    pub(crate) fn delete_checkpoints(
        &self,
        history: &HistoryLock<'_>,
        ids: &[CheckpointId],
        new_parents: &[NewParent<'_>],
    ) -> Result<()> {
        let delete = "DELETE FROM checkpoints
                      WHERE id IN (SELECT value FROM json_each(?)) AND +repo = ?";
        let update = "UPDATE checkpoints
                      SET parent = ?, details = json_set(details, '$.step', json(?)) WHERE id = ?";
        self.write(async |db| {
            sqlx::query(delete).bind(to_json(&ids)?).bind(history.repo()).execute(&mut *db).await?;
            for NewParent { child, parent, step } in new_parents {
                let query = sqlx::query(update).bind(parent).bind(to_json(step)?).bind(child);
                query.execute(&mut *db).await?;
            }
            Ok(())
        })
    }
}

impl FromRow<'_, SqliteRow> for Record {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            repo: row.try_get("repo")?,
            order: Order { position: row.try_get("position")?, seq: row.try_get("seq")? },
            name: row.try_get("name")?,
            kind: Kind::parse(row.try_get("kind")?).unwrap_or(Kind::Other),
            created_at: DateTime::from_timestamp_millis(row.try_get("created_at")?)
                .unwrap_or_default(),
            session: row.try_get("session")?,
            parent: row.try_get("parent")?,
            pinned: row.try_get("pinned")?,
            before_mass_deletion: row.try_get("before_mass_deletion")?,
            needed_by_session: row.try_get("needed_by_session")?,
            machine: row.try_get("machine")?,
            snapshot: Snapshot::from_row(row)?,
            // Damaged details must not make the files unreachable. `check` reports them.
            details: row.try_get("details").and_then(from_json).unwrap_or_default(),
        })
    }
}

impl FromRow<'_, SqliteRow> for Snapshot {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self {
            tree: row.try_get("tree")?,
            context: row.try_get("context")?,
            git: row.try_get("git")?,
            refs: row.try_get("refs")?,
        })
    }
}
