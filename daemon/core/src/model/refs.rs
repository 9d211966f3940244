//! The refs of a git repo, and what else it takes to make its git directory again.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ckpt_api::{Head, without_dots};
use serde::{Deserialize, Serialize};

use super::bytes::Bytes;
use super::id::ObjectId;
use super::path::RelPath;

pub const BRANCH_PREFIX: &str = "refs/heads/";
pub const TAG_PREFIX: &str = "refs/tags/";
pub const REMOTE_PREFIX: &str = "refs/remotes/";
pub const STASH_REF: &str = "refs/stash";

/// Says which git repo a saved pack belongs to. All worktrees of a repo have the same key.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, sqlx::Type,
)]
#[sqlx(transparent)]
pub struct GitRepoKey(pub i64);

/// The stored [`RepoRefs`] of each git repo in a snapshot, the outermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotRefs(pub Vec<(RelPath, ObjectId)>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RepoRefs {
    pub key: GitRepoKey,
    pub head: Head,
    /// The stored [`RefList`]s of the branches, tags and notes. Many refs are spread over several
    /// lists, so that a commit stores only one of them again.
    pub local: Vec<ObjectId>,
    /// The same for the remote-tracking branches.
    pub remote: Vec<ObjectId>,
    /// Newest first.
    pub stashes: Vec<Stash>,
    /// Every worktree of the repo, if it has more than one.
    pub worktrees: Vec<Worktree>,
    /// Commits that no ref may reach: those that an operation in progress needs, and those that
    /// were made since the last checkpoint.
    pub other_commits: Vec<String>,
    /// A stored [`GitSetup`].
    pub setup: ObjectId,
}

/// Full names of refs, with their targets. Sorted by name.
pub type RefList = Vec<(Bytes, RefTarget)>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum RefTarget {
    Object(String),
    Symbolic { to: Bytes },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stash {
    pub commit: String,
    /// Empty if `git reflog expire` has emptied the list, so that only `refs/stash` names it.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Worktree {
    /// Its directory under `.git/worktrees`. None for the main worktree.
    pub name: Option<Bytes>,
    /// The text of its `gitdir` file, which says where the worktree is.
    pub gitdir: Bytes,
    pub head: Head,
}

/// The parts of a git directory that rarely change. None of them can make git run a program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct GitSetup {
    pub sha256: bool,
    pub reftable: bool,
    /// Remotes, tracking and the like, as keys and values in their order, without credentials.
    pub config: Vec<(String, String)>,
    /// The text of `info/exclude`.
    pub exclude: Bytes,
    /// The patterns of a sparse checkout.
    pub sparse: Bytes,
    /// The commits whose parents a shallow clone lacks.
    pub shallow: Vec<String>,
    /// The text of `.git` where that is a file, as in a submodule or a linked worktree.
    pub git_file: Option<Bytes>,
    pub is_linked_worktree: bool,
}

/// An object that a pack needs and does not hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PackBase {
    pub id: String,
    /// The commit or the tag in the pack that refers to it.
    pub child: String,
    /// The repo was a shallow clone that ended at `child`, so it works without this parent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_optional: bool,
}

impl GitRepoKey {
    /// Packs of a partial clone lack objects, so a full clone at the same path must not rely on them.
    pub(crate) fn new(common_dir: &Path, setup: &GitSetup) -> Self {
        let mut hasher = blake3::Hasher::new();
        hasher.update(common_dir.as_os_str().as_bytes());
        hasher.update(&[0, setup.sha256.into(), setup.is_partial().into()]);
        let mut start = [0; 8];
        hasher.finalize_xof().fill(&mut start);
        Self(i64::from_le_bytes(start))
    }
}

impl SnapshotRefs {
    /// The stored [`RepoRefs`] of the git repo at `dir`.
    pub fn of(&self, dir: &RelPath) -> Option<ObjectId> {
        self.0.iter().find(|(at, _)| at == dir).map(|(_, id)| *id)
    }
}

impl RefTarget {
    pub fn object(&self) -> Option<&str> {
        if let Self::Object(id) = self { Some(id) } else { None }
    }
}

impl RepoRefs {
    /// The commits that it names outside its lists of refs.
    pub(crate) fn unlisted_commits(&self) -> impl Iterator<Item = &str> {
        let heads = std::iter::once(&self.head).chain(self.worktrees.iter().map(|tree| &tree.head));
        heads
            .filter_map(|head| head.head.as_deref())
            .chain(self.stashes.iter().map(|stash| stash.commit.as_str()))
            .chain(self.other_commits.iter().map(String::as_str))
    }
}

impl GitSetup {
    /// The last value of a key, as git would use it.
    pub fn value(&self, key: &str) -> Option<&str> {
        self.config.iter().rev().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// Each remote's name and URL. `origin` comes first.
    pub fn remotes(&self) -> Vec<(&str, &str)> {
        let mut remotes: Vec<(&str, &str)> = Vec::new();
        for (key, url) in &self.config {
            if let Some(name) = key.strip_prefix("remote.").and_then(|key| key.strip_suffix(".url"))
                && remotes.iter().all(|(known, _)| *known != name)
            {
                remotes.push((name, url));
            }
        }
        remotes.sort_by_key(|(name, _)| *name != "origin");
        remotes
    }

    pub fn is_partial(&self) -> bool {
        self.config.iter().any(|(key, value)| key.ends_with(".promisor") && value != "false")
    }

    /// The git directory of the work tree at `top`, whether or not it exists.
    pub fn own_dir(&self, top: &Path) -> PathBuf {
        match self.git_file.as_ref().and_then(|text| text.strip_prefix(b"gitdir:")) {
            Some(target) => without_dots(&top.join(OsStr::from_bytes(target.trim_ascii()))),
            None => top.join(".git"),
        }
    }

    /// The directory that has the objects and the branches of the work tree at `top`.
    pub fn common_dir(&self, top: &Path) -> PathBuf {
        let own = self.own_dir(top);
        if self.is_linked_worktree { without_dots(&own.join("../..")) } else { own }
    }
}

/// Whether this is the whole id of a git object.
pub(crate) fn is_git_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}
