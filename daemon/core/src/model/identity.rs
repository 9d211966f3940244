//! What identifies a project, even after it has moved.

use std::path::PathBuf;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::id::RepoId;

/// A repo as the store keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RepoRow {
    pub id: RepoId,
    pub root: PathBuf,
    pub watched: bool,
    /// Another project has taken its path.
    pub replaced: bool,
    pub identity: Identity,
    pub missing_since: Option<DateTime<Utc>>,
}

impl RepoRow {
    /// A watched repo with a new id.
    pub fn new(root: PathBuf) -> Self {
        Self {
            id: RepoId::random(),
            root,
            watched: true,
            replaced: false,
            identity: Identity::default(),
            missing_since: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub root: Option<DirStamp>,
    /// The directory that a clone has replaced. If it reappears, it gets the history back.
    pub former_root: Option<DirStamp>,
    /// The `.git` from which `lineage` was read, once it had a commit.
    pub git: Option<DirStamp>,
    pub lineage: Lineage,
    pub linked_worktree: bool,
}

/// Identifies a directory across renames. Inodes are reused at once, so the birth time is needed
/// to tell a new directory from a deleted one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DirStamp {
    pub inode: u64,
    pub born_ns: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Lineage {
    /// Commits that any clone of the project is likely to have.
    pub commits: Vec<String>,
    /// A hash of the `origin` URL, which may hold a password.
    pub origin: Option<String>,
}
