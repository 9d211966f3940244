//! The decisions about git that follow from two stored states, without asking git.

use std::collections::BTreeSet;

use ckpt_api::Head;

use crate::error::{Error, Result};
use crate::model::{GitChange, GitState, RelPath, StagedEntry};
use crate::restore::plan::restore_plan::Warning;

/// What the user has asked a restore to do to git.
#[derive(Clone, Copy, Default)]
pub struct GitOptions {
    /// Move the branch and HEAD back too.
    pub head: bool,
    /// Go ahead even if that affects another branch than the current one.
    pub force: bool,
    pub keep_index: bool,
    /// Only named paths are restored, so the repo's own git state is left alone.
    pub names_paths: bool,
}

/// How much of git's state is restored.
#[derive(Debug, PartialEq, Eq)]
pub enum Extent {
    FilesOnly(Option<Warning>),
    /// The index and the operation in progress.
    Index,
    /// Those, the branch and HEAD.
    Head,
}

/// `commit_exists` says whether the checkpoint's commit is still in the repo.
pub fn extent(
    now: Option<&Head>,
    then: Option<&Head>,
    commit_exists: bool,
    options: GitOptions,
) -> Result<Extent> {
    let files_only = |why: String| {
        Ok(Extent::FilesOnly(Some(Warning::Text(format!("{why}, so only files are restored")))))
    };
    let Some(then) = then else {
        return if options.head {
            files_only("the checkpoint has no git state".into())
        } else {
            Ok(Extent::FilesOnly(None))
        };
    };
    let Some(now) = now else {
        return files_only(format!(
            "the checkpoint is from {then}, but .git is gone or unreadable, or git does not answer"
        ));
    };
    if now.branch.is_some() && then.branch.is_some() && now.branch != then.branch && !options.force
    {
        return Err(Error::OtherBranch { saved: then.clone().into(), current: now.clone().into() });
    }
    if now == then {
        Ok(Extent::Index)
    } else if then.head.is_none() {
        files_only("the checkpoint is from before its branch's first commit".into())
    } else if !commit_exists {
        files_only(format!("the checkpoint is from {then}, and that commit is not in the repo"))
    } else if options.head {
        Ok(Extent::Head)
    } else if now.branch.is_none() || then.branch.is_none() {
        let verb = if now.branch.is_none() { "is" } else { "was" };
        files_only(format!("HEAD {verb} detached"))
    } else {
        Ok(Extent::FilesOnly(Some(Warning::HeadMoved { then: then.clone(), now: now.clone() })))
    }
}

/// The paths whose index entries differ, given that both states have the same HEAD.
pub fn index_differences(now: &GitState, then: &GitState) -> BTreeSet<RelPath> {
    let entries = |state: &GitState, path: &RelPath| -> Option<Vec<_>> {
        Some(state.staged_at(path)?.entries.iter().map(StagedEntry::comparison_key).collect())
    };
    let paths = now.index.iter().chain(&then.index).map(|staged| &staged.path);
    paths.filter(|path| entries(now, path) != entries(then, path)).cloned().collect()
}

/// Those of `paths` whose flags differ. None does if either state has no record of flags.
pub fn flag_differences(
    now: &GitState,
    then: &GitState,
    paths: impl Iterator<Item = RelPath>,
) -> Vec<RelPath> {
    let (Some(now), Some(then)) = (&now.flags, &then.flags) else { return Vec::new() };
    let differs = |path: &RelPath| {
        now.assume_unchanged.contains(path) != then.assume_unchanged.contains(path)
            || (now.sparse == then.sparse
                && now.skip_worktree.contains(path) != then.skip_worktree.contains(path))
    };
    paths.filter(differs).collect()
}

/// Skip-worktree flags that were set for other sparse patterns would hide files that are checked out.
pub fn sparse_warning(now: &GitState, then: &GitState) -> Option<Warning> {
    let text = "the sparse checkout has changed since the checkpoint, and stays as it is, with its skip-worktree flags; `git sparse-checkout` changes it";
    let has_changed = now.flags.as_ref()?.sparse != then.flags.as_ref()?.sparse;
    has_changed.then(|| Warning::Text(text.into()))
}

/// Without `force`, only the branch that the user is on may be reset.
pub fn require_force_for_others(change: &GitChange, options: GitOptions) -> Result<()> {
    let mut reset = change.branches.iter().filter(|branch| branch.from.is_some());
    match reset.find(|branch| change.from.branch.as_ref() != Some(&branch.name)) {
        Some(branch) if !options.force => Err(Error::WouldResetOtherBranch {
            branch: branch.name.clone(),
            current: change.from.clone().into(),
        }),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_state_is_restored_only_where_head_allows() {
        let at = |branch: Option<&str>, commit: &str| Head {
            branch: branch.map(Into::into),
            head: Some(commit.into()),
        };
        let plain = GitOptions::default();
        let head = GitOptions { head: true, ..plain };
        let force = GitOptions { force: true, ..plain };
        let then = at(Some("main"), "1");
        let cases = [
            (Some(at(Some("main"), "1")), true, plain, "Index"),
            (Some(at(Some("main"), "2")), true, plain, "HeadMoved"),
            (Some(at(Some("main"), "2")), true, head, "Ok(Head)"),
            (Some(at(Some("main"), "2")), false, head, "not in the repo"),
            (Some(at(Some("dev"), "1")), true, head, "OtherBranch"),
            (Some(at(Some("dev"), "1")), true, force, "HeadMoved"),
            (Some(at(None, "1")), true, plain, "detached"),
            (Some(at(None, "2")), true, head, "Ok(Head)"),
            (None, true, head, ".git is gone"),
        ];
        for (now, commit_exists, options, expected) in cases {
            let outcome =
                format!("{:?}", extent(now.as_ref(), Some(&then), commit_exists, options));
            assert!(outcome.contains(expected), "{outcome}");
        }
        let unborn = Head { branch: Some("main".into()), head: None };
        let outcome = extent(Some(&then), Some(&unborn), false, plain);
        assert!(format!("{outcome:?}").contains("first commit"));
    }
}
