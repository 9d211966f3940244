//! Fits a plan to a file system that takes several spellings for one name, because it ignores
//! letter case or Unicode form. The disk is asked name by name: one tree can span both kinds.

use std::collections::HashMap;

use ckpt_api::Reason;

use super::{DiskResolver, bare_dir};
use crate::error::{IoContext, Result};
use crate::model::{Change, Entry, ObjectId, RelPath, folded};
use crate::restore::plan::desired::{Desired, DesiredState};
use crate::tree::Trees;

/// Where a wanted path goes.
#[derive(Clone)]
struct Location {
    /// Its spelling after the restore.
    planned: RelPath,
    /// The spelling of what is there now, if that stays.
    existing: Option<RelPath>,
}

struct Matching<'w> {
    desired: &'w DesiredState,
    target: ObjectId,
    dirs: HashMap<RelPath, Location>,
}

impl<T: Trees> DiskResolver<'_, T> {
    /// Deals with each wanted path that the disk has under another spelling:
    ///
    /// - A file is deleted first, so that the checkpoint's spelling returns.
    /// - A directory is renamed if the restore covers all of it, and else keeps its spelling.
    /// - If the checkpoint holds both spellings, the one on disk stays. `apply` reports the other.
    pub(super) fn match_spellings(
        &mut self,
        desired: &mut DesiredState,
        target: ObjectId,
    ) -> Result<()> {
        let mut matching = Matching { desired, target, dirs: HashMap::new() };
        let mut moved = Vec::new();
        let mut occupied = Vec::new();
        for (path, &want) in &desired.paths {
            let Some(entry) = want.entry() else { continue };
            let location = self.locate(&mut matching, path, entry.is_dir(), want)?;
            let is_respelled = location.existing.is_some_and(|found| found != location.planned);
            if is_respelled && !entry.is_dir() {
                let reason = if entry.rescued { Reason::Rescued } else { Reason::Ignored };
                occupied.push((path.clone(), reason));
            } else if location.planned != *path {
                moved.push((path.clone(), location.planned, want));
            }
        }
        for (path, reason) in occupied {
            desired.paths.remove(&path);
            desired.left_alone.insert(path, reason);
        }
        for (path, planned, want) in moved {
            desired.paths.remove(&path);
            desired.paths.insert(planned, want);
        }
        Ok(())
    }

    /// `want` is what is desired for `path`, or for something under it.
    fn locate(
        &mut self,
        matching: &mut Matching<'_>,
        path: &RelPath,
        is_dir: bool,
        want: Desired,
    ) -> Result<Location> {
        if path.is_root() {
            let existing = self.dir_cache.is_some().then(RelPath::root);
            return Ok(Location { planned: RelPath::root(), existing });
        }
        if let Some(known) = matching.dirs.get(path) {
            return Ok(known.clone());
        }
        let parent = self.locate(matching, &path.parent(), true, want)?;
        let mut location = Location { planned: parent.planned.join(path.name()), existing: None };
        if let Some(dir) = &parent.existing
            && let Some(found) = self.find_in(dir, path.name())?
        {
            let existing_dir =
                if is_dir { self.current(&found)?.filter(Entry::is_dir) } else { None };
            let is_in_renamed_dir = *dir != parent.planned;
            let is_deleted = matching.desired.paths.get(&found) == Some(&Desired::Absent);
            let is_desired = matching.desired.paths.contains_key(path);
            let can_rename = folded(found.as_bytes()) == folded(location.planned.as_bytes());

            if found == location.planned {
                location.existing = existing_dir.map(|_| found);
            } else if !is_dir && !is_deleted && matches!(want, Desired::IfMissing(_)) {
                // It is not missing, so `match_spellings` leaves it alone.
                location.existing = Some(found);
            } else if self.must_stay(matching, path, &found)? {
                // `apply` finds the name taken, and reports that.
            } else if let Some(before) = existing_dir
                && can_rename
                && (is_in_renamed_dir || (is_deleted && is_desired))
            {
                let wanted = self.trees.entry_at(matching.target, path)?.filter(Entry::is_dir);
                let after = wanted.unwrap_or(bare_dir(before.mode));
                self.plan_rename(&found, before, &location.planned, after);
                location.existing = Some(found);
            } else if existing_dir.is_some() && !is_in_renamed_dir {
                location = Location { planned: found.clone(), existing: Some(found) };
            } else if is_deleted || matches!(want, Desired::Exactly(_)) {
                self.plan_change(&found, None)?;
            }
        }
        if is_dir {
            matching.dirs.insert(path.clone(), location.clone());
        }
        Ok(location)
    }

    /// The path of what the disk takes `name` for, in the existing directory `dir`.
    fn find_in(&mut self, dir: &RelPath, name: &[u8]) -> Result<Option<RelPath>> {
        let exact = dir.join(name);
        if self.trees.entry_at(self.now, &exact)?.is_some() || self.exists(&exact)? {
            return Ok(Some(exact));
        }
        let names = self.list(dir)?;
        let listed = self.open(dir)?.listed_as(name, &names).cannot("check", exact.to_string())?;
        Ok(listed.map(|listed| dir.join(listed)))
    }

    /// Whether `found`, which the disk takes `path` for, is also a path of the target, or one to leave alone.
    fn must_stay(&self, matching: &Matching<'_>, path: &RelPath, found: &RelPath) -> Result<bool> {
        if found.name() == path.name() {
            return Ok(false);
        }
        let sibling = path.parent().join(found.name());
        Ok(self.trees.entry_at(matching.target, &sibling)?.is_some()
            || matching.desired.left_alone.contains_key(found)
            || self.omitted.iter().any(|(omitted, _)| omitted == found))
    }

    /// `apply` carries out this pair of changes as a rename, so `old` need not be emptied.
    fn plan_rename(&mut self, old: &RelPath, before: Entry, new: &RelPath, after: Entry) {
        let deletion = Change { path: old.clone(), before: Some(before), after: None };
        let creation = Change { path: new.clone(), before: None, after: Some(after) };
        self.changes.insert(old.clone(), deletion);
        self.changes.insert(new.clone(), creation);
        self.renames.push((old.clone(), new.clone()));
    }
}
