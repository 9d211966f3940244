//! Takes out of a plan what a mount makes impossible, so that the rest can go ahead.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ckpt_api::Reason;

use super::DiskResolver;
use crate::error::{IoContext, Result};
use crate::fs::is_read_only;
use crate::model::{Change, EntryKind, RelPath};
use crate::tree::Trees;

impl<T: Trees> DiskResolver<'_, T> {
    /// `not_emptied` are the directories that would be deleted if they held no other files.
    pub(super) fn spare_mounts(
        &mut self,
        not_emptied: Vec<RelPath>,
        left_alone: &mut BTreeMap<RelPath, Reason>,
    ) -> Result<()> {
        if self.dir_cache.is_none() {
            return Ok(());
        }
        let mut read_only_dirs = HashMap::new();
        let mut blocked = Vec::new();
        for dir in not_emptied {
            let parent = self.open(&dir.parent())?;
            if parent.is_mount_point(dir.name()).cannot("inspect", dir.to_string())? {
                blocked.push(dir);
            }
        }
        for change in self.changes.values().cloned().collect::<Vec<_>>() {
            if self.is_blocked(&change, &mut read_only_dirs)? {
                blocked.push(change.path);
            }
        }
        for path in drop_blocked(&mut self.changes, &blocked, &self.renames) {
            left_alone.insert(path, Reason::Mounted);
        }
        Ok(())
    }

    fn is_blocked(
        &mut self,
        change: &Change,
        read_only: &mut HashMap<RelPath, bool>,
    ) -> Result<bool> {
        let dir = change.path.parent();
        let shown = || change.path.to_string();
        // A path in a new directory is blocked only if that directory is.
        if !dir.is_root() && !self.current(&dir)?.is_some_and(|entry| entry.is_dir()) {
            return Ok(false);
        }
        let handle = self.open(&dir)?;
        if let Some(before) = change.before
            && handle.is_mount_point(change.path.name()).cannot("inspect", shown())?
        {
            let keeps_kind = change.after.is_some_and(|after| after.kind == before.kind);
            if !keeps_kind || before.kind == EntryKind::Symlink {
                return Ok(true);
            }
            return match handle.open_file(change.path.name()).cannot("open", shown())? {
                Some(mounted) => is_read_only(&mounted).cannot("inspect", shown()),
                None => Ok(false),
            };
        }
        if let Some(&known) = read_only.get(&dir) {
            return Ok(known);
        }
        let found = is_read_only(&handle.0).cannot("inspect", dir.to_string())?;
        read_only.insert(dir, found);
        Ok(found)
    }
}

/// Drops the blocked changes and those that depend on them. Returns the paths to report as left alone.
fn drop_blocked(
    changes: &mut BTreeMap<RelPath, Change>,
    blocked: &[RelPath],
    renames: &[(RelPath, RelPath)],
) -> Vec<RelPath> {
    // Nothing at or under these paths is touched.
    let mut spared = BTreeSet::new();
    let mut listed = BTreeSet::new();
    for path in blocked {
        listed.insert(path.clone());
        if changes.get(path).is_some_and(only_changes_mode_of_dir) {
            // A writable mount may lie further down.
            changes.remove(path);
            continue;
        }
        spared.insert(path.clone());
        for dir in path.ancestors() {
            let Some(change) = changes.get(&dir) else { continue };
            if change.after.is_none() {
                changes.remove(&dir);
            } else if change.file_after().is_some() {
                listed.insert(dir.clone());
                spared.insert(dir);
            }
        }
        for (old, new) in renames {
            if path.is_within(old) || path.is_within(new) {
                listed.insert(old.clone());
                spared.extend([old.clone(), new.clone()]);
            }
        }
    }
    let is_under_spared = |path: &RelPath| path.ancestors().any(|dir| spared.contains(&dir));
    if !spared.is_empty() {
        changes.retain(|path, _| !spared.contains(path) && !is_under_spared(path));
    }
    listed.into_iter().filter(|path| !is_under_spared(path)).collect()
}

fn only_changes_mode_of_dir(change: &Change) -> bool {
    change.before.is_some_and(|before| before.is_dir())
        && change.after.is_some_and(|after| after.is_dir())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Scope;
    use crate::tree::diff;
    use crate::tree::testing::Memory;

    /// The changes that remain, and the paths that are listed.
    fn outcome(now: &[(&str, &str)], target: &[(&str, &str)], blocked: &str) -> [String; 2] {
        let trees = Memory::default();
        let (now, target) = (trees.build(now), trees.build(target));
        let changes = diff(&trees, Some(now), Some(target), &Scope::default()).unwrap();
        let mut changes = changes.into_iter().map(|change| (change.path.clone(), change)).collect();
        let listed = drop_blocked(&mut changes, &[RelPath::new(blocked)], &[]);
        [format!("{:?}", changes.keys()), format!("{listed:?}")]
    }

    #[test]
    fn a_mount_keeps_its_contents_and_the_directories_above_it() {
        let now = [("d/mount/x", ""), ("d/other", "")];
        assert_eq!(outcome(&now, &[], "d/mount"), ["[d/other]", "[d/mount]"]);
    }

    #[test]
    fn a_directory_that_a_file_cannot_replace_is_not_emptied() {
        let now = [("d/mount", ""), ("d/other", ""), ("e", "")];
        assert_eq!(outcome(&now, &[("d", "")], "d/mount"), ["[e]", "[d]"]);
    }

    #[test]
    fn nothing_is_created_under_a_mounted_file() {
        assert_eq!(outcome(&[("mount", "")], &[("mount/x", "")], "mount"), ["[]", "[mount]"]);
    }
}
