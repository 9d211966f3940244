//! What git knew when a checkpoint was made.

use std::collections::BTreeMap;

use ckpt_api::{ChangeStatus, FileChange, Head};
use serde::{Deserialize, Serialize};

use super::{Bytes, ObjectId, RelPath};

/// The mode of a submodule in git's index.
pub const GITLINK: u32 = 0o160000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitState {
    pub head: Head,
    /// Where the index differs from HEAD, sorted by path.
    pub index: Vec<Staged>,
    /// The files in `.git` that make up a merge in progress, by name.
    pub merge: BTreeMap<String, Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged {
    pub path: RelPath,
    pub in_head: bool,
    /// None for a staged deletion; up to three for a conflict.
    pub entries: Vec<StagedEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagedEntry {
    pub stage: u8,
    pub mode: u32,
    /// Git's id of the blob.
    pub oid: String,
    pub intent_to_add: bool,
    /// Our copy of the blob, which outlives `git gc`. A submodule has none, nor
    /// has a blob that is over the size limit or that a partial clone lacks.
    pub content: Option<ObjectId>,
}

impl GitState {
    pub fn staged_contents(&self) -> impl Iterator<Item = ObjectId> {
        self.index.iter().flat_map(|staged| &staged.entries).filter_map(|entry| entry.content)
    }

    pub fn staged_at(&self, path: &RelPath) -> Option<&Staged> {
        self.index.get(self.index.binary_search_by(|staged| staged.path.cmp(path)).ok()?)
    }

    pub fn is_merging(&self) -> bool {
        !self.merge.is_empty()
    }
}

impl StagedEntry {
    /// What git's index holds of it.
    pub fn essence(&self) -> (u8, u32, String, bool) {
        (self.stage, self.mode, self.oid.clone(), self.intent_to_add)
    }
}

impl Staged {
    pub fn to_wire(&self) -> FileChange {
        let status = match self.entries.first() {
            None => ChangeStatus::Deleted,
            Some(entry) if entry.stage != 0 => ChangeStatus::Unmerged,
            Some(_) if self.in_head => ChangeStatus::Modified,
            Some(_) => ChangeStatus::Added,
        };
        FileChange { path: self.path.to_wire(), status, directory: false, from: None }
    }
}
