//! Finds the files that checkpoints hold and that are gone now.

use std::collections::HashSet;

use super::compare::changed_files;
use crate::error::Result;
use crate::model::{Entry, Record, RelPath, RepoId, Scope};
use crate::store::GcGuard;
use crate::tree::diff;

#[non_exhaustive]
pub struct Deletion {
    pub path: RelPath,
    pub entry: Entry,
    /// The last checkpoint that holds the file, and the one after it.
    pub last: Record,
    pub deleted_in: Record,
}

/// Calls `found` for each file whose last change was its deletion, newest first, until that returns
/// false. A file that was renamed does not count, nor one that stayed behind on another branch or machine.
pub fn find_deleted(
    guard: &GcGuard<'_>,
    repo: &RepoId,
    scope: &Scope,
    mut found: impl FnMut(Deletion) -> bool,
) -> Result<()> {
    let mut seen = HashSet::new();
    let mut timeline = guard.timeline(repo, None);
    let Some(mut newer) = timeline.next().transpose()? else { return Ok(()) };
    for older in timeline {
        let older = older?;
        let mut changes = diff(guard, Some(older.snapshot.tree), Some(newer.snapshot.tree), scope)?;
        changes.retain(|change| change.touches_file() && seen.insert(change.path.clone()));
        changes.retain(|change| change.file_after().is_none() && scope.covers(&change.path));
        let is_switch = older.branch().is_some() && older.branch() != newer.branch();
        if !changes.is_empty() && !is_switch && older.order.source() == newer.order.source() {
            let renamed = old_names(guard, &older, &newer)?;
            for change in changes.into_iter().filter(|change| !renamed.contains(&change.path)) {
                let Some(entry) = change.before else { continue };
                let (last, deleted_in) = (older.clone(), newer.clone());
                if !found(Deletion { path: change.path, entry, last, deleted_in }) {
                    return Ok(());
                }
            }
        }
        newer = older;
    }
    Ok(())
}

/// The earlier paths of the files that were renamed between two checkpoints.
fn old_names(guard: &GcGuard<'_>, older: &Record, newer: &Record) -> Result<HashSet<RelPath>> {
    let context = guard.json(newer.snapshot.context)?;
    let (old, new) = (older.snapshot.tree, newer.snapshot.tree);
    let files = changed_files(guard, guard, Some(old), new, &context, &Scope::default())?;
    Ok(files.into_iter().filter_map(|file| file.shown.from).collect())
}
