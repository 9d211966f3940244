//! Finds the dirty paths without events, by comparing the live tree with the disk.
//!
//! It is quicker than a walk, since it applies no rules, builds nothing, and lists only the
//! directories whose timestamps have changed.

use itertools::{EitherOrBoth, Itertools};
use rayon::prelude::*;

use super::live_tree::{Child, Dir, Node};
use super::placeholders::has_placeholder_file_name;
use super::rules::IGNORE_FILE;
use crate::fs::timestamps::{has_fine_timestamps, is_racy, now_ns};
use crate::fs::{DirHandle, Stat};
use crate::model::{RelPath, is_git_name};
use crate::working_copy::watch::dirty::{Dirty, Hint};

/// A thread takes at least this many files at a time.
const MIN_FILES_PER_TASK: usize = 512;

/// The metadata which proves, while it is unchanged, that a directory has the same names. Call it
/// before listing the directory.
pub(super) fn listing_stamp(folder: &DirHandle) -> Option<Stat> {
    let now = now_ns();
    Stat::of(&folder.0).ok().filter(|stat| has_fine_timestamps(stat) && !is_racy(stat, now))
}

/// Whether a path that is not in the live tree can come to matter with no change to its directory.
pub(super) fn matters_although_left_out(path: &RelPath) -> bool {
    path.name() == IGNORE_FILE || has_placeholder_file_name(path)
}

/// What has changed in a directory and below it. None if nothing has.
///
/// `events` only say which known paths to read whatever their metadata is. Their other paths are
/// not used: a file system that ignores case would find a file under the wrong spelling too.
pub(super) fn find_dirty(folder: &DirHandle, dir: &Dir, events: Option<&Dirty>) -> Option<Dirty> {
    let mut dirty = Dirty::default();
    let stamp = listing_stamp(folder);
    let has_same_names = stamp.is_some() && stamp.as_ref() == dir.listed.as_deref();
    if !has_same_names {
        match changed_names(folder, dir) {
            Some(changed) => dirty = Dirty { listed: stamp.map(Box::new), ..changed },
            None => return Some(Dirty::with_hint(Hint::Replaced)),
        }
    }

    let check = |(name, node): &Child| {
        let event = events.and_then(|events| events.children.get(name.as_slice()));
        Some((name.as_slice().into(), check_child(folder, name, node, event)?))
    };
    let is_dir = |(_, node): &&Child| node.as_dir().is_some();
    let dirs: Vec<&Child> = dir.children.iter().filter(is_dir).collect();
    let files = dir.children.par_iter().with_min_len(MIN_FILES_PER_TASK).filter(|it| !is_dir(it));
    let mut changed: Vec<(Box<[u8]>, Dirty)> = files.filter_map(check).collect();
    changed.par_extend(dirs.into_par_iter().with_max_len(1).filter_map(check));
    for (name, child) in changed {
        dirty.children.entry(name).or_default().merge(child);
    }
    (!has_same_names || !dirty.children.is_empty()).then_some(dirty)
}

/// Marks the names that only the disk or only the live tree has. None if the directory must be
/// scanned afresh.
fn changed_names(folder: &DirHandle, dir: &Dir) -> Option<Dirty> {
    let names = folder.list().ok()?;
    let had_git = dir.git.is_some() || dir.has_empty_git;
    if had_git != names.iter().any(|name| is_git_name(name)) {
        return None;
    }
    if dir.ignore_file.is_some() && names.iter().all(|name| **name != *IGNORE_FILE) {
        return None;
    }
    // What excludes a directory, such as `CACHEDIR.TAG`, is not in the live tree, and may be gone.
    if dir.excluded_because != dir.excluded_by_parent {
        return None;
    }
    let mut dirty = Dirty::default();
    let known = dir.children.iter().map(|(name, _)| name.as_slice());
    for pair in known.merge_join_by(names.iter().map(|name| &**name), Ord::cmp) {
        match pair {
            EitherOrBoth::Both(..) => {}
            EitherOrBoth::Right(name) if is_git_name(name) => {}
            // It can still be opened, so it has been renamed to another spelling.
            EitherOrBoth::Left(name) if !matches!(folder.stat(name), Ok(None)) => return None,
            EitherOrBoth::Left(name) | EitherOrBoth::Right(name) => {
                dirty.children.insert(name.into(), Dirty::with_hint(Hint::Replaced));
            }
        }
    }
    Some(dirty)
}

fn check_child(
    folder: &DirHandle,
    name: &[u8],
    node: &Node,
    event: Option<&Dirty>,
) -> Option<Dirty> {
    let hint = event.map_or(Hint::Stat, |event| event.hint);
    let is_unchanged = match node {
        _ if hint > Hint::Stat => false,
        Node::File(file) => {
            !file.racy && !file.unstable && folder.stat(name).is_ok_and(|it| it == Some(file.stat))
        }
        Node::Dir(dir) => match folder.open(name) {
            Ok(Some(inner)) => return find_dirty(&inner, dir, event),
            _ => false,
        },
        Node::Omitted(_) | Node::Observed(_) => false,
    };
    let replaced_at_ns = event.and_then(|event| event.replaced_at_ns);
    (!is_unchanged).then(|| Dirty { replaced_at_ns, ..Dirty::with_hint(hint) })
}
