//! A checkpoint as the store keeps it.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use ckpt_api::{FileChange, Head, Kind, Skipped, TestResult, Todo, WirePath};
use serde::{Deserialize, Serialize};

use super::change::{Change, ShownChange, show};
use super::changed_paths::ChangedPaths;
use super::git_state::Operation;
use super::id::{CheckpointId, RepoId};
use super::order::Order;
use super::origin::Origin;
use super::snapshot::{Context, Snapshot};

/// How many changes a checkpoint carries for `list` to show.
const MAX_PREVIEW: usize = 8;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    pub id: CheckpointId,
    pub repo: RepoId,
    pub order: Order,
    pub name: String,
    pub kind: Kind,
    pub created_at: DateTime<Utc>,
    pub session: Option<String>,
    pub parent: Option<CheckpointId>,
    pub pinned: bool,
    pub before_mass_deletion: bool,
    /// It is at either end of an agent's turn, or of a tool call that changed something.
    pub needed_by_session: bool,
    /// The name of the machine that it was pulled from.
    pub machine: Option<String>,
    pub snapshot: Snapshot,
    pub details: Details,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Details {
    pub description: Option<String>,
    pub tags: Vec<String>,
    #[serde(rename = "created_by")]
    pub origin: Origin,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
    pub prompt: Option<String>,
    pub command: Option<String>,
    pub head: Option<Head>,
    /// What git did since the checkpoint before, such as `commit: Fix the parser`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git_action: Option<String>,
    /// That action may have left commits that only earlier checkpoints name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drops_commits: bool,
    /// Equal in two checkpoints if HEAD, the branches, tags, stashes and remotes are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refs_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    pub test: Option<TestResult>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub todos: Vec<Todo>,
    /// It was saved before a restore, with the ignored files that the restore would overwrite.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_ignored_files: bool,
    pub files: u64,
    pub step: ChangeSummary,
    pub unstable: Vec<WirePath>,
    pub skipped: Vec<Skipped>,
    pub env: BTreeMap<String, String>,
}

/// What changed since the parent, worked out once so that `list` reads no trees.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ChangeSummary {
    pub files_changed: u64,
    pub preview: Vec<FileChange>,
    /// How many checkpoints between the parent and this one have been deleted.
    pub merged: u64,
    /// Nothing changed but files that never settle, such as a log.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_busy_files: bool,
    /// The parent was saved in the middle of one command's writes, and these are more of them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
    /// None if it is not known, or if many paths changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paths: Option<ChangedPaths>,
}

impl ChangeSummary {
    pub(crate) fn of(changes: &[Change], newer: &Context) -> Self {
        let shown = show(changes, newer);
        Self {
            files_changed: shown.iter().filter(|shown| shown.change.touches_file()).count() as u64,
            preview: shown.iter().take(MAX_PREVIEW).map(ShownChange::to_wire).collect(),
            paths: ChangedPaths::of(changes),
            ..Self::default()
        }
    }

    /// For a checkpoint that has no parent.
    pub(crate) fn first(files: u64) -> Self {
        Self { files_changed: files, ..Self::default() }
    }
}

impl Record {
    /// Whether it holds an older state that a bisect checked out, and not anyone's new work.
    pub fn is_bisect_checkout(&self) -> bool {
        self.details.origin == Origin::Bisect
    }

    /// Whether the git repo at the root can be rebuilt from it.
    pub fn has_commits(&self) -> bool {
        self.snapshot.refs.is_some()
            && self.details.head.as_ref().is_some_and(|head| head.head.is_some())
    }

    /// None on a detached HEAD, and outside git.
    pub fn branch(&self) -> Option<&str> {
        self.details.head.as_ref()?.branch.as_deref()
    }

    /// The id as `list` prints it.
    pub fn short_id(&self) -> &str {
        self.id.0.get(..8).unwrap_or(&self.id.0)
    }
}

/// The name of a checkpoint that nobody named, before any suffix.
pub(crate) fn default_name(kind: Kind, at: DateTime<Utc>) -> String {
    format!("{kind}-{}", at.format("%Y%m%dT%H%M%SZ"))
}

/// Adds `-2`, `-3` and so on to a name that is taken.
pub(crate) fn unique_name(base: &str, taken: &[String]) -> String {
    let suffix = |name: &String| match name.strip_prefix(base)? {
        "" => Some(1),
        rest => rest.strip_prefix('-')?.parse::<u32>().ok(),
    };
    match taken.iter().filter_map(suffix).max() {
        None => base.into(),
        Some(last) => format!("{base}-{}", u64::from(last) + 1),
    }
}
