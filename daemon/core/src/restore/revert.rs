//! Takes steps back by a three-way merge, so that later edits stay.

mod databases;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use ckpt_api::Reason;

use super::plan::{Side, Want, Wishes, plan};
use crate::error::Result;
use crate::history::Read;
use crate::history::lines::{self, MAX_TEXT};
use crate::history::renames::pair_similar;
use crate::model::diff::{Change, diff, show};
use crate::model::{
    Context, Entry, EntryKind, ObjectId, RelPath, Scope, Trees, same_on_disk, sqlite,
};

/// One change of the tree.
pub struct Step {
    pub before: (ObjectId, Context),
    pub after: (ObjectId, Context),
    /// The part of it to take back.
    pub scope: Scope,
}

#[derive(Default)]
pub struct Reverted {
    pub wishes: Wishes,
    pub conflicts: BTreeMap<RelPath, &'static str>,
    /// Files that were renamed after the step, each with its new path.
    pub followed: Vec<(RelPath, RelPath)>,
    /// The SQLite databases that are taken back, each with its log and journal.
    pub databases: BTreeSet<RelPath>,
    /// The merged contents that the wishes refer to.
    pub texts: HashMap<ObjectId, Vec<u8>>,
}

struct Reverting<'a, T> {
    trees: &'a T,
    read: &'a Read<'a>,
    is_database: &'a dyn Fn(&Entry) -> bool,
    now: Side<'a>,
    /// The paths that differ from `now` by the steps taken back so far.
    changed: BTreeMap<RelPath, Option<Entry>>,
    outcome: Reverted,
}

/// Takes the steps newest first. A path in conflict gets markers if it is text, and else stays.
pub fn revert(
    trees: &impl Trees,
    read: &Read<'_>,
    is_database: &dyn Fn(&Entry) -> bool,
    now: Side<'_>,
    steps: &[Step],
) -> Result<Reverted> {
    let mut state = Reverting {
        trees,
        read,
        is_database,
        now,
        changed: BTreeMap::new(),
        outcome: Reverted::default(),
    };
    steps.iter().try_for_each(|step| state.take_back(step))?;
    for (path, entry) in state.changed.clone() {
        // Where the capture has nothing, the disk may have a file that is ignored now.
        let found = std::iter::once(path.clone())
            .chain(path.ancestors())
            .find_map(|at| trees.entry_at(now.tree, &at).transpose().map(|found| (at, found)));
        let is_free = match found {
            Some((at, found)) => at != path && found?.is_dir(),
            None => true,
        };
        let is_log =
            sqlite::database_of(&path).is_some_and(|of| state.outcome.databases.contains(&of));
        let want = match entry {
            // One step made this directory, but an older step has files to put back in it.
            None if state.holds_anything(&path)? => continue,
            None => Want::Gone,
            Some(entry) if is_log => Want::Exactly(entry),
            Some(entry) if is_free && !entry.is_dir() => Want::IfMissing(entry),
            Some(entry) => Want::Exactly(entry),
        };
        state.outcome.wishes.paths.insert(path, want);
    }
    // Nothing goes under a path that is in conflict: it would replace what is there.
    let Reverted { wishes, conflicts, .. } = &mut state.outcome;
    wishes.paths.retain(|path, _| path.ancestors().all(|dir| !conflicts.contains_key(&dir)));
    Ok(state.outcome)
}

impl<T: Trees> Reverting<'_, T> {
    fn current(&self, path: &RelPath) -> Result<Option<Entry>> {
        self.changed
            .get(path)
            .map_or_else(|| self.trees.entry_at(self.now.tree, path), |entry| Ok(*entry))
    }

    fn take_back(&mut self, step: &Step) -> Result<()> {
        let [before, after] =
            [&step.before, &step.after].map(|(tree, context)| Side { tree: *tree, context });
        // What a restore from one side to the other would spare, a revert spares too.
        let wishes = plan(self.trees, &self.read, after, before, &step.scope)?;
        let is_news = |(_, reason): &(RelPath, Reason)| !crate::model::counts_as_skipped(*reason);
        self.outcome.wishes.left_alone.extend(wishes.left_alone.into_iter().filter(is_news));
        let mut wanted: BTreeMap<RelPath, Option<Entry>> =
            wishes.paths.into_iter().map(|(path, want)| (path, want.entry())).collect();

        self.take_back_databases(&mut wanted, before.tree, after.tree)?;

        let mut later_names = None;
        for (new, old) in self.renames(before.tree, after)? {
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
                self.changed.extend([(new, None), (old, Some(merged))]);
            }
        }
        // Innermost first, so that a directory is empty by its turn.
        for (path, &theirs) in wanted.iter().rev() {
            let (base, mut path) = (self.trees.entry_at(after.tree, path)?, path.clone());
            let is_file = |entry: Entry| !entry.is_dir();
            if self.current(&path)?.is_none()
                && base.is_some_and(is_file)
                && theirs.is_none_or(is_file)
            {
                if later_names.is_none() {
                    later_names = Some(self.successors(after.tree)?);
                }
                match later_names
                    .iter()
                    .flatten()
                    .filter(|(_, old)| *old == path)
                    .collect::<Vec<_>>()[..]
                {
                    [] => {}
                    [(new, _)] => {
                        self.outcome.followed.push((path, new.clone()));
                        path = new.clone();
                    }
                    _ => {
                        self.outcome
                            .conflicts
                            .insert(path, "it has been renamed since, and two files could be it");
                        continue;
                    }
                }
            }
            self.change(&path, base, theirs, &wanted)?;
        }
        Ok(())
    }

    /// Each as its new path and its old.
    fn renames(&self, old: ObjectId, new: Side<'_>) -> Result<Vec<(RelPath, RelPath)>> {
        self.paired(&diff(self.trees, Some(old), Some(new.tree), &Scope::default())?, new.context)
    }

    /// The renames up to now, and then each file's next best successor, which may be a copy.
    fn successors(&self, old: ObjectId) -> Result<Vec<(RelPath, RelPath)>> {
        let mut changes = diff(self.trees, Some(old), Some(self.now.tree), &Scope::default())?;
        let best = self.paired(&changes, self.now.context)?;
        let taken: HashSet<&RelPath> = best.iter().map(|(new, _)| new).collect();
        changes.retain(|change| !taken.contains(&change.path));
        Ok([self.paired(&changes, self.now.context)?, best].concat())
    }

    fn paired(&self, changes: &[Change], newer: &Context) -> Result<Vec<(RelPath, RelPath)>> {
        let mut shown = show(changes, newer);
        pair_similar(self.read, &mut shown)?;
        Ok(shown.into_iter().filter_map(|shown| Some((shown.change.path, shown.from?))).collect())
    }

    fn change(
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
            // A directory that holds later work stays, and one that has been made again will do.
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
        self.outcome.conflicts.insert(path.clone(), why);
        Ok(())
    }

    /// Whether anything is under a path. That includes what newer steps have put back there, even
    /// if the directory itself is gone and has yet to be made.
    fn holds_anything(&self, dir: &RelPath) -> Result<bool> {
        let below = self
            .changed
            .range(dir.clone()..)
            .take_while(|(path, _)| path.as_bytes().starts_with(dir.as_bytes()));
        if below
            .into_iter()
            .any(|(path, entry)| entry.is_some() && path != dir && path.is_within(dir))
        {
            return Ok(true);
        }
        let Some(entry) = self.trees.entry_at(self.now.tree, dir)?.filter(Entry::is_dir) else {
            return Ok(false);
        };
        Ok(self
            .trees
            .tree(entry.id)?
            .0
            .iter()
            .any(|(name, _)| !self.changed.contains_key(&dir.join(name))))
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
        let mut conflict = |why| self.outcome.conflicts.insert(path.clone(), why);
        if all.iter().any(|entry| entry.kind != ours.kind) {
            conflict("it is another kind of file now");
            return Ok(None);
        } else if ours.id == base.id {
            return Ok(Some(Entry { mode, ..theirs }));
        } else if theirs.id == base.id || theirs.id == ours.id {
            return Ok(Some(Entry { mode, ..ours }));
        }
        let text = |entry: &Entry| {
            self.outcome.texts.get(&entry.id).cloned().map_or_else(|| (self.read)(entry.id), Ok)
        };
        let may_be_text =
            all.iter().all(|entry| entry.kind == EntryKind::File && entry.size <= MAX_TEXT);
        let texts: Vec<Vec<u8>> =
            all.iter().filter(|_| may_be_text).map(text).collect::<Result<_>>()?;
        let is_text =
            |text: &Vec<u8>| !lines::is_binary(text) && lines::are_comparable(&texts[0], text);
        let ([base, mine, other], true) = (&texts[..], texts.iter().all(is_text)) else {
            self.outcome.conflicts.insert(
                path.clone(),
                "it has been changed since, and is no text that can be merged",
            );
            return Ok(None);
        };
        let merged = lines::merge(base, mine, other)?;
        if !merged.is_clean {
            self.outcome.conflicts.insert(path.clone(), "the same lines have been changed since");
        }
        let (id, size) = (ObjectId::of(&merged.text), merged.text.len() as u64);
        self.outcome.texts.insert(id, merged.text);
        Ok(Some(Entry { mode, id, size, ..ours }))
    }
}
