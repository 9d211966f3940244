//! Finds a work tree's git directories, without opening the repo.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ckpt_api::config::read_small_file;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GitDirs {
    pub worktree: PathBuf,
    /// Holds this work tree's HEAD and index.
    pub own: PathBuf,
    /// Holds the objects, branches and configuration.
    pub common: PathBuf,
}

impl GitDirs {
    /// Looks at `worktree/.git` only, never above it. A directory of that name with nothing of
    /// a repo in it, as some sandboxes leave behind, does not count. A damaged repo does.
    pub fn find(worktree: &Path) -> Option<Self> {
        let dot_git = worktree.join(".git");
        let own = if dot_git.metadata().ok()?.is_dir() {
            Some(dot_git).filter(|dir| has_part_of_a_repo(dir))?
        } else {
            read_path_file(&dot_git, b"gitdir:")?
        };
        let common = read_path_file(&own.join("commondir"), b"").unwrap_or_else(|| own.clone());
        Some(Self { worktree: worktree.to_owned(), own, common })
    }

    /// Whether it has the parts without which git takes it for no repo at all.
    pub fn is_whole(&self) -> bool {
        self.own.join("HEAD").metadata().is_ok_and(|head| head.is_file() && head.len() > 0)
            && ["objects", "refs"].iter().all(|name| self.common.join(name).is_dir())
    }

    pub(crate) fn index_lock(&self) -> PathBuf {
        self.own.join("index.lock")
    }

    /// Whether a git command is running. A lock older than a minute is from one that crashed.
    pub fn is_busy(&self) -> bool {
        let made = self.index_lock().metadata().and_then(|lock| lock.modified());
        made.is_ok_and(|made| made.elapsed().unwrap_or_default() < Duration::from_secs(60))
    }

    /// The file that holds an object until git packs it.
    pub(crate) fn loose_object(&self, oid: &str) -> Option<PathBuf> {
        let is_id = oid.len() >= 40 && oid.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_id.then(|| self.common.join("objects").join(&oid[..2]).join(&oid[2..]))
    }

    /// When an object's file was written. None once git has packed it.
    pub fn loose_object_mtime(&self, oid: &str) -> Option<SystemTime> {
        self.loose_object(oid)?.metadata().ok()?.modified().ok()
    }

    pub(crate) fn uses_reftable(&self) -> bool {
        self.common.join("reftable").is_dir()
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

fn has_part_of_a_repo(dir: &Path) -> bool {
    ["HEAD", "objects", "refs", "config", "index", "commondir"].iter().any(|name| {
        match dir.join(name).symlink_metadata() {
            Ok(_) => true,
            Err(cause) => cause.kind() != ErrorKind::NotFound,
        }
    })
}

/// Reads a file that holds a path relative to its own directory.
fn read_path_file(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let text = read_small_file(file).ok()?;
    let target = text.strip_prefix(prefix)?.trim_ascii();
    (!target.is_empty()).then(|| file.with_file_name("").join(OsStr::from_bytes(target)))
}
