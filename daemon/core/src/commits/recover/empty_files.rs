//! Removes the empty files that a power cut leaves in a git directory.
//!
//! They hold nothing, but git refuses to replace them, and stops when it reads one.

use std::fs;
use std::path::Path;

use crate::error::{IoContext, Result};
use crate::git::GitDirs;

pub(super) fn remove(git: &GitDirs) -> Result<()> {
    for name in ["HEAD", "index"] {
        remove_below(&git.own.join(name))?;
    }
    remove_below(&git.common.join("refs"))?;
    (0..=u8::MAX).try_for_each(|n| remove_below(&git.common.join(format!("objects/{n:02x}"))))
}

fn remove_below(path: &Path) -> Result<()> {
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    if found.is_dir() {
        for entry in path.read_dir().cannot("list", path)? {
            remove_below(&entry.cannot("list", path)?.path())?;
        }
    } else if found.is_file() && found.len() == 0 && !is_being_written(path) {
        fs::remove_file(path).cannot("remove", path)?;
    }
    Ok(())
}

/// Git writes a ref as a lock file, and an object as a temporary one.
fn is_being_written(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().as_encoded_bytes();
    name.ends_with(b".lock") || name.starts_with(b"tmp_")
}
