//! The record of a restore, written before its first change to the work tree.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::change::Change;
use super::{CheckpointId, GitChange};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RestoreJournal {
    pub target: CheckpointId,
    /// The safety checkpoints, which together hold every file that is replaced. There are several
    /// if restores were interrupted, and undo returns to the first.
    pub safety: Vec<CheckpointId>,
    /// Sorted by path.
    #[serde(rename = "steps")]
    pub changes: Vec<Change>,
    /// Part of every temporary file's name.
    pub nonce: u32,
    pub git: Option<GitChange>,
    /// The checkpoint whose note was the current one, if the restore changed that.
    #[serde(default)]
    pub note: Option<CheckpointId>,
    /// A bisect wrote it, and will invert and delete it when it ends.
    #[serde(default, rename = "is_detour")]
    pub is_bisect: bool,
}

impl RestoreJournal {
    /// Merges in a restore that a crash cut short, so that undo still returns to
    /// the state before that one.
    pub(crate) fn after_interrupted(self, interrupted: Self) -> Self {
        let mut changes: BTreeMap<_, _> =
            interrupted.changes.into_iter().map(|change| (change.path.clone(), change)).collect();
        for change in self.changes {
            let after = change.after;
            changes.entry(change.path.clone()).or_insert(change).after = after;
        }
        let git = match (interrupted.git, self.git) {
            (Some(first), Some(second)) => Some(first.then(second)),
            (first, second) => first.or(second),
        };
        Self {
            safety: [interrupted.safety, self.safety].concat(),
            changes: changes.into_values().collect(),
            git,
            note: interrupted.note.or(self.note),
            ..self
        }
    }
}
