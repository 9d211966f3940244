//! Takes a step back in a SQLite database. Its files cannot be merged, and a commit may be in any
//! of them. If all are still as the step left them they go back together. Otherwise it is a conflict.

use std::collections::{BTreeMap, BTreeSet};

use super::Reverting;
use crate::error::Result;
use crate::model::{Entry, ObjectId, RelPath, sqlite};
use crate::tree::Trees;

impl<T: Trees> Reverting<'_, T> {
    /// Takes back each database that the step changed, and removes its files from `wanted`.
    pub(super) fn take_back_databases(
        &mut self,
        wanted: &mut BTreeMap<RelPath, Option<Entry>>,
        before: ObjectId,
        after: ObjectId,
    ) -> Result<()> {
        let mut databases = BTreeSet::new();
        for path in wanted.keys() {
            for candidate in sqlite::database_of(path).into_iter().chain([path.clone()]) {
                for tree in [before, after] {
                    let entry = self.trees.entry_at(tree, &candidate)?;
                    if entry.is_some_and(|entry| self.guard.is_database(&entry)) {
                        databases.insert(candidate.clone());
                    }
                }
            }
        }
        for database in databases {
            let files = sqlite::files_of(&database);
            wanted.retain(|path, _| !files.contains(path));
            let stored = |tree| contents(&files, |path| self.trees.entry_at(tree, path));
            let current = contents(&files, |path| self.current(path))?;
            if current == stored(before)? {
                continue;
            }
            if current != stored(after)? {
                self.conflict(&database, "the database has changed since, and cannot be merged");
            } else if !self.has_room(&database, wanted)? {
                self.conflict(&database, "a file is in the place of its directory now");
            } else {
                for path in files {
                    let entry = self.trees.entry_at(before, &path)?;
                    self.changed.insert(path, entry);
                }
                self.outcome.databases.insert(database);
            }
        }
        Ok(())
    }
}

/// What a database's files hold. The shared memory holds no data, and nor does an empty log.
fn contents(
    files: &[RelPath],
    entry_at: impl Fn(&RelPath) -> Result<Option<Entry>>,
) -> Result<Vec<Option<ObjectId>>> {
    let mut contents = Vec::new();
    for path in files.iter().filter(|path| !path.name().ends_with(sqlite::SHARED_MEMORY)) {
        contents.push(entry_at(path)?.filter(|entry| entry.size > 0).map(|entry| entry.id));
    }
    Ok(contents)
}
