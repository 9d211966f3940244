//! The known repos, and which of them a path belongs to.

use std::path::Path;
use std::sync::Arc;

use ckpt_api::{Code, Error, Place, Result, real_path};
use parking_lot::{Mutex, RwLock};

use super::identify::{self, Likeness};
use super::{Repo, timer};
use crate::clock;
use crate::daemon::Daemon;
use crate::git::is_linked_worktree;
use crate::model::{Identity, RepoId, RepoRow, is_git_name};
use crate::store::Filter;

/// File timestamps run behind the clock by up to this much.
const CLOCK_TICK_NS: i64 = 10_000_000;

pub struct Registry {
    repos: RwLock<Vec<Arc<Repo>>>,
    /// Held while a repo is added, moved or replaced.
    changing: Mutex<()>,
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
            if dir.join(".git").exists()
                && (is_linked_worktree(dir) || self.moved_to(dir).is_some())
            {
                break;
            }
        }
        let _changing = self.registry.changing.lock();
        let top = git_top(path);
        for dir in path.ancestors().take_while(|dir| top.is_none_or(|top| dir.starts_with(top))) {
            if let Some(repo) = self
                .registry
                .at(dir)
                .map_or_else(|| self.welcome_back(dir), |repo| Ok(Some(repo)))?
            {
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
        let _changing = self.registry.changing.lock();
        match self.registry.at(root) {
            Some(repo) => Ok(repo),
            None => self
                .welcome_back(root)?
                .map_or_else(|| self.add(root, identify::observe(root), false), Ok),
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

    /// Checks that a repo is still at its path. Returns the repo that is there now.
    pub fn reconcile(self: &Arc<Self>, repo: &Arc<Repo>) -> Result<Arc<Repo>> {
        let row = repo.row();
        if row.replaced
            || (row.missing_since.is_none() && identify::is_unchanged(&row.identity, &row.root))
        {
            return Ok(repo.clone());
        }
        let _changing = self.registry.changing.lock();
        let row = repo.row();
        if row.replaced {
            return Ok(self.registry.at(&row.root).unwrap_or_else(|| repo.clone()));
        }
        if identify::dir_stamp(&row.root).is_none() {
            repo.update(self, |row| row.missing_since = row.missing_since.or(Some(clock::now())))?;
            return Ok(repo.clone());
        }
        let seen = identify::observe(&row.root);
        let another_moved_in = self.moved_to(&row.root).is_some_and(|moved| moved.id != repo.id);
        let identity = match identify::likeness(
            &row.identity,
            &seen,
            identify::is_related(&row.identity, &seen, &row.root),
        ) {
            Likeness::Same if !another_moved_in => identify::updated(&row.identity, seen),
            Likeness::TooSoonToTell if !another_moved_in => row.identity,
            _ => {
                tracing::info!(
                    "another project is at {}; the earlier one's history is repo {}",
                    row.root.display(),
                    row.id
                );
                let identity = Identity {
                    root: row.identity.root.filter(|_| row.identity.root != seen.root),
                    ..row.identity
                };
                repo.update(self, |row| {
                    (row.replaced, row.missing_since, row.identity) =
                        (true, Some(clock::now()), identity)
                })?;
                let heir = self
                    .welcome_back(&row.root)?
                    .map_or_else(|| self.add(&row.root, seen, row.watched), Ok)?;
                timer::start(self, &heir);
                return Ok(heir);
            }
        };
        repo.update(self, |row| (row.identity, row.missing_since) = (identity, None))?;
        Ok(repo.clone())
    }

    /// The repo whose very directory is now at `dir`.
    fn moved_to(&self, dir: &Path) -> Option<Arc<Repo>> {
        let stamp = identify::dir_stamp(dir).filter(|stamp| stamp.born_ns.is_some())?;
        self.registry.all().into_iter().find(|repo| {
            let row = repo.row();
            let has_left = || row.replaced || identify::stamp(&row.root) != Some(stamp);
            (row.identity.root == Some(stamp) && has_left())
                || row.identity.former_root == Some(stamp)
        })
    }

    /// The lost repo of which `dir` is a fresh clone. Worktrees have histories of their own.
    fn cloned_to(&self, dir: &Path, seen: &Identity) -> Option<Arc<Repo>> {
        let mut lost = self
            .registry
            .all()
            .into_iter()
            .rev()
            .filter(|_| seen.git.is_some() && !seen.linked_worktree);
        lost.find(|repo| {
            let row = repo.row();
            let is_lost = row.replaced || !row.root.exists();
            // A clone that was there while the repo was still in use is a sibling, and no heir.
            let last_used = || {
                self.store
                    .newest(Filter::repo(&row.id))
                    .ok()
                    .flatten()?
                    .created_at
                    .timestamp_nanos_opt()
            };
            let is_fresh = || {
                seen.git
                    .and_then(|git| git.born_ns)
                    .zip(last_used())
                    .is_none_or(|(born, used)| born as i64 + CLOCK_TICK_NS >= used)
            };
            is_lost
                && !row.identity.linked_worktree
                && is_fresh()
                && identify::is_related(&row.identity, seen, dir)
        })
    }

    /// Gives a known repo its new path, if `dir` is one that was moved or cloned again.
    fn welcome_back(self: &Arc<Self>, dir: &Path) -> Result<Option<Arc<Repo>>> {
        let seen = identify::observe(dir);
        let Some(repo) = self.moved_to(dir).or_else(|| self.cloned_to(dir, &seen)) else {
            return Ok(None);
        };
        tracing::info!("{} is now at {}", repo.root().display(), dir.display());
        repo.update(self, |row| {
            let is_original = [row.identity.root, row.identity.former_root].contains(&seen.root);
            let former_root = row.identity.root.filter(|_| !is_original);
            row.identity = Identity { former_root, ..identify::updated(&row.identity, seen) };
            (row.root, row.replaced, row.missing_since) = (dir.into(), false, None);
        })?;
        repo.inbox.lose_track();
        timer::start(self, &repo);
        Ok(Some(repo))
    }
}

/// The top of the git work tree around a path.
fn git_top(path: &Path) -> Option<&Path> {
    path.ancestors().find(|dir| dir.join(".git").exists())
}

fn not_watched(path: &Path, what: &str) -> Error {
    Error::new(
        Code::NotWatched,
        format!("{} {what}", path.display()),
        "Run `ckptctl watch` in the project to start watching it.",
    )
}
