//! Reads many objects with one query. Each query passes through SQLite's thread and back, which
//! costs more than reading a small object.

use std::collections::HashMap;

use rayon::prelude::*;

use super::encoding::Rows;
use super::{CHUNKED_ABOVE, GcGuard};
use crate::error::Result;
use crate::model::{Entry, ObjectId};
use crate::tree::Tree;

/// The most objects to ask for at once.
pub(crate) const OBJECTS_PER_QUERY: usize = 256;
/// How many files to read whole at once. They take up to 1 MiB of memory each.
pub(crate) const FILES_PER_READ: usize = 64;
const MIN_OBJECTS_PER_TASK: usize = 16;

pub(crate) struct BulkReader<'a> {
    guard: &'a GcGuard<'a>,
    rows: Rows,
}

impl GcGuard<'_> {
    /// The verified contents of these files, read on all cores. A file that is large or damaged is
    /// left out, for the caller to read in the usual way.
    pub(crate) fn small_contents<'e>(
        &self,
        files: impl Iterator<Item = &'e Entry>,
    ) -> Result<HashMap<ObjectId, Vec<u8>>> {
        let small = files.filter(|file| file.size <= CHUNKED_ABOVE && !self.is_damaged(file.id));
        let ids: Vec<ObjectId> = small.map(|file| file.id).collect();
        let rows = self.rows(&ids)?;
        let verified = |&id: &ObjectId| Some((id, rows.verified(id)?));
        Ok(ids.par_iter().with_min_len(MIN_OBJECTS_PER_TASK).filter_map(verified).collect())
    }
}

impl<'a> BulkReader<'a> {
    pub fn new(guard: &'a GcGuard<'a>) -> Self {
        Self { guard, rows: Rows::default() }
    }

    /// Fetches these objects, and forgets the earlier ones.
    pub fn fetch(&mut self, ids: &[ObjectId]) -> Result<()> {
        self.rows = self.guard.rows(ids)?;
        Ok(())
    }

    /// A fetched object, which has not been checked against its hash. None if it is missing, is cut
    /// into chunks or cannot be decoded.
    pub fn unverified(&self, id: ObjectId) -> Option<Vec<u8>> {
        self.rows.unverified(id)
    }

    /// Reads and verifies an object. It takes no query if it was fetched and is not cut into chunks.
    pub fn bytes(&self, id: ObjectId) -> Result<Vec<u8>> {
        self.rows.verified(id).map_or_else(|| self.guard.bytes(id), Ok)
    }

    /// Reads and verifies trees. Those that are damaged or missing are left out.
    pub fn trees(&mut self, ids: &[ObjectId]) -> Result<HashMap<ObjectId, Tree>> {
        let mut trees = HashMap::new();
        for some in ids.chunks(OBJECTS_PER_QUERY) {
            self.fetch(some)?;
            for &id in some {
                match self.bytes(id).and_then(|bytes| Tree::decode(&bytes)) {
                    Err(error) if error.is_lost() => {}
                    tree => drop(trees.insert(id, tree?)),
                }
            }
        }
        Ok(trees)
    }
}
