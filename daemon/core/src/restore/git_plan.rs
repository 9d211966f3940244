//! Decides what a restore does to git.

mod operation;

use std::collections::BTreeSet;

use ckpt_api::Head;
pub use operation::{Obstacle, obstacle_between, operations_differ, side_effects};

use crate::error::{Error, Result};
use crate::model::{GitChange, GitState, RelPath, StagedEntry};

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub head: bool,
    pub force: bool,
    /// Whether the checkpoint's commit is still in the repo.
    pub commit_exists: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Reach {
    /// Git is left as it is; with the warning, if that is worth one.
    FilesOnly(Option<String>),
    /// Git is left as it is, since HEAD has moved and [`Options::head`] is not set.
    HeadMoved { from: Head, to: Head },
    /// The index and the operation in progress return too.
    Index,
    /// So do the branch and HEAD.
    Head,
}

pub fn reach(now: Option<&Head>, then: Option<&Head>, options: Options) -> Result<Reach> {
    let files_only =
        |why: String| Ok(Reach::FilesOnly(Some(format!("{why}, so only files are restored"))));
    let Some(then) = then else {
        return if options.head {
            files_only("the checkpoint has no git state".into())
        } else {
            Ok(Reach::FilesOnly(None))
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
        Ok(Reach::Index)
    } else if then.head.is_none() {
        files_only("the checkpoint is from before its branch's first commit".into())
    } else if !options.commit_exists {
        files_only(format!("the checkpoint is from {then}, and that commit is not in the repo"))
    } else if options.head {
        Ok(Reach::Head)
    } else if now.branch.is_none() || then.branch.is_none() {
        files_only(format!(
            "HEAD {} detached, which leaves the index and any conflicts as they are",
            if now.branch.is_none() { "is" } else { "was" }
        ))
    } else {
        Ok(Reach::HeadMoved { from: then.clone(), to: now.clone() })
    }
}

/// The paths whose index entries differ, given that both states have the same HEAD.
pub fn index_differences(now: &GitState, then: &GitState) -> BTreeSet<RelPath> {
    let entries = |state: &GitState, path: &RelPath| {
        Some(
            state
                .staged_at(path)?
                .entries
                .iter()
                .map(StagedEntry::comparison_key)
                .collect::<Vec<_>>(),
        )
    };
    let paths = now.index.iter().chain(&then.index).map(|staged| &staged.path);
    paths.filter(|path| entries(now, path) != entries(then, path)).cloned().collect()
}

/// Those of `paths` whose flags differ. A state with no record of flags differs from none.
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

/// Flags from other patterns would hide files that are checked out.
pub fn sparse_warning(now: &GitState, then: &GitState) -> Option<String> {
    (now.flags.as_ref()?.sparse != then.flags.as_ref()?.sparse).then(|| {
        "the sparse checkout has changed since the checkpoint, and stays as it is, with its skip-worktree flags; `git sparse-checkout` changes it".into()
    })
}

/// `--head` alone resets only the branch that the user is on.
pub fn require_force_for_others(change: &GitChange, options: Options) -> Result<()> {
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
    fn git_state_returns_only_where_head_allows() {
        let at = |branch: Option<&str>, commit: &str| Head {
            branch: branch.map(Into::into),
            head: Some(commit.into()),
        };
        let plain = Options { commit_exists: true, ..Options::default() };
        let (head, force) = (Options { head: true, ..plain }, Options { force: true, ..plain });
        let decide = |now: Option<Head>, options| match reach(
            now.as_ref(),
            Some(&at(Some("main"), "1")),
            options,
        ) {
            Ok(Reach::FilesOnly(warning)) => warning.unwrap(),
            other => format!("{other:?}"),
        };
        let cases = [
            (Some(at(Some("main"), "1")), plain, "Index"),
            (Some(at(Some("main"), "2")), plain, "HeadMoved"),
            (Some(at(Some("main"), "2")), head, "Ok(Head)"),
            (
                Some(at(Some("main"), "2")),
                Options { commit_exists: false, ..head },
                "not in the repo",
            ),
            (Some(at(Some("dev"), "1")), head, "OtherBranch"),
            (Some(at(Some("dev"), "1")), force, "HeadMoved"),
            (Some(at(None, "1")), plain, "detached"),
            (Some(at(None, "2")), head, "Ok(Head)"),
            (None, head, ".git is gone"),
        ];
        for (now, options, expected) in cases {
            let outcome = decide(now, options);
            assert!(outcome.contains(expected), "{outcome}");
        }
        let unborn = Head { branch: Some("main".into()), head: None };
        let outcome = reach(Some(&at(Some("main"), "1")), Some(&unborn), Options::default());
        assert!(format!("{outcome:?}").contains("first commit"));
    }
}
