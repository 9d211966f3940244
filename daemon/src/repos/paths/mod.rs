//! Turns a path that a user or a tool names into a path inside the repo.

mod links;
mod on_disk;

use std::collections::BTreeSet;
use std::path::Path;

use ckpt_api::{Code, WirePath, real_path};
use ckpt_core::model::diff::Change;
use ckpt_core::model::{ObjectId, RelPath, Scope, Spellings, Trees, folded};
use ckpt_core::store::{GcGuard, Store};

pub use self::on_disk::follow_links;
use self::on_disk::{has_aliases, real_spelling, resolve_dots, similar};
use super::Repo;
use crate::error::{Error, Result};

impl Repo {
    /// Reads a path that is absolute, or relative to the root. Symlinks are followed as far as
    /// the root, and before a `..`. Otherwise a name means what it says.
    pub fn inside(&self, path: &Path) -> Result<RelPath> {
        let root = self.root();
        let path = resolve_dots(&root.join(path));
        let mut leads: Vec<&Path> = path.ancestors().collect();
        leads.reverse();
        let through_links = || {
            let mut resolved = leads
                .iter()
                .filter_map(|lead| Some(real_path(lead).join(path.strip_prefix(lead).ok()?)));
            resolved.find_map(|real| RelPath::below(&root, &real))
        };
        RelPath::below(&root, &path).or_else(through_links).ok_or_else(|| outside(&root, &path))
    }

    /// The file that a user means by a path. In order of preference, that is:
    ///
    /// 1. the path as it is written, if the disk or the history has it;
    /// 2. the same, after following the symlinks among its directories;
    /// 3. the one path that differs from either only in letter case or Unicode form.
    pub fn find_path(&self, store: &Store, path: &Path) -> Result<RelPath> {
        let root = self.root();
        let written = self.inside(path)?;
        if written.is_root() {
            return Ok(written);
        }
        let dir = follow_links(&written.parent().on_disk(&root));
        let followed = RelPath::below(&root, &dir).map(|dir| dir.join(written.name()));
        let mut candidates = vec![written.clone()];
        candidates.extend(followed.clone().filter(|followed| *followed != written));

        let mut matches = BTreeSet::new();
        for candidate in candidates {
            let on_disk = real_spelling(&root, &candidate);
            if on_disk.as_ref() == Some(&candidate) {
                return Ok(candidate);
            }
            let saved =
                self.saved_spellings(store, &candidate, |found| found.contains(&candidate))?;
            if saved.contains(&candidate) {
                return Ok(candidate);
            }
            if let Some(on_disk) = on_disk {
                return Ok(on_disk);
            }
            matches.extend(saved);
            matches.extend(similar(&root, &candidate));
        }
        if matches.len() > 1 {
            let listed: Vec<String> = matches.iter().map(RelPath::to_string).collect();
            return Err(Error::new(
                Code::NoSuchPath,
                format!("{written} could be {}", listed.join(" or ")),
                "Spell it exactly as one of them.",
            ));
        }
        match matches.pop_first().or(followed) {
            Some(found) => Ok(found),
            None => Err(outside(&root, &follow_links(&written.on_disk(&root)))),
        }
    }

    /// Like [`Self::find_path`], but prefers a spelling that `tree` has.
    pub fn find_path_in(
        &self,
        guard: &GcGuard<'_>,
        tree: ObjectId,
        path: &Path,
    ) -> Result<RelPath> {
        let written = self.inside(path)?;
        if guard.entry_at(tree, &written)?.is_some() {
            return Ok(written);
        }
        let found = self.find_path(guard, path)?;
        if guard.entry_at(tree, &found)?.is_none() {
            for alias in self.aliases(guard, &found)? {
                if guard.entry_at(tree, &alias)?.is_some() {
                    return Ok(alias);
                }
            }
        }
        Ok(found)
    }

    /// The scope of the paths that a user names. It has each under all its spellings.
    pub fn find_scope(&self, store: &Store, paths: &[WirePath]) -> Result<Scope> {
        let mut scope = Scope::default();
        for path in paths {
            let found = self.find_path(store, &path.to_path()?)?;
            let aliases = self.aliases(store, &found)?;
            scope.0.push(found);
            scope.0.extend(aliases);
        }
        Ok(scope)
    }

    /// What a purge of `path` leaves, of what the user may take for the same file.
    pub fn purge_warnings(&self, store: &Store, path: &RelPath) -> Result<Vec<String>> {
        let mut warnings = Vec::from_iter(self.warn_of_purging_link(store, path)?);
        for alias in self.aliases(store, path)? {
            warnings.push(format!(
                "it has also been spelled {alias}, and those versions stay until that is purged too"
            ));
        }
        Ok(warnings)
    }

    /// The file that a tool has written by way of the absolute path `site`, during a call that
    /// made `changes`. None if it is outside the repo.
    pub fn written_file(&self, site: &Path, changes: &[Change]) -> Option<RelPath> {
        let root = self.root();
        let path = RelPath::below(&root, &follow_links(site))?;
        if changes.iter().any(|change| change.path == path) {
            return Some(path);
        }
        if let Some(on_disk) = real_spelling(&root, &path) {
            return Some(on_disk);
        }
        // If the tool has deleted it, only the change knows its spelling.
        let key = folded(path.as_bytes());
        let deleted = changes
            .iter()
            .find(|change| change.after.is_none() && folded(change.path.as_bytes()) == key);
        Some(deleted.map_or(path, |change| change.path.clone()))
    }

    /// The other spellings, on disk or in the history, that the disk takes for the same file.
    fn aliases(&self, store: &Store, path: &RelPath) -> Result<BTreeSet<RelPath>> {
        let root = self.root();
        let Some(real) = real_spelling(&root, path).filter(|real| has_aliases(&root, real)) else {
            return Ok(BTreeSet::new());
        };
        let mut aliases = self.saved_spellings(store, path, |_| false)?;
        aliases.retain(|alias| real_spelling(&root, alias).as_ref() == Some(&real));
        aliases.insert(real);
        aliases.remove(path);
        Ok(aliases)
    }

    /// Searches the history, newest first, until what it has found is enough.
    fn saved_spellings(
        &self,
        store: &Store,
        path: &RelPath,
        is_enough: impl Fn(&BTreeSet<RelPath>) -> bool,
    ) -> Result<BTreeSet<RelPath>> {
        let guard = store.gc_guard();
        let mut spellings = Spellings::of(path);
        for record in store.timeline(&self.id, None) {
            match spellings.search(&guard, record?.snapshot.tree) {
                // One damaged checkpoint must not put the others out of reach. A command that
                // needs that one fails when it reads it.
                Err(error) if error.is_lost() => {}
                outcome => outcome?,
            }
            if is_enough(&spellings.found) {
                break;
            }
        }
        Ok(spellings.found)
    }
}

fn outside(root: &Path, path: &Path) -> Error {
    Error::new(
        Code::OutsideRepo,
        format!("{} is outside the repo {}", path.display(), root.display()),
        "Give a path inside it, or name another repo with `-C DIR`.",
    )
}
