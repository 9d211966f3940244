//! Finds the repo that a request is about, and starts to watch it if the request asks for that.

use std::path::Path;
use std::sync::Arc;

use ckpt_api::{Code, Place, real_path};
use ckpt_core::git::{GitDirs, is_linked_worktree};
use ckpt_core::model::is_git_name;

use super::daemon::Daemon;
use super::new_worktrees;
use super::reconcile::{inspect, reattach_moved_repo};
use super::repo::Repo;
use crate::error::{Error, Result};

/// The kind of request that needs a repo to be watched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WatchCause {
    /// `watch DIR`. A git repo inside a watched directory then becomes a repo of its own.
    Watch {
        force: bool,
    },
    Save,
    /// An event or a hook. It starts a watch only in a git work tree, and not after `unwatch`.
    Event,
}

pub struct Watching {
    pub repo: Arc<Repo>,
    pub already_watched: bool,
}

impl Watching {
    fn of(repo: Arc<Repo>) -> Self {
        Self { already_watched: repo.is_watched(), repo }
    }
}

impl Daemon {
    /// The known repo that a request is about.
    pub fn repo(self: &Arc<Self>, place: &Place) -> Result<Arc<Repo>> {
        self.find_repo(place)?.ok_or_else(|| {
            not_watched(&place.absolute_path().unwrap_or_default(), "is not in a watched repo")
        })
    }

    pub fn find_repo(self: &Arc<Self>, place: &Place) -> Result<Option<Arc<Repo>>> {
        if let Some(id) = &place.repo {
            let repo = self.registry.by_id(id)?;
            self.reconcile(&repo)?;
            return Ok(Some(repo));
        }
        self.repo_containing(&real_path(&place.absolute_path()?))
    }

    fn repo_containing(self: &Arc<Self>, path: &Path) -> Result<Option<Arc<Repo>>> {
        for dir in path.ancestors() {
            if let Some(repo) = self.registry.at(dir) {
                return self.reconcile(&repo).map(Some);
            }
            // A worktree, or a known repo that was moved here, is not part of the repo around it.
            if GitDirs::find(dir).is_some()
                && (is_linked_worktree(dir) || self.registry.moved_to(dir).is_some())
            {
                break;
            }
        }
        // No repo is registered here, but a known one may have been moved or cloned here.
        let top = git_top(path);
        for dir in path.ancestors().take_while(|dir| top.is_none_or(|top| dir.starts_with(top))) {
            let found = inspect(&self.registry, dir);
            let _changing = self.registry.changing.lock();
            if let Some(repo) = self.registry.at(dir) {
                return Ok(Some(repo));
            }
            if let Some(repo) = reattach_moved_repo(self, dir, &found)? {
                return Ok(Some(repo));
            }
        }
        Ok(None)
    }

    /// Finds or registers the repo that a request is about, and watches it from now on.
    pub fn start_watching(self: &Arc<Self>, place: &Place, cause: WatchCause) -> Result<Watching> {
        let known = self.find_repo(place)?;
        if let Some(repo) = &known
            && repo.is_watched()
            && !matches!(cause, WatchCause::Watch { .. })
        {
            return Ok(Watching { repo: repo.clone(), already_watched: true });
        }
        let path = match (&place.repo, &known) {
            (Some(_), Some(repo)) => repo.root(),
            _ => real_path(&place.absolute_path()?),
        };
        let top = git_top(&path);
        if cause == WatchCause::Event {
            match (&known, top) {
                (Some(repo), _) => return Err(not_watched(&repo.root(), "was unwatched")),
                (None, Some(_)) if self.settings().config.triggers.auto_watch => {}
                (None, _) => return Err(not_watched(&path, "is not in a watched repo")),
            }
        }
        // A nested git repo gets its own history if it is named, or if the outer one is unwatched.
        let means_nested_repo = |outer: &Repo| {
            top.is_some_and(|top| top != outer.root() && top.starts_with(outer.root()))
                && (!outer.is_watched() || top == Some(&path))
        };
        let Watching { repo, already_watched } = match known {
            Some(repo) if !means_nested_repo(&repo) => Watching::of(repo),
            _ => self.register(top.unwrap_or(&path), cause == WatchCause::Watch { force: true })?,
        };
        if !already_watched {
            new_worktrees::skip_existing(&repo);
        }
        repo.update(&self.store, |row| row.watched = true)?;
        self.update_watched_roots();
        Ok(Watching { repo, already_watched })
    }

    /// Watches a directory as a repo of its own, even inside another repo.
    pub fn watch_exactly(self: &Arc<Self>, dir: &Path) -> Result<Arc<Repo>> {
        let repo = self.reconcile(&self.register(dir, false)?.repo)?;
        repo.update(&self.store, |row| row.watched = true)?;
        self.update_watched_roots();
        Ok(repo)
    }

    pub fn stop_watching(&self, repo: &Repo) -> Result<()> {
        repo.save_stat_cache(&self.store)?;
        repo.update(&self.store, |row| row.watched = false)?;
        self.update_watched_roots();
        Ok(())
    }

    fn register(self: &Arc<Self>, root: &Path, force: bool) -> Result<Watching> {
        check_root(root, &self.dirs.state, force)?;
        let found = inspect(&self.registry, root);
        let _changing = self.registry.changing.lock();
        if let Some(repo) = self.registry.at(root) {
            return Ok(Watching::of(repo));
        }
        if let Some(repo) = reattach_moved_repo(self, root, &found)? {
            return Ok(Watching::of(repo));
        }
        // It is watched from the start, or a second hook could find it and take it for unwatched.
        let repo = self.registry.add(&self.store, root, found.identity, true)?;
        Ok(Watching { repo, already_watched: false })
    }
}

/// Refuses a directory that should not be watched.
fn check_root(root: &Path, state_dir: &Path, force: bool) -> Result<()> {
    let holds_home = ckpt_api::home_dir().is_ok_and(|home| real_path(&home).starts_with(root));
    let is_in_git_dir = root.iter().any(|name| is_git_name(name.as_encoded_bytes()));
    let mut hint = "Name the directory of a project: `ckptctl watch DIR`.";
    let reason = if !root.is_dir() {
        "is not a directory"
    } else if root.starts_with(state_dir) || is_in_git_dir {
        "belongs to ckpt or to git"
    } else if (holds_home || root.parent().is_none()) && !force {
        hint = "Run `git init` in the project itself, or `ckptctl watch --force` to save all of it anyway.";
        "is or holds your home directory, and saving all of that could fill the disk"
    } else {
        return Ok(());
    };
    Err(Error::new(Code::RefusedRoot, format!("{} {reason}", root.display()), hint))
}

/// The top of the git work tree around a path.
fn git_top(path: &Path) -> Option<&Path> {
    path.ancestors().find(|dir| GitDirs::find(dir).is_some())
}

fn not_watched(path: &Path, reason: &str) -> Error {
    let hint = "Run `ckptctl watch` in the project to start watching it.";
    Error::new(Code::NotWatched, format!("{} {reason}", path.display()), hint)
}
