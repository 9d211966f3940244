//! Reads objects, and checks each against its hash.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::de::DeserializeOwned;

use super::{GcGuard, Store};
use crate::error::{Error, Result};
use crate::model::{Entry, EntryKind, ObjectId, sqlite};
use crate::tree::{Tree, Trees};

/// Longer content is cut into chunks. A sweep looks for chunks only above this
/// size, so it is part of the stored format.
pub(crate) const CHUNKED_ABOVE: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[repr(i32)]
pub(super) enum Encoding {
    Raw = 0,
    Zstd = 1,
    Chunks = 2,
}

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
        let sql = "SELECT data FROM objects WHERE hash = ? AND encoding = 2";
        let list: Option<Vec<u8>> =
            self.read(async |db| sqlx::query_scalar(sql).bind(id).fetch_optional(db).await)?;
        Ok(chunk_ids(&list.unwrap_or_default()))
    }

    fn fetch(&self, id: ObjectId) -> Result<Stored> {
        let sql = "SELECT encoding, data FROM objects WHERE hash = ?";
        let row: Option<(i32, Vec<u8>)> =
            self.read(async |db| sqlx::query_as(sql).bind(id).fetch_optional(db).await)?;
        let bytes = match row {
            Some((encoding, data)) if encoding == Encoding::Chunks as i32 && data.len() >= 32 => {
                return Ok(Stored::Chunks(chunk_ids(&data)));
            }
            Some((encoding, data)) if encoding == Encoding::Zstd as i32 => decompress(&data),
            Some((_, data)) => Some(data),
            None => return Err(self.found_missing(id)),
        };
        bytes
            .filter(|bytes| ObjectId::of(bytes) == id)
            .map(Stored::Whole)
            .ok_or_else(|| self.found_damaged(id))
    }
}

impl Store {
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

fn chunk_ids(list: &[u8]) -> Vec<ObjectId> {
    list.as_chunks().0.iter().copied().map(ObjectId).collect()
}

fn decompress(data: &[u8]) -> Option<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(data).ok()??;
    zstd::bulk::decompress(data, size.min(CHUNKED_ABOVE) as usize).ok()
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
        Some(intact.ok_or_else(|| self.guard.found_damaged(self.id)))
    }
}

impl Trees for GcGuard<'_> {
    fn tree(&self, id: ObjectId) -> Result<Arc<Tree>> {
        Tree::decode(&self.bytes(id)?).map(Arc::new)
    }
}
