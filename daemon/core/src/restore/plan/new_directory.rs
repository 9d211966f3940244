//! Plans for a directory that has no files yet.

use std::collections::BTreeSet;

use ckpt_api::Reason;

use super::databases::Databases;
use super::in_use::unstable_copies;
use super::restore_plan::{RestorePlan, in_checkpoint};
use crate::error::Result;
use crate::model::{Change, Record, RelPath, Scope};
use crate::store::GcGuard;
use crate::tree::{Trees, diff, require_paths};

/// Plans a copy of the named paths, with the other files of each database among them. A file whose
/// stored copy may be inconsistent is left out unless it is named.
pub fn into_directory(guard: &GcGuard<'_>, target: &Record, named: &Scope) -> Result<RestorePlan> {
    let tree = target.snapshot.tree;
    require_paths(guard, named, &[tree])?;
    let databases = Databases { trees: guard, guard, root: None, now: tree, source: tree };
    let with_database_files = |paths: &Scope| -> Result<Vec<RelPath>> {
        let mut held = Vec::new();
        for path in databases.widen(paths)?.0 {
            if path.is_root() || guard.entry_at(tree, &path)?.is_some() {
                held.push(path);
            }
        }
        Ok(held)
    };
    let scope = Scope(with_database_files(named)?);
    let unstable = Scope(unstable_copies(guard, target)?.into_iter().collect());
    let mut left_out = BTreeSet::from_iter(with_database_files(&unstable)?);
    left_out.retain(|path| scope.covers(path) && !scope.0.contains(path));

    let mut plan = export(guard, target, &scope, |change| !left_out.contains(&change.path))?;
    plan.left_alone.extend(left_out.into_iter().map(|path| (path, Reason::Unstable)));
    Ok(plan)
}

/// Plans a copy of exactly those paths in `scope` that `is_wanted` accepts.
pub fn export(
    guard: &GcGuard<'_>,
    target: &Record,
    scope: &Scope,
    is_wanted: impl Fn(&Change) -> bool,
) -> Result<RestorePlan> {
    let tree = target.snapshot.tree;
    require_paths(guard, scope, &[tree])?;
    let mut changes = diff(guard, None, Some(tree), scope).map_err(in_checkpoint(target))?;
    changes.retain(is_wanted);
    Ok(RestorePlan { changes, ..RestorePlan::new(target) })
}
