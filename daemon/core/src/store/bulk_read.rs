//! Reads many objects with one query. Each query passes through SQLite's thread and back, which
//! costs more than reading a small object.

use std::collections::HashMap;
use std::io::Cursor;

use sqlx::sqlite::SqliteRow;
use sqlx::{QueryBuilder, Row};
use zstd::bulk::Decompressor;

use super::objects::Encoding;
use super::{CHUNKED_ABOVE, GcGuard};
use crate::error::{Error, Result};
use crate::model::ObjectId;
use crate::tree::Tree;

/// The most objects to ask for at once.
pub(crate) const OBJECTS_PER_QUERY: usize = 256;

pub(crate) struct BulkReader<'a> {
    guard: &'a GcGuard<'a>,
    decompressor: Decompressor<'static>,
    rows: HashMap<ObjectId, SqliteRow>,
}

impl<'a> BulkReader<'a> {
    pub fn new(guard: &'a GcGuard<'a>) -> Result<Self> {
        let decompressor = Decompressor::new().map_err(Error::internal)?;
        Ok(Self { guard, decompressor, rows: HashMap::new() })
    }

    /// Fetches these objects, and forgets the earlier ones.
    pub fn fetch(&mut self, ids: &[ObjectId]) -> Result<()> {
        let mut sql = QueryBuilder::new("SELECT hash, encoding, data FROM objects WHERE hash IN (");
        let mut list = sql.separated(", ");
        for id in ids {
            list.push_bind(id);
        }
        let query = sql.push(")").build().persistent(false);
        let rows = self.guard.read(async |db| query.fetch_all(db).await)?;
        self.rows = rows.into_iter().filter_map(|row| Some((row.try_get(0).ok()?, row))).collect();
        Ok(())
    }

    /// Appends a fetched object to `buffer`, without checking it against its hash. Returns false if
    /// it is missing, is cut into chunks or cannot be decompressed.
    pub fn append_unverified(&mut self, id: ObjectId, buffer: &mut Vec<u8>) -> bool {
        let Some(row) = self.rows.get(&id) else { return false };
        match (row.try_get(1), row.try_get::<&[u8], _>(2)) {
            (Ok(Encoding::Raw), Ok(data)) => {
                buffer.extend(data);
                true
            }
            (Ok(Encoding::Zstd), Ok(data)) => {
                buffer.reserve(CHUNKED_ABOVE as usize);
                let start = buffer.len() as u64;
                let mut end = Cursor::new(buffer);
                end.set_position(start);
                self.decompressor.decompress_to_buffer(data, &mut end).is_ok()
            }
            _ => false,
        }
    }

    /// Reads and verifies trees. Those that are damaged or missing are left out.
    pub fn trees(&mut self, ids: &[ObjectId]) -> Result<HashMap<ObjectId, Tree>> {
        let mut trees = HashMap::new();
        let mut bytes = Vec::new();
        for some in ids.chunks(OBJECTS_PER_QUERY) {
            self.fetch(some)?;
            for &id in some {
                bytes.clear();
                let is_whole = self.append_unverified(id, &mut bytes) && ObjectId::of(&bytes) == id;
                let tree = if is_whole {
                    Tree::decode(&bytes)
                } else {
                    self.guard.bytes(id).and_then(|bytes| Tree::decode(&bytes))
                };
                match tree {
                    Err(error) if error.is_lost() => {}
                    tree => drop(trees.insert(id, tree?)),
                }
            }
        }
        Ok(trees)
    }
}
