//! Makes a restore treat a SQLite database and its log and journal as one unit.
//!
//! SQLite replays whatever log it finds over whatever database it finds, so restoring one without
//! the other corrupts the database.

use std::collections::BTreeSet;

use ckpt_api::Reason;

use super::plan::{Want, Wishes};
use crate::error::Result;
use crate::model::{Entry, ObjectId, RelPath, Scope, Trees, sqlite};

pub struct Databases<'a, T> {
    pub trees: &'a T,
    /// The files as they are now, and those that the restore goes back to.
    pub now: ObjectId,
    pub source: ObjectId,
    pub is_database: &'a dyn Fn(&Entry) -> bool,
    /// Whether a database is at this path on disk, captured or not.
    pub is_on_disk: &'a dyn Fn(&RelPath) -> bool,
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

    /// Makes all of a database's files return if any would, or none. Returns the databases that do.
    pub fn complete(&self, wishes: &mut Wishes) -> Result<Vec<RelPath>> {
        let mut touched = BTreeSet::new();
        for (path, want) in &wishes.paths {
            // Nearly every other file is ruled out by its size, without a look at any tree.
            if sqlite::database_of(path).is_some()
                || want
                    .entry()
                    .is_none_or(|entry| entry.size == 0 || sqlite::has_database_size(entry.size))
            {
                touched.extend(self.database_with(path)?);
            }
        }
        let mut returning = Vec::new();
        for database in touched {
            let returns = self.returns(&database, wishes)?;
            for path in sqlite::files_of(&database) {
                let stored = self.trees.entry_at(self.source, &path)?;
                let is_directory = |entry: Option<Entry>| entry.is_some_and(|entry| entry.is_dir());
                if is_directory(stored) || is_directory(self.trees.entry_at(self.now, &path)?) {
                    continue;
                }
                if returns {
                    wishes.left_alone.remove(&path);
                    wishes.paths.insert(path, stored.map_or(Want::Gone, Want::Exactly));
                } else if path != database && wishes.paths.remove(&path).is_some() {
                    wishes.left_alone.insert(path, Reason::PartOfDatabase);
                }
            }
            returning.extend(returns.then_some(database));
        }
        Ok(returning)
    }

    fn returns(&self, database: &RelPath, wishes: &Wishes) -> Result<bool> {
        Ok(match wishes.paths.get(database) {
            Some(Want::Gone | Want::Exactly(_)) => true,
            Some(Want::IfMissing(_)) => !(self.is_on_disk)(database),
            // Only its log differs. That returns unless the database is one that this restore leaves.
            None => {
                let stored = self.trees.entry_at(self.source, database)?;
                stored.is_some_and(|entry| !entry.rescued)
                    && !wishes.left_alone.contains_key(database)
            }
        })
    }

    /// The database that `path` is, or belongs to.
    fn database_with(&self, path: &RelPath) -> Result<Option<RelPath>> {
        if let Some(database) = sqlite::database_of(path)
            && (self.is_stored(&database)? || (self.is_on_disk)(&database))
        {
            return Ok(Some(database));
        }
        Ok(self.is_stored(path)?.then(|| path.clone()))
    }

    fn is_stored(&self, path: &RelPath) -> Result<bool> {
        for tree in [self.source, self.now] {
            if self.trees.entry_at(tree, path)?.is_some_and(|entry| (self.is_database)(&entry)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
