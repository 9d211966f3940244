//! Counts the references to each object, and keeps the counts from one sweep to the next. A sweep
//! then reads only the objects that have come into use or fallen out of it.
//!
//! Saved commits are not counted, since the pack that holds a commit can change.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::{EitherOrBoth, Itertools};

use crate::cancellation::Cancellation;
use crate::error::Result;
use crate::model::{ObjectId, Outline, RepoId};
use crate::store::encoding::base_sql;
use crate::store::gc_guard::Roots;
use crate::store::graph::{Object, Role};
use crate::store::{GcGuard, Outlines, Store};

const ROWS_PER_LISTING: u32 = 10_000;

/// Half of an id, which is as unique and takes half the memory.
type Key = [u8; 16];

#[derive(Default)]
struct Counter(HashMap<Key, u32>);

#[derive(Default)]
pub struct Counts {
    /// The roots that have been counted.
    checkpoints: HashMap<RepoId, Outlines>,
    other_roots: Vec<Object>,
    /// How many roots and needed objects refer to each object.
    needed: Counter,
    /// The same for each role in which an object refers to others.
    followed: Counter,
    /// How many deltas have each object as their base, needed or not.
    deltas: Counter,
    /// The rows up to this one have been listed.
    pub last_row: i64,
    /// The rows that nothing may need: those that are new, or have lost their last reference.
    pub candidates: HashSet<ObjectId>,
    /// The trees and git states that could not be read. What only they refer to is not counted.
    pub unreadable: HashSet<ObjectId>,
}

impl Counter {
    /// Returns whether it is the first.
    fn add(&mut self, key: Key) -> bool {
        let count = self.0.entry(key).or_default();
        *count += 1;
        *count == 1
    }

    /// Returns whether it was the last.
    fn remove(&mut self, key: Key) -> bool {
        let Entry::Occupied(mut count) = self.0.entry(key) else { return false };
        *count.get_mut() -= 1;
        *count.get() == 0 && count.remove() == 0
    }
}

fn key(id: ObjectId) -> Key {
    id.0.as_chunks().0[0]
}

/// A file may have the same bytes as a tree, and then refers to other things.
fn key_with_role(object: Object) -> Key {
    let mut key = key(object.id);
    key[0] ^= match object.role {
        Role::Tree => 1,
        Role::GitState => 2,
        _ => 0,
    };
    key
}

impl Counts {
    pub fn is_needed(&self, id: ObjectId) -> bool {
        self.needed.0.contains_key(&key(id))
    }

    pub fn is_base(&self, id: ObjectId) -> bool {
        self.deltas.0.contains_key(&key(id))
    }

    /// Returns whether that was the last delta with this base.
    pub fn remove_delta(&mut self, base: ObjectId) -> bool {
        self.deltas.remove(key(base))
    }

    /// Counts these roots instead of the earlier ones.
    pub fn set_roots(
        &mut self,
        guard: &GcGuard<'_>,
        roots: Roots,
        cancellation: &Cancellation,
    ) -> Result<()> {
        let mut added = roots.others.clone();
        let mut removed = std::mem::replace(&mut self.other_roots, roots.others);
        let old = std::mem::replace(&mut self.checkpoints, roots.checkpoints);
        for (changed, into) in [
            (only_in(&self.checkpoints, &old), &mut added),
            (only_in(&old, &self.checkpoints), &mut removed),
        ] {
            into.extend(changed.iter().flat_map(|outline| outline.snapshot.roots_of_files()));
        }
        // In this order, what both the old and the new roots reach is not read.
        while let Some(object) = added.pop() {
            self.needed.add(key(object.id));
            if !object.is_leaf() && self.followed.add(key_with_role(object)) {
                cancellation.check()?;
                added.extend(guard.readable_references(object, &mut self.unreadable)?);
            }
        }
        while let Some(object) = removed.pop() {
            if self.needed.remove(key(object.id)) {
                self.candidates.insert(object.id);
            }
            if !object.is_leaf() && self.followed.remove(key_with_role(object)) {
                cancellation.check()?;
                removed.extend(guard.readable_references(object, &mut self.unreadable)?);
            }
        }
        Ok(())
    }

    /// Notes the rows that have been added since the last call. Those up to `keep_until` do not
    /// become candidates.
    pub fn list_new_rows(&mut self, store: &Store, keep_until: i64) -> Result<()> {
        let sql = concat!(
            "SELECT rowid, hash, ",
            base_sql!(),
            " FROM objects WHERE rowid > ? ORDER BY rowid LIMIT ?"
        );
        loop {
            let query = sqlx::query_as(sql).bind(self.last_row).bind(ROWS_PER_LISTING);
            let page: Vec<(i64, ObjectId, Option<ObjectId>)> =
                store.read(async |db| query.fetch_all(db).await)?;
            if page.is_empty() {
                return Ok(());
            }
            for (row, id, base) in page {
                self.last_row = row;
                if let Some(base) = base {
                    self.deltas.add(key(base));
                }
                if row > keep_until && !self.is_needed(id) {
                    self.candidates.insert(id);
                }
            }
        }
    }
}

/// The checkpoints that `these` have and `those` do not, or not with the same snapshot.
pub fn only_in<'a>(
    these: &'a HashMap<RepoId, Outlines>,
    those: &HashMap<RepoId, Outlines>,
) -> Vec<&'a Outline> {
    let mut found = Vec::new();
    for (repo, outlines) in these {
        let others = those.get(repo).cloned().unwrap_or_default();
        if Arc::ptr_eq(outlines, &others) {
            continue;
        }
        for pair in outlines.iter().merge_join_by(others.iter(), |a, b| b.order.cmp(&a.order)) {
            match pair {
                EitherOrBoth::Both(this, that)
                    if Arc::ptr_eq(this, that) || this.snapshot == that.snapshot => {}
                pair => found.extend(pair.left().map(Arc::as_ref)),
            }
        }
    }
    found
}
