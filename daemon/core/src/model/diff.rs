//! Compares two trees, skipping whatever their hashes show to be equal.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ckpt_api::{ChangeStatus, FileChange};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::id::ObjectId;
use super::path::RelPath;
use super::scope::Scope;
use super::snapshot::{Context, counts_as_skipped};
use super::tree::{Entry, Trees, same_on_disk};
use crate::error::Result;

/// One path, before and after.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub path: RelPath,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

impl Change {
    pub fn file_before(&self) -> Option<&Entry> {
        self.before.as_ref().filter(|entry| !entry.is_dir())
    }

    pub fn file_after(&self) -> Option<&Entry> {
        self.after.as_ref().filter(|entry| !entry.is_dir())
    }

    pub fn touches_file(&self) -> bool {
        self.file_before().is_some() || self.file_after().is_some()
    }

    pub fn is_rescued(&self) -> bool {
        self.file_before().into_iter().chain(self.file_after()).any(|entry| entry.rescued)
    }

    pub fn inverted(&self) -> Self {
        Self { path: self.path.clone(), before: self.after, after: self.before }
    }

    pub fn to_wire(&self) -> FileChange {
        let status = match (&self.before, &self.after) {
            (None, _) => ChangeStatus::Added,
            (_, None) => ChangeStatus::Deleted,
            (Some(old), Some(new)) if old.kind != new.kind => ChangeStatus::TypeChanged,
            (Some(old), Some(new)) if old.is_dir() || old.id == new.id => ChangeStatus::ModeChanged,
            _ => ChangeStatus::Modified,
        };
        let directory = !self.touches_file();
        FileChange { path: self.path.to_wire(), status, directory, from: None }
    }
}

/// Lists every path that differs, directories too, each before its contents.
/// The directories that lead to the scope are included.
pub fn diff(
    trees: &impl Trees,
    old: Option<ObjectId>,
    new: Option<ObjectId>,
    scope: &Scope,
) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    diff_dir(trees, &RelPath::root(), old, new, scope, &mut changes)?;
    Ok(changes)
}

fn diff_dir(
    trees: &impl Trees,
    dir: &RelPath,
    old: Option<ObjectId>,
    new: Option<ObjectId>,
    scope: &Scope,
    changes: &mut Vec<Change>,
) -> Result<()> {
    if old == new {
        return Ok(());
    }
    let load = |id: Option<ObjectId>| id.map_or(Ok(Arc::default()), |id| trees.tree(id));
    let both = match old.zip(new) {
        Some((old, new)) => trees.to_compare(old, new),
        None => load(old).and_then(|old| Ok([old, load(new)?])),
    };
    let [old, new] = both.map_err(|error| error.context(dir))?;
    for pair in old.0.iter().merge_join_by(&new.0, |(a, _), (b, _)| a.cmp(b)) {
        let (old, new) = pair.left_and_right();
        let before = old.map(|(_, entry)| *entry);
        let after = new.map(|(_, entry)| *entry);
        let Some((name, _)) = old.or(new).filter(|_| before != after) else { continue };
        let path = dir.join(name);
        if !scope.reaches(&path) {
            continue;
        }
        if !same_on_disk(before.as_ref(), after.as_ref()) {
            changes.push(Change { path: path.clone(), before, after });
        }
        let subtree = |entry: Option<Entry>| entry.filter(Entry::is_dir).map(|entry| entry.id);
        diff_dir(trees, &path, subtree(before), subtree(after), scope, changes)?;
    }
    Ok(())
}

/// Drops the directories that are added or deleted along with their contents, since the changes to
/// those contents already show it.
pub fn worth_showing(changes: &[Change]) -> impl Iterator<Item = &Change> {
    let parents: HashSet<_> = changes.iter().map(|change| change.path.parent()).collect();
    changes.iter().filter(move |change| {
        let is_added_or_deleted = change.before.is_none() || change.after.is_none();
        change.touches_file() || !is_added_or_deleted || !parents.contains(&change.path)
    })
}

/// A change as it is shown to users, with a deletion and an addition paired as a rename.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShownChange {
    pub change: Change,
    /// The old path of a renamed file.
    pub from: Option<RelPath>,
    /// For a rename, how much of the content stayed, in percent.
    pub similarity: u8,
    /// It is missing from the newer tree only because it could not be saved.
    pub skipped: bool,
}

impl ShownChange {
    pub fn to_wire(&self) -> FileChange {
        let plain = self.change.to_wire();
        match &self.from {
            Some(from) => {
                FileChange { status: ChangeStatus::Renamed, from: Some(from.to_wire()), ..plain }
            }
            None if self.skipped => FileChange { status: ChangeStatus::Skipped, ..plain },
            None => plain,
        }
    }
}

/// Filters with [`worth_showing`] and pairs renames. `newer` is the newer side's context.
pub fn show(changes: &[Change], newer: &Context) -> Vec<ShownChange> {
    let skipped: HashSet<_> = newer
        .omitted
        .iter()
        .filter(|(_, why)| counts_as_skipped(*why))
        .map(|(path, _)| path)
        .collect();
    let is_skipped = |path: &RelPath| {
        !skipped.is_empty()
            && (skipped.contains(path) || path.ancestors().any(|dir| skipped.contains(&dir)))
    };
    // Empty files are all alike, so their "renames" would be guesses.
    let key =
        |entry: &Entry| (entry.size > 0 && !entry.rescued).then_some((entry.id, entry.kind as u8));
    let mut deleted: HashMap<_, Vec<&Change>> = HashMap::new();
    for change in changes.iter().rev().filter(|change| change.after.is_none()) {
        if let Some(key) = change.file_before().and_then(key)
            && !is_skipped(&change.path)
        {
            deleted.entry(key).or_default().push(change);
        }
    }
    let mut moved = HashSet::new();
    let mut shown = Vec::new();
    for change in worth_showing(changes) {
        let added = change.file_after().filter(|_| change.before.is_none());
        let source = added.and_then(key).and_then(|key| deleted.get_mut(&key)?.pop());
        moved.extend(source.map(|source| &source.path));
        let before = source.unwrap_or(change).before;
        shown.push(ShownChange {
            change: Change { before, ..change.clone() },
            from: source.map(|source| source.path.clone()),
            similarity: 100,
            skipped: change.after.is_none() && is_skipped(&change.path),
        });
    }
    shown.retain(|shown| !moved.contains(&shown.change.path));
    shown
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::Memory;

    fn summary(old: &[(&str, &str)], new: &[(&str, &str)], scope: &[&str]) -> Vec<String> {
        let trees = Memory::default();
        let scope = Scope(scope.iter().map(RelPath::new).collect());
        let changes = diff(&trees, Some(trees.build(old)), Some(trees.build(new)), &scope).unwrap();
        let files = show(&changes, &Context::default()).into_iter().map(|shown| shown.to_wire());
        files.map(|file| format!("{} {}", file.status.letter(), file.path)).collect()
    }

    #[test]
    fn shows_files_renames_and_only_empty_directories() {
        let old = [("a", "1"), ("d/x", "moved"), ("swap", "f")];
        let new = [("a", "2"), ("e/y", "moved"), ("empty/", ""), ("swap/in", "g")];
        assert_eq!(summary(&old, &new, &[]), ["M a", "R e/y", "A empty", "T swap", "A swap/in"]);
    }

    #[test]
    fn a_scope_takes_names_literally() {
        let shown = summary(&[("[x]", "1"), ("x", "1")], &[("[x]", "2"), ("x", "2")], &["[x]"]);
        assert_eq!(shown, ["M [x]"]);
    }
}
