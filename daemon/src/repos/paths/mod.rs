//! Turns a path that a user or a tool names into a path inside the repo.

mod links;
mod on_disk;

use std::collections::BTreeSet;
use std::path::Path;

use ckpt_api::{Code, WirePath, real_path};
use ckpt_core::history::log::versions;
use ckpt_core::model::{Change, ObjectId, RelPath, Scope, folded};
use ckpt_core::store::{GcGuard, Store};
use ckpt_core::tree::{Spellings, Trees};

pub use self::links::add_link_targets;
use self::links::symlink_warning;
pub use self::on_disk::follow_links;
use self::on_disk::{has_aliases, real_spelling, resolve_dots, similar};
use super::repo::Repo;
use crate::error::{Error, Result};

/// Converts a path that is absolute, or relative to the root. Symlinks are followed only on the way
/// to the root, and before a `..`.
pub fn relative(repo: &Repo, path: &Path) -> Result<RelPath> {
    let root = repo.root();
    let path = resolve_dots(&root.join(path));
    if let Some(inside) = RelPath::below(&root, &path) {
        return Ok(inside);
    }
    // Resolve ever longer prefixes, until one leads into the repo.
    let prefixes: Vec<&Path> = path.ancestors().collect();
    for prefix in prefixes.into_iter().rev() {
        if let Ok(rest) = path.strip_prefix(prefix)
            && let Some(inside) = RelPath::below(&root, &real_path(prefix).join(rest))
        {
            return Ok(inside);
        }
    }
    Err(outside(&root, &path))
}

/// The file that a user means by a path. In order of preference, that is:
///
/// 1. the path as it is written, if the disk or the history has it;
/// 2. the same, after following the symlinks among its directories;
/// 3. the one path that differs from either only in letter case or Unicode form.
pub fn find_path(store: &Store, repo: &Repo, path: &Path) -> Result<RelPath> {
    let root = repo.root();
    let written = relative(repo, path)?;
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
        // This is much quicker than the search for every spelling.
        if matches!(
            versions(&store.gc_guard(), &repo.id, candidate.clone(), None).next(),
            Some(Ok(_))
        ) {
            return Ok(candidate);
        }
        let saved = saved_spellings(store, repo, &candidate, |found| found.contains(&candidate))?;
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
        let message = format!("{written} could be {}", listed.join(" or "));
        return Err(Error::new(Code::NoSuchPath, message, "Spell it exactly as one of them."));
    }
    match matches.pop_first().or(followed) {
        Some(found) => Ok(found),
        None => Err(outside(&root, &follow_links(&written.on_disk(&root)))),
    }
}

/// Like [`find_path`], but prefers a spelling that `tree` has.
pub fn find_path_in(
    guard: &GcGuard<'_>,
    repo: &Repo,
    tree: ObjectId,
    path: &Path,
) -> Result<RelPath> {
    let written = relative(repo, path)?;
    if guard.entry_at(tree, &written)?.is_some() {
        return Ok(written);
    }
    let found = find_path(guard, repo, path)?;
    if guard.entry_at(tree, &found)?.is_none() {
        for alias in aliases(guard, repo, &found)? {
            if guard.entry_at(tree, &alias)?.is_some() {
                return Ok(alias);
            }
        }
    }
    Ok(found)
}

/// The scope of the paths that a user names. It has each under all its spellings.
pub fn find_scope(store: &Store, repo: &Repo, paths: &[WirePath]) -> Result<Scope> {
    let mut scope = Scope::default();
    for path in paths {
        let found = find_path(store, repo, &path.to_path()?)?;
        let aliases = aliases(store, repo, &found)?;
        scope.0.push(found);
        scope.0.extend(aliases);
    }
    Ok(scope)
}

/// Warns of what a purge of `path` leaves behind, although the user may think of it as the same file.
pub fn purge_warnings(store: &Store, repo: &Repo, path: &RelPath) -> Result<Vec<String>> {
    let mut warnings = Vec::from_iter(symlink_warning(store, repo, path)?);
    for alias in aliases(store, repo, path)? {
        warnings.push(format!(
            "it has also been spelled {alias}, and those versions stay until that is purged too"
        ));
    }
    Ok(warnings)
}

/// The file that a tool wrote when it named the absolute path `named`, in a call that made
/// `changes`. None if it is outside the repo.
pub fn written_file(repo: &Repo, named: &Path, changes: &[Change]) -> Option<RelPath> {
    let root = repo.root();
    let path = RelPath::below(&root, &follow_links(named))?;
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

/// The other spellings, on disk or in the history, that the file system treats as the same file.
fn aliases(store: &Store, repo: &Repo, path: &RelPath) -> Result<BTreeSet<RelPath>> {
    let root = repo.root();
    let Some(real) = real_spelling(&root, path).filter(|real| has_aliases(&root, real)) else {
        return Ok(BTreeSet::new());
    };
    let mut aliases = saved_spellings(store, repo, path, |_| false)?;
    aliases.retain(|alias| real_spelling(&root, alias).as_ref() == Some(&real));
    aliases.insert(real);
    aliases.remove(path);
    Ok(aliases)
}

/// Searches the history, newest first, until `is_enough` accepts the spellings found so far.
fn saved_spellings(
    store: &Store,
    repo: &Repo,
    path: &RelPath,
    is_enough: impl Fn(&BTreeSet<RelPath>) -> bool,
) -> Result<BTreeSet<RelPath>> {
    let guard = store.gc_guard();
    let mut spellings = Spellings::of(path);
    for record in store.timeline(&repo.id, None) {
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

fn outside(root: &Path, path: &Path) -> Error {
    let message = format!("{} is outside the repo {}", path.display(), root.display());
    let hint = "Give a path inside it, or name another repo with `-C DIR`.";
    Error::new(Code::OutsideRepo, message, hint)
}
