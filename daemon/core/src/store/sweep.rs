//! Deletes the objects that nothing needs, and gives their space back.
//!
//! A sweep has three steps: [`Store::begin_sweep`], [`Sweep::mark`] and [`Garbage::delete`]. Other
//! work goes on during and between them, and whatever it stores or comes to need is kept.

use std::collections::BTreeSet;
use std::sync::Weak;

use parking_lot::MutexGuard;
use sqlx::QueryBuilder;

use super::gc_guard::UsedDuringSweep;
use super::graph::Object;
use super::mark::Marks;
use super::{PackId, Store};
use crate::cancellation::Cancellation;
use crate::error::Result;
use crate::model::ObjectId;

const ROWS_PER_LISTING: u32 = 10_000;
/// A save waits for one such transaction at most.
const ROWS_PER_DELETE: usize = 48;

/// A sweep that has begun. Dropping it ends it.
pub struct Sweep<'a> {
    store: &'a Store,
    /// The roots at the start. A checkpoint that is deleted later may still be being read.
    first_roots: Vec<Object>,
    older_guards: Vec<Weak<()>>,
    /// The newest pack at the start. A later one may be for a checkpoint that is yet to come.
    last_pack: Option<PackId>,
}

/// The objects that nothing needed when they were marked.
pub struct Garbage<'a> {
    store: &'a Store,
    marks: Marks,
    unmarked: Vec<ObjectId>,
    last_pack: Option<PackId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Swept {
    Fully,
    /// A damaged tree may refer to any object that is older than the damage, so those were kept.
    AroundDamage,
}

impl Store {
    /// Only one sweep may exist at a time.
    pub fn begin_sweep(&self) -> Result<Sweep<'_>> {
        let last_pack = self.all_packs()?.last().map(|pack| pack.id);
        *self.gc.used_during_sweep.lock() = Some(UsedDuringSweep::default());
        let mut sweep =
            Sweep { store: self, first_roots: Vec::new(), older_guards: Vec::new(), last_pack };
        sweep.first_roots = self.roots()?;
        sweep.older_guards = self.gc.guards.lock().clone();
        Ok(sweep)
    }
}

impl Sweep<'_> {
    /// Whether a guard that is older than the sweep still lives.
    pub fn is_blocked(&self) -> bool {
        self.older_guards.iter().any(|token| token.strong_count() > 0)
    }

    /// Finds the objects to delete. None while the sweep [is blocked](Self::is_blocked).
    pub fn mark(&mut self, cancellation: &Cancellation) -> Result<Option<Garbage<'_>>> {
        if self.is_blocked() {
            return Ok(None);
        }
        let store = self.store;
        let mut roots = self.first_roots.clone();
        roots.extend(store.roots()?);
        if let Some(used) = &*store.gc.used_during_sweep.lock() {
            roots.extend(&used.roots);
        }
        // Only a sweep deletes objects, so its own reads need no protection.
        let guard = store.guard_retained(Vec::new());
        let mut marks = Marks::default();
        for root in roots {
            cancellation.check()?;
            marks.add(&guard, vec![root])?;
        }
        let unmarked = self.list_unmarked(&marks, self.last_row_to_keep(&marks)?)?;
        Ok(Some(Garbage { store, marks, unmarked, last_pack: self.last_pack }))
    }

    /// The rows up to this one stay even without a mark, since a damaged tree may refer to them.
    fn last_row_to_keep(&self, marks: &Marks) -> Result<i64> {
        let mut damage = self.store.gc.known_damage.lock();
        if marks.unreadable.is_empty() {
            damage.last_row = 0;
        } else if !marks.unreadable.is_subset(&damage.objects) {
            damage.last_row = self.store.scalar("SELECT coalesce(max(rowid), 0) FROM objects")?;
        }
        damage.objects.clone_from(&marks.unreadable);
        Ok(damage.last_row)
    }

    fn list_unmarked(&self, marks: &Marks, after_row: i64) -> Result<Vec<ObjectId>> {
        let sql = "SELECT rowid, hash FROM objects WHERE hash > ? ORDER BY hash LIMIT ?";
        let mut unmarked = Vec::new();
        let mut after_hash = Vec::new();
        loop {
            let query = sqlx::query_as(sql).bind(&after_hash).bind(ROWS_PER_LISTING);
            let mut page: Vec<(i64, ObjectId)> =
                self.store.read(async |db| query.fetch_all(db).await)?;
            let Some((_, last)) = page.last() else { break };
            after_hash = last.0.to_vec();
            page.retain(|(row, id)| *row > after_row && !marks.contains(id));
            unmarked.extend(page);
        }
        // Rows that are neighbours share pages, so in this order the fewest pages are written.
        unmarked.sort_unstable();
        Ok(unmarked.into_iter().map(|(_, id)| id).collect())
    }
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        *self.store.gc.used_during_sweep.lock() = None;
    }
}

impl Garbage<'_> {
    /// Deletes the objects that have not been stored again since, and shrinks the file.
    pub fn delete(mut self, cancellation: &Cancellation) -> Result<Swept> {
        let retired = self.retire_unneeded_packs()?;
        self.store.delete_pack_rows(&retired)?;
        for ids in self.unmarked.chunks(ROWS_PER_DELETE) {
            cancellation.check()?;
            let used = self.store.gc.used_during_sweep.lock();
            let mut sql = QueryBuilder::new("DELETE FROM objects WHERE hash IN (x''");
            for id in ids {
                if !used.as_ref().is_some_and(|used| used.objects.contains(id)) {
                    sql.push(", ").push_bind(*id);
                }
            }
            let query = sql.push(")").build().persistent(false);
            // If a power cut undoes it, the next sweep does it again.
            self.store.write_unsynced(async |db| query.execute(db).await)?;
            MutexGuard::unlock_fair(used);
        }
        self.forget_unneeded_damage()?;
        self.shrink_file(cancellation)?;
        Ok(if self.marks.unreadable.is_empty() { Swept::Fully } else { Swept::AroundDamage })
    }

    /// A pack must be impossible to find before its data goes, or its commits would count as saved.
    fn retire_unneeded_packs(&mut self) -> Result<BTreeSet<PackId>> {
        let store = self.store;
        let guard = store.guard_retained(Vec::new());
        let used = store.gc.used_during_sweep.lock();
        let mut packs = store.all_packs()?;
        let mut needed: Vec<Object> = used.iter().flat_map(|used| &used.packs).copied().collect();
        // What cannot be read may name any commit.
        let has_damage = !self.marks.unreadable.is_empty();
        let unjudged = packs.extract_if(.., |pack| has_damage || Some(pack.id) > self.last_pack);
        needed.extend(unjudged.filter_map(|pack| pack.object()));
        self.marks.add(&guard, needed)?;
        self.unmarked.retain(|id| !self.marks.contains(id));

        let git_repos = self.marks.git_repos();
        packs.retain(|pack| match pack.object() {
            Some(object) => !self.marks.has_followed(object),
            None => !git_repos.contains(&pack.key),
        });
        let unneeded = packs.iter().map(|pack| pack.id).collect();
        store.retire_packs(&unneeded, false)?;
        Ok(unneeded)
    }

    fn forget_unneeded_damage(&self) -> Result<()> {
        let store = self.store;
        let mut unneeded = store.damaged.read().clone();
        unneeded.retain(|id| !self.marks.contains(id));
        for id in unneeded {
            let sql = "DELETE FROM damaged_objects
                       WHERE hash = ?1 AND NOT EXISTS (SELECT 1 FROM objects WHERE hash = ?1)";
            store.execute(sqlx::query(sql).bind(id))?;
            // One that is still there was put during the sweep, and has yet to be replaced.
            let sql = "SELECT count(*) = 0 FROM objects WHERE hash = ?";
            if store.read(async |db| sqlx::query_scalar(sql).bind(id).fetch_one(db).await)? {
                store.damaged.write().remove(&id);
            }
        }
        Ok(())
    }

    fn shrink_file(&self, cancellation: &Cancellation) -> Result<()> {
        let mut free_before = u64::MAX;
        loop {
            let free_pages: u64 = self.store.scalar("PRAGMA freelist_count")?;
            if free_pages == 0 || free_pages >= free_before {
                return self.store.flush_log();
            }
            cancellation.check()?;
            let query = sqlx::query("PRAGMA incremental_vacuum(128)");
            self.store.write_unsynced(async |db| query.execute(db).await)?;
            free_before = free_pages;
        }
    }
}
