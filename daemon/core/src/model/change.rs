//! How a path differs between two trees, and how that is shown.

use std::collections::{HashMap, HashSet};

use ckpt_api::{ChangeStatus, FileChange};
use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::path::RelPath;
use super::snapshot::{Context, counts_as_skipped};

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
