//! Reads objects, and checks each against its hash.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::de::DeserializeOwned;

use super::encoding::{Encoded, Rows, base_sql};
use super::{GcGuard, Store, to_json};
use crate::error::{Error, Result};
use crate::model::{Entry, EntryKind, ObjectId, sqlite};
use crate::tree::{Tree, Trees};

/// Longer content is cut into chunks. A sweep looks for chunks only above this
/// size, so it is part of the stored format.
pub(crate) const CHUNKED_ABOVE: u64 = 1 << 20;

enum Stored {
    Whole(Vec<u8>),
    Chunks(Vec<ObjectId>),
}

/// An object's bytes, a verified piece at a time.
pub struct Content<'a> {
    guard: &'a GcGuard<'a>,
    id: ObjectId,
    whole: Option<Vec<u8>>,
    chunks: std::vec::IntoIter<ObjectId>,
    hasher: blake3::Hasher,
}

impl GcGuard<'_> {
    pub fn content(&self, id: ObjectId) -> Result<Content<'_>> {
        let (whole, chunks) = match self.fetch(id)? {
            Stored::Whole(bytes) => (Some(bytes), Vec::new()),
            Stored::Chunks(chunks) => (None, chunks),
        };
        let chunks = chunks.into_iter();
        Ok(Content { guard: self, id, whole, chunks, hasher: blake3::Hasher::new() })
    }

    pub fn bytes(&self, id: ObjectId) -> Result<Vec<u8>> {
        let mut content = self.content(id)?;
        let mut bytes = content.next().transpose()?.unwrap_or_default();
        for piece in content {
            bytes.extend(piece?);
        }
        Ok(bytes)
    }

    /// Whether an entry is a SQLite database. It is false if the entry cannot be read; the error
    /// is reported when its bytes are needed.
    pub fn is_database(&self, entry: &Entry) -> bool {
        if entry.kind != EntryKind::File || !sqlite::has_database_size(entry.size) {
            return false;
        }
        let start = self.content(entry.id).ok().and_then(|mut content| content.next()?.ok());
        start.is_some_and(|start| start.starts_with(sqlite::HEADER))
    }

    pub fn json<T: DeserializeOwned>(&self, id: ObjectId) -> Result<T> {
        self.parse_json(id, &self.bytes(id)?)
    }

    pub(super) fn parse_json<T: DeserializeOwned>(&self, id: ObjectId, bytes: &[u8]) -> Result<T> {
        serde_json::from_slice(bytes).map_err(|_| self.found_damaged(id))
    }

    pub(crate) fn verify(&self, id: ObjectId) -> Result<()> {
        self.content(id)?.try_for_each(|piece| piece.map(drop))
    }

    pub(crate) fn chunks_of(&self, id: ObjectId) -> Result<Vec<ObjectId>> {
        let sql = "SELECT encoding, iif(encoding = 2, data, x'') FROM objects WHERE hash = ?";
        let Some(row) = self.row(sql, id)? else {
            // A sweep must not take this for an object that has no chunks.
            self.mark_damaged(id);
            return Ok(Vec::new());
        };
        Ok(row.chunks().unwrap_or_default())
    }

    fn fetch(&self, id: ObjectId) -> Result<Stored> {
        let sql = "SELECT encoding, data FROM objects WHERE hash = ?";
        let row = self.row(sql, id)?.ok_or_else(|| self.found_missing(id))?;
        if let Some(chunks) = row.chunks() {
            return Ok(Stored::Chunks(chunks));
        }
        // A delta is read again with its bases, since a purge may give it another base meanwhile.
        let rows = if row.base().is_some() { self.rows(&[id])? } else { Rows([(id, row)].into()) };
        let bytes = rows.verified(id).ok_or_else(|| self.found_damaged(id))?;
        self.found_intact(id);
        Ok(Stored::Whole(bytes))
    }

    fn row(&self, sql: &'static str, id: ObjectId) -> Result<Option<Encoded>> {
        let row = self.read(async |db| sqlx::query_as(sql).bind(id).fetch_optional(db).await)?;
        Ok(row.map(|(encoding, data)| Encoded::from_row(encoding, data)))
    }
}

impl Store {
    /// The rows of these objects and of all their bases, with one query.
    pub(super) fn rows(&self, ids: &[ObjectId]) -> Result<Rows> {
        let sql = concat!(
            "WITH RECURSIVE chain (hash) AS (
                 SELECT unhex(value) FROM json_each(?)
                 UNION SELECT ",
            base_sql!(),
            " FROM chain CROSS JOIN objects USING (hash) WHERE encoding = 3)
             SELECT hash, encoding, data FROM chain CROSS JOIN objects USING (hash)"
        );
        let rows: Vec<(ObjectId, i32, Vec<u8>)> =
            self.read(async |db| sqlx::query_as(sql).bind(to_json(&ids)?).fetch_all(db).await)?;
        Ok(Rows(
            rows.into_iter()
                .map(|(id, encoding, data)| (id, Encoded::from_row(encoding, data)))
                .collect(),
        ))
    }

    pub fn is_damaged(&self, id: ObjectId) -> bool {
        self.damaged.read().contains(&id)
    }

    pub(crate) fn has_objects_to_heal(&self) -> bool {
        !self.damaged.read().is_empty()
    }

    /// How many objects are known to be damaged, and how many that `check` found needed are missing.
    pub fn damaged_and_missing(&self) -> Result<(u64, u64)> {
        let sql = "SELECT count(objects.hash), count(*) - count(objects.hash)
                   FROM damaged_objects LEFT JOIN objects ON objects.hash = damaged_objects.hash";
        self.read(async |db| sqlx::query_as(sql).fetch_one(db).await)
    }

    /// Grows whenever damage is found, so that scans know to read the affected files again.
    pub(crate) fn damage_count(&self) -> u64 {
        self.damage_count.load(Ordering::SeqCst)
    }

    /// Makes the next scan that sees this content store it again.
    fn mark_damaged(&self, id: ObjectId) {
        if self.damaged.write().insert(id) {
            self.damage_count.fetch_add(1, Ordering::SeqCst);
        }
    }

    /// Remembers across restarts that an object which is needed cannot be read.
    pub(crate) fn record_lost(&self, id: ObjectId) {
        self.mark_damaged(id);
        let sql = "INSERT OR IGNORE INTO damaged_objects VALUES (?)";
        if let Err(error) = self.write(async |db| sqlx::query(sql).bind(id).execute(db).await) {
            tracing::warn!("cannot record a damaged object: {error}");
        }
    }

    /// A delta that could not be read is whole again once its base has been repaired.
    fn found_intact(&self, id: ObjectId) {
        if self.is_damaged(id) {
            let query = sqlx::query("DELETE FROM damaged_objects WHERE hash = ?").bind(id);
            // If this fails, the object is only stored again needlessly.
            if self.execute(query).is_ok() {
                self.damaged.write().remove(&id);
            }
        }
    }

    /// Nothing is recorded: only `check` can tell whether any checkpoint still needs the object.
    fn found_missing(&self, id: ObjectId) -> Error {
        self.mark_damaged(id);
        Error::ObjectMissing { id }
    }

    fn found_damaged(&self, id: ObjectId) -> Error {
        self.record_lost(id);
        Error::ObjectDamaged { id }
    }
}

impl Iterator for Content<'_> {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(whole) = self.whole.take() {
            return Some(Ok(whole));
        }
        let piece = match self.guard.fetch(self.chunks.next()?) {
            Ok(Stored::Whole(piece)) => Some(piece),
            Err(error) if error.is_missing() => {
                return Some(Err(self.guard.found_missing(self.id)));
            }
            Err(error) if !error.is_damaged() => return Some(Err(error)),
            _ => None,
        };
        // Each chunk has been checked. Only the hash of the whole shows that their list is intact.
        let intact = piece.filter(|piece| {
            self.hasher.update(piece);
            self.chunks.len() > 0 || ObjectId::from(self.hasher.finalize()) == self.id
        });
        if intact.is_some() && self.chunks.len() == 0 {
            self.guard.found_intact(self.id);
        }
        Some(intact.ok_or_else(|| self.guard.found_damaged(self.id)))
    }
}

impl Trees for GcGuard<'_> {
    fn tree(&self, id: ObjectId) -> Result<Arc<Tree>> {
        Tree::decode(&self.bytes(id)?).map(Arc::new)
    }
}
