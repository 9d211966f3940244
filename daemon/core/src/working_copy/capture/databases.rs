//! Captures each SQLite database together with its log and journal, as they were at one moment.
//!
//! Taking SQLite's locks would make the app fail with "database is locked". Instead the files are
//! looked at again until two looks in a row agree.

use std::os::unix::fs::FileExt;

use ckpt_api::Reason;

use super::live::{Dir, Name, Node};
use super::rules::{Rules, Verdict};
use super::scan::{Scan, Visit};
use crate::error::Result;
use crate::fs::{Folder, Stat};
use crate::model::{EntryKind, RelPath, sqlite};

const MAX_LOOKS: usize = 3;

/// What `lstat` says of `name`, if it is a SQLite database.
pub fn database_stat(folder: &Folder, name: &[u8]) -> Option<Stat> {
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
    let Some(Node::File(file)) = node else { return None };
    let is_as_before = || match old.and_then(|old| old.child(name)) {
        Some(Node::File(old)) => old.stat == file.stat && old.entry == file.entry,
        _ => false,
    };
    (sqlite::has_database_size(file.stat.size) && !is_as_before()).then_some(name)
}

impl Scan<'_> {
    /// A log or journal is saved exactly when its database is, whatever the rules say of it.
    pub(super) fn follow_database(
        &self,
        folder: &Folder,
        path: &RelPath,
        own: Verdict,
        rules: &Rules<'_>,
    ) -> Verdict {
        let Some(database) = sqlite::database_of(path) else { return own };
        let Some(stat) = database_stat(folder, database.name()) else { return own };
        let verdict = rules.judge(&database, false);
        let is_saved = !matches!(verdict, Verdict::LeaveOut(_))
            && stat.size <= self.size_limit(verdict == Verdict::Rescue);
        match own {
            _ if is_saved => verdict,
            Verdict::LeaveOut(_) => own,
            _ => Verdict::LeaveOut(Reason::PartOfDatabase),
        }
    }

    /// Brings a database's files among `children` to one moment, or marks them all as unstable.
    pub(super) fn settle_database(
        &self,
        folder: &Folder,
        database: &RelPath,
        children: &mut Vec<(Name, Node)>,
        rules: &Rules<'_>,
    ) -> Result<()> {
        let is_captured = matches!(node_of(children, database), Some(Node::File(_)));
        if !is_captured || database_stat(folder, database.name()).is_none() {
            return Ok(());
        }
        // The database is last, so a journal that has come and gone shows as a change to it.
        let files = sqlite::files_of(database);
        let matters = |path: &RelPath| !path.name().ends_with(sqlite::SHARED_MEMORY);
        let mut is_consistent = false;
        for _ in 0..MAX_LOOKS {
            let is_incomplete = |path: &RelPath| match node_of(children, path) {
                Some(Node::File(file)) => file.unstable,
                Some(Node::Omitted(_)) => true,
                _ => false,
            };
            if files.iter().any(|path| matters(path) && is_incomplete(path)) {
                break;
            }
            is_consistent = true;
            for path in &files {
                let old = node_of(children, path);
                let new =
                    self.child(folder, Visit { path, old, dirty: None, deep: false }, rules)?;
                is_consistent &= !matters(path) || is_same(old, new.as_ref());
                set_node(children, path, new);
            }
            if is_consistent {
                break;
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

fn position(children: &[(Name, Node)], path: &RelPath) -> Result<usize, usize> {
    children.binary_search_by(|(name, _)| (**name).cmp(path.name()))
}

fn node_of<'a>(children: &'a [(Name, Node)], path: &RelPath) -> Option<&'a Node> {
    position(children, path).ok().map(|at| &children[at].1)
}

fn set_node(children: &mut Vec<(Name, Node)>, path: &RelPath, node: Option<Node>) {
    match (position(children, path), node) {
        (Ok(at), Some(node)) => children[at].1 = node,
        (Ok(at), None) => drop(children.remove(at)),
        (Err(at), Some(node)) => children.insert(at, (path.name().into(), node)),
        (Err(_), None) => {}
    }
}

pub fn is_database_on_disk(root: Option<&Folder>, path: &RelPath) -> bool {
    let folder = root.and_then(|root| root.descend(&path.parent()).ok()?);
    folder.is_some_and(|folder| database_stat(&folder, path.name()).is_some())
}
