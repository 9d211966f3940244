//! Decides what a restore does to the operation in progress.

use crate::model::{GitState, Operation, OperationFacts};

/// Why the operation in progress is not made that of the checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// `--head` would do it.
    HeadDiffers,
    KeepIndex,
    /// Git's state is out of reach, for a reason that has a warning of its own.
    FilesOnly,
    CommitGone,
    /// One of the two was too large to save, or was purged.
    Unsaved,
    /// The checkpoint is from a release that did not record such an operation.
    Unknown,
}

pub fn operations_differ(now: &GitState, then: &GitState) -> bool {
    now.merge != then.merge || now.unsaved_operation.is_some() || then.unsaved_operation.is_some()
}

/// What the two states alone put in the way. An operation that is not saved cannot be set aside,
/// since undo could not bring it back.
pub fn obstacle_between(now: &GitState, then: &GitState) -> Option<Obstacle> {
    let is_simple =
        matches!(
            now.operation(),
            None | Some(Operation::Merge | Operation::CherryPick | Operation::Revert)
        ) && !now.merge.keys().any(|name| name.contains('/') || name.starts_with("BISECT_"));
    if now.unsaved_operation.is_some() || then.unsaved_operation.is_some() {
        Some(Obstacle::Unsaved)
    } else if !then.knows_all_operations() && !is_simple {
        Some(Obstacle::Unknown)
    } else {
        None
    }
}

/// What the user should know when `then`'s operation takes the place of `now`'s.
pub fn side_effects(now: &GitState, then: &GitState) -> Vec<String> {
    let (old, new) = (OperationFacts(&now.merge), OperationFacts(&then.merge));
    let mut warnings = Vec::new();
    if let Some(stash) = old.autostash().filter(|stash| new.autostash() != Some(stash)) {
        warnings.push(format!(
            "the edits that --autostash took away are set aside too; `git stash apply {stash}` brings them back"
        ));
    }
    if new.has_exec_steps() {
        warnings.push(
            "the rebase has `exec` steps, which `git rebase --continue` will run; `git rebase --edit-todo` shows them".into(),
        );
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::IndexFlags;

    fn with(name: &str) -> GitState {
        GitState {
            merge: [(name.into(), "abcd".into())].into(),
            flags: Some(IndexFlags::default()),
            ..GitState::default()
        }
    }

    #[test]
    fn an_old_checkpoint_ends_only_what_it_would_have_recorded() {
        let old = GitState::default();
        assert_eq!(obstacle_between(&with("MERGE_HEAD"), &old), None);
        for name in ["sequencer/todo", "rebase-merge/onto", "SQUASH_MSG", "BISECT_START"] {
            assert_eq!(obstacle_between(&with(name), &old), Some(Obstacle::Unknown), "{name}");
        }
    }

    #[test]
    fn an_autostash_that_is_set_aside_is_named() {
        let warnings = side_effects(&with("rebase-merge/autostash"), &GitState::default());
        assert!(warnings[0].contains("git stash apply abcd"), "{warnings:?}");
    }
}
