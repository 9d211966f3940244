//! Decides which of the operating system's events matter to a repo.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::activity::FileEvent;
use super::dirty::Hint;
use super::event_queue::EventQueue;
use crate::model::{RelPath, is_git_name, is_other_vcs_name};

pub(super) struct Listener {
    pub root: PathBuf,
    pub events: Arc<EventQueue>,
    /// The directories inside git directories in which a change to the refs shows.
    pub git_dirs: Mutex<HashSet<PathBuf>>,
}

impl Listener {
    pub fn on_tree_event(&self, path: &RelPath, hint: Hint, event: FileEvent) {
        if path.is_root() && hint == Hint::Replaced {
            self.events.mark_events_lost();
        } else if !path.parent().names().any(|name| is_git_name(name) || is_other_vcs_name(name)) {
            self.events.push(path, hint, event);
        }
    }

    pub fn on_git_event(&self, path: &Path) {
        if may_change_refs(path, &self.git_dirs.lock()) {
            self.events.push_git_change();
        }
    }
}

/// A git directory also has files that change with every `git status`, such as the index.
fn may_change_refs(path: &Path, git_dirs: &HashSet<PathBuf>) -> bool {
    const REF_FILES: [&str; 5] = ["HEAD", "packed-refs", "config", "tables.list", "worktrees"];
    let Some(dir) = path.parent().filter(|dir| git_dirs.contains(*dir)) else { return false };
    let mut watched_above = dir.ancestors().take_while(|dir| git_dirs.contains(*dir));
    let is_ref = watched_above.any(|dir| dir.ends_with("refs"))
        && path.extension().is_none_or(|end| end != "lock");
    is_ref || dir.ends_with("worktrees") || REF_FILES.iter().any(|name| path.ends_with(name))
}
