//! Git's part of an undo.

use super::git_plan::GitPlan;
use super::operation::{can_replace_operation, unchanged_operation_warnings};
use super::restore::dropped_commits;
use super::rules::{flag_differences, index_differences};
use crate::error::Result;
use crate::model::{GitChange, GitState, Snapshot};
use crate::restore::plan::restore_plan::{Obstacle, Warning};
use crate::restore::work_tree::WorkTree;

/// Inverts what a restore did to git.
pub fn plan_undo(
    work_tree: WorkTree<'_>,
    safety: &Snapshot,
    done: Option<&GitChange>,
) -> Result<GitPlan> {
    let mut plan = GitPlan::default();
    let Some(done) = done else { return Ok(plan) };
    if done.changes_state() {
        plan = GitPlan::or_files_only(plan_top_repo(work_tree, safety, done))?;
    }
    let mut files = done.inverted().git_files;
    files.retain(|file| work_tree.capture.context.repo_at(&file.dir).is_some() != file.present);
    plan.add_git_files(work_tree, files)?;
    Ok(plan)
}

/// Git is left as it is unless HEAD is where the restore left or found it.
fn plan_top_repo(work_tree: WorkTree<'_>, safety: &Snapshot, done: &GitChange) -> Result<GitPlan> {
    let WorkTree { guard, capture, .. } = work_tree;
    let (Some(git), Some(now), Some(before)) =
        (capture.git(), capture.git_state(), capture.snapshot.git)
    else {
        let text = ".git is gone or unreadable, so only files are put back";
        return Ok(GitPlan::files_only([Warning::Text(text.into())]));
    };
    let then: GitState = guard.json(done.before)?;
    let files_only = |reason: &str| {
        let reason = Warning::Text(format!("{reason}, so only files are put back"));
        let others = unchanged_operation_warnings(now, &then, Obstacle::FilesOnly);
        GitPlan::files_only([reason].into_iter().chain(others))
    };
    let refs_have_moved =
        || files_only(&format!("HEAD or a branch has moved since the restore (now {})", now.head));
    let mut change = GitChange {
        before,
        from: now.head.clone(),
        git_files: Vec::new(),
        is_rollback: false,
        ..done.inverted()
    };
    for branch in std::mem::take(&mut change.branches) {
        match git.dirs.read(|git| git.branch_tip(&branch.name))? {
            tip if tip == branch.to => {}
            tip if tip == branch.from => change.branches.push(branch),
            _ => return Ok(refs_have_moved()),
        }
    }
    let commit_after_undo = match &change.to.branch {
        Some(name) if !change.branches.iter().any(|branch| branch.name == *name) => {
            git.dirs.read(|git| git.branch_tip(name))?
        }
        _ => change.to.head.clone(),
    };
    if (now.head != done.to && now.head != done.from) || commit_after_undo != change.to.head {
        return Ok(refs_have_moved());
    }

    if change.from.head == change.to.head {
        let mut differing = index_differences(now, &then);
        differing.extend(flag_differences(now, &then, change.index.iter().cloned()));
        change.index.retain(|path| differing.contains(path));
    }
    let mut warnings = Vec::new();
    let mut tips: Vec<&str> = change.branches.iter().filter_map(|it| it.to.as_deref()).collect();
    tips.extend(change.to.head.as_deref().filter(|_| change.to.head != change.from.head));
    let dropped_commits = dropped_commits(work_tree, &git.dirs, safety, &then, &tips)?;
    if dropped_commits.is_none() && !tips.is_empty() && !git.dirs.has_commits(tips)? {
        return Ok(files_only("a commit to go back to is neither in git nor saved"));
    }
    let commits = dropped_commits.as_ref().map_or(&git.dirs, |dropped| dropped.objects.dirs());
    change.merge = change.merge && can_replace_operation(commits, now, &then, &mut warnings)?;
    Ok(GitPlan { dropped_commits, ..GitPlan::checked(&git.dirs, change, now, &then, warnings)? })
}
