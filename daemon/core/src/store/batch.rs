//! Writes objects. A small save goes out with its checkpoint in one transaction;
//! bulk work goes out in short ones, between which other repos get their turn.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::{self, Read};
use std::sync::atomic::Ordering;

use parking_lot::{Mutex, MutexGuard};
use sqlx::{QueryBuilder, SqliteConnection};

use super::objects::{CHUNKED_ABOVE, Encoding};
use super::{GcGuard, Store};
use crate::error::{Error, Result};
use crate::model::ObjectId;

const BATCH_BYTES: usize = 4 << 20;
const BATCH_OBJECTS: usize = 500;
/// The least, usual and greatest size of a chunk. An edit costs about one.
const CHUNK: (usize, usize, usize) = (32 << 10, 128 << 10, 256 << 10);
const BULK_LEVEL: i32 = 3;
/// Up to this size a save is compressed in haste, and not first looked for in the store.
const SMALL_SAVE_BYTES: usize = 512 << 10;
const SMALL_SAVE_LEVEL: i32 = 1;
/// Statements for more rows than this are too varied to be worth caching.
const CACHED_ROWS: usize = 24;

/// Objects on their way into the store. Threads may share it.
pub struct Batch<'a> {
    pub store: &'a Store,
    pub guard: GcGuard<'a>,
    pending: Mutex<Pending>,
    stores: bool,
}

#[derive(Default)]
struct Pending {
    seen: HashSet<ObjectId>,
    objects: Vec<Object>,
    bytes: usize,
}

struct Object {
    id: ObjectId,
    encoding: Encoding,
    data: Vec<u8>,
}

impl Store {
    pub fn batch(&self) -> Batch<'_> {
        Batch { store: self, guard: self.gc_guard(), pending: Mutex::default(), stores: true }
    }

    /// A batch that works out ids and stores nothing.
    pub fn hashing_only(&self) -> Batch<'_> {
        Batch { stores: false, ..self.batch() }
    }
}

impl Batch<'_> {
    pub fn put(&self, content: Vec<u8>) -> Result<ObjectId> {
        if content.len() as u64 > CHUNKED_ABOVE {
            return Ok(self.put_chunked(content.as_slice())?.map_err(Error::internal)?.0);
        }
        let id = ObjectId::of(&content);
        self.add(Object { id, encoding: Encoding::Raw, data: content })?;
        Ok(id)
    }

    pub fn put_json(&self, value: &impl serde::Serialize) -> Result<ObjectId> {
        self.put(serde_json::to_vec(value).map_err(Error::internal)?)
    }

    /// Stores a stream of any length in bounded memory, and returns its id and size.
    /// The inner error is the reader's, which spoils one file; the outer is the store's.
    pub fn put_stream(
        &self,
        mut reader: impl Read,
        expected: u64,
    ) -> Result<io::Result<(ObjectId, u64)>> {
        let mut start = Vec::with_capacity(expected.min(CHUNKED_ABOVE) as usize + 1);
        match reader.by_ref().take(CHUNKED_ABOVE + 1).read_to_end(&mut start) {
            Err(cause) => Ok(Err(cause)),
            Ok(size) if size as u64 <= CHUNKED_ABOVE => Ok(Ok((self.put(start)?, size as u64))),
            Ok(_) => self.put_chunked(start.as_slice().chain(reader)),
        }
    }

    fn put_chunked(&self, reader: impl Read) -> Result<io::Result<(ObjectId, u64)>> {
        let mut hasher = blake3::Hasher::new();
        let mut list = Vec::new();
        for chunk in fastcdc::v2020::StreamCDC::new(reader, CHUNK.0, CHUNK.1, CHUNK.2) {
            let chunk = match chunk {
                Ok(chunk) => chunk.data,
                Err(cause) => return Ok(Err(cause.into())),
            };
            hasher.update(&chunk);
            list.extend(self.put(chunk)?.0);
        }
        let id = hasher.finalize().into();
        self.add(Object { id, encoding: Encoding::Chunks, data: list })?;
        Ok(Ok((id, hasher.count())))
    }

    fn add(&self, object: Object) -> Result<()> {
        let mut pending = self.pending.lock();
        if self.stores && pending.seen.insert(object.id) {
            pending.bytes += object.data.len();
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
            && objects.iter().map(|object| object.data.len()).sum::<usize>() <= SMALL_SAVE_BYTES;
        self.insert(self.prepare(objects, is_small)?, change)
    }

    fn write_out(&self, objects: Vec<Object>) -> Result<()> {
        let objects = self.prepare(objects, false)?;
        if objects.is_empty() {
            return Ok(());
        }
        let turn = self.store.bulk_turn.lock();
        let outcome = self.insert(objects, async |_| Ok(()));
        MutexGuard::unlock_fair(turn);
        outcome
    }

    /// Compresses outside the writer's lock.
    fn prepare(&self, mut objects: Vec<Object>, is_small: bool) -> Result<Vec<Object>> {
        // Before any look-up, so that what it finds is not swept afterwards.
        if let Some(spared) = &mut *self.store.spared.lock() {
            spared.objects.extend(objects.iter().map(|object| object.id));
        }
        if !is_small && !objects.is_empty() {
            self.drop_present(&mut objects)?;
        }
        let level = if is_small { SMALL_SAVE_LEVEL } else { BULK_LEVEL };
        objects.iter_mut().for_each(|object| object.compress(level));
        Ok(objects)
    }

    fn drop_present(&self, objects: &mut Vec<Object>) -> Result<()> {
        let present: Vec<ObjectId> = self.store.read(async |db| {
            let mut sql = QueryBuilder::new("SELECT hash FROM objects WHERE hash IN (");
            let mut list = sql.separated(", ");
            for object in objects.iter() {
                list.push_bind(object.id);
            }
            sql.push(")")
                .build_query_scalar()
                .persistent(objects.len() <= CACHED_ROWS)
                .fetch_all(db)
                .await
        })?;
        let present: HashSet<_> =
            present.into_iter().filter(|&id| !self.store.is_damaged(id)).collect();
        objects.retain(|object| !present.contains(&object.id));
        Ok(())
    }

    fn insert<T>(
        &self,
        objects: Vec<Object>,
        change: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        let healed: Vec<_> = objects
            .iter()
            .map(|object| object.id)
            .filter(|&id| self.store.is_damaged(id))
            .collect();
        let (rows, bytes) =
            (objects.len(), objects.iter().map(|object| object.data.len() as u64).sum());
        let value = self.store.write(async |db| {
            for id in &healed {
                let sql = "DELETE FROM objects WHERE hash = ?1; DELETE FROM damaged_objects WHERE hash = ?1";
                sqlx::query(sql).bind(id).execute(&mut *db).await?;
            }
            if rows > 0 {
                let mut sql =
                    QueryBuilder::new("INSERT OR IGNORE INTO objects (hash, encoding, data) ");
                sql.push_values(objects, |mut row, object| {
                    row.push_bind(object.id).push_bind(object.encoding).push_bind(object.data);
                });
                sql.build().persistent(rows <= CACHED_ROWS).execute(&mut *db).await?;
            }

            change(db).await
        })?;
        self.store.bytes_written.fetch_add(bytes, Ordering::Relaxed);
        if !healed.is_empty() {
            self.store.damaged.write().retain(|id| !healed.contains(id));
        }
        Ok(value)
    }
}

impl Pending {
    fn take(&mut self) -> Vec<Object> {
        self.bytes = 0;
        std::mem::take(&mut self.objects)
    }
}

impl Object {
    fn compress(&mut self, level: i32) {
        thread_local! {
            static COMPRESSOR: RefCell<Option<zstd::bulk::Compressor<'static>>> =
                RefCell::new(zstd::bulk::Compressor::new(BULK_LEVEL).ok());
        }
        if self.encoding != Encoding::Raw {
            return;
        }
        let packed = COMPRESSOR.with_borrow_mut(|compressor| {
            let compressor = compressor.as_mut()?;
            compressor.set_compression_level(level).ok()?;
            compressor.compress(&self.data).ok()
        });
        if let Some(packed) = packed.filter(|packed| packed.len() < self.data.len()) {
            (self.encoding, self.data) = (Encoding::Zstd, packed);
        }
    }
}
