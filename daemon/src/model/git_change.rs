//! What a restore does to git, as its journal records it.

use ckpt_api::{BranchMove, Head};
use serde::{Deserialize, Serialize};

use super::{ObjectId, RelPath};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitChange {
    /// The stored [`super::GitState`] before and after.
    pub before: ObjectId,
    pub after: ObjectId,
    /// Paths whose index entries change.
    pub index: Vec<RelPath>,
    /// Whether the merge state changes.
    pub merge: bool,
    /// Where HEAD is before, and where afterwards.
    pub from: Head,
    pub to: Head,
    /// Branches that move, are made or are deleted.
    pub branches: Vec<BranchMove>,
}

impl GitChange {
    /// This change followed by the next, as one change.
    pub(super) fn then(mut self, next: Self) -> Self {
        self.index.extend(next.index);
        self.index.sort();
        self.index.dedup();
        for moved in next.branches {
            match self.branches.iter_mut().find(|first| first.name == moved.name) {
                Some(first) => first.to = moved.to,
                None => self.branches.push(moved),
            }
        }
        Self { after: next.after, to: next.to, merge: self.merge || next.merge, ..self }
    }
}
