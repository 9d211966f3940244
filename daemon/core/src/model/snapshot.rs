//! A repo's state at one moment.

use ckpt_api::{Head, Reason, Skipped};
use serde::{Deserialize, Serialize};

use super::bytes::Bytes;
use super::git_state::Operation;
use super::id::ObjectId;
use super::path::RelPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Snapshot {
    pub tree: ObjectId,
    /// A [`Context`], as JSON.
    pub context: ObjectId,
    /// A [`super::GitState`], as JSON.
    pub git: Option<ObjectId>,
    /// A [`super::SnapshotRefs`], as JSON.
    pub refs: Option<ObjectId>,
}

/// What a restore needs, beside the tree, to tell whether a snapshot would have
/// held a path. It is kept apart so that the tree's id depends on the files alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Context {
    /// Paths that were there and not ignored, and yet are not in the tree.
    pub omitted: Vec<(RelPath, Reason)>,
    /// The git repo at the root, if there is one, and those nested in it.
    pub repos: Vec<(RelPath, RepoRules)>,
    /// By directory, each `.gitignore` that was in force and is not in the tree.
    pub unsaved_ignores: Vec<(RelPath, Bytes)>,
    /// The root has no entry in any tree to hold its permission bits.
    pub root_mode: Option<u16>,
    pub exclude: Vec<String>,
    pub context_files: Vec<String>,
    /// The files that were changing, so that their copies may be inconsistent or out of date.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unstable: Vec<RelPath>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RepoRules {
    pub head: Head,
    /// `core.excludesFile`, then `info/exclude`.
    pub excludes: Bytes,
    pub ignore_case: bool,
    /// A nested repo's index and operation in progress are not saved. This and `operation` let a
    /// restore warn that they differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index_digest: Option<ObjectId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    /// The patterns of a sparse checkout.
    pub sparse: Option<Bytes>,
    /// The text of `.git` where that is a file, as in a submodule or a linked worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git_file: Option<Bytes>,
}

impl Context {
    pub(crate) fn repo_at(&self, path: &RelPath) -> Option<&RepoRules> {
        self.repos.iter().find(|(at, _)| at == path).map(|(_, rules)| rules)
    }

    /// What a checkpoint should have held and could not.
    pub fn skipped(&self) -> impl Iterator<Item = Skipped> {
        self.omitted.iter().filter(|(_, reason)| counts_as_skipped(*reason)).map(skipped_to_wire)
    }

    /// What is left out on purpose.
    pub fn left_out(&self) -> impl Iterator<Item = Skipped> {
        self.omitted.iter().filter(|(_, reason)| !counts_as_skipped(*reason)).map(skipped_to_wire)
    }
}

/// Whether a path that is omitted for this reason should have been saved, and could not be.
pub(crate) fn counts_as_skipped(reason: Reason) -> bool {
    use Reason::{Damaged, SpecialFile, TooDeep, TooLarge, Unreadable};
    matches!(reason, TooLarge | TooDeep | Unreadable | SpecialFile | Damaged)
}

pub(crate) fn skipped_to_wire((path, reason): &(RelPath, Reason)) -> Skipped {
    Skipped { path: path.to_wire(), reason: *reason }
}
