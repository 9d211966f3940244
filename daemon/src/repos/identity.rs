//! Tells whether the directory at a path is a project that we know.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use ckpt_core::git::{GitDirs, is_linked_worktree};
use ckpt_core::model::{DirStamp, Identity};

use crate::error::Result;

#[derive(Debug, PartialEq, Eq)]
pub enum Likeness {
    Same,
    /// A new directory with no commits: it may be a clone under way, or a place to restore into.
    TooSoonToTell,
    Other,
}

pub fn stamp(path: &Path) -> Option<DirStamp> {
    let found = path.symlink_metadata().ok()?;
    let born = found.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
    Some(DirStamp { inode: found.ino(), born_ns: born.map(|born| born.as_nanos() as u64) })
}

pub fn dir_stamp(path: &Path) -> Option<DirStamp> {
    stamp(path).filter(|_| path.is_dir() && !path.is_symlink())
}

/// The quick test, which every request makes.
pub fn is_unchanged(known: &Identity, root: &Path) -> bool {
    let git = stamp(&root.join(".git"));
    let has_same_git = git.is_none() || git == known.git || GitDirs::find(root).is_none();
    known.root.is_some() && known.root == stamp(root) && has_same_git
}

pub fn observe(root: &Path) -> Identity {
    let lineage = GitDirs::find(root).and_then(|git| git.lineage());
    Identity {
        root: stamp(root),
        former_root: None,
        git: lineage.as_ref().and_then(|_| stamp(&root.join(".git"))),
        lineage: lineage.unwrap_or_default(),
        linked_worktree: is_linked_worktree(root),
    }
}

/// Whether the git repo at `root` is a clone of the known one.
pub fn is_related(known: &Identity, seen: &Identity, root: &Path) -> Result<bool> {
    if known.lineage.origin.is_some() && known.lineage.origin == seen.lineage.origin {
        return Ok(true);
    }
    let Some(git) = GitDirs::find(root) else { return Ok(false) };
    for commit in &known.lineage.commits {
        if git.read(|git| git.has_commit(commit))? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn likeness(known: &Identity, seen: &Identity, related: bool) -> Likeness {
    let same_dir = known.root == seen.root;
    let (had_commits, has_commits) = (known.git.is_some(), seen.git.is_some());
    if related {
        Likeness::Same
    } else if same_dir {
        // `rm -rf .git; git init` goes on with the project. A clone of something else does not.
        if had_commits && seen.lineage.origin.is_some() { Likeness::Other } else { Likeness::Same }
    } else if has_commits {
        Likeness::Other
    } else if had_commits {
        Likeness::TooSoonToTell
    } else {
        Likeness::Same
    }
}

/// Takes in what was seen. A repo that lost its `.git` keeps its lineage, for the day it is cloned again.
pub fn updated(known: &Identity, seen: Identity) -> Identity {
    if seen.git.is_some() { seen } else { Identity { root: seen.root, ..known.clone() } }
}
