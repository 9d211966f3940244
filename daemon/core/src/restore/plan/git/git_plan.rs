//! Git's part of a plan, and the checks that it must pass.

use ckpt_api::Head;

use super::operation::operations_differ;
use crate::commits::recover::{DroppedCommits, Rebuild};
use crate::error::{Error, Result};
use crate::git::{self, GitDirs};
use crate::model::{GitChange, GitFileChange, GitState, Operation};
use crate::restore::plan::restore_plan::Warning;
use crate::restore::work_tree::WorkTree;

#[derive(Default)]
pub struct GitPlan {
    pub change: Option<GitChange>,
    pub warnings: Vec<Warning>,
    /// The commits that `change` needs, and that git has dropped.
    pub dropped_commits: Option<DroppedCommits>,
    pub rebuilds: Vec<Rebuild>,
}

impl GitPlan {
    /// Leaves git as it is.
    pub fn files_only(warnings: impl IntoIterator<Item = Warning>) -> Self {
        Self { warnings: warnings.into_iter().collect(), ..Self::default() }
    }

    /// If git failed or hung while `plan` was being made, the files are still restored.
    pub fn or_files_only(plan: Result<Self>) -> Result<Self> {
        match plan {
            Err(error) if error.is_from_git() => {
                Ok(Self::files_only([Warning::Text(format!("{error}; only files are restored"))]))
            }
            other => other,
        }
    }

    /// Refuses, before the first write, a change that git would not allow.
    pub fn checked(
        git: &GitDirs,
        change: GitChange,
        now: &GitState,
        then: &GitState,
        warnings: Vec<Warning>,
    ) -> Result<Self> {
        if !change.changes_state() {
            return Ok(Self::files_only(warnings));
        }
        git::can_write(git)?;
        if !change.index.is_empty() && git.index_lock().exists() {
            return Err(Error::IndexLocked { lock: git.index_lock() });
        }
        // The operation would continue from a commit that it does not expect.
        if let Some(operation @ (Operation::Rebase | Operation::Am)) = now.operation()
            && change.from != change.to
            && !change.merge
            && operations_differ(now, then)
        {
            return Err(Error::OperationInProgress { operation });
        }
        let moved = change.branches.iter().map(|branch| &branch.name);
        for branch in change.to.branch.iter().chain(moved) {
            let is_current = change.from.branch.as_ref() == Some(branch);
            if !is_current && git::branch_is_checked_out_elsewhere(git, branch)? {
                return Err(Error::BranchCheckedOutElsewhere { branch: branch.clone() });
            }
        }
        Ok(Self { change: Some(change), warnings, ..Self::default() })
    }

    /// Adds changes to the `.git` files of submodules.
    pub fn add_git_files(
        &mut self,
        work_tree: WorkTree<'_>,
        files: Vec<GitFileChange>,
    ) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let state = match work_tree.capture.snapshot.git {
            Some(id) => id,
            None => {
                let batch = work_tree.guard.batch();
                let id = batch.put_json(&GitState::default())?;
                batch.flush()?;
                id
            }
        };
        self.change.get_or_insert(GitChange::none(state, Head::default())).git_files = files;
        Ok(())
    }
}
