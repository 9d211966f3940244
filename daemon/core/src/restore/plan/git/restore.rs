//! Git's part of restoring a checkpoint.

use ckpt_api::BranchMove;

use super::git_plan::GitPlan;
use super::operation::{can_replace_operation, unchanged_operation_warnings};
use super::rebuild::plan_rebuilds;
use super::rules::{
    Extent, GitOptions, extent, flag_differences, index_differences, require_force_for_others,
    sparse_warning,
};
use crate::commits::recover::{DroppedCommits, Rebuild, SavedObjects};
use crate::error::{Error, Result};
use crate::git::{self, GitDirs};
use crate::model::{
    Context, GitChange, GitState, Operation, OperationFacts, Record, RelPath, Scope, Snapshot,
};
use crate::restore::plan::restore_plan::{Obstacle, Warning};
use crate::restore::work_tree::WorkTree;
use crate::store::Filter;
use crate::tree::Trees;

pub fn plan_restore(
    work_tree: WorkTree<'_>,
    target: &Record,
    scope: &Scope,
    options: GitOptions,
) -> Result<GitPlan> {
    let context: Context = work_tree.guard.json(target.snapshot.context)?;
    let is_possible =
        |rebuild: &Rebuild| rebuild.is_complete() && rebuild.made_outside(work_tree.path).is_none();
    let is_own = target.repo == *work_tree.repo;
    let lost = if is_own { plan_rebuilds(work_tree, target, scope)? } else { Vec::new() };
    let (rebuilds, incomplete): (Vec<_>, Vec<_>) = lost.into_iter().partition(is_possible);
    let lost_dirs: Vec<&RelPath> = rebuilds.iter().chain(&incomplete).map(|it| &it.dir).collect();
    let mut plan = GitPlan::default();
    if !lost_dirs.contains(&&RelPath::root()) {
        plan = GitPlan::or_files_only(plan_top_repo(work_tree, target, options))?;
    }
    for rebuild in &incomplete {
        let outside = rebuild.made_outside(work_tree.path).map(Into::into);
        plan.warnings.push(Warning::GitDirectoryNotRebuilt { dir: rebuild.dir.clone(), outside });
    }
    let was_unread = target.snapshot.git.is_none() && context.repo_at(&RelPath::root()).is_some();
    if was_unread && !options.names_paths && !options.head {
        let text = "git's state could not be read for this checkpoint, so only files are restored";
        plan.warnings.insert(0, Warning::Text(text.into()));
    }
    let now = &work_tree.capture.context;
    let nested = git::plan_nested(work_tree.path, now, &context, scope, &lost_dirs);
    plan.warnings.extend(nested.warnings.into_iter().map(Warning::Text));
    plan.add_git_files(work_tree, nested.git_files)?;
    let newest =
        work_tree.guard.newest(Filter { with_refs: true, ..Filter::repo(&target.repo) })?;
    let has_later_refs = newest.is_some_and(|newest| {
        newest.order > target.order && newest.details.refs_digest != target.details.refs_digest
    });
    plan.warnings
        .extend((has_later_refs && !rebuilds.is_empty()).then_some(Warning::LaterRefsLeftOut));
    plan.rebuilds = rebuilds;
    Ok(plan)
}

/// The part for the repo at the root, as opposed to those nested in it.
fn plan_top_repo(work_tree: WorkTree<'_>, target: &Record, options: GitOptions) -> Result<GitPlan> {
    let WorkTree { guard, capture, .. } = work_tree;
    let head_now = capture.git_state().map(|state| &state.head);
    let mut head_then = target.details.head.clone();
    let mut then: GitState =
        target.snapshot.git.map(|id| guard.json(id)).transpose()?.unwrap_or_default();
    // Two worktrees are never on the same branch, so another one's checkpoint counts as this branch's.
    if target.repo != *work_tree.repo
        && let (Some(head_then), Some(head_now)) = (&mut head_then, head_now)
    {
        head_then.branch.clone_from(&head_now.branch);
        then.head.branch.clone_from(&head_now.branch);
    }
    let head_then = head_then.as_ref();
    let commit = head_then.and_then(|head| head.head.as_deref());
    let dropped_commits = match capture.git().filter(|_| head_now.is_some() && !options.names_paths)
    {
        Some(git) => dropped_commits(work_tree, &git.dirs, &target.snapshot, &then, &[])?,
        None => None,
    };
    let commit_exists = match (commit, capture.git()) {
        _ if dropped_commits.is_some() => true,
        (None, _) => !options.head,
        (Some(_), _) if head_now.is_none() || head_now == head_then => true,
        (Some(commit), Some(git)) => git.dirs.read(|git| git.has_commit(commit))?,
        (Some(_), None) => false,
    };
    let extent = extent(head_now, head_then, commit_exists, options)
        .map_err(|error| explain_deleted_branch(work_tree, error))?;
    if options.names_paths {
        return Ok(match extent {
            Extent::FilesOnly(warning) if head_now.is_none() => GitPlan::files_only(warning),
            _ => GitPlan::default(),
        });
    }
    let unread = GitState::default();
    let now = capture.git_state().unwrap_or(&unread);
    if let Extent::FilesOnly(mut warning) = extent {
        // Another worktree's checkpoint is described with the branch that it was really on.
        if let (Some(Warning::HeadMoved { then, .. }), Some(saved)) =
            (&mut warning, &target.details.head)
        {
            then.clone_from(saved);
        }
        let could_move_head =
            !options.head && head_now.is_some() && commit.is_some() && commit_exists;
        let obstacle = if could_move_head { Obstacle::HeadDiffers } else { Obstacle::FilesOnly };
        let others = unchanged_operation_warnings(now, &then, obstacle);
        return Ok(GitPlan::files_only(warning.into_iter().chain(others)));
    }
    let (Some(git), Some(before), Some(after)) =
        (capture.git(), capture.snapshot.git, target.snapshot.git)
    else {
        return Ok(GitPlan::default());
    };

    let mut change =
        GitChange { after, to: then.head.clone(), ..GitChange::none(before, now.head.clone()) };
    let mut warnings = Vec::new();
    let commits = dropped_commits.as_ref().map_or(&git.dirs, |dropped| dropped.objects.dirs());
    if options.keep_index {
        warnings = unchanged_operation_warnings(now, &then, Obstacle::KeepIndex);
    } else {
        change.merge = can_replace_operation(commits, now, &then, &mut warnings)?;
        change.index = index_changes(&git.dirs, commits, now, &then)?;
        // Git can mark a path as intent-to-add only if there is a file.
        let is_intent_to_add = |path: &RelPath| {
            then.staged_at(path)
                .is_some_and(|staged| staged.entries.iter().any(|entry| entry.intent_to_add))
        };
        change.index.retain(|path| {
            !is_intent_to_add(path)
                || now.staged_at(path).is_some()
                || matches!(guard.entry_at(target.snapshot.tree, path), Ok(Some(_)))
        });
        warnings.extend(sparse_warning(now, &then));
    }

    // The branches that must be at a certain commit afterwards.
    let mut tips = Vec::new();
    if extent == Extent::Head {
        tips.extend(then.head.branch.as_deref().zip(commit));
    }
    // A rebase can end only if its branch is where it was when the rebase began.
    if change.merge && then.head.branch.is_none() {
        tips.extend(OperationFacts(&then.merge).rebased_branch());
    }
    for (name, commit) in tips {
        let tip = git.dirs.read(|git| git.branch_tip(name))?;
        if tip.as_deref() == Some(commit) {
            continue;
        }
        if options.head {
            let to = Some(commit.into());
            change.branches.push(BranchMove { name: name.into(), from: tip, to });
        } else {
            change.merge = false;
            warnings = unchanged_operation_warnings(now, &then, Obstacle::HeadDiffers);
        }
    }
    require_force_for_others(&change, options)?;
    // After a rebase that stopped at a conflict, `latest^` is in the middle of it.
    if change.merge && then.operation() == Some(Operation::Rebase) && now.operation().is_none() {
        let mut earlier = guard.timeline(&target.repo, Some(target.order));
        let before =
            earlier.find(|record| !record.as_ref().is_ok_and(|it| it.details.operation.is_some()));
        warnings.extend(before.transpose()?.map(|record| Warning::RebaseBeganAfter(record.id)));
    }
    Ok(GitPlan { dropped_commits, ..GitPlan::checked(&git.dirs, change, now, &then, warnings)? })
}

/// Nobody can switch to a branch that is gone.
fn explain_deleted_branch(work_tree: WorkTree<'_>, error: Error) -> Error {
    if let Error::OtherBranch { saved, .. } = &error
        && let (Some(branch), Some(git)) = (&saved.branch, work_tree.capture.git())
        && saved.head.is_some()
        && git.dirs.read(|git| git.branch_tip(branch)).is_ok_and(|tip| tip.is_none())
    {
        return Error::BranchDeleted { branch: branch.clone() };
    }
    error
}

/// Gets the commits of HEAD and of the operation in `then`, and those of `branch_tips`, from the
/// store if git has dropped one.
pub(super) fn dropped_commits(
    work_tree: WorkTree<'_>,
    git: &GitDirs,
    snapshot: &Snapshot,
    then: &GitState,
    branch_tips: &[&str],
) -> Result<Option<DroppedCommits>> {
    let mut commits = OperationFacts(&then.merge).commits();
    commits.extend(branch_tips);
    let current = work_tree.capture.git_state().and_then(|now| now.head.head.as_deref());
    commits.extend(then.head.head.as_deref().filter(|commit| Some(*commit) != current));
    SavedObjects::for_restore(work_tree.guard, git, snapshot, &commits)
}

/// The paths whose entries or flags differ, or whose staged blobs git has lost.
/// `commits` is a repo that has the commits of both states.
fn index_changes(
    git: &GitDirs,
    commits: &GitDirs,
    now: &GitState,
    then: &GitState,
) -> Result<Vec<RelPath>> {
    let mut paths = index_differences(now, then);
    if now.head.head != then.head.head {
        paths.extend(commits.paths_between(now.head.head.as_deref(), then.head.head.as_deref())?);
    }
    if now.flags != then.flags && then.flags.is_some() {
        let entries = git.read(|git| git.index())?.entries;
        paths.extend(flag_differences(now, then, entries.into_iter().map(|entry| entry.path)));
    }
    // The staged blobs of which the checkpoint has a copy.
    let mut copied = Vec::new();
    for staged in then.index.iter().filter(|staged| !paths.contains(&staged.path)) {
        let entries =
            staged.entries.iter().filter(|entry| entry.content.is_some() && !entry.intent_to_add);
        copied.extend(entries.map(|entry| (&staged.path, entry.oid.as_str())));
    }
    let oids: Vec<&str> = copied.iter().map(|(_, oid)| *oid).collect();
    let lost = git.lost_blobs(&oids)?;
    for (path, oid) in &copied {
        if lost.contains(oid) {
            paths.insert((*path).clone());
        }
    }
    Ok(paths.into_iter().collect())
}
