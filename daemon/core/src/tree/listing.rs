//! One directory's listing, as it is stored.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::model::{Bytes, Entry, ObjectId, RelPath, is_safe_name};

/// The first byte of a tree object. The rest is its entries in postcard's format.
const FORMAT: u8 = 1;

/// Entries sorted by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tree(pub Vec<(Bytes, Entry)>);

impl Tree {
    pub fn encode(&self) -> Result<Vec<u8>> {
        let entries: Vec<_> = self.0.iter().map(|(name, entry)| (&**name, *entry)).collect();
        Self::encode_entries(&entries)
    }

    pub(crate) fn encode_entries(entries: &[(&[u8], Entry)]) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(entries.len() * 64);
        bytes.push(FORMAT);
        postcard::to_extend(entries, bytes).map_err(Error::internal)
    }

    /// Refuses any name that could leave the repo or enter `.git`.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let entries: Option<Vec<(Bytes, Entry)>> =
            bytes.strip_prefix(&[FORMAT]).and_then(|rest| postcard::from_bytes(rest).ok());
        entries
            .filter(|entries| entries.iter().all(|(name, _)| is_safe_name(name)))
            .filter(|entries| entries.is_sorted_by(|a, b| a.0 < b.0))
            .map(Self)
            .ok_or(Error::TreeDamaged)
    }

    pub fn get(&self, name: &[u8]) -> Option<&Entry> {
        let at = self.0.binary_search_by(|(known, _)| (**known).cmp(name)).ok()?;
        self.0.get(at).map(|(_, entry)| entry)
    }

    pub(crate) fn file_count(&self) -> u64 {
        self.0.iter().map(|(_, entry)| entry.file_count()).sum()
    }
}

/// Somewhere that trees can be read from.
pub trait Trees {
    fn tree(&self, id: ObjectId) -> Result<Arc<Tree>>;

    /// Two trees to compare. Entries that they share may be left out of both.
    fn to_compare(&self, old: ObjectId, new: ObjectId) -> Result<[Arc<Tree>; 2]> {
        Ok([self.tree(old)?, self.tree(new)?])
    }

    /// Finds the entry at a path other than the root.
    fn entry_at(&self, root: ObjectId, path: &RelPath) -> Result<Option<Entry>> {
        let mut found: Option<Entry> = None;
        for name in path.names() {
            let dir = match found {
                None => root,
                Some(entry) if entry.is_dir() => entry.id,
                Some(_) => return Ok(None),
            };
            let Some(entry) = self.tree(dir)?.get(name).copied() else { return Ok(None) };
            found = Some(entry);
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::EntryKind;

    #[test]
    fn a_tree_that_would_escape_is_refused() {
        let entry = Entry { kind: EntryKind::File, ..Entry::directory(ObjectId::of(b"")) };
        let reads =
            |name: &[u8]| Tree::decode(&Tree(vec![(name.into(), entry)]).encode().unwrap()).is_ok();
        assert!(reads(b"\xff\n"));
        for name in ["..", ".", "", ".git", "a/b", "a\0"] {
            assert!(!reads(name.as_bytes()), "{name:?}");
        }
    }
}
