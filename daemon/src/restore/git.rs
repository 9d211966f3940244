//! Gathers the facts for git's part of a restore, and turns the decision into a change.

mod undo;

use std::path::Path;

use ckpt_api::{BranchMove, Code, Head, RestoreRequest};
use ckpt_core::git::{self, GitDirs};
use ckpt_core::model::{
    Context, GitChange, GitFileChange, GitState, Operation, OperationFacts, Record, RelPath, Scope,
    Trees,
};
use ckpt_core::restore::git_plan::{
    Obstacle, Options, Reach, flag_differences, index_differences, obstacle_between,
    operations_differ, reach, require_force_for_others, side_effects, sparse_warning,
};
use ckpt_core::store::GcGuard;
use ckpt_core::working_copy::capture::Capture;
pub use undo::for_undo;

use crate::error::{Error, Result};

#[derive(Default)]
pub struct GitPart {
    pub change: Option<GitChange>,
    pub warnings: Vec<String>,
}

impl GitPart {
    fn warning(text: impl Into<String>) -> Self {
        Self { change: None, warnings: vec![text.into()] }
    }

    fn add_git_files(
        &mut self,
        guard: &GcGuard<'_>,
        now: &Capture,
        files: Vec<GitFileChange>,
    ) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let state = match now.snapshot.git {
            Some(id) => id,
            None => {
                let batch = guard.batch();
                let id = batch.put_json(&GitState::default())?;
                batch.flush()?;
                id
            }
        };
        self.change.get_or_insert(GitChange::none(state, Head::default())).git_files = files;
        Ok(())
    }
}

pub fn for_restore(
    guard: &GcGuard<'_>,
    root: &Path,
    now: &Capture,
    target: &Record,
    scope: &Scope,
    request: &RestoreRequest,
) -> Result<GitPart> {
    let context: Context = guard.json(target.snapshot.context)?;
    let mut part = or_files_only(own_state(guard, now, target, request))?;
    let was_unread = target.snapshot.git.is_none() && context.repo_at(&RelPath::root()).is_some();
    if was_unread && request.paths.is_empty() && !request.head {
        let warning =
            "git's state could not be read for this checkpoint, so only files are restored";
        part.warnings.insert(0, warning.into());
    }
    let nested = git::plan_nested(root, &now.context, &context, scope);
    part.warnings.extend(nested.warnings);
    part.add_git_files(guard, now, nested.git_files)?;
    Ok(part)
}

/// A git that fails or hangs does not keep the files from returning.
fn or_files_only(part: Result<GitPart>) -> Result<GitPart> {
    match part {
        Err(error) if error.code == Code::Git => {
            Ok(GitPart::warning(format!("{error}; only files are restored")))
        }
        other => other,
    }
}

fn own_state(
    guard: &GcGuard<'_>,
    now: &Capture,
    target: &Record,
    request: &RestoreRequest,
) -> Result<GitPart> {
    let head = target.details.head.as_ref();
    let head_now = now.git_state().map(|state| &state.head);
    let commit = head.and_then(|head| head.head.as_deref());
    let commit_exists = match (commit, now.git()) {
        (None, _) => !request.head,
        (Some(_), _) if head_now.is_none() || head_now == head => true,
        (Some(commit), Some(git)) => git.dirs.read(|git| git.has_commit(commit))?,
        (Some(_), None) => false,
    };
    let options = Options { head: request.head, force: request.force, commit_exists };
    let reach = match reach(head_now, head, options)? {
        Reach::HeadMoved { from, to } => Reach::FilesOnly(Some(format!(
            "HEAD has moved since the checkpoint (then {from}, now {to}) and --head was not given, so only files are restored"
        ))),
        other => other,
    };
    if !request.paths.is_empty() {
        return Ok(match reach {
            Reach::FilesOnly(Some(warning)) if head_now.is_none() => GitPart::warning(warning),
            _ => GitPart::default(),
        });
    }
    let then: GitState =
        target.snapshot.git.map(|id| guard.json(id)).transpose()?.unwrap_or_default();
    let unread = GitState::default();
    let state = now.git_state().unwrap_or(&unread);
    if let Reach::FilesOnly(warning) = reach {
        let head_would_do =
            !request.head && head_now.is_some() && commit.is_some() && commit_exists;
        let obstacle = if head_would_do { Obstacle::HeadDiffers } else { Obstacle::FilesOnly };
        let warnings = warning.into_iter().chain(left_undone(state, &then, obstacle));
        return Ok(GitPart { change: None, warnings: warnings.collect() });
    }
    let (Some(git), Some(before), Some(after)) = (now.git(), now.snapshot.git, target.snapshot.git)
    else {
        return Ok(GitPart::default());
    };

    let mut change =
        GitChange { after, to: then.head.clone(), ..GitChange::none(before, state.head.clone()) };
    let mut warnings = Vec::new();
    if request.keep_index {
        warnings = left_undone(state, &then, Obstacle::KeepIndex);
    } else {
        change.merge = can_change_operation(&git.dirs, state, &then, &mut warnings)?;
        change.index = index_changes(&git.dirs, state, &then)?;
        // Git can mark a path as intent-to-add only if there is a file.
        let is_intended = |path: &RelPath| {
            then.staged_at(path)
                .is_some_and(|staged| staged.entries.iter().any(|entry| entry.intent_to_add))
        };
        change.index.retain(|path| {
            !is_intended(path)
                || state.staged_at(path).is_some()
                || matches!(guard.entry_at(target.snapshot.tree, path), Ok(Some(_)))
        });
        warnings.extend(sparse_warning(state, &then));
    }

    let mut tips = Vec::new();
    if reach == Reach::Head {
        tips.extend(then.head.branch.as_deref().zip(commit));
    }
    // A rebase can end only if its branch is where it was when the rebase began.
    if change.merge {
        tips.extend(
            OperationFacts(&then.merge).rebased_branch().filter(|_| then.head.branch.is_none()),
        );
    }
    for (name, commit) in tips {
        let tip = git.dirs.read(|git| git.branch_tip(name))?;
        if tip.as_deref() == Some(commit) {
            continue;
        }
        if request.head {
            change.branches.push(BranchMove {
                name: name.into(),
                from: tip,
                to: Some(commit.into()),
            });
        } else {
            change.merge = false;
            warnings = left_undone(state, &then, Obstacle::HeadDiffers);
        }
    }
    require_force_for_others(&change, options)?;
    checked(&git.dirs, change, state, &then, warnings)
}

/// The paths whose entries or flags differ, or whose staged blobs git has lost.
fn index_changes(git: &GitDirs, now: &GitState, then: &GitState) -> Result<Vec<RelPath>> {
    let mut paths = index_differences(now, then);
    if now.head.head != then.head.head {
        paths.extend(git.paths_between(now.head.head.as_deref(), then.head.head.as_deref())?);
    }
    if now.flags != then.flags && then.flags.is_some() {
        let entries = git.read(|git| git.index())?.entries;
        paths.extend(flag_differences(now, then, entries.into_iter().map(|entry| entry.path)));
    }
    let mut copied = Vec::new();
    for staged in then.index.iter().filter(|staged| !paths.contains(&staged.path)) {
        let entries =
            staged.entries.iter().filter(|entry| entry.content.is_some() && !entry.intent_to_add);
        copied.extend(entries.map(|entry| (&staged.path, entry.oid.as_str())));
    }
    let lost = git.lost_blobs(&copied.iter().map(|(_, oid)| *oid).collect::<Vec<_>>())?;
    paths.extend(
        copied.iter().filter(|(_, oid)| lost.contains(oid)).map(|(path, _)| (*path).clone()),
    );
    Ok(paths.into_iter().collect())
}

/// Names the operation that stays in progress, and the one that is not resumed.
fn left_undone(now: &GitState, then: &GitState, obstacle: Obstacle) -> Vec<String> {
    if !operations_differ(now, then) {
        return Vec::new();
    }
    let why = match obstacle {
        Obstacle::HeadDiffers => "; restore with --head to change that",
        Obstacle::KeepIndex => "; restore without --keep-index to change that",
        Obstacle::FilesOnly => "",
        Obstacle::CommitGone => ", since a commit that the checkpoint's operation needs is gone",
        Obstacle::Unsaved => ", since an operation's files were too large to save, or were purged",
        Obstacle::Unknown => ", since the checkpoint is too old to record one",
    };
    let mut warnings = Vec::new();
    if let Some(operation) = now.operation() {
        let quit = operation.quit_command();
        warnings.push(format!("the {operation} stays in progress (`{quit}` ends it){why}"));
    }
    if let Some(operation) = then.operation() {
        warnings.push(format!("the checkpoint's {operation} is not resumed{why}"));
    }
    warnings
}

/// Whether the operation in progress is to be replaced by `then`'s.
fn can_change_operation(
    git: &GitDirs,
    now: &GitState,
    then: &GitState,
    warnings: &mut Vec<String>,
) -> Result<bool> {
    if !operations_differ(now, then) {
        return Ok(false);
    }
    let mut obstacle = obstacle_between(now, then);
    if obstacle.is_none() && !git.has_commits(OperationFacts(&then.merge).commits())? {
        obstacle = Some(Obstacle::CommitGone);
    }
    warnings.extend(match obstacle {
        Some(obstacle) => left_undone(now, then, obstacle),
        None => side_effects(now, then),
    });
    Ok(obstacle.is_none())
}

/// Refuses, before the first write, a change that git would not let through.
fn checked(
    git: &GitDirs,
    change: GitChange,
    now: &GitState,
    then: &GitState,
    warnings: Vec<String>,
) -> Result<GitPart> {
    if !change.changes_state() {
        return Ok(GitPart { change: None, warnings });
    }
    git::can_write(git)?;
    let refuse = |cause: String, hint: &str| {
        Err(Error::new(Code::InTheWay, format!("{cause}; nothing was changed"), hint))
    };
    if !change.index.is_empty() && git.index_lock().exists() {
        let hint = "Wait for git to finish, remove the lock if it crashed, or add --keep-index.";
        return refuse(format!("{} exists", git.index_lock().display()), hint);
    }
    // It would go on from a commit that it knows nothing of.
    if let Some(operation @ (Operation::Rebase | Operation::Am)) = now.operation()
        && change.from != change.to
        && !change.merge
        && operations_differ(now, then)
    {
        let hint = format!("Finish it, or end it with `{}`.", operation.quit_command());
        return refuse(format!("a {operation} is in progress"), &hint);
    }
    let entered = change.to.branch.iter().chain(change.branches.iter().map(|branch| &branch.name));
    for branch in entered.filter(|&branch| change.from.branch.as_ref() != Some(branch)) {
        if git::branch_is_checked_out_elsewhere(git, branch)? {
            return refuse(
                format!("{branch} is checked out in another worktree"),
                "Switch that worktree to another branch.",
            );
        }
    }
    Ok(GitPart { change: Some(change), warnings })
}
