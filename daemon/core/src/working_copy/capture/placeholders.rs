//! Recognises what an agent's sandbox leaves in the work tree while a command runs.
//!
//! On Linux a sandbox protects a path that does not exist by mounting something on it, and must
//! create the mount point for that. These hold nothing, and are removed again after the command.

use crate::fs::Stat;
use crate::model::{EntryKind, RelPath};

/// Claude Code's, which are files whatever the real thing would be. It has more in `.claude`.
const FILES: [&str; 11] = [
    ".bash_profile",
    ".bashrc",
    ".gitconfig",
    ".gitmodules",
    ".idea",
    ".mcp.json",
    ".profile",
    ".ripgreprc",
    ".vscode",
    ".zprofile",
    ".zshrc",
];
/// Codex's, and those that Claude Code makes to hold its own.
const DIRECTORIES: [&str; 5] = [".agents", ".aws", ".codex", ".claude", ".cc-writes"];

pub(super) fn is_placeholder_file(path: &RelPath, stat: &Stat) -> bool {
    let is_empty_and_read_only =
        stat.kind == Some(EntryKind::File) && stat.size == 0 && stat.mode & 0o333 == 0;
    is_empty_and_read_only && has_placeholder_file_name(path)
}

pub(super) fn has_placeholder_file_name(path: &RelPath) -> bool {
    FILES.iter().any(|name| name.as_bytes() == path.name()) || path.parent().name() == b".claude"
}

/// Such a directory is a placeholder if it has nothing to save.
pub(super) fn has_placeholder_dir_name(path: &RelPath) -> bool {
    DIRECTORIES.iter().any(|name| name.as_bytes() == path.name())
}
