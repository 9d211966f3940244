//! The known repos, and which of them a path belongs to.

mod reconcile;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use ckpt_api::{Code, Place, real_path};
use ckpt_core::git::{GitDirs, is_linked_worktree};
use ckpt_core::model::{Identity, RepoId, RepoRow, is_git_name};
use parking_lot::{Mutex, RwLock};

use super::{Daemon, Repo};
use crate::error::{Error, Result};

pub struct Registry {
    repos: RwLock<Vec<Arc<Repo>>>,
    /// Held while a repo is added, moved or replaced. Git never runs under it.
    changing: Mutex<()>,
    /// The repos without commits whose git is being asked for a first one.
    being_looked_at: Mutex<HashSet<RepoId>>,
}

/// Who asks for a repo to be watched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// `watch DIR`, which takes even a git repo inside a watched directory for one of its own.
    Watch {
        force: bool,
    },
    Save,
    /// An event or a hook: only in a git work tree, and not after `unwatch`.
    Event,
}

impl Registry {
    pub fn new(rows: Vec<RepoRow>) -> Self {
        Self {
            repos: RwLock::new(rows.into_iter().map(Repo::new).collect()),
            changing: Mutex::new(()),
            being_looked_at: Mutex::default(),
        }
    }

    pub fn all(&self) -> Vec<Arc<Repo>> {
        self.repos.read().clone()
    }

    pub fn by_id(&self, id: &str) -> Result<Arc<Repo>> {
        let mut matches =
            self.all().into_iter().filter(|repo| id.len() >= 4 && repo.id.0.starts_with(id));
        matches.next().filter(|_| matches.next().is_none()).ok_or_else(|| {
            Error::new(
                Code::NotWatched,
                format!("no single repo has the id `{id}`"),
                "`ckptctl status` lists the ids.",
            )
        })
    }

    fn at(&self, root: &Path) -> Option<Arc<Repo>> {
        let is_there = |repo: &&Arc<Repo>| {
            let row = repo.row.lock();
            !row.replaced && row.root == root
        };
        self.repos.read().iter().find(is_there).cloned()
    }
}

impl Daemon {
    /// The known repo that a request is about.
    pub fn repo(self: &Arc<Self>, place: &Place) -> Result<Arc<Repo>> {
        self.find_repo(place)?.ok_or_else(|| {
            not_watched(&place.absolute_path().unwrap_or_default(), "is in no watched repo")
        })
    }

    pub fn find_repo(self: &Arc<Self>, place: &Place) -> Result<Option<Arc<Repo>>> {
        if let Some(id) = &place.repo {
            let repo = self.registry.by_id(id)?;
            self.reconcile(&repo)?;
            return Ok(Some(repo));
        }
        self.repo_around(&real_path(&place.absolute_path()?))
    }

    fn repo_around(self: &Arc<Self>, path: &Path) -> Result<Option<Arc<Repo>>> {
        for dir in path.ancestors() {
            if let Some(repo) = self.registry.at(dir) {
                return self.reconcile(&repo).map(Some);
            }
            // A git repo that was moved into another's directory is still itself.
            if GitDirs::find(dir).is_some()
                && (is_linked_worktree(dir) || self.moved_to(dir).is_some())
            {
                break;
            }
        }
        let top = git_top(path);
        for dir in path.ancestors().take_while(|dir| top.is_none_or(|top| dir.starts_with(top))) {
            let seen = self.look_at(dir);
            let _changing = self.registry.changing.lock();
            if let Some(repo) = self.registry.at(dir) {
                return Ok(Some(repo));
            }
            if let Some(repo) = self.welcome_back(dir, &seen)? {
                return Ok(Some(repo));
            }
        }
        Ok(None)
    }

    /// The repo that a request is about, watched from now on. Also says whether it already was.
    pub fn start_watching(
        self: &Arc<Self>,
        place: &Place,
        start: Start,
    ) -> Result<(Arc<Repo>, bool)> {
        let known = self.find_repo(place)?;
        if let Some(repo) =
            known.as_ref().filter(|repo| repo.is_watched() && !matches!(start, Start::Watch { .. }))
        {
            return Ok((repo.clone(), true));
        }
        let path = match (&place.repo, &known) {
            (Some(_), Some(repo)) => repo.root(),
            _ => real_path(&place.absolute_path()?),
        };
        let top = git_top(&path);
        if start == Start::Event {
            match (&known, top) {
                (Some(repo), _) => return Err(not_watched(&repo.root(), "was unwatched")),
                (None, Some(_)) if self.settings().config.triggers.auto_watch => {}
                (None, _) => return Err(not_watched(&path, "is in no watched repo")),
            }
        }
        let has_own_top = |repo: &Arc<Repo>| {
            let nested = top.is_some_and(|top| top != repo.root() && top.starts_with(repo.root()));
            nested && (!repo.is_watched() || top == Some(&path))
        };
        let repo = match known.filter(|repo| !has_own_top(repo)) {
            Some(repo) => repo,
            None => self.register(top.unwrap_or(&path), start == Start::Watch { force: true })?,
        };
        let was_watched = repo.is_watched();
        repo.update(self, |row| row.watched = true)?;
        Ok((repo, was_watched))
    }

    pub fn stop_watching(self: &Arc<Self>, repo: &Arc<Repo>) -> Result<()> {
        repo.save_stat_cache(self)?;
        repo.update(self, |row| row.watched = false)
    }

    fn register(self: &Arc<Self>, root: &Path, force: bool) -> Result<Arc<Repo>> {
        let refuse = |cause: &str, hint: &str| {
            Err(Error::new(Code::RefusedRoot, format!("{} {cause}", root.display()), hint))
        };
        let holds_home = ckpt_api::home_dir().is_ok_and(|home| real_path(&home).starts_with(root));
        if !root.is_dir() {
            return refuse(
                "is not a directory",
                "Name the directory of a project: `ckptctl watch DIR`.",
            );
        } else if root.starts_with(&self.dirs.state)
            || root.iter().any(|name| is_git_name(name.as_encoded_bytes()))
        {
            return refuse(
                "belongs to ckpt or to git",
                "Name the directory of a project: `ckptctl watch DIR`.",
            );
        } else if (holds_home || root.parent().is_none()) && !force {
            let hint = "Run `git init` in the project itself, or `ckptctl watch --force` to save all of it anyway.";
            return refuse(
                "is or holds your home directory, and saving all of that could fill the disk",
                hint,
            );
        }
        let seen = self.look_at(root);
        let _changing = self.registry.changing.lock();
        if let Some(repo) = self.registry.at(root) {
            return Ok(repo);
        }
        match self.welcome_back(root, &seen)? {
            Some(repo) => Ok(repo),
            None => self.add(root, seen.identity, false),
        }
    }

    fn add(&self, root: &Path, identity: Identity, watched: bool) -> Result<Arc<Repo>> {
        let row = RepoRow {
            id: RepoId::random(),
            root: root.into(),
            watched,
            replaced: false,
            identity,
            missing_since: None,
        };
        self.store.put_repo(&row)?;
        let repo = Repo::new(row);
        self.registry.repos.write().push(repo.clone());
        Ok(repo)
    }
}

/// The top of the git work tree around a path.
fn git_top(path: &Path) -> Option<&Path> {
    path.ancestors().find(|dir| GitDirs::find(dir).is_some())
}

fn not_watched(path: &Path, what: &str) -> Error {
    Error::new(
        Code::NotWatched,
        format!("{} {what}", path.display()),
        "Run `ckptctl watch` in the project to start watching it.",
    )
}
