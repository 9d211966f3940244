//! Gathers the facts for git's part of a restore, and turns the decision into a change.

use ckpt_api::{BranchMove, Code, Error, RestoreRequest, Result};

use crate::capture::Capture;
use crate::git::{self, GitDirs};
use crate::model::{GitChange, GitState, Record, RelPath, Trees};
use crate::restore::git_plan::{Options, Reach, index_differences, reach};
use crate::store::Store;

#[derive(Default)]
pub(super) struct GitPart {
    pub change: Option<GitChange>,
    pub warnings: Vec<String>,
}

impl GitPart {
    fn warning(text: impl Into<String>) -> Self {
        Self { change: None, warnings: vec![text.into()] }
    }
}

pub(super) fn for_restore(
    store: &Store,
    now: &Capture,
    target: &Record,
    request: &RestoreRequest,
) -> Result<GitPart> {
    let head = target.details.head.as_ref();
    let commit = head.and_then(|head| head.head.as_deref());
    let is_in_repo = |commit| now.git().is_some_and(|git| git.dirs.has_commit(commit));
    let options = Options {
        head: request.head,
        force: request.force,
        commit_exists: commit.map_or(!request.head, is_in_repo),
    };
    let reach = reach(now.git_state().map(|state| &state.head), head, options)?;
    let (Some(git), Some(state), Some(before), Some(after)) =
        (now.git(), now.git_state(), now.snapshot.git, target.snapshot.git)
    else {
        return Ok(if let Reach::FilesOnly(Some(warning)) = reach {
            GitPart::warning(warning)
        } else {
            GitPart::default()
        });
    };
    match reach {
        _ if !request.paths.is_empty() => return Ok(GitPart::default()),
        Reach::FilesOnly(warning) => return Ok(warning.map(GitPart::warning).unwrap_or_default()),
        Reach::Index | Reach::Head => {}
    }

    let then: GitState = store.json(after)?;
    let mut change = GitChange {
        before,
        after,
        index: Vec::new(),
        merge: false,
        from: state.head.clone(),
        to: then.head.clone(),
        branches: Vec::new(),
    };
    if let Some(name) = then.head.branch.as_ref().filter(|_| reach == Reach::Head) {
        let tip = git.dirs.read(|git| git.branch_tip(name))?;
        change.branches.extend((tip != then.head.head).then(|| BranchMove {
            name: name.clone(),
            from: tip,
            to: then.head.head.clone(),
        }));
    }
    if !request.keep_index {
        let mut paths = index_differences(state, &then);
        if state.head.head != then.head.head {
            paths.extend(git.dirs.paths_between(state.head.head.as_deref(), commit)?);
        }
        // Git can mark a path as intent-to-add only if there is a file.
        let is_intended = |path: &RelPath| {
            then.staged_at(path)
                .is_some_and(|staged| staged.entries.iter().any(|entry| entry.intent_to_add))
        };
        paths.retain(|path| {
            !is_intended(path)
                || state.staged_at(path).is_some()
                || matches!(store.entry_at(target.snapshot.tree, path), Ok(Some(_)))
        });
        (change.index, change.merge) = (paths.into_iter().collect(), state.merge != then.merge);
    }
    checked(&git.dirs, change, &then)
}

/// Inverts what a restore did to git, provided that HEAD is where that restore left or found it.
pub(super) fn for_undo(store: &Store, now: &Capture, done: Option<&GitChange>) -> Result<GitPart> {
    let Some(done) = done else { return Ok(GitPart::default()) };
    let (Some(git), Some(state), Some(before)) = (now.git(), now.git_state(), now.snapshot.git)
    else {
        return Ok(GitPart::warning(".git is gone or unreadable, so only files are put back"));
    };
    let moved_on = || {
        GitPart::warning(format!(
            "HEAD or a branch has moved since the restore (now {}), so only files are put back",
            state.head
        ))
    };
    let mut change = GitChange { before, from: state.head.clone(), ..done.inverted() };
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

    let then: GitState = store.json(change.after)?;
    if change.from.head == change.to.head {
        let differing = index_differences(state, &then);
        change.index.retain(|path| differing.contains(path));
    }
    change.merge &= state.merge != then.merge;
    checked(&git.dirs, change, &then)
}

/// Refuses, before the first write, a change that git would not let through.
fn checked(git: &GitDirs, mut change: GitChange, then: &GitState) -> Result<GitPart> {
    let mut warnings = Vec::new();
    let merged = then.merge.iter().filter(|(name, _)| name.ends_with("_HEAD"));
    let mut merged = merged.flat_map(|(_, ids)| str::from_utf8(ids).unwrap_or_default().lines());
    if change.merge && !merged.all(|commit| git.has_commit(commit)) {
        warnings
            .push("the commit that was being merged is gone, so the merge is not resumed".into());
        change.merge = false;
    }
    if change.is_empty() {
        return Ok(GitPart { change: None, warnings });
    }
    if let Err(error) = git::can_write(git) {
        return Ok(GitPart::warning(format!("{error}; only files are restored")));
    }
    let refuse = |cause: String, hint: &str| {
        Err(Error::new(Code::InTheWay, format!("{cause}; nothing was changed"), hint))
    };
    if !change.index.is_empty() && git.index_lock().exists() {
        let hint = "Wait for git to finish, remove the lock if it crashed, or add --keep-index.";
        return refuse(format!("{} exists", git.index_lock().display()), hint);
    }
    if change.from != change.to && git.is_rebasing() {
        return refuse("a rebase is in progress".into(), "Finish it, or run `git rebase --abort`.");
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
