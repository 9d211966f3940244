//! Puts git's index, operation in progress and HEAD back.
//!
//! Git itself does the writing, whatever the repo's format: it keeps the index
//! extensions that libgit2 would drop.

mod git_files;
mod index;
mod index_edit;
mod operation;

use std::io::ErrorKind;
use std::path::Path;

use bstr::ByteSlice;

use super::command::Plumbing;
use super::written::Written;
use super::{Allowance, GitDirs, Reader, failure};
use crate::error::{Error, IoContext, Result};
use crate::model::{GitChange, GitState};
use crate::store::GcGuard;

const REFLOG_MESSAGE: &str = "ckpt: restore";

/// Whether git can be run on this repo.
pub fn can_write(git: &GitDirs) -> Result<()> {
    Plumbing::new(git, &Allowance::to_read(git)).run(&["rev-parse", "--git-dir"]).map(drop)
}

pub fn branch_is_checked_out_elsewhere(git: &GitDirs, branch: &str) -> Result<bool> {
    let listing =
        Plumbing::new(git, &Allowance::to_read(git)).run(&["worktree", "list", "--porcelain"])?;
    Ok(listing.lines().any(|line| line == format!("branch refs/heads/{branch}").as_bytes()))
}

/// Makes `change.after` git's state, as far as `change` reaches. Doing it twice is harmless.
/// `root` need not be a git repo, since one below it may have submodules.
pub fn apply(guard: &GcGuard<'_>, root: &Path, change: &GitChange) -> Result<()> {
    for file in &change.git_files {
        git_files::write(root, file)?;
    }
    if !change.changes_state() {
        return Ok(());
    }
    let dirs = &GitDirs::find(root).ok_or_else(|| failure(".git is gone"))?;
    let allowance = Allowance::to_write(dirs);
    let git = Plumbing::new(dirs, &allowance).without_filters()?;
    let (before, after) = (guard.json(change.before)?, guard.json(change.after)?);
    let written = Written::begin(dirs)?;
    let mut writer = Writer { guard, git, change, before, after, written };
    let outcome = writer.write();
    // Even after a failure, nothing may be left to root.
    outcome.and(writer.written.finish())
}

struct Writer<'a> {
    guard: &'a GcGuard<'a>,
    git: Plumbing<'a>,
    change: &'a GitChange,
    before: GitState,
    after: GitState,
    written: Written<'a>,
}

impl Writer<'_> {
    fn write(&mut self) -> Result<()> {
        let head = self.git.head()?;
        if !self.change.is_rollback && head != self.change.from && head != self.change.to {
            return Err(changed_meanwhile("HEAD was moved"));
        }
        if !self.change.index.is_empty() {
            self.write_index()?;
            crate::test_hooks::point("restore-index");
        }
        if self.change.merge {
            self.write_operation()?;
            crate::test_hooks::point("restore-merge");
        }
        self.move_branches()?;
        self.move_head()
    }

    fn move_branches(&mut self) -> Result<()> {
        let dirs = self.git.git;
        for branch in &self.change.branches {
            let tip = self.git.branch_tip(&branch.name)?;
            if tip == branch.to || (self.change.is_rollback && tip != branch.from) {
                continue;
            }
            let name = format!("refs/heads/{}", branch.name);
            self.written.expect(&dirs.common.join(&name))?;
            self.written.expect(&dirs.common.join("logs").join(&name))?;
            self.written.expect(&dirs.own.join("logs/HEAD"))?;
            // Naming the old value makes git refuse if somebody has committed meanwhile.
            let from = branch.from.as_deref().unwrap_or("");
            match &branch.to {
                Some(to) => self.logged("update-ref", &["--create-reflog", &name, to, from])?,
                None => self.logged("update-ref", &["-d", &name, from])?,
            }
        }
        Ok(())
    }

    fn move_head(&mut self) -> Result<()> {
        let (from, to) = (&self.change.from, &self.change.to);
        let head = self.git.head()?;
        // A branch that HEAD is on may have just been moved, so only its name is compared.
        let is_at = |expected: &ckpt_api::Head| {
            head.branch == expected.branch && (head.branch.is_some() || head.head == expected.head)
        };
        if is_at(to) || (self.change.is_rollback && !is_at(from)) {
            return Ok(());
        }
        if !is_at(from) {
            return Err(changed_meanwhile("HEAD was moved"));
        }
        self.written.expect(&self.git.git.own.join("logs/HEAD"))?;
        match (&to.branch, &to.head) {
            (Some(branch), _) => {
                self.logged("symbolic-ref", &["HEAD", &format!("refs/heads/{branch}")])
            }
            (None, Some(commit)) => self.logged("update-ref", &["--no-deref", "HEAD", commit]),
            (None, None) => Ok(()),
        }
    }

    fn logged(&self, command: &str, args: &[&str]) -> Result<()> {
        self.git.run(&[&[command, "-m", REFLOG_MESSAGE], args].concat()).map(drop)
    }
}

fn changed_meanwhile(what: &str) -> Error {
    Error::GitChangedDuringRestore { change: what.into() }
}

fn remove_file(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.cannot("remove", path),
    }
}
