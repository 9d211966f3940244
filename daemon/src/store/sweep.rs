//! Deletes the objects that nothing needs, and gives their space back.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use ckpt_api::Result;
use parking_lot::MutexGuard;
use sqlx::QueryBuilder;

use super::Store;
use super::mark::Marks;
use crate::model::ObjectId;
use crate::stop::Stop;

const LIST_ROWS: u32 = 10_000;
/// A save waits for one such batch at most.
const DELETE_ROWS: usize = 48;

impl Store {
    /// Only one sweep may run at a time. It stops nobody: whatever is put meanwhile is spared, and
    /// it waits only for the holds that are older than itself. Returns false if damage kept it from
    /// telling what is needed.
    pub fn sweep(&self, stop: &Stop) -> Result<bool> {
        *self.spared.lock() = Some(HashSet::new());
        let outcome = self.delete_unneeded(stop);
        *self.spared.lock() = None;
        outcome.and_then(|is_thorough| self.shrink(stop).map(|()| is_thorough))
    }

    fn delete_unneeded(&self, stop: &Stop) -> Result<bool> {
        let mut marks = Marks::new(self);
        // A checkpoint that is deleted from here on may still be in somebody's hands.
        marks.add_roots()?;
        self.outlast_holds(stop)?;
        marks.add_roots()?;
        let last_row = self.read(async |db| {
            sqlx::query_scalar("SELECT coalesce(max(rowid), 0) FROM objects").fetch_one(db).await
        })?;
        let kept_up_to = {
            let mut blind = self.blind_up_to.lock();
            *blind = marks.is_blind.then(|| blind.unwrap_or(last_row));
            blind.unwrap_or(0)
        };
        let mut unmarked = self.unmarked(&marks)?;
        unmarked.retain(|(row, _)| *row > kept_up_to);
        for batch in unmarked.chunks(DELETE_ROWS) {
            stop.check()?;
            let spared = self.spared.lock();
            let doomed = batch
                .iter()
                .filter(|(_, id)| !spared.as_ref().is_some_and(|spared| spared.contains(id)));
            let mut sql = QueryBuilder::new("DELETE FROM objects WHERE hash IN (x''");
            for (_, id) in doomed {
                sql.push(", ").push_bind(*id);
            }
            // If a power cut undoes it, the next sweep does it again.
            self.write_unsynced(async |db| {
                sql.push(")").build().persistent(false).execute(db).await
            })?;
            MutexGuard::unlock_fair(spared);
        }
        self.forget_damage(&marks)?;
        Ok(!marks.is_blind)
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

    fn outlast_holds(&self, stop: &Stop) -> Result<()> {
        let era = std::mem::take(&mut *self.era.lock());
        while Arc::strong_count(&era) > 1 {
            stop.check()?;
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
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
            self.write_unsynced(async |db| {
                sqlx::query("PRAGMA incremental_vacuum(128)").execute(db).await
            })?;
            (before, left) = (left, free_pages()?);
        }
        self.flush_log()
    }
}
