//! Makes a new tree from an old one.

use std::collections::BTreeMap;

use super::listing::{Tree, Trees};
use crate::error::Result;
use crate::model::{Bytes, Entry, ObjectId, RelPath};

/// Stores an encoded tree.
pub type Put<'a> = dyn FnMut(Vec<u8>) -> Result<ObjectId> + 'a;

/// Adds or replaces entries, and returns the new root with its file count. Each
/// entry's directory must be in the tree or among the entries. A directory keeps
/// what it held: the id and size given for it are not used.
pub fn overlay(
    trees: &impl Trees,
    root: ObjectId,
    entries: &BTreeMap<RelPath, Entry>,
    put: &mut Put<'_>,
) -> Result<(ObjectId, u64)> {
    let mut overlay = Overlay::default();
    for (path, entry) in entries {
        let edit =
            path.names().fold(&mut overlay, |dir, name| dir.children.entry(name).or_default());
        edit.entry = Some(*entry);
    }
    rebuild(trees, Some(root), &overlay, put)
}

#[derive(Default)]
struct Overlay<'a> {
    entry: Option<Entry>,
    children: BTreeMap<&'a [u8], Overlay<'a>>,
}

fn rebuild(
    trees: &impl Trees,
    old: Option<ObjectId>,
    overlay: &Overlay<'_>,
    put: &mut Put<'_>,
) -> Result<(ObjectId, u64)> {
    let mut entries: BTreeMap<Bytes, Entry> = match old {
        Some(id) => trees.tree(id)?.0.iter().cloned().collect(),
        None => BTreeMap::new(),
    };
    for (&name, edit) in &overlay.children {
        let name = Bytes::from(name);
        let old = entries.get(&name).copied();
        let Some(mut entry) = edit.entry.or(old) else { continue };
        if entry.is_dir() {
            let old_tree = old.filter(Entry::is_dir).map(|dir| dir.id);
            (entry.id, entry.size) = rebuild(trees, old_tree, edit, put)?;
        }
        entries.insert(name, entry);
    }
    let tree = Tree(entries.into_iter().collect());
    Ok((put(tree.encode()?)?, tree.file_count()))
}
