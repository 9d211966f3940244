//! The files that differ between two trees, as `diff` and `log` list them.

use super::renames::pair_similar;
use crate::error::Result;
use crate::model::{Change, Context, ObjectId, RelPath, Scope, ShownChange, show};
use crate::store::GcGuard;
use crate::tree::{Trees, diff};

#[non_exhaustive]
pub struct DiffEntry {
    pub shown: ShownChange,
    /// Its contents must not be shown. A rescued file may hold secrets, so it has to be named.
    pub withheld: bool,
}

/// Lists the changes in a scope, with renames paired. `context` is that of the new tree.
pub fn changed_files(
    guard: &GcGuard<'_>,
    trees: &impl Trees,
    old: Option<ObjectId>,
    new: ObjectId,
    context: &Context,
    scope: &Scope,
) -> Result<Vec<DiffEntry>> {
    let named = named_rescues(trees, [old.unwrap_or(new), new], scope)?;
    let mut changes = diff(trees, old, Some(new), scope)?;
    changes.retain(|change| scope.covers(&change.path));
    Ok(diff_entries(guard, &changes, context, &named))
}

/// Pairs the renames among changes. `named` are the rescued paths whose contents may be shown.
pub fn diff_entries(
    guard: &GcGuard<'_>,
    changes: &[Change],
    context: &Context,
    named: &[RelPath],
) -> Vec<DiffEntry> {
    let mut files = show(changes, context);
    // A damaged file is reported when its contents are asked for.
    let _ = pair_similar(&|id| guard.bytes(id), &mut files);
    let files = files.into_iter().map(|shown| {
        let is_named = named.iter().any(|named| shown.change.path.is_within(named));
        DiffEntry { withheld: shown.change.is_rescued() && !is_named, shown }
    });
    files.collect()
}

/// The paths of the scope that are, in either tree, rescued files or directories of nothing else.
pub(crate) fn named_rescues(
    trees: &impl Trees,
    roots: [ObjectId; 2],
    scope: &Scope,
) -> Result<Vec<RelPath>> {
    let mut named = Vec::new();
    for path in &scope.0 {
        for root in roots {
            if trees.entry_at(root, path)?.is_some_and(|entry| entry.rescued) {
                named.push(path.clone());
            }
        }
    }
    Ok(named)
}
