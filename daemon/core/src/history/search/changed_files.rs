//! Compares many pairs of trees at once, one level of directories at a time, so that each level
//! takes a few queries instead of one for each directory.

use itertools::Itertools;

use crate::error::Result;
use crate::model::{Change, Entry, ObjectId, RelPath, Scope};
use crate::store::{BulkReader, GcGuard};
use crate::tree::Tree;

/// The older tree and the newer one.
pub(super) type Pair = [Option<ObjectId>; 2];

/// The files that differ in one pair.
#[derive(Clone, Default)]
pub(super) struct ChangedFiles {
    /// Sorted by path.
    pub changes: Vec<Change>,
    /// How many directories could not be compared.
    pub damaged: u64,
}

pub(super) fn changed_files(
    guard: &GcGuard<'_>,
    pairs: &[Pair],
    scope: &Scope,
) -> Result<Vec<ChangedFiles>> {
    let mut reader = BulkReader::new(guard);
    let mut results = vec![ChangedFiles::default(); pairs.len()];
    let mut level: Vec<(usize, RelPath, Pair)> =
        pairs.iter().enumerate().map(|(n, &pair)| (n, RelPath::root(), pair)).collect();
    let empty = Tree::default();
    while !level.is_empty() {
        level.retain(|(_, _, [old, new])| old != new);
        let ids: Vec<ObjectId> =
            level.iter().flat_map(|(_, _, pair)| *pair).flatten().unique().collect();
        let trees = reader.trees(&ids)?;
        for (n, dir, pair) in std::mem::take(&mut level) {
            let [Some(old), Some(new)] =
                pair.map(|id| id.map_or(Some(&empty), |id| trees.get(&id)))
            else {
                results[n].damaged += 1;
                continue;
            };
            for change in differences(&dir, old, new).filter(|change| scope.reaches(&change.path)) {
                let subtree =
                    |entry: Option<Entry>| entry.filter(Entry::is_dir).map(|entry| entry.id);
                let subtrees = [change.before, change.after].map(subtree);
                if subtrees != [None, None] {
                    level.push((n, change.path.clone(), subtrees));
                }
                if change.touches_file() {
                    results[n].changes.push(change);
                }
            }
        }
    }
    for result in &mut results {
        result.changes.sort_by(|a, b| a.path.cmp(&b.path));
    }
    Ok(results)
}

fn differences(dir: &RelPath, old: &Tree, new: &Tree) -> impl Iterator<Item = Change> {
    old.0.iter().merge_join_by(&new.0, |(a, _), (b, _)| a.cmp(b)).filter_map(|pair| {
        let (old, new) = pair.left_and_right();
        let [before, after] = [old, new].map(|side| side.map(|(_, entry)| *entry));
        let (name, _) = old.or(new).filter(|_| before != after)?;
        Some(Change { path: dir.join(name), before, after })
    })
}
