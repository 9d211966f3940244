//! Puts a checkpoint into a new git worktree.

use std::collections::BTreeSet;
use std::path::Path;

use super::directory::Destination;
use super::plan::RestorePlan;
use crate::commits::recover::{DroppedCommits, SavedObjects, add_worktree};
use crate::error::{Error, Result};
use crate::git::GitDirs;
use crate::model::{Context, GitState, Operation, OperationFacts, Record};
use crate::progress::Progress;
use crate::store::GcGuard;

/// A worktree that was found to be possible.
pub struct NewWorktree<'a> {
    main: GitDirs,
    dir: &'a Path,
    destination: Destination<'a>,
    state: GitState,
    dropped_commits: Option<DroppedCommits>,
    pub warnings: Vec<String>,
}

impl<'a> NewWorktree<'a> {
    /// `root` is the repo to add the worktree to. It writes nothing.
    pub fn plan(guard: &GcGuard<'_>, root: &Path, target: &Record, dir: &'a Path) -> Result<Self> {
        let impossible = |reason| Error::NoWorktree { reason };
        let destination = Destination::new(dir)?;
        let main = GitDirs::find(root).ok_or_else(|| impossible("this is not a git repo"))?;
        let mut state: GitState =
            target.snapshot.git.map(|id| guard.json(id)).transpose()?.unwrap_or_default();
        let commit = state.head.head.clone();
        let commit = commit.ok_or_else(|| impossible("the checkpoint has no commit"))?;
        state.head.branch = None;
        let mut warnings = Vec::new();
        // It would end by moving a branch, which another worktree may be on.
        if state.operation() == Some(Operation::Rebase) {
            state.merge.clear();
            warnings.push("the rebase that was in progress is not resumed there".into());
        }
        let mut commits: BTreeSet<&str> = OperationFacts(&state.merge).commits();
        commits.insert(&commit);
        let dropped_commits = SavedObjects::for_restore(guard, &main, &target.snapshot, &commits)?;
        if dropped_commits.is_none() && !main.read(|git| git.has_commit(&commit))? {
            return Err(impossible("the checkpoint's commit is no longer in the repo"));
        }
        let context: Context = guard.json(target.snapshot.context)?;
        let nested = context.repos.iter().filter(|(path, _)| !path.is_root());
        warnings.extend(
            nested.map(|(path, _)| format!("the nested repo {path} gets its files, and no .git")),
        );
        Ok(Self { main, dir, destination, state, dropped_commits, warnings })
    }

    /// Writes a plan from [`super::plan::into_directory`], and then registers the directory with
    /// git. HEAD is detached there, since a branch can be checked out only once. Returns warnings.
    pub fn create(
        self,
        guard: &GcGuard<'_>,
        progress: &Progress,
        plan: &RestorePlan,
    ) -> Result<Vec<String>> {
        let warnings = self.destination.fill(guard, progress, plan)?;
        let register = || {
            if let Some(commits) = &self.dropped_commits {
                commits.install(&self.main.worktree)?;
            }
            add_worktree(guard, &self.main, self.dir, &self.state)
        };
        let dir = self.dir.display();
        register().map_err(|error| {
            error.context(format_args!("{dir} has the files, but did not become a worktree"))
        })?;
        Ok(warnings)
    }
}
