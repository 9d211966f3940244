//! Tells what people and commands wrote during a bisect in place from what the bisect put there.

use std::collections::HashMap;

use ckpt_core::model::diff::diff;
use ckpt_core::model::{CheckpointId, Entry, ObjectId, Record, RelPath, Scope, Trees};

use crate::error::Result;

/// One version of a file.
#[derive(Clone)]
pub struct Written {
    pub path: RelPath,
    pub entry: Entry,
    /// The newest checkpoint that has it.
    pub holder: CheckpointId,
}

/// Each version of a file that only the bisect's own checkpoints hold.
/// It goes by content alone, since an edit can land in any of them. Both lists are newest first;
/// `states` are those that were bisected. The result is sorted by path, then newest first.
pub fn written_during_bisect<'a>(
    trees: &impl Trees,
    start: &Record,
    detours: &[&Record],
    states: impl Iterator<Item = &'a Record>,
) -> Result<Vec<Written>> {
    let files_new_in = |from: ObjectId, to: ObjectId| -> Result<Vec<(RelPath, Entry)>> {
        let changes = diff(trees, Some(from), Some(to), &Scope::default())?.into_iter();
        Ok(changes
            .filter_map(|change| Some((change.path.clone(), *change.file_after()?)))
            .collect())
    };
    // Each with the place of its oldest holder. Putting the tree back brings an old version to the
    // disk for a moment, so the newest holder does not tell when it was written.
    let mut versions: HashMap<(RelPath, ObjectId), (Written, usize)> = HashMap::new();
    for (n, record) in detours.iter().enumerate() {
        for (path, entry) in files_new_in(start.snapshot.tree, record.snapshot.tree)? {
            let version = Written { path: path.clone(), entry, holder: record.id.clone() };
            versions.entry((path, entry.id)).or_insert((version, n)).1 = n;
        }
    }
    let mut newer = start.snapshot.tree;
    for state in states {
        if versions.is_empty() {
            break;
        }
        for (path, entry) in files_new_in(newer, state.snapshot.tree)? {
            versions.remove(&(path, entry.id));
        }
        newer = state.snapshot.tree;
    }
    let mut found: Vec<_> = versions.into_values().collect();
    found.sort_by_cached_key(|(version, first_seen)| (version.path.clone(), *first_seen));
    Ok(found.into_iter().map(|(version, _)| version).collect())
}
