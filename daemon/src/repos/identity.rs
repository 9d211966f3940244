//! Tells whether the directory at a path is a project that we know.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use ckpt_core::git::{GitDirs, is_linked_worktree};
use ckpt_core::model::{DirStamp, Identity};

use crate::error::Result;

#[derive(Debug, PartialEq, Eq)]
pub enum Match {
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

/// A check that runs no git, so that every request can make it.
pub fn is_unchanged(known: &Identity, root: &Path) -> bool {
    let git = stamp(&root.join(".git"));
    let has_same_git = git.is_none() || git == known.git || GitDirs::find(root).is_none();
    known.root.is_some() && known.root == stamp(root) && has_same_git
}

pub fn read(root: &Path) -> Identity {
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
pub fn is_clone(known: &Identity, found: &Identity, root: &Path) -> Result<bool> {
    if known.lineage.origin.is_some() && known.lineage.origin == found.lineage.origin {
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

pub fn compare(known: &Identity, found: &Identity, is_clone: bool) -> Match {
    let same_dir = known.root == found.root;
    let had_commits = known.git.is_some();
    let has_commits = found.git.is_some();
    if is_clone {
        Match::Same
    } else if same_dir {
        // After `rm -rf .git; git init` it is the same project, but not after an unrelated clone.
        if had_commits && found.lineage.origin.is_some() { Match::Other } else { Match::Same }
    } else if has_commits {
        Match::Other
    } else if had_commits {
        Match::TooSoonToTell
    } else {
        Match::Same
    }
}

/// A repo that lost its `.git` keeps its lineage, so that a later clone of it is recognised.
pub fn updated(known: &Identity, found: Identity) -> Identity {
    if found.git.is_some() { found } else { Identity { root: found.root, ..known.clone() } }
}
