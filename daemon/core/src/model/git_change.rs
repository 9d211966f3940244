//! What a restore does to git, as its journal records it.

use ckpt_api::{BranchMove, ChangeStatus, FileChange, Head};
use serde::{Deserialize, Serialize};

use super::{Bytes, ObjectId, RelPath};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GitChange {
    /// The stored [`super::GitState`] before and after.
    pub before: ObjectId,
    pub after: ObjectId,
    /// Paths whose index entries, or the flags on them, change.
    pub index: Vec<RelPath>,
    /// Whether the operation in progress changes.
    pub merge: bool,
    /// Where HEAD is before, and where afterwards.
    pub from: Head,
    pub to: Head,
    /// Branches that move, are made or are deleted.
    pub branches: Vec<BranchMove>,
    /// The `.git` files of submodules that are put back or taken away.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub git_files: Vec<GitFileChange>,
    /// Set when rolling back a change that failed. What somebody else has changed meanwhile is
    /// then skipped, and is not an error.
    #[serde(skip)]
    pub is_rollback: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GitFileChange {
    /// The submodule's directory.
    pub dir: RelPath,
    pub text: Bytes,
    /// Whether the file is there afterwards.
    pub present: bool,
    /// The outermost directory that the restore made for it, which goes when the file goes.
    pub made: Option<RelPath>,
}

impl GitFileChange {
    pub fn to_wire(&self) -> FileChange {
        let status = if self.present { ChangeStatus::Added } else { ChangeStatus::Deleted };
        FileChange { path: self.dir.join(b".git").to_wire(), status, directory: false, from: None }
    }
}

impl GitChange {
    /// A change that leaves the state `id` as it is.
    pub(crate) fn none(id: ObjectId, head: Head) -> Self {
        Self {
            before: id,
            after: id,
            index: Vec::new(),
            merge: false,
            from: head.clone(),
            to: head,
            branches: Vec::new(),
            git_files: Vec::new(),
            is_rollback: false,
        }
    }

    /// Whether it changes the repo's own index, operation or refs.
    pub(crate) fn changes_state(&self) -> bool {
        !self.index.is_empty() || self.merge || self.from != self.to || !self.branches.is_empty()
    }

    /// The rollback of this change.
    pub(crate) fn inverted(&self) -> Self {
        let back = |moved: &BranchMove| BranchMove {
            name: moved.name.clone(),
            from: moved.to.clone(),
            to: moved.from.clone(),
        };
        let flipped =
            |file: &GitFileChange| GitFileChange { present: !file.present, ..file.clone() };
        Self {
            before: self.after,
            after: self.before,
            index: self.index.clone(),
            merge: self.merge,
            from: self.to.clone(),
            to: self.from.clone(),
            branches: self.branches.iter().map(back).collect(),
            git_files: self.git_files.iter().map(flipped).collect(),
            is_rollback: true,
        }
    }

    /// This change followed by the next, as one change.
    pub(super) fn then(mut self, next: Self) -> Self {
        let mut git_files = std::mem::take(&mut self.git_files);
        for file in &next.git_files {
            if git_files.iter().all(|first| first.dir != file.dir) {
                git_files.push(file.clone());
            }
        }
        if !next.changes_state() {
            return Self { git_files, ..self };
        }
        if !self.changes_state() {
            return Self { git_files, ..next };
        }
        self.index.extend(next.index);
        self.index.sort();
        self.index.dedup();
        for moved in next.branches {
            match self.branches.iter_mut().find(|first| first.name == moved.name) {
                Some(first) => first.to = moved.to,
                None => self.branches.push(moved),
            }
        }
        Self { after: next.after, to: next.to, merge: self.merge || next.merge, git_files, ..self }
    }
}
