//! A set of refs that is cheap to copy, compare and store, however many it has.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;

use crate::error::Result;
use crate::model::{Bytes, ObjectId, RefList, RefTarget};
use crate::store::{Batch, GcGuard};

/// Up to this many refs are stored as one list. More are stored as one list for each bucket.
const MAX_IN_ONE_LIST: usize = 500;
const BUCKETS: usize = 256;

#[derive(Clone)]
pub(crate) struct RefTable {
    buckets: Vec<Arc<Bucket>>,
}

#[derive(Clone, Default)]
struct Bucket {
    refs: BTreeMap<Bytes, RefTarget>,
    /// The id of its stored list, once that has been worked out.
    id: OnceLock<ObjectId>,
}

/// A ref that was made, moved or deleted.
pub(crate) struct RefChange<'a> {
    pub name: &'a Bytes,
    pub before: Option<&'a RefTarget>,
    pub after: Option<&'a RefTarget>,
}

impl Default for RefTable {
    fn default() -> Self {
        let empty = Arc::new(Bucket::default());
        Self { buckets: vec![empty; BUCKETS] }
    }
}

fn bucket_of(name: &[u8]) -> usize {
    blake3::hash(name).as_bytes()[0].into()
}

impl RefTable {
    pub fn load(guard: &GcGuard<'_>, lists: &[ObjectId]) -> Result<Self> {
        let mut table = Self::default();
        for &list in lists {
            for (name, target) in guard.json::<RefList>(list)? {
                table.set(name, Some(target));
            }
        }
        Ok(table)
    }

    pub fn get(&self, name: &[u8]) -> Option<&RefTarget> {
        self.buckets[bucket_of(name)].refs.get(&Bytes::from(name))
    }

    /// The object that a ref points at directly.
    pub fn object(&self, name: &[u8]) -> Option<&str> {
        self.get(name)?.object()
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&Bytes, &RefTarget)> {
        self.buckets.iter().flat_map(|bucket| &bucket.refs)
    }

    pub fn tips(&self) -> impl Iterator<Item = &str> {
        self.iter().filter_map(|(_, target)| target.object())
    }

    pub fn len(&self) -> usize {
        self.buckets.iter().map(|bucket| bucket.refs.len()).sum()
    }

    pub fn set(&mut self, name: Bytes, target: Option<RefTarget>) {
        let bucket = &mut self.buckets[bucket_of(&name)];
        if bucket.refs.get(&name) == target.as_ref() {
            return;
        }
        let bucket = Arc::make_mut(bucket);
        bucket.id.take();
        match target {
            Some(target) => bucket.refs.insert(name, target),
            None => bucket.refs.remove(&name),
        };
    }

    /// Sorted by name.
    pub fn changes_since<'a>(&'a self, earlier: &'a Self) -> Vec<RefChange<'a>> {
        let mut changes = Vec::new();
        for (old, new) in earlier.buckets.iter().zip(&self.buckets) {
            if Arc::ptr_eq(old, new) {
                continue;
            }
            for name in old.refs.keys().merge(new.refs.keys()).dedup() {
                let (before, after) = (old.refs.get(name), new.refs.get(name));
                if before != after {
                    changes.push(RefChange { name, before, after });
                }
            }
        }
        changes.sort_by_key(|change| change.name);
        changes
    }

    /// Returns the ids of its lists. Those that are in `stored` are not put into the batch again.
    pub fn store(&self, batch: &Batch<'_>, stored: &[ObjectId]) -> Result<Vec<ObjectId>> {
        if self.len() <= MAX_IN_ONE_LIST {
            let refs: Vec<_> = self.iter().sorted_by_key(|(name, _)| *name).collect();
            return Ok(vec![batch.put_json(&refs)?]);
        }
        let stored: HashSet<&ObjectId> = stored.iter().collect();
        let mut lists = Vec::new();
        for bucket in &self.buckets {
            lists.push(match bucket.id.get().filter(|id| stored.contains(id)) {
                Some(&id) => id,
                None => {
                    let id = batch.put_json(&Vec::from_iter(&bucket.refs))?;
                    *bucket.id.get_or_init(|| id)
                }
            });
        }
        Ok(lists)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Store;

    #[test]
    fn one_change_among_many_refs_stores_one_list() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(&dir.path().join("store.db")).unwrap();
        let target = |n: u32| Some(RefTarget::Object(format!("{n:040}")));
        let mut table = RefTable::default();
        (0..5000).for_each(|n| table.set(format!("refs/tags/{n}").into(), target(n)));
        let batch = store.batch();
        let first = table.store(&batch, &[]).unwrap();
        let earlier = table.clone();
        table.set("refs/tags/7".into(), None);
        let second = table.store(&batch, &first).unwrap();
        batch.flush().unwrap();

        assert_eq!(first.iter().zip(&second).filter(|(a, b)| a != b).count(), 1);
        let loaded = RefTable::load(&batch.guard, &second).unwrap();
        let changes = loaded.changes_since(&earlier);
        assert_eq!((changes.len(), changes[0].before), (1, target(7).as_ref()));
    }
}
