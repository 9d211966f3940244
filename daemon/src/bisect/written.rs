//! Finds what people and commands wrote to the work tree while a bisect was using it.

use std::collections::HashMap;

use ckpt_core::model::{CheckpointId, Entry, ObjectId, Order, Record, RelPath, Scope};
use ckpt_core::store::{Filter, GcGuard};
use ckpt_core::tree::diff;

use crate::error::Result;

/// One version of a file.
#[derive(Clone)]
pub struct Written {
    pub path: RelPath,
    pub entry: Entry,
    /// The newest checkpoint that has it.
    pub holder: CheckpointId,
}

/// Each version of a file that is in a checkpoint made during the bisect, and in none of the
/// bisected states from `from` to `start`. The result is sorted by path, then newest first.
///
/// It compares contents, since any of the bisect's checkpoints can hold somebody's edit.
pub fn written_since(guard: &GcGuard<'_>, start: &Record, from: Order) -> Result<Vec<Written>> {
    let history = guard.checkpoints(Filter::own(&start.repo), u32::MAX)?;
    let (of_bisects, states): (Vec<_>, Vec<_>) =
        history.iter().partition(|one| one.is_bisect_checkout());
    let files_new_in = |from: ObjectId, to: ObjectId| -> Result<Vec<(RelPath, Entry)>> {
        let changes = diff(guard, Some(from), Some(to), &Scope::default())?.into_iter();
        Ok(changes.filter_map(|one| Some((one.path.clone(), *one.file_after()?))).collect())
    };
    // A version's age is that of its oldest holder. Putting the tree back brings an old version to
    // the disk for a moment, so the newest holder does not tell when it was written.
    let mut versions: HashMap<(RelPath, ObjectId), (Written, usize)> = HashMap::new();
    for (age, record) in of_bisects.iter().filter(|one| one.order > start.order).enumerate() {
        for (path, entry) in files_new_in(start.snapshot.tree, record.snapshot.tree)? {
            let version = Written { path: path.clone(), entry, holder: record.id.clone() };
            let (_, oldest) = versions.entry((path, entry.id)).or_insert((version, age));
            *oldest = age;
        }
    }
    let mut newer = start.snapshot.tree;
    for state in states.iter().filter(|one| (from..=start.order).contains(&one.order)) {
        if versions.is_empty() {
            break;
        }
        for (path, entry) in files_new_in(newer, state.snapshot.tree)? {
            versions.remove(&(path, entry.id));
        }
        newer = state.snapshot.tree;
    }
    let mut found: Vec<_> = versions.into_values().collect();
    found.sort_by_cached_key(|(version, age)| (version.path.clone(), *age));
    Ok(found.into_iter().map(|(version, _)| version).collect())
}
