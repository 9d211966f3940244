//! Lists the versions of each file that a search has to read.

use std::collections::HashMap;

use rayon::prelude::*;

use super::changed_files::{Pair, changed_files};
use crate::error::Result;
use crate::model::{Change, Entry, EntryKind, Record, RelPath, Scope};
use crate::store::GcGuard;

/// How many steps are compared at once. Their directories are in memory together.
const PAIRS_PER_TASK: usize = 64;

pub(super) struct FileVersions {
    pub path: RelPath,
    /// Newest first.
    pub versions: Vec<Version>,
}

/// A content, and the run of checkpoints that have it. Those are indices in the history.
pub(super) struct Version {
    pub entry: Entry,
    pub newest: usize,
    pub oldest: usize,
}

#[derive(Default)]
pub(super) struct Listing {
    /// The files that changed come first, and of those the one that changed last.
    pub files: Vec<FileVersions>,
    /// How many of them changed.
    pub changed: usize,
    /// How many directories could not be read.
    pub damaged: u64,
}

/// `history` is newest first. Only what differs between its checkpoints is read, and then the newest
/// tree if `with_unchanged` is set.
pub(super) fn list(
    guard: &GcGuard<'_>,
    history: &[Record],
    scope: &Scope,
    with_unchanged: bool,
) -> Result<Listing> {
    let tree = |n: usize| history.get(n).map(|record| record.snapshot.tree);
    let oldest = history.len().saturating_sub(1);
    // The last pair lists every file of the newest tree.
    let mut pairs: Vec<Pair> = (0..oldest).map(|n| [tree(n + 1), tree(n)]).collect();
    pairs.push([None, tree(0).filter(|_| with_unchanged)]);
    let compared = pairs.par_chunks(PAIRS_PER_TASK).map(|pairs| changed_files(guard, pairs, scope));
    let mut steps = compared.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect::<Vec<_>>();

    let mut listing =
        Listing { damaged: steps.iter().map(|step| step.damaged).sum(), ..Listing::default() };
    let newest_files = steps.pop().unwrap_or_default().changes;
    let mut places: HashMap<RelPath, usize> = HashMap::new();
    for (n, step) in steps.iter().enumerate() {
        for change in &step.changes {
            let place = *places.entry(change.path.clone()).or_insert_with(|| {
                listing.files.push(FileVersions::newest(change, oldest));
                listing.files.len() - 1
            });
            let versions = &mut listing.files[place].versions;
            if let Some(version) = change.file_after().and(versions.last_mut()) {
                version.oldest = n;
            }
            let before = change.file_before();
            versions.extend(before.map(|&entry| Version { entry, newest: n + 1, oldest }));
        }
    }
    listing.files.retain_mut(|file| file.keep_searchable(scope));
    listing.changed = listing.files.len();
    for change in newest_files {
        let mut file = FileVersions::newest(&change, oldest);
        if !places.contains_key(&change.path) && file.keep_searchable(scope) {
            listing.files.push(file);
        }
    }
    Ok(listing)
}

impl FileVersions {
    /// A file as its last change left it.
    fn newest(change: &Change, oldest: usize) -> Self {
        let version = change.file_after().map(|&entry| Version { entry, newest: 0, oldest });
        Self { path: change.path.clone(), versions: Vec::from_iter(version) }
    }

    /// Drops the versions that are not to be searched, and returns whether any is left. A file that
    /// was ever a rescued one may hold secrets, so it has to be named.
    fn keep_searchable(&mut self, scope: &Scope) -> bool {
        let is_rescued = self.versions.iter().any(|version| version.entry.rescued);
        self.versions.retain(|version| version.entry.kind == EntryKind::File);
        let is_allowed =
            if is_rescued { scope.0.contains(&self.path) } else { scope.covers(&self.path) };
        is_allowed && !self.versions.is_empty()
    }
}
