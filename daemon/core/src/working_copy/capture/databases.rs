//! Captures each SQLite database together with its log and journal, as they were at one moment.
//!
//! Taking SQLite's locks would make the app fail with "database is locked". Instead the files are
//! scanned again until two passes in a row agree.

use std::os::unix::fs::FileExt;

use ckpt_api::Reason;

use super::live_tree::{Child, Dir, Node};
use super::rules::{Rules, Verdict};
use super::scanner::Scanner;
use crate::error::Result;
use crate::fs::{DirHandle, Stat};
use crate::model::{EntryKind, RelPath, sqlite};

const MAX_PASSES: usize = 3;

/// What `lstat` says of `name`, if it is a SQLite database.
fn database_stat(folder: &DirHandle, name: &[u8]) -> Option<Stat> {
    let stat = folder.stat(name).ok()??;
    if stat.kind != Some(EntryKind::File) || stat.size == 0 {
        return None;
    }
    let mut start = [0; sqlite::HEADER.len()];
    folder.open_file(name).ok()??.read_exact_at(&mut start, 0).ok()?;
    (start == *sqlite::HEADER).then_some(stat)
}

/// The name of the database that may have changed, given that a scan has just visited `name`.
pub(super) fn changed_database<'a>(
    name: &'a [u8],
    node: Option<&Node>,
    old: Option<&Dir>,
) -> Option<&'a [u8]> {
    if let Some(database) = sqlite::database_name(name) {
        return Some(database);
    }
    let file = node?.as_file()?;
    let is_unchanged = || {
        let old = old.and_then(|old| old.child(name)?.as_file());
        old.is_some_and(|old| old.stat == file.stat && old.entry == file.entry)
    };
    (sqlite::has_database_size(file.stat.size) && !is_unchanged()).then_some(name)
}

/// A log or journal is saved exactly when its database is. Any other file keeps its `own` verdict.
pub(super) fn verdict_for_file(
    scanner: &Scanner<'_>,
    folder: &DirHandle,
    path: &RelPath,
    own: Verdict,
    rules: &Rules<'_>,
) -> Verdict {
    let Some(database) = sqlite::database_of(path) else { return own };
    let Some(stat) = database_stat(folder, database.name()) else { return own };
    let verdict = rules.judge(&database, false);
    let is_saved = !matches!(verdict, Verdict::LeaveOut(_))
        && stat.size <= scanner.size_limit(verdict == Verdict::Rescue);
    match own {
        _ if is_saved => verdict,
        Verdict::LeaveOut(_) => own,
        _ => Verdict::LeaveOut(Reason::PartOfDatabase),
    }
}

/// Rescans a database's files among `children` until a pass finds none of them changed. If that
/// does not happen, they are all marked as unstable.
pub(super) fn make_consistent(
    folder: &DirHandle,
    database: &RelPath,
    children: &mut Vec<Child>,
    rescan: impl Fn(&RelPath, Option<&Node>) -> Result<Option<Node>>,
) -> Result<()> {
    let is_captured = matches!(node_of(children, database), Some(Node::File(_)));
    if !is_captured || database_stat(folder, database.name()).is_none() {
        return Ok(());
    }
    // The database is last, so a journal that has come and gone shows as a change to it.
    let files = sqlite::files_of(database);
    let holds_data = |path: &RelPath| !path.name().ends_with(sqlite::SHARED_MEMORY);
    let mut is_consistent = false;
    for _ in 0..MAX_PASSES {
        let is_incomplete = |path: &RelPath| match node_of(children, path) {
            Some(Node::File(file)) => file.unstable,
            Some(Node::Omitted(_)) => true,
            _ => false,
        };
        if is_consistent || files.iter().any(|path| holds_data(path) && is_incomplete(path)) {
            break;
        }
        is_consistent = true;
        for path in &files {
            let old = node_of(children, path);
            let new = rescan(path, old)?;
            is_consistent &= !holds_data(path) || is_same(old, new.as_ref());
            set_node(children, path, new);
        }
    }
    for path in &files {
        if let Some(Node::File(mut file)) = node_of(children, path).cloned() {
            file.unstable = !is_consistent;
            set_node(children, path, Some(Node::File(file)));
        }
    }
    Ok(())
}

fn is_same(old: Option<&Node>, new: Option<&Node>) -> bool {
    match (old, new) {
        (Some(Node::File(old)), Some(Node::File(new))) => {
            old.stat == new.stat && old.entry == new.entry && !new.unstable
        }
        (Some(Node::Dir(_)), Some(Node::Dir(_))) | (None, None) => true,
        _ => false,
    }
}

fn position(children: &[Child], path: &RelPath) -> Result<usize, usize> {
    children.binary_search_by(|(name, _)| (**name).cmp(path.name()))
}

fn node_of<'a>(children: &'a [Child], path: &RelPath) -> Option<&'a Node> {
    position(children, path).ok().map(|at| &children[at].1)
}

fn set_node(children: &mut Vec<Child>, path: &RelPath, node: Option<Node>) {
    match (position(children, path), node) {
        (Ok(at), Some(node)) => children[at].1 = node,
        (Ok(at), None) => drop(children.remove(at)),
        (Err(at), Some(node)) => children.insert(at, (path.name().into(), node)),
        (Err(_), None) => {}
    }
}

pub fn is_database_on_disk(root: Option<&DirHandle>, path: &RelPath) -> bool {
    let folder = root.and_then(|root| root.descend(&path.parent()).ok()?);
    folder.is_some_and(|folder| database_stat(&folder, path.name()).is_some())
}
