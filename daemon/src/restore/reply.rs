//! Words a restore's plan, warnings and failures for the user.

use std::path::Path;

use ckpt_api::{HeadMove, NestedRepo, RevertFacts, Skipped, Snag};
use ckpt_core::model::{Change, GitFileChange, GitState, RelPath, worth_showing};
use ckpt_core::restore::WorkTree;
use ckpt_core::restore::plan::{Obstacle, RestorePlan, Warning};

use crate::error::{Error, Result};
use crate::repos::Repo;
use crate::wire::ToWire;

pub const EARLIER_IS_UNFINISHED: &str = "an earlier restore is still unfinished: run it again, or `ckptctl undo` to go back to before it";

pub fn describe(repo: &Repo, plan: &RestorePlan, into: &Path) -> ckpt_api::RestorePlan {
    let git = plan.git.as_ref();
    let git_files = git.iter().flat_map(|git| &git.git_files).map(GitFileChange::to_wire);
    let skipped = |(path, &reason): (&RelPath, _)| Skipped { path: path.to_wire(), reason };
    let conflicts: Vec<Snag> =
        plan.conflicts.iter().map(|(path, why)| path_with_reason(path, why)).collect();
    ckpt_api::RestorePlan {
        id: plan.id(),
        target: plan.target.to_wire(repo.to_wire()),
        into: into.into(),
        changes: worth_showing(&plan.changes).map(Change::to_wire).chain(git_files).collect(),
        left_alone: plan.left_alone.iter().map(skipped).collect(),
        edited_since: plan.edited_since.iter().map(RelPath::to_wire).collect(),
        index: git.iter().flat_map(|git| &git.index).map(RelPath::to_wire).collect(),
        rebuilt: plan
            .rebuilds
            .iter()
            .map(|rebuild| NestedRepo {
                path: rebuild.dir.to_wire_with_dot(),
                git: rebuild.head.clone(),
            })
            .collect(),
        merging: None,
        operation: None,
        note: None,
        undoes: None,
        makes_worktree: false,
        hunks: plan.hunks.clone(),
        review: plan.review.clone(),
        revert: (!conflicts.is_empty()).then(|| RevertFacts { conflicts, ..Default::default() }),
        head: git.filter(|git| git.from != git.to).map(|git| HeadMove {
            from: git.from.clone(),
            to: git.to.clone(),
            branches: git.branches.clone(),
        }),
        warnings: plan.warnings.iter().map(describe_warning).collect(),
    }
}

/// Like [`describe`], and also names the git operation that the plan resumes or ends.
pub fn describe_in_work_tree(
    repo: &Repo,
    plan: &RestorePlan,
    work_tree: WorkTree<'_>,
) -> Result<ckpt_api::RestorePlan> {
    let mut shown = describe(repo, plan, work_tree.path);
    if let Some(git) = plan.git.as_ref().filter(|git| git.merge) {
        let resumed = work_tree.guard.json::<GitState>(git.after)?.operation();
        let ended = work_tree.capture.git_state().and_then(GitState::operation);
        shown.merging = Some(resumed.is_some());
        shown.operation = resumed.or(ended).map(|operation| operation.to_string());
    }
    Ok(shown)
}

fn path_with_reason(path: &RelPath, why: &str) -> Snag {
    Snag { path: path.to_wire(), why: why.into() }
}

pub fn rolled_back(cause: Error, warnings: &[String]) -> Error {
    let warnings: String = warnings.iter().map(|warning| format!("; {warning}")).collect();
    Error { message: format!("{cause}; the restore was rolled back{warnings}"), ..cause }
}

pub fn rollback_failed(cause: Error, rollback: &Error) -> Error {
    let undo = "Nothing is lost: `ckptctl undo` returns to the state before the restore.";
    let message = format!("{cause}; rolling back failed too: {rollback}");
    Error::new(cause.code, message, format!("{} {undo}", cause.hint))
}

fn describe_warning(warning: &Warning) -> String {
    let why = |obstacle: &Obstacle| match obstacle {
        Obstacle::HeadDiffers => "; restore with --head to change that",
        Obstacle::KeepIndex => "; restore without --keep-index to change that",
        Obstacle::FilesOnly => "",
        Obstacle::CommitGone => ", since a commit that the checkpoint's operation needs is gone",
        Obstacle::Unsaved => ", since an operation's files were too large to save, or were purged",
        Obstacle::Unknown => ", since the checkpoint is too old to record one",
    };
    match warning {
        Warning::Text(text) => text.clone(),
        Warning::HeadMoved { then, now } => format!(
            "HEAD has moved since the checkpoint (then {then}, now {now}) and --head was not given, so only files are restored"
        ),
        Warning::RebaseBeganAfter(id) => format!(
            "this checkpoint is from the middle of a rebase; `ckptctl restore {id:.8} --head` goes back to before the rebase"
        ),
        Warning::GitDirectoryNotRebuilt { outside: Some(path), .. } => format!(
            "the git directory {} is gone, so only files are restored; if it was moved, run `git worktree repair` in its new place, and otherwise `ckptctl recover`",
            path.display()
        ),
        Warning::GitDirectoryNotRebuilt { dir, outside: None } => format!(
            "{} is gone, and the store holds only a part of its history, so only files are restored; `ckptctl recover` fetches the rest and brings it back",
            dir.join(b".git")
        ),
        Warning::LaterRefsLeftOut => {
            "git returns as it was at this checkpoint; `ckptctl recover` then brings back later branches and commits".into()
        }
        Warning::OperationStays(operation, obstacle) => {
            let quit = operation.quit_command();
            format!("the {operation} stays in progress (`{quit}` ends it){}", why(obstacle))
        }
        Warning::OperationNotResumed(operation, obstacle) => {
            format!("the checkpoint's {operation} is not resumed{}", why(obstacle))
        }
    }
}
