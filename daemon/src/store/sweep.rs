//! Deletes the objects that nothing needs, and gives their space back.

use std::time::Duration;

use ckpt_api::Result;
use parking_lot::RecursiveRwLockWriteGuard;

use super::mark::Marks;
use super::{Store, to_json};
use crate::model::ObjectId;
use crate::stop::Stop;

const LIST_ROWS: u32 = 10_000;
const DELETE_ROWS: usize = 128;

impl Store {
    /// Only one sweep may run at a time.
    pub fn sweep(&self, stop: &Stop) -> Result<()> {
        let mut marks = Marks::new(self);
        marks.add_roots()?;
        for batch in self.unmarked(&marks)?.chunks(DELETE_ROWS) {
            // A capture may have found one of these in the store and relied on it. With
            // no capture in flight, each has either left a root or come to nothing.
            let _alone = self.wait_until_alone(stop)?;
            marks.add_roots()?;
            let rows: Vec<i64> =
                batch.iter().filter(|(_, id)| !marks.contains(id)).map(|(row, _)| *row).collect();
            let sql = "DELETE FROM objects WHERE rowid IN (SELECT value FROM json_each(?))";
            self.write(async |db| sqlx::query(sql).bind(to_json(&rows)?).execute(db).await)?;
        }
        self.forget_damage(&marks)?;
        self.shrink(stop)
    }

    fn unmarked(&self, marks: &Marks<'_>) -> Result<Vec<(i64, ObjectId)>> {
        let sql = "SELECT rowid, hash FROM objects WHERE hash > ? ORDER BY hash LIMIT ?";
        let (mut unmarked, mut after) = (Vec::new(), Vec::new());
        loop {
            let page: Vec<(i64, ObjectId)> = self.read(async |db| {
                sqlx::query_as(sql).bind(&after).bind(LIST_ROWS).fetch_all(db).await
            })?;
            let Some((_, last)) = page.last() else { break };
            after = last.0.to_vec();
            unmarked.extend(page.into_iter().filter(|(_, id)| !marks.contains(id)));
        }
        // Neighbours in the table share pages.
        unmarked.sort_unstable();
        Ok(unmarked)
    }

    fn wait_until_alone(&self, stop: &Stop) -> Result<RecursiveRwLockWriteGuard<'_, ()>> {
        loop {
            stop.check()?;
            if let Some(alone) = self.gate.try_write_for(Duration::from_millis(100)) {
                return Ok(alone);
            }
        }
    }

    fn forget_damage(&self, marks: &Marks<'_>) -> Result<()> {
        let unneeded: Vec<_> =
            self.damaged.read().iter().filter(|id| !marks.contains(id)).copied().collect();
        for id in unneeded {
            let sql = "DELETE FROM damaged_objects WHERE hash = ?1 AND NOT EXISTS (SELECT 1 FROM objects WHERE hash = ?1)";
            if self.write(async |db| sqlx::query(sql).bind(id).execute(db).await)?.rows_affected()
                > 0
            {
                self.damaged.write().remove(&id);
            }
        }
        Ok(())
    }

    fn shrink(&self, stop: &Stop) -> Result<()> {
        let free_pages = || {
            self.read(async |db| sqlx::query_scalar("PRAGMA freelist_count").fetch_one(db).await)
        };
        let (mut before, mut left): (u64, u64) = (u64::MAX, free_pages()?);
        while 0 < left && left < before {
            stop.check()?;
            self.write(async |db| sqlx::query("PRAGMA incremental_vacuum(512)").execute(db).await)?;
            (before, left) = (left, free_pages()?);
        }
        self.flush_log()
    }
}
