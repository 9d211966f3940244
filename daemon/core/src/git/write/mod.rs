//! Puts git's index, operation in progress and HEAD back.
//!
//! Git itself does the writing, whatever the repo's format: it keeps the index
//! extensions that libgit2 would drop.

mod git_files;
mod index;
mod index_edit;
mod metadata;
mod operation;
mod refs;
mod writer;

use std::path::Path;

use bstr::ByteSlice;
pub(crate) use metadata::{WrittenPaths, sync_new_tree};
use writer::{Writer, changed_meanwhile};

use super::command::Plumbing;
use super::dirs::GitDirs;
use super::reader::Reader;
use super::time_budget::TimeBudget;
use crate::error::{Error, Result};
use crate::model::GitChange;
use crate::store::GcGuard;

/// Whether git can be run on this repo.
pub(crate) fn can_write(git: &GitDirs) -> Result<()> {
    Plumbing::new(git, &TimeBudget::for_reading(git)).run(&["rev-parse", "--git-dir"]).map(drop)
}

pub(crate) fn branch_is_checked_out_elsewhere(git: &GitDirs, branch: &str) -> Result<bool> {
    let budget = TimeBudget::for_reading(git);
    let listing = Plumbing::new(git, &budget).run(&["worktree", "list", "--porcelain"])?;
    Ok(listing.lines().any(|line| line == format!("branch refs/heads/{branch}").as_bytes()))
}

/// Sets the parts of git's state that `change` names to `change.after`. It is idempotent.
/// `root` need not be a git repo, since one below it may have submodules.
pub(crate) fn apply(guard: &GcGuard<'_>, root: &Path, change: &GitChange) -> Result<()> {
    for file in &change.git_files {
        git_files::write(root, file)?;
    }
    if !change.changes_state() {
        return Ok(());
    }
    apply_in(guard, &GitDirs::find(root).ok_or_else(|| Error::git(".git is gone"))?, change)
}

/// The same for the index, the operation and the refs of one git directory.
pub(crate) fn apply_in(guard: &GcGuard<'_>, dirs: &GitDirs, change: &GitChange) -> Result<()> {
    let budget = TimeBudget::for_writing(dirs);
    let git = Plumbing::new(dirs, &budget).without_filters()?;
    let before = guard.json(change.before)?;
    let after = guard.json(change.after)?;
    let written = WrittenPaths::begin(dirs)?;
    let mut writer = Writer { guard, git, change, before, after, written };
    let outcome = write_state(&mut writer);
    // This runs after a failure too, so that no file is left owned by root.
    outcome.and(writer.written.finish())
}

fn write_state(writer: &mut Writer<'_>) -> Result<()> {
    let change = writer.change;
    let head = writer.git.head()?;
    if !change.is_rollback && head != change.from && head != change.to {
        return Err(changed_meanwhile("HEAD was moved"));
    }
    if !change.index.is_empty() {
        writer.write_index()?;
        crate::test_hooks::point("restore-index");
    }
    if change.merge {
        writer.write_operation()?;
        crate::test_hooks::point("restore-merge");
    }
    writer.move_branches()?;
    writer.move_head()
}
