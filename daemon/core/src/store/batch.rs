//! Writes objects. A small save goes out with its checkpoint in one transaction;
//! bulk work goes out in short ones, between which other repos get their turn.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::sync::atomic::Ordering;

use parking_lot::{Mutex, MutexGuard};
use sqlx::{QueryBuilder, SqliteConnection};

use super::encoding::{Base, Encoded, Encoding, MIN_DELTA_BYTES};
use super::objects::CHUNKED_ABOVE;
use super::{GcGuard, Store};
use crate::error::{Error, Result};
use crate::model::ObjectId;

const BATCH_BYTES: usize = 4 << 20;
const BATCH_OBJECTS: usize = 500;
// An edit to a large file costs about one chunk.
const MIN_CHUNK: usize = 32 << 10;
const AVERAGE_CHUNK: usize = 128 << 10;
const MAX_CHUNK: usize = 256 << 10;
pub(super) const BULK_ZSTD_LEVEL: i32 = 3;
/// A save up to this size gets faster compression, and no look-up of which objects are new.
const SMALL_SAVE_BYTES: usize = 512 << 10;
const SMALL_SAVE_ZSTD_LEVEL: i32 = 1;
/// Statements for more rows than this are too varied to be worth caching.
const CACHED_ROWS: usize = 24;

/// Objects on their way into the store. Threads may share it.
pub struct Batch<'a> {
    pub store: &'a Store,
    pub guard: GcGuard<'a>,
    pending: Mutex<Pending>,
    only_hashes: bool,
}

#[derive(Default)]
struct Pending {
    seen: HashSet<ObjectId>,
    objects: Vec<NewObject>,
    bytes: usize,
}

struct NewObject {
    id: ObjectId,
    /// Raw or a list of chunks, until it is prepared.
    row: Encoded,
    /// The version that it replaces, which it is likely to resemble.
    previous: Option<ObjectId>,
}

impl Store {
    pub fn batch(&self) -> Batch<'_> {
        Batch { store: self, guard: self.gc_guard(), pending: Mutex::default(), only_hashes: false }
    }

    /// A batch that works out ids and stores nothing.
    pub fn hashing_only(&self) -> Batch<'_> {
        Batch { only_hashes: true, ..self.batch() }
    }
}

impl Batch<'_> {
    pub(crate) fn put(&self, content: Vec<u8>) -> Result<ObjectId> {
        self.put_version(content, None)
    }

    /// Stores the content that follows `previous` at some path, as a delta if that is much smaller.
    pub(crate) fn put_version(
        &self,
        content: Vec<u8>,
        previous: Option<ObjectId>,
    ) -> Result<ObjectId> {
        if content.len() as u64 > CHUNKED_ABOVE {
            let (id, _) =
                self.put_chunked(content.as_slice(), previous)?.map_err(Error::internal)?;
            return Ok(id);
        }
        let id = ObjectId::of(&content);
        let previous =
            previous.filter(|&previous| previous != id && content.len() >= MIN_DELTA_BYTES);
        self.add(NewObject {
            id,
            row: Encoded { encoding: Encoding::Raw, data: content },
            previous,
        })?;
        Ok(id)
    }

    pub(crate) fn put_json(&self, value: &impl serde::Serialize) -> Result<ObjectId> {
        self.put(serde_json::to_vec(value).map_err(Error::internal)?)
    }

    /// Stores a stream of any length in bounded memory, and returns its id and size.
    /// The inner error is the reader's, and affects only this file. The outer is the store's.
    pub(crate) fn put_stream(
        &self,
        mut reader: impl Read,
        expected_size: u64,
        previous: Option<ObjectId>,
    ) -> Result<io::Result<(ObjectId, u64)>> {
        let mut start = Vec::with_capacity(expected_size.min(CHUNKED_ABOVE) as usize + 1);
        match reader.by_ref().take(CHUNKED_ABOVE + 1).read_to_end(&mut start) {
            Err(cause) => Ok(Err(cause)),
            Ok(size) if size as u64 <= CHUNKED_ABOVE => {
                Ok(Ok((self.put_version(start, previous)?, size as u64)))
            }
            Ok(_) => self.put_chunked(start.as_slice().chain(reader), previous),
        }
    }

    fn put_chunked(
        &self,
        reader: impl Read,
        previous: Option<ObjectId>,
    ) -> Result<io::Result<(ObjectId, u64)>> {
        let old_chunks = previous.and_then(|id| self.guard.chunks_of(id).ok()).unwrap_or_default();
        let old_places: HashMap<ObjectId, usize> = old_chunks.iter().copied().zip(0..).collect();
        // A chunk that has changed takes the place of the old one after the last that has not.
        let mut old_place = 0;
        let mut hasher = blake3::Hasher::new();
        let mut list = Vec::new();
        for chunk in fastcdc::v2020::StreamCDC::new(reader, MIN_CHUNK, AVERAGE_CHUNK, MAX_CHUNK) {
            let chunk = match chunk {
                Ok(chunk) => chunk.data,
                Err(cause) => return Ok(Err(cause.into())),
            };
            hasher.update(&chunk);
            let id = self.put_version(chunk, old_chunks.get(old_place).copied())?;
            old_place = old_places.get(&id).unwrap_or(&old_place) + 1;
            list.extend(id.0);
        }
        let id = hasher.finalize().into();
        self.put_encoded(id, Encoded { encoding: Encoding::Chunks, data: list })?;
        Ok(Ok((id, hasher.count())))
    }

    /// The caller vouches that `row` holds the content of `id`.
    pub(super) fn put_encoded(&self, id: ObjectId, row: Encoded) -> Result<()> {
        self.add(NewObject { id, row, previous: None })
    }

    fn add(&self, object: NewObject) -> Result<()> {
        let mut pending = self.pending.lock();
        if !self.only_hashes && pending.seen.insert(object.id) {
            pending.bytes += object.row.data.len();
            pending.objects.push(object);
        }
        if pending.bytes < BATCH_BYTES && pending.objects.len() < BATCH_OBJECTS {
            return Ok(());
        }
        let full = pending.take();
        drop(pending);
        self.write_out(full)
    }

    /// Makes every object so far durable.
    pub fn flush(&self) -> Result<()> {
        let objects = self.pending.lock().take();
        self.write_out(objects)
    }

    /// Commits the remaining objects and `change` together.
    pub(super) fn commit<T>(
        &self,
        change: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        let objects = self.pending.lock().take();
        let is_small = objects.len() <= CACHED_ROWS
            && objects.iter().map(|object| object.row.data.len()).sum::<usize>()
                <= SMALL_SAVE_BYTES;
        self.insert(self.prepare(objects, is_small)?, change)
    }

    fn write_out(&self, objects: Vec<NewObject>) -> Result<()> {
        let objects = self.prepare(objects, false)?;
        if objects.is_empty() {
            return Ok(());
        }
        let turn = self.store.bulk_turn.lock();
        let outcome = self.insert(objects, async |_| Ok(()));
        MutexGuard::unlock_fair(turn);
        outcome
    }

    /// Does the slow part of a write, before the writer's lock is taken.
    fn prepare(&self, mut objects: Vec<NewObject>, is_small: bool) -> Result<Vec<NewObject>> {
        // This comes before the look-up, so that a running sweep cannot delete what that finds.
        if let Some(used) = &mut *self.store.gc.used_during_sweep.lock() {
            used.objects.extend(objects.iter().map(|object| object.id));
        }
        if !is_small && !objects.is_empty() {
            self.drop_already_stored(&mut objects)?;
        }
        let level = if is_small { SMALL_SAVE_ZSTD_LEVEL } else { BULK_ZSTD_LEVEL };
        let mut bases = self.choose_bases(&objects)?;
        for NewObject { id, row, .. } in &mut objects {
            if row.encoding == Encoding::Raw {
                *row = Encoded::smallest(
                    std::mem::take(&mut row.data),
                    bases.remove(id).as_ref(),
                    level,
                );
            }
        }
        Ok(objects)
    }

    /// The base for each object that can have one. No sweep deletes those.
    fn choose_bases(&self, objects: &[NewObject]) -> Result<HashMap<ObjectId, Base>> {
        // A repaired object is stored whole, since its base may be what is damaged.
        let versions = objects.iter().filter(|object| !self.store.is_damaged(object.id));
        let (versions, previous): (Vec<&NewObject>, Vec<ObjectId>) =
            versions.filter_map(|object| Some((object, object.previous?))).unzip();
        if versions.is_empty() {
            return Ok(HashMap::new());
        }
        // Locked during the query, so that the sweep cannot delete a row that it finds.
        let mut used = self.store.gc.used_during_sweep.lock();
        let rows = match self.store.rows(&previous) {
            Err(error) if error.is_lost() => return Ok(HashMap::new()),
            rows => rows?,
        };
        match &mut *used {
            // That sweep must be able to delete every old version.
            Some(used) if used.is_after_purge => return Ok(HashMap::new()),
            Some(used) => used.objects.extend(rows.0.keys()),
            None => {}
        }
        drop(used);
        let with_base = |(object, previous): (&NewObject, ObjectId)| {
            Some((object.id, rows.base_after(previous, object.row.data.len())?))
        };
        Ok(versions.into_iter().zip(previous).filter_map(with_base).collect())
    }

    fn drop_already_stored(&self, objects: &mut Vec<NewObject>) -> Result<()> {
        let mut sql = QueryBuilder::new("SELECT hash FROM objects WHERE hash IN (");
        let mut list = sql.separated(", ");
        for object in objects.iter() {
            list.push_bind(object.id);
        }
        let query = sql.push(")").build_query_scalar().persistent(objects.len() <= CACHED_ROWS);
        let present: Vec<ObjectId> = self.store.read(async |db| query.fetch_all(db).await)?;
        let intact: HashSet<_> =
            present.into_iter().filter(|&id| !self.store.is_damaged(id)).collect();
        objects.retain(|object| !intact.contains(&object.id));
        Ok(())
    }

    fn insert<T>(
        &self,
        objects: Vec<NewObject>,
        change: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        let ids = objects.iter().map(|object| object.id);
        let repaired: Vec<_> = ids.filter(|&id| self.store.is_damaged(id)).collect();
        let rows = objects.len();
        let bytes = objects.iter().map(|object| object.row.data.len() as u64).sum();
        let value = self.store.write(async |db| {
            for id in &repaired {
                let sql = "DELETE FROM objects WHERE hash = ?1;
                           DELETE FROM damaged_objects WHERE hash = ?1";
                sqlx::query(sql).bind(id).execute(&mut *db).await?;
            }
            if rows > 0 {
                let mut sql =
                    QueryBuilder::new("INSERT OR IGNORE INTO objects (hash, encoding, data) ");
                sql.push_values(objects, |mut row, object| {
                    let Encoded { encoding, data } = object.row;
                    row.push_bind(object.id).push_bind(encoding as i32).push_bind(data);
                });
                sql.build().persistent(rows <= CACHED_ROWS).execute(&mut *db).await?;
            }
            change(db).await
        })?;
        self.store.bytes_written.fetch_add(bytes, Ordering::Relaxed);
        if !repaired.is_empty() {
            self.store.damaged.write().retain(|id| !repaired.contains(id));
        }
        Ok(value)
    }
}

impl Pending {
    fn take(&mut self) -> Vec<NewObject> {
        self.bytes = 0;
        std::mem::take(&mut self.objects)
    }
}
