//! What objects take on disk.

use std::collections::HashMap;

use super::Store;
use super::encoding::base_sql;
use crate::error::Result;
use crate::model::ObjectId;

/// What an object's row takes beside its data: a header, the hash, and that hash's index entry.
const ROW_OVERHEAD: u64 = 90;

/// The rows that have not been counted yet, each with its size and its base.
#[derive(Default)]
pub(super) struct Sizes(HashMap<ObjectId, (u64, Option<ObjectId>)>);

impl Store {
    pub(super) fn sizes(&self) -> Result<Sizes> {
        let sql = concat!("SELECT hash, length(data), ", base_sql!(), " FROM objects");
        let rows: Vec<(ObjectId, u64, Option<ObjectId>)> =
            self.read(async |db| sqlx::query_as(sql).fetch_all(db).await)?;
        Ok(Sizes(
            rows.into_iter().map(|(id, size, base)| (id, (size + ROW_OVERHEAD, base))).collect(),
        ))
    }
}

impl Sizes {
    pub fn total(&self) -> u64 {
        self.0.values().map(|(size, _)| size).sum()
    }

    /// What keeping an object adds to the objects so far: its row, and the rows of its bases.
    pub fn count(&mut self, id: ObjectId) -> u64 {
        let mut bytes = 0;
        let mut next = Some(id);
        while let Some((size, base)) = next.and_then(|id| self.0.remove(&id)) {
            bytes += size;
            next = base;
        }
        bytes
    }
}
