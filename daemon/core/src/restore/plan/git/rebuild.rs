//! Decides which git directories a restore makes again.

use crate::commits::recover::Rebuild;
use crate::error::Result;
use crate::git::GitDirs;
use crate::model::{Record, RelPath, Scope, SnapshotRefs};
use crate::restore::work_tree::WorkTree;
use crate::store::Filter;

/// A rebuild for each git repo in `scope` whose git directory is gone. Some may not be complete.
pub fn plan_rebuilds(
    work_tree: WorkTree<'_>,
    target: &Record,
    scope: &Scope,
) -> Result<Vec<Rebuild>> {
    let WorkTree { guard, path: root, .. } = work_tree;
    let is_gone =
        |dir: &RelPath| GitDirs::find(&dir.on_disk(root)).is_none_or(|git| !git.own.is_dir());
    let refs_of = |record: &Record| -> Result<SnapshotRefs> {
        Ok(record.snapshot.refs.map(|id| guard.json(id)).transpose()?.unwrap_or_default())
    };
    let mut sources: Vec<_> =
        refs_of(target)?.0.into_iter().map(|(dir, id)| (dir, target.clone(), id)).collect();
    // The target may have been saved after `.git` was lost.
    let top = RelPath::root();
    let earlier =
        Filter { with_refs: true, before: Some(target.order), ..Filter::repo(&target.repo) };
    if target.snapshot.refs.is_none()
        && is_gone(&top)
        && let Some(earlier) = guard.newest(earlier)?
        && earlier.order.source() == target.order.source()
        && let Some(id) = refs_of(&earlier)?.of(&top)
    {
        sources.push((top, earlier, id));
    }
    let mut rebuilds = Vec::new();
    for (dir, record, id) in sources.iter().filter(|(dir, ..)| scope.covers(dir) && is_gone(dir)) {
        let rebuild = Rebuild::plan(guard, root, dir, record, *id)?;
        // Such a submodule needs only its `.git` file, which the restore writes and can undo.
        if dir.is_root() || !rebuild.git_dir_exists() {
            rebuilds.push(rebuild);
        }
    }
    Ok(rebuilds)
}
