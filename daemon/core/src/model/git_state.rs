//! What git knew when a checkpoint was made.

mod flags;
mod operation;

use ckpt_api::{ChangeStatus, FileChange, Head};
pub use flags::{Flagged, IndexFlags};
pub use operation::{Operation, OperationFacts, OperationFiles};
use serde::{Deserialize, Serialize};

use super::id::ObjectId;
use super::path::RelPath;

/// The mode of a submodule in git's index.
pub(crate) const GITLINK: u32 = 0o160000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GitState {
    pub head: Head,
    /// Where the index differs from HEAD, sorted by path.
    pub index: Vec<Staged>,
    /// The files and refs in `.git` that make up the operation in progress.
    pub merge: OperationFiles,
    /// An operation that was in progress, and whose files were too large, unreadable or purged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsaved_operation: Option<Operation>,
    /// None in a state from release 0.1, which did not record the flags.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flags: Option<IndexFlags>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Staged {
    pub path: RelPath,
    pub in_head: bool,
    /// Empty for a staged deletion; up to three for a conflict.
    pub entries: Vec<StagedEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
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
    pub fn staged_at(&self, path: &RelPath) -> Option<&Staged> {
        self.index.get(self.index.binary_search_by(|staged| staged.path.cmp(path)).ok()?)
    }

    /// The operation in progress.
    pub fn operation(&self) -> Option<Operation> {
        self.unsaved_operation.or_else(|| Operation::of(&self.merge))
    }

    /// Whether git is in the middle of combining commits or patches.
    pub fn is_merging(&self) -> bool {
        self.operation().is_some_and(|operation| operation != Operation::Bisect)
    }

    /// False for a state from release 0.1, which did not record a rebase, `am`, bisect, squash or
    /// series of picks.
    pub(crate) fn knows_all_operations(&self) -> bool {
        self.flags.is_some()
    }

    /// Removes every trace of a path or directory, and returns the ids of the removed staged blobs.
    /// An operation with a patch of the path is removed too, since it cannot continue without that.
    pub(crate) fn purge(&mut self, path: &RelPath) -> Vec<ObjectId> {
        if let Some(flags) = &mut self.flags {
            flags.assume_unchanged.remove_within(path);
            flags.skip_worktree.remove_within(path);
        }
        if OperationFacts(&self.merge).has_patch_of(path) {
            self.unsaved_operation = self.operation();
            self.merge.clear();
        }
        let dropped = self.index.extract_if(.., |staged| staged.path.is_within(path));
        dropped.flat_map(|staged| staged.entries).filter_map(|entry| entry.content).collect()
    }
}

impl StagedEntry {
    /// False for a submodule, and for a path that is only marked as intent-to-add.
    pub(crate) fn has_blob(&self) -> bool {
        self.mode != GITLINK && !self.intent_to_add
    }

    /// The fields that git's index holds, which leaves out our copy of the blob.
    pub(crate) fn comparison_key(&self) -> (u8, u32, String, bool) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_purge_leaves_no_trace_of_the_path() {
        let (path, content) = (RelPath::new("key"), ObjectId::of(b"secret"));
        let entry = StagedEntry {
            stage: 0,
            mode: 0o100644,
            oid: "12".into(),
            intent_to_add: false,
            content: Some(content),
        };
        let mut state = GitState {
            index: vec![Staged { path: path.clone(), in_head: false, entries: vec![entry] }],
            merge: [
                ("rebase-apply/applying".into(), "".into()),
                ("rebase-apply/0001".into(), "+++ b/key\n+secret\n".into()),
            ]
            .into(),
            flags: Some(IndexFlags {
                assume_unchanged: Flagged::new([(&path, true)].into_iter()),
                ..IndexFlags::default()
            }),
            ..GitState::default()
        };
        assert_eq!(state.purge(&path), [content]);
        let stored = serde_json::to_string(&state).unwrap();
        assert!(!stored.contains("key") && !stored.contains("secret"), "{stored}");
        assert_eq!(state.operation(), Some(Operation::Am));
    }
}
