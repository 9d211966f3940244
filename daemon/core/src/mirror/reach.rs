//! Finds the objects that some checkpoints need, a level at a time so that it takes few queries.

use std::collections::{BTreeSet, HashSet};

use crate::cancellation::Cancellation;
use crate::error::Result;
use crate::model::ObjectId;
use crate::store::{BulkReader, CHUNKED_ABOVE, GcGuard, OBJECTS_PER_QUERY, Object, PackId, Role};
use crate::tree::Tree;

/// Says which of some objects can be read.
pub(super) type Available<'a> = dyn FnMut(&[ObjectId]) -> Result<HashSet<ObjectId>> + 'a;

#[derive(Default)]
pub(super) struct Reached {
    /// In the order in which they were found, so that a directory's files stay together.
    pub objects: Vec<Object>,
    pub packs: BTreeSet<PackId>,
    /// What they refer to is not known.
    pub unreadable: HashSet<ObjectId>,
}

/// It does not look into an object that is not `available`.
pub(super) fn reach(
    guard: &GcGuard<'_>,
    roots: Vec<Object>,
    with_rescued: bool,
    available: &mut Available<'_>,
    cancellation: &Cancellation,
) -> Result<Reached> {
    let mut reached = Reached::default();
    let mut seen = HashSet::new();
    let mut level = roots;
    level.retain(|&object| seen.insert(object));
    let mut reader = BulkReader::new(guard);
    while !level.is_empty() {
        let can_read = available(&level.iter().map(|object| object.id).collect::<Vec<_>>())?;
        reached.objects.extend(&level);
        let mut inner = std::mem::take(&mut level);
        inner.retain(|object| can_read.contains(&object.id) && !object.is_leaf());
        for some in inner.chunks(OBJECTS_PER_QUERY) {
            cancellation.check()?;
            let trees = some.iter().filter(|object| object.role == Role::Tree);
            reader.fetch(&trees.map(|tree| tree.id).collect::<Vec<_>>())?;
            for &object in some {
                if let Role::GitPack(pack) = object.role {
                    reached.packs.insert(pack);
                }
                match references(guard, &reader, object, with_rescued) {
                    Err(error) if error.is_lost() => drop(reached.unreadable.insert(object.id)),
                    found => level.extend(found?.into_iter().filter(|&next| seen.insert(next))),
                }
            }
        }
    }
    Ok(reached)
}

fn references(
    guard: &GcGuard<'_>,
    reader: &BulkReader<'_>,
    object: Object,
    with_rescued: bool,
) -> Result<Vec<Object>> {
    let of = |object| -> Result<Vec<Object>> {
        Ok(guard.references(object)?.into_iter().map(|reference| reference.object).collect())
    };
    if object.role != Role::Tree {
        return of(object);
    }
    let bytes = reader.bytes(object.id)?;
    let entries = Tree::decode(&bytes)?.0.into_iter().map(|(_, entry)| entry);
    let wanted = entries.filter(|entry| with_rescued || !entry.rescued);
    let mut found: Vec<Object> = wanted.map(|entry| Object::of_entry(&entry)).collect();
    if bytes.len() as u64 > CHUNKED_ABOVE {
        found.extend(of(Object::new(object.id, Role::Opaque))?);
    }
    Ok(found)
}
