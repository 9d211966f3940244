//! Deletes the objects that nothing needs, and gives their space back.

use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use sqlx::QueryBuilder;

use super::Store;
use super::mark::Marks;
use super::roots::Spared;
use crate::cancellation::Cancellation;
use crate::error::Result;
use crate::model::ObjectId;

const LIST_ROWS: u32 = 10_000;
/// A save waits for one such batch at most.
const DELETE_ROWS: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Swept {
    Fully,
    /// A damaged tree hid what it refers to, so the objects that are older than the damage stay.
    AroundDamage,
    /// Work that began earlier has not ended, and nothing was deleted.
    Postponed,
}

impl Store {
    /// Only one sweep may run at a time. It stops nobody: whatever is put meanwhile is spared, and
    /// it waits only for the guards that are older than itself, until `give_up` says that it has waited long enough.
    pub fn sweep(
        &self,
        cancellation: &Cancellation,
        give_up: &dyn Fn(Duration) -> bool,
    ) -> Result<Swept> {
        *self.spared.lock() = Some(Spared::default());
        let outcome = self.delete_unneeded(cancellation, give_up);
        *self.spared.lock() = None;
        let swept = outcome?;
        if swept != Swept::Postponed {
            self.shrink(cancellation)?;
        }
        Ok(swept)
    }

    /// How long the sweep under way has been waiting for older guards. Zero if none is.
    pub fn sweep_has_waited(&self) -> Duration {
        self.sweep_waiting_since.lock().map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn delete_unneeded(
        &self,
        cancellation: &Cancellation,
        give_up: &dyn Fn(Duration) -> bool,
    ) -> Result<Swept> {
        // A checkpoint that is deleted from here on may still be in somebody's hands.
        let mut roots = self.all_roots()?;
        if !self.wait_for_older_guards(give_up) {
            cancellation.check()?;
            return Ok(Swept::Postponed);
        }
        roots.extend(self.all_roots()?);
        if let Some(spared) = &mut *self.spared.lock() {
            roots.append(&mut spared.roots);
        }
        // Only a sweep deletes objects, so its own reads need no protection.
        let guard = self.guard_retained(Vec::new());
        let mut marks = Marks::new(&guard);
        for root in roots {
            cancellation.check()?;
            marks.add_root(root)?;
        }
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
            cancellation.check()?;
            let spared = self.spared.lock();
            let doomed = batch.iter().filter(|(_, id)| {
                !spared.as_ref().is_some_and(|spared| spared.objects.contains(id))
            });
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
        Ok(if marks.is_blind { Swept::AroundDamage } else { Swept::Fully })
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

    /// Returns whether they all ended in time.
    fn wait_for_older_guards(&self, give_up: &dyn Fn(Duration) -> bool) -> bool {
        let older = self.guards.lock().clone();
        let have_ended = || older.iter().all(|token| token.strong_count() == 0);
        let began = Instant::now();
        *self.sweep_waiting_since.lock() = Some(began);
        while !have_ended() && !give_up(began.elapsed()) {
            std::thread::sleep(Duration::from_millis(5));
        }
        *self.sweep_waiting_since.lock() = None;
        have_ended()
    }

    fn forget_damage(&self, marks: &Marks<'_>) -> Result<()> {
        let unneeded: Vec<_> =
            self.damaged.read().iter().filter(|id| !marks.contains(id)).copied().collect();
        for id in unneeded {
            let sql = "DELETE FROM damaged_objects WHERE hash = ?1 AND NOT EXISTS (SELECT 1 FROM objects WHERE hash = ?1)";
            self.write(async |db| sqlx::query(sql).bind(id).execute(db).await)?;
            // One that is still there was put during the sweep, and has yet to be replaced.
            let sql = "SELECT count(*) = 0 FROM objects WHERE hash = ?";
            if self.read(async |db| sqlx::query_scalar(sql).bind(id).fetch_one(db).await)? {
                self.damaged.write().remove(&id);
            }
        }
        Ok(())
    }

    fn shrink(&self, cancellation: &Cancellation) -> Result<()> {
        let free_pages = || {
            self.read(async |db| sqlx::query_scalar("PRAGMA freelist_count").fetch_one(db).await)
        };
        let (mut before, mut left): (u64, u64) = (u64::MAX, free_pages()?);
        while 0 < left && left < before {
            cancellation.check()?;
            self.write_unsynced(async |db| {
                sqlx::query("PRAGMA incremental_vacuum(128)").execute(db).await
            })?;
            (before, left) = (left, free_pages()?);
        }
        self.flush_log()
    }
}
