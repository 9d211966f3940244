//! Finds a work tree's git directories, without opening the repo.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ckpt_api::config::read_file;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitDirs {
    pub worktree: PathBuf,
    /// Holds this work tree's HEAD and index.
    pub own: PathBuf,
    /// Holds the objects, branches and configuration.
    pub common: PathBuf,
}

impl GitDirs {
    /// Looks at `worktree/.git` only, never above it.
    pub fn find(worktree: &Path) -> Option<Self> {
        let dot_git = worktree.join(".git");
        let own = if dot_git.metadata().ok()?.is_dir() {
            dot_git
        } else {
            pointer(&dot_git, b"gitdir:")?
        };
        let common = pointer(&own.join("commondir"), b"").unwrap_or_else(|| own.clone());
        Some(Self { worktree: worktree.to_owned(), own, common })
    }

    pub fn index_lock(&self) -> PathBuf {
        self.own.join("index.lock")
    }

    /// Whether a git command is at work. An old lock is a crashed command's.
    pub fn is_busy(&self) -> bool {
        let made = self.index_lock().metadata().and_then(|lock| lock.modified());
        made.is_ok_and(|made| made.elapsed().unwrap_or_default() < Duration::from_secs(60))
    }

    /// When a commit's own file was written, until git packs it.
    pub fn written_at(&self, commit: &str) -> Option<SystemTime> {
        let (dir, name) = commit.split_at_checked(2)?;
        self.common.join("objects").join(dir).join(name).metadata().ok()?.modified().ok()
    }

    pub fn is_rebasing(&self) -> bool {
        ["rebase-merge", "rebase-apply"].iter().any(|name| self.own.join(name).exists())
    }
}

/// Whether `git worktree add` made this directory, even if its main repo is gone.
pub fn is_linked_worktree(dir: &Path) -> bool {
    GitDirs::find(dir).is_some_and(|git| {
        let among_worktrees = git.own.parent().is_some_and(|parent| parent.ends_with("worktrees"));
        git.own != git.common || (among_worktrees && !git.own.exists())
    })
}

/// Reads a file that holds a path relative to its own directory.
fn pointer(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let text = read_file(file).ok()?;
    let target = text.strip_prefix(prefix)?.trim_ascii();
    (!target.is_empty()).then(|| file.with_file_name("").join(OsStr::from_bytes(target)))
}
