//! Takes out of a plan what a mount makes impossible, so that the rest can go ahead.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ckpt_api::Reason;

use super::Ground;
use crate::error::{IoContext, Result};
use crate::fs::is_read_only;
use crate::model::diff::Change;
use crate::model::{EntryKind, RelPath, Trees};

impl<T: Trees> Ground<'_, T> {
    /// `unemptied` are the directories that would go if they held no other files.
    pub(super) fn spare_mounts(
        &mut self,
        unemptied: Vec<RelPath>,
        left_alone: &mut BTreeMap<RelPath, Reason>,
    ) -> Result<()> {
        if self.folders.is_none() {
            return Ok(());
        }
        let mut read_only_dirs = HashMap::new();
        let mut blocked = Vec::new();
        for dir in unemptied {
            let parent = self.open(&dir.parent())?;
            if parent.is_mount_point(dir.name()).cannot("inspect", dir.to_string())? {
                blocked.push(dir);
            }
        }
        for step in self.steps.values().cloned().collect::<Vec<_>>() {
            if self.is_blocked(&step, &mut read_only_dirs)? {
                blocked.push(step.path);
            }
        }
        for path in drop_blocked(&mut self.steps, &blocked, &self.renames) {
            left_alone.insert(path, Reason::Mounted);
        }
        Ok(())
    }

    fn is_blocked(
        &mut self,
        step: &Change,
        read_only: &mut HashMap<RelPath, bool>,
    ) -> Result<bool> {
        let dir = step.path.parent();
        let shown = || step.path.to_string();
        // What goes into a new directory shares the fate of that directory.
        if !dir.is_root() && !self.look(&dir)?.is_some_and(|entry| entry.is_dir()) {
            return Ok(false);
        }
        let folder = self.open(&dir)?;
        if let Some(before) = step.before
            && folder.is_mount_point(step.path.name()).cannot("inspect", shown())?
        {
            let keeps_kind = step.after.is_some_and(|after| after.kind == before.kind);
            if !keeps_kind || before.kind == EntryKind::Symlink {
                return Ok(true);
            }
            return match folder.open_file(step.path.name()).cannot("open", shown())? {
                Some(mounted) => is_read_only(&mounted).cannot("inspect", shown()),
                None => Ok(false),
            };
        }
        if let Some(&known) = read_only.get(&dir) {
            return Ok(known);
        }
        let found = is_read_only(&folder.0).cannot("inspect", dir.to_string())?;
        read_only.insert(dir, found);
        Ok(found)
    }
}

/// Drops the blocked steps and those that depend on them. Returns the paths to list.
fn drop_blocked(
    steps: &mut BTreeMap<RelPath, Change>,
    blocked: &[RelPath],
    renames: &[(RelPath, RelPath)],
) -> Vec<RelPath> {
    // Nothing at or under these paths is touched.
    let mut spared = BTreeSet::new();
    let mut listed = BTreeSet::new();
    for path in blocked {
        listed.insert(path.clone());
        if steps.get(path).is_some_and(only_changes_mode_of_dir) {
            // A writable mount may lie further down.
            steps.remove(path);
            continue;
        }
        spared.insert(path.clone());
        for dir in path.ancestors() {
            let Some(step) = steps.get(&dir) else { continue };
            if step.after.is_none() {
                steps.remove(&dir);
            } else if step.file_after().is_some() {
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
        steps.retain(|path, _| !spared.contains(path) && !is_under_spared(path));
    }
    listed.into_iter().filter(|path| !is_under_spared(path)).collect()
}

fn only_changes_mode_of_dir(step: &Change) -> bool {
    step.before.is_some_and(|before| before.is_dir())
        && step.after.is_some_and(|after| after.is_dir())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Scope;
    use crate::model::diff::diff;
    use crate::model::testing::Memory;

    /// The steps that remain, and the paths that are listed.
    fn outcome(now: &[(&str, &str)], target: &[(&str, &str)], blocked: &str) -> [String; 2] {
        let trees = Memory::default();
        let (now, target) = (trees.build(now), trees.build(target));
        let changes = diff(&trees, Some(now), Some(target), &Scope::default()).unwrap();
        let mut steps = changes.into_iter().map(|step| (step.path.clone(), step)).collect();
        let listed = drop_blocked(&mut steps, &[RelPath::new(blocked)], &[]);
        [format!("{:?}", steps.keys()), format!("{listed:?}")]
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
