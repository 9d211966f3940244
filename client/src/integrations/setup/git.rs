//! Asks git about the repo in which setup runs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ckpt_api::{Code, Error, Result};

pub fn work_tree_root(dir: &Path) -> Result<PathBuf> {
    rev_parse(dir, &["--show-toplevel"])
}

/// The root of the git work tree that contains `dir`, or else `dir` itself.
pub fn project_around(dir: &Path) -> PathBuf {
    work_tree_root(dir).unwrap_or_else(|_| dir.into())
}

/// For a linked worktree, the main work tree. For any other directory, `root` itself.
pub fn main_checkout(root: &Path) -> PathBuf {
    if root.join(".git").is_file()
        && let Ok(common_dir) = common_dir(root)
        && let common_dir = ckpt_api::real_path(&common_dir)
        && common_dir.ends_with(".git")
    {
        return common_dir.parent().unwrap_or(root).into();
    }
    root.into()
}

/// The git directory that all worktrees of a repo share.
pub fn common_dir(dir: &Path) -> Result<PathBuf> {
    rev_parse(dir, &["--git-common-dir"])
}

/// Returns the path that `git rev-parse` prints for these arguments.
pub(super) fn rev_parse(dir: &Path, arguments: &[&str]) -> Result<PathBuf> {
    let mut git = Command::new("git");
    git.arg("rev-parse").args(arguments).current_dir(dir).stdin(Stdio::null());
    match git.output() {
        Ok(output) if output.status.success() => {
            Ok(dir.join(OsStr::from_bytes(output.stdout.strip_suffix(b"\n").unwrap_or_default())))
        }
        _ => Err(Error::new(
            Code::Git,
            format!("git finds no work tree at {}", dir.display()),
            "Run this inside the repo whose pushes should make checkpoints.",
        )),
    }
}

/// Whether the repo at `root` tracks this file, or any file in this directory. Links are followed.
pub(super) fn is_tracked(root: &Path, path: &Path) -> bool {
    let (root, path) = (ckpt_api::real_path(root), ckpt_api::real_path(path));
    let Ok(inside) = path.strip_prefix(&root) else { return false };
    let mut git = Command::new("git");
    // Reading the index would run the program that the repo's own configuration names as fsmonitor.
    git.args(["-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files", "--"]);
    git.arg(Path::new(".").join(inside));
    git.current_dir(&root).stdin(Stdio::null()).output().is_ok_and(|it| !it.stdout.is_empty())
}
