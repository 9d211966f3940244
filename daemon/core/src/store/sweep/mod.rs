//! Deletes the objects that nothing needs, and gives their space back.
//!
//! A sweep has three steps: [`Store::begin_sweep`], [`Sweep::mark`] and [`Garbage::delete`]. Other
//! work goes on during and between them, and whatever it stores or comes to need is kept.
//!
//! The first sweep reads every tree. Later ones go on from its counts, unless there has been damage
//! or a purge.

mod counts;
mod garbage;
mod rebase;

use std::collections::HashSet;
use std::sync::Weak;

use counts::{Counts, only_in};
pub use garbage::{Garbage, Swept};

use super::gc_guard::{Roots, UsedDuringSweep};
use super::graph::{Object, Role};
use super::mark::Marks;
use super::{PackId, Store};
use crate::cancellation::Cancellation;
use crate::error::Result;
use crate::model::ObjectId;

/// A sweep that has begun. Dropping it ends it.
pub struct Sweep<'a> {
    store: &'a Store,
    /// The roots at the start. A checkpoint that is deleted later may still be being read.
    first_roots: Roots,
    older_guards: Vec<Weak<()>>,
    /// The newest pack at the start. A later one may be for a checkpoint that is yet to come.
    last_pack: Option<PackId>,
    is_after_purge: bool,
}

/// What a sweep leaves for the next.
pub(super) struct LastSweep {
    counts: Counts,
    /// The objects that git's refs reached.
    git_objects: HashSet<ObjectId>,
    /// The counts are valid while no more damage has been found.
    damage_count: u64,
}

impl Store {
    /// Only one sweep may exist at a time.
    pub fn begin_sweep(&self) -> Result<Sweep<'_>> {
        let last_pack = self.all_packs()?.last().map(|pack| pack.id);
        let is_after_purge = self.pending_vacuum()?.is_some();
        *self.gc.used_during_sweep.lock() =
            Some(UsedDuringSweep { is_after_purge, ..UsedDuringSweep::default() });
        let (first_roots, older_guards) = Default::default();
        let mut sweep = Sweep { store: self, first_roots, older_guards, last_pack, is_after_purge };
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
        let (roots, git_roots) = self.roots()?;
        // Only a sweep deletes objects, so its own reads need no protection.
        let guard = store.guard_retained(Vec::new());
        let mut git_marks = Marks::default();
        for root in git_roots {
            cancellation.check()?;
            git_marks.add(&guard, vec![root])?;
        }

        let damage_count = store.damage_count();
        let may_keep_counts = !store.has_objects_to_heal() && !self.is_after_purge;
        let last = store.gc.last_sweep.lock().take();
        let mut counts = Counts::default();
        if let Some(last) = last.filter(|last| may_keep_counts && last.damage_count == damage_count)
            && git_marks.unreadable.is_empty()
        {
            counts = last.counts;
            counts.candidates.extend(last.git_objects);
            counts.set_roots(&guard, roots.clone(), cancellation)?;
        }
        if counts.last_row == 0 || !counts.unreadable.is_empty() {
            counts = Counts::default();
            counts.set_roots(&guard, roots, cancellation)?;
        }
        counts.unreadable.extend(&git_marks.unreadable);
        let keep_until = self.last_row_to_keep(&counts.unreadable)?;
        counts.list_new_rows(store, keep_until)?;

        Ok(Some(Garbage {
            store,
            counts,
            git_marks,
            last_pack: self.last_pack,
            is_after_purge: self.is_after_purge,
            damage_count: may_keep_counts.then_some(damage_count),
        }))
    }

    /// All that has been a root since the sweep began: first for files, then for git's refs.
    fn roots(&self) -> Result<(Roots, HashSet<Object>)> {
        let mut roots = self.store.roots()?;
        roots.others.extend(&self.first_roots.others);
        let deleted = only_in(&self.first_roots.checkpoints, &roots.checkpoints);
        roots.others.extend(deleted.iter().flat_map(|outline| outline.snapshot.roots()));
        if let Some(used) = &*self.store.gc.used_during_sweep.lock() {
            roots.others.extend(&used.roots);
        }
        let is_refs = |root: &mut Object| root.role == Role::SnapshotRefs;
        let mut git_roots: HashSet<Object> = roots.others.extract_if(.., is_refs).collect();
        for outlines in roots.checkpoints.values() {
            let runs = outlines.chunk_by(|a, b| a.snapshot.refs == b.snapshot.refs);
            let refs = runs.filter_map(|run| run[0].snapshot.refs);
            git_roots.extend(refs.map(|refs| Object::new(refs, Role::SnapshotRefs)));
        }
        Ok((roots, git_roots))
    }

    /// The rows up to this one stay even if nothing is known to need them, since a damaged tree may.
    fn last_row_to_keep(&self, unreadable: &HashSet<ObjectId>) -> Result<i64> {
        let mut damage = self.store.gc.known_damage.lock();
        if unreadable.is_empty() {
            damage.last_row = 0;
        } else if !unreadable.is_subset(&damage.objects) {
            damage.last_row = self.store.scalar("SELECT coalesce(max(rowid), 0) FROM objects")?;
        }
        damage.objects.clone_from(unreadable);
        Ok(damage.last_row)
    }
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        *self.store.gc.used_during_sweep.lock() = None;
    }
}
