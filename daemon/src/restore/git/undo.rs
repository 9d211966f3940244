//! Git's part of an undo.

use ckpt_core::model::{GitChange, GitState};
use ckpt_core::restore::git_plan::{Obstacle, flag_differences, index_differences};
use ckpt_core::store::GcGuard;
use ckpt_core::working_copy::capture::Capture;

use super::{GitPart, can_change_operation, checked, left_undone, or_files_only};
use crate::error::Result;

/// Inverts what a restore did to git.
pub fn for_undo(guard: &GcGuard<'_>, now: &Capture, done: Option<&GitChange>) -> Result<GitPart> {
    let Some(done) = done else { return Ok(GitPart::default()) };
    let mut part = GitPart::default();
    if done.changes_state() {
        part = or_files_only(undo_own_state(guard, now, done))?;
    }
    let mut files = done.inverted().git_files;
    files.retain(|file| now.context.repo_at(&file.dir).is_some() != file.present);
    part.add_git_files(guard, now, files)?;
    Ok(part)
}

/// Git is left as it is unless HEAD is where the restore left or found it.
fn undo_own_state(guard: &GcGuard<'_>, now: &Capture, done: &GitChange) -> Result<GitPart> {
    let (Some(git), Some(state), Some(before)) = (now.git(), now.git_state(), now.snapshot.git)
    else {
        return Ok(GitPart::warning(".git is gone or unreadable, so only files are put back"));
    };
    let then: GitState = guard.json(done.before)?;
    let moved_on = || {
        let mut part = GitPart::warning(format!(
            "HEAD or a branch has moved since the restore (now {}), so only files are put back",
            state.head
        ));
        part.warnings.extend(left_undone(state, &then, Obstacle::FilesOnly));
        part
    };
    let mut change = GitChange {
        before,
        from: state.head.clone(),
        git_files: Vec::new(),
        is_rollback: false,
        ..done.inverted()
    };
    let mut branches = Vec::new();
    for branch in change.branches {
        match git.dirs.read(|git| git.branch_tip(&branch.name))? {
            tip if tip == branch.to => {}
            tip if tip == branch.from => branches.push(branch),
            _ => return Ok(moved_on()),
        }
    }
    let returns_to = match &change.to.branch {
        Some(name) if !branches.iter().any(|branch| branch.name == *name) => {
            git.dirs.read(|git| git.branch_tip(name))?
        }
        _ => change.to.head.clone(),
    };
    if (state.head != done.to && state.head != done.from) || returns_to != change.to.head {
        return Ok(moved_on());
    }
    change.branches = branches;

    if change.from.head == change.to.head {
        let mut differing = index_differences(state, &then);
        differing.extend(flag_differences(state, &then, change.index.iter().cloned()));
        change.index.retain(|path| differing.contains(path));
    }
    let mut warnings = Vec::new();
    change.merge = change.merge && can_change_operation(&git.dirs, state, &then, &mut warnings)?;
    checked(&git.dirs, change, state, &then, warnings)
}
