//! Lists the versions of each file that a search has to read.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::changed_files::{Pair, changed_files};
use crate::error::Result;
use crate::history::compare::diff_entries;
use crate::model::{Change, Context, Entry, EntryKind, Record, RelPath, Scope, ShownChange};
use crate::store::GcGuard;

/// How many steps are compared at once. Their directories are in memory together.
const PAIRS_PER_TASK: usize = 64;

/// One file, through its renames.
pub(super) struct FileVersions {
    /// Newest first.
    pub versions: Vec<Version>,
}

/// A content, and the run of checkpoints that have it. Those are indices in the history.
pub(super) struct Version {
    pub path: RelPath,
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
    let mut changed_paths = HashSet::new();
    // Each file's place in `files`, by its path at the step that has been reached.
    let mut places: HashMap<RelPath, usize> = HashMap::new();
    for (n, step) in steps.iter().enumerate() {
        for ShownChange { change, from, .. } in with_renames(guard, &step.changes) {
            let place = places.remove(&change.path).unwrap_or_else(|| {
                listing.files.push(FileVersions::newest(&change, oldest));
                listing.files.len() - 1
            });
            let versions = &mut listing.files[place].versions;
            if let Some(version) = change.file_after().and(versions.last_mut()) {
                version.oldest = n;
            }
            let path = from.unwrap_or_else(|| change.path.clone());
            if let Some(&entry) = change.file_before() {
                versions.push(Version { path: path.clone(), entry, newest: n + 1, oldest });
            }
            places.insert(path, place);
            changed_paths.insert(change.path);
        }
    }
    listing.files.retain_mut(|file| file.keep_searchable(scope));
    listing.changed = listing.files.len();
    for change in newest_files {
        let mut file = FileVersions::newest(&change, oldest);
        if !changed_paths.contains(&change.path) && file.keep_searchable(scope) {
            listing.files.push(file);
        }
    }
    Ok(listing)
}

fn with_renames(guard: &GcGuard<'_>, changes: &[Change]) -> impl Iterator<Item = ShownChange> {
    diff_entries(guard, changes, &Context::default(), &[]).into_iter().map(|file| file.shown)
}

impl FileVersions {
    /// A file as its last change left it.
    fn newest(change: &Change, oldest: usize) -> Self {
        let version = |&entry| Version { path: change.path.clone(), entry, newest: 0, oldest };
        Self { versions: Vec::from_iter(change.file_after().map(version)) }
    }

    /// Drops the versions that are not to be searched, and returns whether any is left. A file that
    /// was ever a rescued one may hold secrets, so it has to be named.
    fn keep_searchable(&mut self, scope: &Scope) -> bool {
        let is_rescued = self.versions.iter().any(|version| version.entry.rescued);
        self.versions.retain(|Version { path, entry, .. }| {
            let is_allowed = if is_rescued { scope.0.contains(path) } else { scope.covers(path) };
            is_allowed && entry.kind == EntryKind::File
        });
        !self.versions.is_empty()
    }
}
