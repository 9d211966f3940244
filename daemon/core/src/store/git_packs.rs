//! The packs of git objects that the store holds, and which commit is in which.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, Row};

use super::graph::{Object, Role};
use super::{GcGuard, Store, from_json, to_json};
use crate::error::Result;
use crate::model::{GitRepoKey, ObjectId, PackBase};

/// A save waits for one such query or transaction at most.
const IDS_AT_ONCE: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, sqlx::Type)]
#[sqlx(transparent)]
pub struct PackId(pub(crate) i64);

#[derive(Clone, Debug)]
pub(crate) struct Pack {
    pub id: PackId,
    pub key: GitRepoKey,
    /// None if its commits were purged.
    pub data: Option<ObjectId>,
    pub bases: Vec<PackBase>,
}

/// The pack in which a commit was found.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Holder {
    pub pack: PackId,
    /// None if the commit was purged.
    pub data: Option<ObjectId>,
}

impl Holder {
    pub fn object(self) -> Option<Object> {
        Some(Object::new(self.data?, Role::GitPack(self.pack)))
    }
}

impl Pack {
    pub fn object(&self) -> Option<Object> {
        Holder { pack: self.id, data: self.data }.object()
    }
}

impl GcGuard<'_> {
    /// Finds the packs that hold these commits or tags. A sweep that is running keeps them.
    pub(crate) fn find_commits<'a>(
        &self,
        key: GitRepoKey,
        ids: impl IntoIterator<Item = &'a str>,
    ) -> Result<HashMap<String, Holder>> {
        let mut found = HashMap::new();
        for some in &ids.into_iter().chunks(IDS_AT_ONCE) {
            // Locked during the query, so that the sweep cannot retire a pack that it finds.
            let mut used = self.gc.used_during_sweep.lock();
            let holders = self.holders(key, some)?;
            if let Some(used) = &mut *used {
                used.packs.extend(holders.values().filter_map(|holder| holder.object()));
            }
            found.extend(holders);
        }
        Ok(found)
    }

    /// The edges of the object graph that lead to these commits.
    pub(super) fn packs_holding<'a>(
        &self,
        key: GitRepoKey,
        ids: impl IntoIterator<Item = &'a str>,
    ) -> Result<Vec<Object>> {
        let mut pending: Vec<Holder> = self.holders(key, ids)?.into_values().collect();
        let mut visited = HashSet::new();
        let mut packs = Vec::new();
        while let Some(holder) = pending.pop() {
            if !visited.insert(holder.pack) {
                continue;
            }
            match holder.object() {
                Some(pack) => packs.push(pack),
                // The history below purged commits is still needed.
                None => {
                    let bases = self.pack(holder.pack)?.map(|pack| pack.bases).unwrap_or_default();
                    pending.extend(
                        self.holders(key, bases.iter().map(|base| base.id.as_str()))?.into_values(),
                    );
                }
            }
        }
        Ok(packs)
    }

    /// Of several packs with a commit, the oldest intact one counts, so that the others are swept.
    fn holders<'a>(
        &self,
        key: GitRepoKey,
        ids: impl IntoIterator<Item = &'a str>,
    ) -> Result<HashMap<String, Holder>> {
        let ids: Vec<&str> = ids.into_iter().collect();
        let sql = "SELECT wanted.value, git_packs.id, data FROM json_each(?) wanted
                   CROSS JOIN git_commits ON git_commits.id = unhex(wanted.value)
                   CROSS JOIN git_packs ON git_packs.id = pack
                   WHERE git_repo = ? AND active";
        let mut rows: Vec<(String, PackId, Option<ObjectId>)> = self.read(async |db| {
            sqlx::query_as(sql).bind(to_json(&ids)?).bind(key).fetch_all(db).await
        })?;
        rows.sort_by_key(|(_, pack, data)| {
            (data.is_none(), data.is_some_and(|data| self.is_damaged(data)), *pack)
        });
        let mut holders = HashMap::new();
        for (id, pack, data) in rows {
            holders.entry(id).or_insert(Holder { pack, data });
        }
        Ok(holders)
    }

    pub(crate) fn pack(&self, id: PackId) -> Result<Option<Pack>> {
        let sql = "SELECT * FROM git_packs WHERE id = ?";
        self.read(async |db| sqlx::query_as(sql).bind(id).fetch_optional(db).await)
    }

    /// The packs of one git repo or of all, oldest first.
    pub(crate) fn packs(&self, key: Option<GitRepoKey>) -> Result<Vec<Pack>> {
        let sql = "SELECT * FROM git_packs WHERE active AND git_repo = coalesce(?, git_repo)
                   ORDER BY id";
        self.read(async |db| sqlx::query_as(sql).bind(key).fetch_all(db).await)
    }

    /// The packs of one git repo, even those that nothing needs. A sweep that is running keeps them.
    pub(crate) fn packs_to_read(&self, key: GitRepoKey) -> Result<Vec<Pack>> {
        let mut used = self.gc.used_during_sweep.lock();
        let packs = self.packs(Some(key))?;
        if let Some(used) = &mut *used {
            used.packs.extend(packs.iter().filter_map(Pack::object));
        }
        Ok(packs)
    }

    pub(crate) fn commits_in(&self, pack: PackId) -> Result<Vec<String>> {
        let sql = "SELECT lower(hex(id)) FROM git_commits WHERE pack = ?";
        self.read(async |db| sqlx::query_scalar(sql).bind(pack).fetch_all(db).await)
    }

    /// Adds a pack whose data has been flushed under this guard. It is on disk when this returns.
    pub(crate) fn add_pack(
        &self,
        key: GitRepoKey,
        data: Option<ObjectId>,
        commits: &[&str],
        bases: &[PackBase],
    ) -> Result<()> {
        let mut pack = None;
        let mut groups = commits.chunks(IDS_AT_ONCE).peekable();
        while let Some(group) = groups.next() {
            let is_last = groups.peek().is_none();
            pack = Some(self.transact(is_last, async |db| {
                let pack: PackId = match pack {
                    Some(pack) => pack,
                    None => {
                        let sql = "INSERT INTO git_packs VALUES (NULL, ?, ?, ?, 0)";
                        let query = sqlx::query(sql).bind(key).bind(data).bind(to_json(&bases)?);
                        PackId(query.execute(&mut *db).await?.last_insert_rowid())
                    }
                };
                let sql =
                    "INSERT OR IGNORE INTO git_commits SELECT unhex(value), ? FROM json_each(?)";
                sqlx::query(sql).bind(pack).bind(to_json(&group)?).execute(&mut *db).await?;
                let sql = "UPDATE git_packs SET active = 1 WHERE id = ? AND ?";
                sqlx::query(sql).bind(pack).bind(is_last).execute(db).await?;
                Ok(pack)
            })?);
        }
        Ok(())
    }
}

impl Store {
    /// Makes packs impossible to find, so that a sweep deletes them. With `needs_vacuum`, their
    /// bytes must leave the database's files too.
    pub(crate) fn retire_packs(&self, packs: &BTreeSet<PackId>, needs_vacuum: bool) -> Result<()> {
        if packs.is_empty() {
            return Ok(());
        }
        let ids: Vec<i64> = packs.iter().map(|pack| pack.0).collect();
        self.write(async |db| {
            let sql =
                "UPDATE git_packs SET active = 0 WHERE id IN (SELECT value FROM json_each(?))";
            sqlx::query(sql).bind(to_json(&ids)?).execute(&mut *db).await?;
            if needs_vacuum {
                self.request_vacuum_in(db).await?;
            }
            Ok(())
        })
    }

    /// Every pack, active or not, without its bases.
    pub(super) fn all_packs(&self) -> Result<Vec<Pack>> {
        let sql = "SELECT id, git_repo, data, '[]' AS bases FROM git_packs ORDER BY id";
        self.read(async |db| sqlx::query_as(sql).fetch_all(db).await)
    }

    /// Deletes the rows of retired packs, a few at a time.
    pub(super) fn delete_pack_rows(&self, packs: &BTreeSet<PackId>) -> Result<()> {
        let commits = "DELETE FROM git_commits WHERE pack = ?1
                       AND id IN (SELECT id FROM git_commits WHERE pack = ?1 LIMIT ?2)";
        for &pack in packs {
            let mut is_deleted = false;
            while !is_deleted {
                is_deleted = self.write_unsynced(async |db| {
                    let query = sqlx::query(commits).bind(pack).bind(IDS_AT_ONCE as i64);
                    if query.execute(&mut *db).await?.rows_affected() == IDS_AT_ONCE as u64 {
                        return Ok(false);
                    }
                    let query = sqlx::query("DELETE FROM git_packs WHERE id = ?").bind(pack);
                    query.execute(db).await.map(|_| true)
                })?;
            }
        }
        Ok(())
    }
}

impl FromRow<'_, SqliteRow> for Pack {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            key: row.try_get("git_repo")?,
            data: row.try_get("data")?,
            bases: row.try_get("bases").and_then(from_json)?,
        })
    }
}
