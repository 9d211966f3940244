//! Tells what people and commands wrote during a bisect in place from what the bisect put there.

use std::collections::HashMap;

use ckpt_api::Result;

use crate::model::diff::diff;
use crate::model::{CheckpointId, Entry, ObjectId, Record, RelPath, Scope, Trees};

/// Each version of a file that only the bisect's own checkpoints hold, with the newest that does.
/// It goes by content alone, since an edit can land in any of them. Both lists are newest first;
/// `states` are those that were bisected. The result is sorted by path, then newest first.
pub fn written_during_bisect<'a>(
    trees: &impl Trees,
    start: &Record,
    detours: &[&Record],
    states: impl Iterator<Item = &'a Record>,
) -> Result<Vec<(RelPath, CheckpointId)>> {
    let files_new_in = |from: ObjectId, to: ObjectId| -> Result<Vec<(RelPath, Entry)>> {
        let changes = diff(trees, Some(from), Some(to), &Scope::default())?.into_iter();
        Ok(changes
            .filter_map(|change| Some((change.path.clone(), *change.file_after()?)))
            .collect())
    };
    let mut newest_holder: HashMap<(RelPath, ObjectId), usize> = HashMap::new();
    for (n, record) in detours.iter().enumerate() {
        for (path, entry) in files_new_in(start.snapshot.tree, record.snapshot.tree)? {
            newest_holder.entry((path, entry.id)).or_insert(n);
        }
    }
    let mut newer = start.snapshot.tree;
    for state in states {
        if newest_holder.is_empty() {
            break;
        }
        for (path, entry) in files_new_in(newer, state.snapshot.tree)? {
            newest_holder.remove(&(path, entry.id));
        }
        newer = state.snapshot.tree;
    }
    let mut written: Vec<_> = newest_holder.into_iter().map(|((path, _), n)| (path, n)).collect();
    written.sort();
    Ok(written.into_iter().map(|(path, n)| (path, detours[n].id.clone())).collect())
}
