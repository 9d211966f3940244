//! Makes a restore treat a SQLite database and its log and journal as one unit.
//!
//! SQLite replays whatever log it finds over whatever database it finds, so restoring one without
//! the other corrupts the database.

use std::collections::BTreeSet;

use ckpt_api::Reason;

use super::desired::{Desired, DesiredState};
use crate::error::Result;
use crate::fs::DirHandle;
use crate::model::{Entry, ObjectId, RelPath, Scope, sqlite};
use crate::store::GcGuard;
use crate::tree::Trees;
use crate::working_copy::capture::is_database_on_disk;

pub struct Databases<'a, T> {
    pub trees: &'a T,
    pub guard: &'a GcGuard<'a>,
    /// Where to look for databases that the capture lacks.
    pub root: Option<&'a DirHandle>,
    /// The files as they are now.
    pub now: ObjectId,
    /// The files that the restore goes back to.
    pub source: ObjectId,
}

impl<T: Trees> Databases<'_, T> {
    /// Adds to a scope the other files of each database of which it names one.
    pub fn widen(&self, scope: &Scope) -> Result<Scope> {
        let mut paths = scope.0.clone();
        for path in &scope.0 {
            if let Some(database) = self.database_with(path)? {
                paths.extend(sqlite::files_of(&database));
            }
        }
        Ok(Scope(paths))
    }

    /// Makes `desired` restore all of a database's files, or none. Returns the databases that it restores.
    pub fn keep_together(&self, desired: &mut DesiredState) -> Result<Vec<RelPath>> {
        let mut touched = BTreeSet::new();
        for (path, want) in &desired.paths {
            // Nearly every other file is ruled out by its size, without a look at any tree.
            let is_possible_size =
                |entry: Entry| entry.size == 0 || sqlite::has_database_size(entry.size);
            if sqlite::database_of(path).is_some() || want.entry().is_none_or(is_possible_size) {
                touched.extend(self.database_with(path)?);
            }
        }
        let mut restored = Vec::new();
        for database in touched {
            let is_restored = self.is_restored(&database, desired)?;
            for path in sqlite::files_of(&database) {
                let stored = self.trees.entry_at(self.source, &path)?;
                let is_directory = |entry: Option<Entry>| entry.is_some_and(|entry| entry.is_dir());
                if is_directory(stored) || is_directory(self.trees.entry_at(self.now, &path)?) {
                    continue;
                }
                if is_restored {
                    desired.left_alone.remove(&path);
                    desired.paths.insert(path, Desired::exactly(stored));
                } else if path != database && desired.paths.remove(&path).is_some() {
                    desired.left_alone.insert(path, Reason::PartOfDatabase);
                }
            }
            restored.extend(is_restored.then_some(database));
        }
        Ok(restored)
    }

    fn is_restored(&self, database: &RelPath, desired: &DesiredState) -> Result<bool> {
        Ok(match desired.paths.get(database) {
            Some(Desired::Absent | Desired::Exactly(_)) => true,
            Some(Desired::IfMissing(_)) => !is_database_on_disk(self.root, database),
            // Only its log differs. The log is restored unless the database is left alone.
            None => {
                let stored = self.trees.entry_at(self.source, database)?;
                stored.is_some_and(|entry| !entry.rescued)
                    && !desired.left_alone.contains_key(database)
            }
        })
    }

    /// The database that `path` is, or belongs to.
    fn database_with(&self, path: &RelPath) -> Result<Option<RelPath>> {
        if let Some(database) = sqlite::database_of(path)
            && (self.is_stored(&database)? || is_database_on_disk(self.root, &database))
        {
            return Ok(Some(database));
        }
        Ok(self.is_stored(path)?.then(|| path.clone()))
    }

    fn is_stored(&self, path: &RelPath) -> Result<bool> {
        for tree in [self.source, self.now] {
            if self.trees.entry_at(tree, path)?.is_some_and(|entry| self.guard.is_database(&entry))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
