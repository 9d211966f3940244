//! Starts to watch each git worktree that is added to a watched repo.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use ckpt_api::config::read_small_file;
use ckpt_api::{Place, real_path};
use ckpt_core::git::GitDirs;
use ckpt_core::store::Filter;
use parking_lot::Mutex;

use super::daemon::Daemon;
use super::lookup::WatchCause;
use super::repo::Repo;
use super::services::Services;

/// The worktrees of a repo that are not new. None until its watch begins, in this daemon.
#[derive(Default)]
struct KnownWorktrees(Mutex<Option<HashSet<Worktree>>>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Worktree {
    root: PathBuf,
    added_at: SystemTime,
}

/// Call it when a watch begins: the worktrees that exist already stay as they are.
pub fn skip_existing(repo: &Repo) {
    *repo.shared_state::<KnownWorktrees>().0.lock() = Some(worktrees_of(&repo.root()).collect());
}

/// The same when the daemon starts. A worktree from after the last checkpoint is still new.
pub fn skip_earlier(services: &Services, repo: &Repo) {
    let newest = services.store.newest(Filter::own(&repo.id)).ok().flatten();
    let last_seen = newest.map_or_else(SystemTime::now, |record| record.created_at.into());
    let earlier = worktrees_of(&repo.root()).filter(|worktree| worktree.added_at < last_seen);
    *repo.shared_state::<KnownWorktrees>().0.lock() = Some(earlier.collect());
}

pub fn watch_new(daemon: &Arc<Daemon>, repo: &Repo) {
    let found: HashSet<Worktree> = worktrees_of(&repo.root()).collect();
    let known = repo.shared_state::<KnownWorktrees>().0.lock().replace(found.clone());
    for worktree in known.iter().flat_map(|known| found.difference(known)) {
        // This fails if `auto_watch` is off, or the user has unwatched that directory.
        if let Ok(watching) = daemon.start_watching(&Place::at(&worktree.root), WatchCause::Event)
            && !watching.already_watched
        {
            tracing::info!("watching the new worktree {}", worktree.root.display());
            daemon.start_scheduler(&watching.repo);
        }
    }
}

/// The linked worktrees of the git repo at `root`, without those that git is still checking out.
fn worktrees_of(root: &Path) -> impl Iterator<Item = Worktree> + use<> {
    let listing = GitDirs::find(root).and_then(|git| git.common.join("worktrees").read_dir().ok());
    listing.into_iter().flatten().flatten().filter_map(|entry| {
        let dir = entry.path();
        if read_small_file(&dir.join("locked")).ok()?.starts_with(b"initializing") {
            return None;
        }
        let link = read_small_file(&dir.join("gitdir")).ok()?;
        let dot_git = real_path(&dir.join(OsStr::from_bytes(link.trim_ascii_end())));
        let root = dot_git.parent()?.to_owned();
        // A repo's files may name any directory, so that one must point back here.
        let points_back = real_path(&GitDirs::find(&root)?.own) == real_path(&dir);
        let added_at = dir.join("commondir").metadata().ok()?.modified().ok()?;
        points_back.then_some(Worktree { root, added_at })
    })
}
