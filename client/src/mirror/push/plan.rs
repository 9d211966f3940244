//! The decisions of a push. Nothing here touches the mirror or the daemon.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use ckpt_api::mirror::{Hash, Mark};
use ckpt_api::{Error, Result};
use serde_json::value::RawValue;

use super::inventory::Inventory;
use crate::mirror::index::{IndexFile, Pack};
use crate::mirror::layout::MachineFiles;

/// Small packs are joined when a whole index is written, so that their number stays small.
const SMALL_PACK_BYTES: u64 = 256 << 10;

/// Whether the prefix holds only what this store wrote. If not, the store is a copy of another, or
/// has been put back from a backup, and must not delete there.
pub fn is_own_prefix(mark: &Mark, files: &MachineFiles) -> bool {
    files.indexes.keys().all(|name| {
        name.number < mark.number || (name.number == mark.number && name.nonce == mark.nonce)
    })
}

/// Whether something was taken out on purpose, so that no byte of it may stay.
pub fn must_erase(index: &IndexFile, inventory: &Inventory) -> bool {
    !index.packs.is_empty()
        && (index.purges != inventory.end.purges
            || (index.with_secrets && !inventory.end.with_secrets)
            || index.projects.keys().any(|project| !inventory.projects.contains_key(project)))
}

/// The packs to delete. What is needed of them is written again first.
pub fn packs_to_replace(
    index: &IndexFile,
    needed: &HashSet<Hash>,
    must_erase: bool,
    joins_small: bool,
) -> BTreeSet<String> {
    let is_replaced = |pack: &Pack| {
        let bytes = |is_needed: bool| -> u64 {
            let objects = pack.objects.iter().filter(|(id, _)| needed.contains(id) == is_needed);
            objects.map(|(_, size)| u64::from(*size)).sum()
        };
        let unneeded = bytes(false);
        unneeded > bytes(true)
            || (must_erase && unneeded > 0)
            || (joins_small && pack.size < SMALL_PACK_BYTES)
    };
    index.packs().filter(|(_, pack)| is_replaced(pack)).map(|(name, _)| name.clone()).collect()
}

/// By key. A record that is gone has no value.
type Changes = BTreeMap<String, Option<Box<RawValue>>>;

/// The records of each project that are new, changed or gone.
pub fn changed_records(
    index: &IndexFile,
    records: BTreeMap<String, BTreeMap<String, String>>,
) -> Result<BTreeMap<String, Changes>> {
    let mut by_project = BTreeMap::new();
    for (project, mut records) in records {
        let mut changes = BTreeMap::new();
        for (key, old) in index.records_of(&project) {
            match records.get(key) {
                Some(new) if new == old => drop(records.remove(key)),
                Some(_) => {}
                None => drop(changes.insert(key.clone(), None)),
            }
        }
        for (key, new) in records {
            changes.insert(key, Some(RawValue::from_string(new).map_err(Error::internal)?));
        }
        if !changes.is_empty() {
            by_project.insert(project, changes);
        }
    }
    Ok(by_project)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mirror::layout::{IndexKind, IndexName};

    #[test]
    fn a_prefix_with_an_index_that_the_store_does_not_know_is_not_its_own() {
        let mark =
            Mark { mirror: String::new(), machine: String::new(), number: 5, nonce: "ours".into() };
        let is_own = |number, nonce: &str| {
            let name = IndexName { number, nonce: nonce.into(), kind: IndexKind::Changes };
            is_own_prefix(
                &mark,
                &MachineFiles { indexes: [(name, 1)].into(), ..Default::default() },
            )
        };
        assert!(is_own(5, "ours") && is_own(4, "earlier"));
        assert!(!is_own(5, "other") && !is_own(6, "later"));
    }

    #[test]
    fn a_pack_is_replaced_once_most_of_it_is_unneeded_or_any_of_it_is_purged() {
        let [needed, unneeded] = [Hash::of(b"needed"), Hash::of(b"unneeded")];
        let pack = |needed_bytes: u32, unneeded_bytes: u32| {
            let objects = vec![(needed, needed_bytes), (unneeded, unneeded_bytes)];
            Some(Pack {
                size: u64::from(needed_bytes + unneeded_bytes),
                is_metadata: false,
                objects,
            })
        };
        let packs = [
            ("all", pack(1 << 20, 0)),
            ("most", pack(1 << 20, 1)),
            ("little", pack(1, 1 << 20)),
            ("small", pack(9, 0)),
        ];
        let index = IndexFile {
            packs: packs.map(|(name, pack)| (name.into(), pack)).into(),
            ..Default::default()
        };
        let replaced = |must_erase, joins_small| {
            Vec::from_iter(packs_to_replace(&index, &[needed].into(), must_erase, joins_small))
        };
        assert_eq!(replaced(false, false), ["little"]);
        assert_eq!(replaced(true, false), ["little", "most"]);
        assert_eq!(replaced(false, true), ["little", "small"]);
    }
}
