//! Decides what a restore does to the git operation in progress, such as a merge or a rebase.

use crate::error::Result;
use crate::git::GitDirs;
use crate::model::{GitState, Operation, OperationFacts};
use crate::restore::plan::restore_plan::{Obstacle, Warning};

pub fn operations_differ(now: &GitState, then: &GitState) -> bool {
    now.merge != then.merge || now.unsaved_operation.is_some() || then.unsaved_operation.is_some()
}

/// Whether the operation in progress differs from `then`'s, and can be replaced by it.
pub fn can_replace_operation(
    git: &GitDirs,
    now: &GitState,
    then: &GitState,
    warnings: &mut Vec<Warning>,
) -> Result<bool> {
    if !operations_differ(now, then) {
        return Ok(false);
    }
    let mut obstacle = obstacle_between(now, then);
    if obstacle.is_none() && !git.has_commits(OperationFacts(&then.merge).commits())? {
        obstacle = Some(Obstacle::CommitGone);
    }
    match obstacle {
        Some(obstacle) => warnings.extend(unchanged_operation_warnings(now, then, obstacle)),
        None => warnings.extend(side_effects(now, then).into_iter().map(Warning::Text)),
    }
    Ok(obstacle.is_none())
}

/// Names the operation that stays in progress, and the one that is not resumed.
pub fn unchanged_operation_warnings(
    now: &GitState,
    then: &GitState,
    why: Obstacle,
) -> Vec<Warning> {
    if !operations_differ(now, then) {
        return Vec::new();
    }
    let stays = now.operation().map(|operation| Warning::OperationStays(operation, why));
    let not_resumed =
        then.operation().map(|operation| Warning::OperationNotResumed(operation, why));
    stays.into_iter().chain(not_resumed).collect()
}

/// The obstacle that shows in the two states, without asking git.
fn obstacle_between(now: &GitState, then: &GitState) -> Option<Obstacle> {
    // An operation that is not saved must not be ended, since an undo could not bring it back.
    if now.unsaved_operation.is_some() || then.unsaved_operation.is_some() {
        return Some(Obstacle::Unsaved);
    }
    let is_simple_kind = now.operation().is_none_or(|operation| {
        matches!(operation, Operation::Merge | Operation::CherryPick | Operation::Revert)
    });
    let has_other_files =
        now.merge.keys().any(|name| name.contains('/') || name.starts_with("BISECT_"));
    let old_releases_record_it = is_simple_kind && !has_other_files;
    (!then.knows_all_operations() && !old_releases_record_it).then_some(Obstacle::Unknown)
}

/// What the user should know when `then`'s operation takes the place of `now`'s.
fn side_effects(now: &GitState, then: &GitState) -> Vec<String> {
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
