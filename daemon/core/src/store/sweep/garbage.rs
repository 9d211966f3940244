//! The last step of a sweep, which deletes.

use std::collections::{BTreeSet, HashSet};

use parking_lot::MutexGuard;

use super::LastSweep;
use super::counts::Counts;
use super::rebase::rebase_away_from;
use crate::cancellation::Cancellation;
use crate::error::Result;
use crate::model::ObjectId;
use crate::store::encoding::base_sql;
use crate::store::graph::Object;
use crate::store::mark::Marks;
use crate::store::{PackId, Store, to_json};

/// A save waits for one such transaction at most.
const ROWS_PER_DELETE: usize = 48;
const ROWS_PER_LOOKUP: usize = 10_000;

/// The objects that nothing needed when they were marked.
pub struct Garbage<'a> {
    pub(super) store: &'a Store,
    pub(super) counts: Counts,
    pub(super) git_marks: Marks,
    pub(super) last_pack: Option<PackId>,
    pub(super) is_after_purge: bool,
    /// None if the counts cannot be used again.
    pub(super) damage_count: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Swept {
    Fully,
    /// A damaged tree may refer to any object that is older than the damage, so those were kept.
    AroundDamage,
}

impl Garbage<'_> {
    /// Deletes the objects that have not been stored again since, and shrinks the file.
    pub fn delete(mut self, cancellation: &Cancellation) -> Result<Swept> {
        let retired = self.retire_unneeded_packs()?;
        self.store.delete_pack_rows(&retired)?;
        self.delete_unneeded(cancellation)?;
        self.forget_unneeded_damage()?;
        self.shrink_file(cancellation)?;
        if !self.counts.unreadable.is_empty() || !self.git_marks.unreadable.is_empty() {
            return Ok(Swept::AroundDamage);
        }
        let Self { store, counts, git_marks, damage_count, .. } = self;
        let git_objects = git_marks.into_ids();
        *store.gc.last_sweep.lock() =
            damage_count.map(|damage_count| LastSweep { counts, git_objects, damage_count });
        Ok(Swept::Fully)
    }

    fn is_needed(&self, id: ObjectId) -> bool {
        self.counts.is_needed(id) || self.git_marks.contains(&id)
    }

    /// What is left of the candidates stays for the next sweep: the bases of deltas that are
    /// needed, and what has come into use meanwhile.
    fn delete_unneeded(&mut self, cancellation: &Cancellation) -> Result<()> {
        let mut unneeded = std::mem::take(&mut self.counts.candidates);
        unneeded.retain(|&id| !self.is_needed(id));
        // A base can go only after its deltas.
        let mut next: Vec<ObjectId> = unneeded.iter().copied().collect();
        next.retain(|&id| !self.counts.is_base(id));
        while !next.is_empty() {
            next = self.delete_rows(&next, &mut unneeded, cancellation)?;
        }
        if self.is_after_purge {
            return self.delete_bases(unneeded, cancellation);
        }
        self.counts.candidates = unneeded;
        Ok(())
    }

    /// Deletes objects that nothing needs although deltas are based on them.
    fn delete_bases(
        &mut self,
        mut bases: HashSet<ObjectId>,
        cancellation: &Cancellation,
    ) -> Result<()> {
        if let Some(used) = &*self.store.gc.used_during_sweep.lock() {
            bases.retain(|id| !used.objects.contains(id));
        }
        if bases.is_empty() {
            return Ok(());
        }
        rebase_away_from(self.store, &bases, cancellation)?;
        let ids = Vec::from_iter(bases.iter().copied());
        self.delete_rows(&ids, &mut bases, cancellation).map(drop)
    }

    /// Takes the rows that it deletes out of `unneeded`. Returns those of `unneeded` that are no
    /// longer a base.
    fn delete_rows(
        &mut self,
        ids: &[ObjectId],
        unneeded: &mut HashSet<ObjectId>,
        cancellation: &Cancellation,
    ) -> Result<Vec<ObjectId>> {
        let delete = concat!(
            "DELETE FROM objects WHERE hash IN (SELECT unhex(value) FROM json_each(?)) RETURNING ",
            base_sql!()
        );
        let mut freed_bases = Vec::new();
        for id in ids {
            unneeded.remove(id);
        }
        for ids in self.in_row_order(ids)?.chunks(ROWS_PER_DELETE) {
            cancellation.check()?;
            let used = self.store.gc.used_during_sweep.lock();
            let is_used =
                |id: &ObjectId| used.as_ref().is_some_and(|used| used.objects.contains(id));
            let (spared, ids): (Vec<ObjectId>, Vec<ObjectId>) =
                ids.iter().partition(|id| is_used(id));
            // If a power cut undoes it, the next sweep does it again.
            let (bases, last_row): (Vec<Option<ObjectId>>, i64) =
                self.store.write_unsynced(async |db| {
                    let query = sqlx::query_scalar(delete).bind(to_json(&ids)?);
                    let bases = query.fetch_all(&mut *db).await?;
                    let sql = "SELECT coalesce(max(rowid), 0) FROM objects";
                    Ok((bases, sqlx::query_scalar(sql).fetch_one(db).await?))
                })?;
            MutexGuard::unlock_fair(used);
            // SQLite uses the numbers of the last rows again.
            self.counts.last_row = self.counts.last_row.min(last_row);
            unneeded.extend(spared);
            freed_bases
                .extend(bases.into_iter().flatten().filter(|&id| self.counts.remove_delta(id)));
        }
        freed_bases.retain(|id| unneeded.contains(id));
        Ok(freed_bases)
    }

    /// Rows that are neighbours share pages, so in this order the fewest pages are written.
    fn in_row_order(&self, ids: &[ObjectId]) -> Result<Vec<ObjectId>> {
        let sql =
            "SELECT rowid, hash FROM objects WHERE hash IN (SELECT unhex(value) FROM json_each(?))";
        let mut rows: Vec<(i64, ObjectId)> = Vec::new();
        for some in ids.chunks(ROWS_PER_LOOKUP) {
            let found: Vec<(i64, ObjectId)> = self
                .store
                .read(async |db| sqlx::query_as(sql).bind(to_json(&some)?).fetch_all(db).await)?;
            rows.extend(found);
        }
        rows.sort_unstable();
        Ok(rows.into_iter().map(|(_, id)| id).collect())
    }

    /// A pack must be impossible to find before its data goes, or its commits would count as saved.
    fn retire_unneeded_packs(&mut self) -> Result<BTreeSet<PackId>> {
        let store = self.store;
        let guard = store.guard_retained(Vec::new());
        let used = store.gc.used_during_sweep.lock();
        let mut packs = store.all_packs()?;
        let mut needed: Vec<Object> = used.iter().flat_map(|used| &used.packs).copied().collect();
        // What cannot be read may name any commit.
        let has_damage = !self.counts.unreadable.is_empty();
        let unjudged = packs.extract_if(.., |pack| has_damage || Some(pack.id) > self.last_pack);
        needed.extend(unjudged.filter_map(|pack| pack.object()));
        self.git_marks.add(&guard, needed)?;

        let git_repos = self.git_marks.git_repos();
        packs.retain(|pack| match pack.object() {
            Some(object) => !self.git_marks.has_followed(object),
            None => !git_repos.contains(&pack.key),
        });
        let unneeded = packs.iter().map(|pack| pack.id).collect();
        store.retire_packs(&unneeded, false)?;
        Ok(unneeded)
    }

    fn forget_unneeded_damage(&self) -> Result<()> {
        let store = self.store;
        let mut unneeded = store.damaged.read().clone();
        unneeded.retain(|id| !self.is_needed(*id));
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
