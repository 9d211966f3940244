//! Takes steps of the history back by a three-way merge, so that later edits stay.
//!
//! As in `git revert`, `base` is a path just after the step, `theirs` is the path before the step,
//! and `ours` is the path now.

mod databases;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::desired::{Desired, DesiredState, Side, desired_state};
use crate::error::Result;
use crate::history::lines::{self, MAX_TEXT, OnConflict};
use crate::history::renames::pair_similar;
use crate::model::{
    Change, Context, Entry, EntryKind, ObjectId, Record, RelPath, Scope, counts_as_skipped,
    same_on_disk, show, sqlite,
};
use crate::store::GcGuard;
use crate::tree::{Trees, diff};

/// The edits between two checkpoints.
pub struct RevertStep {
    before: (ObjectId, Context),
    after: (ObjectId, Context),
    /// The part of them to take back.
    scope: Scope,
    /// It has been taken back before. Where it now conflicts, that is with what was taken back
    /// beside it, so the path stays as it is and no conflict is reported.
    pub was_taken_back: bool,
}

impl RevertStep {
    pub fn between(
        guard: &GcGuard<'_>,
        before: &Record,
        after: &Record,
        scope: Scope,
    ) -> Result<Self> {
        let before = (before.snapshot.tree, guard.json(before.snapshot.context)?);
        let after = (after.snapshot.tree, guard.json(after.snapshot.context)?);
        Ok(Self { before, after, scope, was_taken_back: false })
    }

    pub(super) fn before(&self) -> Side<'_> {
        let (tree, context) = &self.before;
        Side { tree: *tree, context }
    }

    fn after(&self) -> Side<'_> {
        let (tree, context) = &self.after;
        Side { tree: *tree, context }
    }
}

struct Rename {
    old: RelPath,
    new: RelPath,
}

#[derive(Default)]
pub struct Reverted {
    pub desired: DesiredState,
    pub conflicts: BTreeMap<RelPath, &'static str>,
    /// Files that were renamed after the step, each with its new path.
    pub followed_renames: Vec<(RelPath, RelPath)>,
    /// The SQLite databases that are taken back, each with its log and journal.
    pub databases: BTreeSet<RelPath>,
    /// The merged contents that `desired` refers to.
    pub texts: HashMap<ObjectId, Vec<u8>>,
}

struct Reverting<'a, T> {
    trees: &'a T,
    guard: &'a GcGuard<'a>,
    now: Side<'a>,
    /// The paths that differ from `now` by the steps taken back so far.
    changed: BTreeMap<RelPath, Option<Entry>>,
    on_conflict: OnConflict,
    /// Set while a step is taken back that [has been before](RevertStep::was_taken_back).
    ignores_conflicts: bool,
    outcome: Reverted,
}

/// Takes the steps newest first. A path in conflict is merged as `on_conflict` says if it is text,
/// and otherwise stays.
pub fn revert(
    trees: &impl Trees,
    guard: &GcGuard<'_>,
    now: Side<'_>,
    steps: &[RevertStep],
    on_conflict: OnConflict,
) -> Result<Reverted> {
    let (changed, outcome) = Default::default();
    let mut state =
        Reverting { trees, guard, now, changed, on_conflict, ignores_conflicts: false, outcome };
    steps.iter().try_for_each(|step| state.take_back(step))?;
    for (path, entry) in state.changed.clone() {
        let is_log =
            sqlite::database_of(&path).is_some_and(|of| state.outcome.databases.contains(&of));
        let want = match entry {
            // One step made this directory, but an older step has files to put back in it.
            None if state.holds_anything(&path)? => continue,
            None => Desired::Absent,
            Some(entry) if is_log => Desired::Exactly(entry),
            // Where the capture has nothing, the disk may have a file that is ignored now.
            Some(entry) if !entry.is_dir() && is_free(trees, now.tree, &path)? => {
                Desired::IfMissing(entry)
            }
            Some(entry) => Desired::Exactly(entry),
        };
        state.outcome.desired.paths.insert(path, want);
    }
    // Nothing goes under a path that is in conflict: it would replace what is there.
    let Reverted { desired, conflicts, .. } = &mut state.outcome;
    desired.paths.retain(|path, _| path.ancestors().all(|dir| !conflicts.contains_key(&dir)));
    Ok(state.outcome)
}

/// Whether the tree has nothing at `path`, and no file in the place of a directory above it.
fn is_free(trees: &impl Trees, tree: ObjectId, path: &RelPath) -> Result<bool> {
    for at in std::iter::once(path.clone()).chain(path.ancestors()) {
        if let Some(entry) = trees.entry_at(tree, &at)? {
            return Ok(at != *path && entry.is_dir());
        }
    }
    Ok(true)
}

impl<T: Trees> Reverting<'_, T> {
    fn current(&self, path: &RelPath) -> Result<Option<Entry>> {
        match self.changed.get(path) {
            Some(entry) => Ok(*entry),
            None => self.trees.entry_at(self.now.tree, path),
        }
    }

    fn take_back(&mut self, step: &RevertStep) -> Result<()> {
        self.ignores_conflicts = step.was_taken_back;
        let (before, after) = (step.before(), step.after());
        // What a restore from one side to the other would leave alone, a revert leaves alone too.
        let read = |id| self.guard.bytes(id);
        let mut desired = desired_state(self.trees, &read, after, before, &step.scope)?;
        desired.left_alone.retain(|_, reason| !counts_as_skipped(*reason));
        self.outcome.desired.left_alone.extend(desired.left_alone);
        let mut wanted: BTreeMap<RelPath, Option<Entry>> =
            desired.paths.into_iter().map(|(path, want)| (path, want.entry())).collect();

        self.take_back_databases(&mut wanted, before.tree, after.tree)?;

        let changes = diff(self.trees, Some(before.tree), Some(after.tree), &Scope::default())?;
        let mut renamed = Vec::new();
        for Rename { old, new } in self.renames(&changes, after.context)? {
            // A file that the step renamed takes its later edits back to its old name.
            if let (Some(None), Some(&Some(theirs))) = (wanted.get(&new), wanted.get(&old))
                && let (Some(ours), None) =
                    (self.current(&new)?.filter(|ours| !ours.is_dir()), self.current(&old)?)
                && self.has_room(&old, &wanted)?
                && !self.holds_anything(&old)?
                && let Some(base) = self.trees.entry_at(after.tree, &new)?
                && let Some(merged) = self.merge(&old, base, ours, theirs)?
            {
                wanted.retain(|path, _| *path != old && *path != new);
                renamed.push(old.clone());
                self.changed.extend([(new, None), (old, Some(merged))]);
            }
        }
        let mut later_renames = None;
        // Innermost first, so that a directory is empty when its turn comes.
        for (path, &theirs) in wanted.iter().rev() {
            let base = self.trees.entry_at(after.tree, path)?;
            let mut path = path.clone();
            let is_file = |entry: Entry| !entry.is_dir();
            if self.current(&path)?.is_none()
                && base.is_some_and(is_file)
                && theirs.is_none_or(is_file)
            {
                if later_renames.is_none() {
                    later_renames = Some(self.renames_since(after.tree)?);
                }
                let mut found = later_renames.iter().flatten().filter(|rename| rename.old == path);
                match (found.next(), found.next()) {
                    (None, _) => {}
                    (Some(Rename { new, .. }), None) => {
                        self.outcome.followed_renames.push((path, new.clone()));
                        path = new.clone();
                        renamed.push(path.clone());
                    }
                    (Some(_), Some(_)) => {
                        self.conflict(
                            &path,
                            "it has been renamed since, and two files could be it",
                        );
                        continue;
                    }
                }
            }
            self.take_back_path(&path, base, theirs, &wanted)?;
        }
        wanted.keys().chain(&renamed).try_for_each(|path| self.drop_if_under_a_file(path))
    }

    /// A path is put back before the directory above it, and a file may then keep that place.
    fn drop_if_under_a_file(&mut self, path: &RelPath) -> Result<()> {
        if !matches!(self.changed.get(path), Some(Some(_))) {
            return Ok(());
        }
        for dir in path.ancestors() {
            if self.current(&dir)?.is_some_and(|entry| !entry.is_dir()) {
                self.changed.insert(path.clone(), None);
                if !self.outcome.conflicts.contains_key(&dir) {
                    self.conflict(path, "a file is in the place of its directory now");
                }
            }
        }
        Ok(())
    }

    fn conflict(&mut self, path: &RelPath, why: &'static str) {
        if !self.ignores_conflicts {
            self.outcome.conflicts.insert(path.clone(), why);
        }
    }

    /// The renames from `old` up to now, and also each file's second best match, which may be a copy.
    fn renames_since(&self, old: ObjectId) -> Result<Vec<Rename>> {
        let mut changes = diff(self.trees, Some(old), Some(self.now.tree), &Scope::default())?;
        let mut renames = self.renames(&changes, self.now.context)?;
        let taken: HashSet<&RelPath> = renames.iter().map(|rename| &rename.new).collect();
        changes.retain(|change| !taken.contains(&change.path));
        renames.extend(self.renames(&changes, self.now.context)?);
        Ok(renames)
    }

    fn renames(&self, changes: &[Change], newer: &Context) -> Result<Vec<Rename>> {
        let mut shown = show(changes, newer);
        pair_similar(&|id| self.guard.bytes(id), &mut shown)?;
        let renames = shown.into_iter();
        Ok(renames
            .filter_map(|one| Some(Rename { old: one.from?, new: one.change.path }))
            .collect())
    }

    fn take_back_path(
        &mut self,
        path: &RelPath,
        base: Option<Entry>,
        theirs: Option<Entry>,
        wanted: &BTreeMap<RelPath, Option<Entry>>,
    ) -> Result<()> {
        let ours = self.current(path)?;
        let is_untouched = same_on_disk(ours.as_ref(), base.as_ref());
        let is_dir = |entry: Option<Entry>| entry.is_some_and(|entry| entry.is_dir());
        let why = match (base, ours, theirs) {
            _ if same_on_disk(ours.as_ref(), theirs.as_ref()) => return Ok(()),
            // A directory that holds later work stays, and one that has been created again is kept.
            (_, _, None) if is_dir(base) && is_dir(ours) && self.holds_anything(path)? => {
                return Ok(());
            }
            _ if is_dir(ours) && is_dir(theirs) && !is_untouched => return Ok(()),
            (_, None, _) if is_dir(base) && is_dir(theirs) => return Ok(()),
            _ if !is_dir(theirs) && self.holds_anything(path)? => "a directory is in its place now",
            (_, None, Some(_)) if !self.has_room(path, wanted)? => {
                "a file is in the place of its directory now"
            }
            _ if is_untouched => {
                self.changed.insert(path.clone(), theirs);
                return Ok(());
            }
            (Some(base), Some(ours), Some(theirs)) => {
                let merged = self.merge(path, base, ours, theirs)?;
                self.changed.extend(merged.map(|merged| (path.clone(), Some(merged))));
                return Ok(());
            }
            (_, None, _) => "it has been deleted since",
            (None, ..) => "it has been made again since",
            (_, _, None) => "this step made it, and it has been changed since",
        };
        self.conflict(path, why);
        Ok(())
    }

    /// Whether anything is under a path. That includes what newer steps have put back there, even
    /// if the directory itself is gone and has yet to be made.
    fn holds_anything(&self, dir: &RelPath) -> Result<bool> {
        let after_dir = self.changed.range(dir.clone()..);
        let mut below =
            after_dir.take_while(|(path, _)| path.as_bytes().starts_with(dir.as_bytes()));
        if below.any(|(path, entry)| entry.is_some() && path != dir && path.is_within(dir)) {
            return Ok(true);
        }
        let Some(entry) = self.trees.entry_at(self.now.tree, dir)?.filter(Entry::is_dir) else {
            return Ok(false);
        };
        let tree = self.trees.tree(entry.id)?;
        Ok(tree.0.iter().any(|(name, _)| !self.changed.contains_key(&dir.join(name))))
    }

    /// Whether nothing but directories is above a path, or will be once this step is taken back.
    fn has_room(&self, path: &RelPath, wanted: &BTreeMap<RelPath, Option<Entry>>) -> Result<bool> {
        for dir in path.ancestors() {
            if self.current(&dir)?.is_some_and(|entry| !entry.is_dir())
                && !wanted.contains_key(&dir)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// None if the three cannot be merged, not even with markers.
    fn merge(
        &mut self,
        path: &RelPath,
        base: Entry,
        ours: Entry,
        theirs: Entry,
    ) -> Result<Option<Entry>> {
        let all = [base, ours, theirs];
        let mode = if ours.mode == base.mode { theirs.mode } else { ours.mode };
        if all.iter().any(|entry| entry.kind != ours.kind) {
            self.conflict(path, "it is another kind of file now");
            return Ok(None);
        } else if ours.id == base.id {
            return Ok(Some(Entry { mode, ..theirs }));
        } else if theirs.id == base.id || theirs.id == ours.id {
            return Ok(Some(Entry { mode, ..ours }));
        }
        let text = |entry: &Entry| match self.outcome.texts.get(&entry.id) {
            Some(merged_earlier) => Ok(merged_earlier.clone()),
            None => self.guard.bytes(entry.id),
        };
        let may_be_text =
            all.iter().all(|entry| entry.kind == EntryKind::File && entry.size <= MAX_TEXT);
        let texts: Vec<Vec<u8>> =
            all.iter().filter(|_| may_be_text).map(text).collect::<Result<_>>()?;
        let is_text =
            |text: &Vec<u8>| !lines::is_binary(text) && lines::are_comparable(&texts[0], text);
        let ([base, mine, other], true) = (&texts[..], texts.iter().all(is_text)) else {
            self.conflict(path, "it has been changed since, and is no text that can be merged");
            return Ok(None);
        };
        let merged = lines::merge(base, mine, other, self.on_conflict)?;
        if !merged.is_clean && self.ignores_conflicts {
            return Ok(None);
        } else if !merged.is_clean {
            self.conflict(path, "the same lines have been changed since");
        }
        let (id, size) = (ObjectId::of(&merged.text), merged.text.len() as u64);
        self.outcome.texts.insert(id, merged.text);
        Ok(Some(Entry { mode, id, size, ..ours }))
    }
}
