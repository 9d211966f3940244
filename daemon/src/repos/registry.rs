//! The list of known repos.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use ckpt_api::Code;
use ckpt_core::model::{Identity, RepoId, RepoRow};
use ckpt_core::store::Store;
use parking_lot::{Mutex, RwLock};

use super::identity;
use super::repo::Repo;
use crate::error::{Error, Result};

pub struct Registry {
    repos: RwLock<Vec<Arc<Repo>>>,
    /// Held while a repo is added, moved or replaced. Git never runs under it.
    pub(super) changing: Mutex<()>,
    /// The repos without commits for which a thread is now asking git whether they have one.
    pub(super) checking_for_commits: Mutex<HashSet<RepoId>>,
}

impl Registry {
    pub fn new(rows: Vec<RepoRow>) -> Self {
        Self {
            repos: RwLock::new(rows.into_iter().map(Repo::new).collect()),
            changing: Mutex::default(),
            checking_for_commits: Mutex::default(),
        }
    }

    pub fn all(&self) -> Vec<Arc<Repo>> {
        self.repos.read().clone()
    }

    /// Finds a repo by its id, or by at least the first four characters of it.
    pub fn by_id(&self, id: &str) -> Result<Arc<Repo>> {
        let mut matches = self.all();
        matches.retain(|repo| id.len() >= 4 && repo.id.0.starts_with(id));
        if let [repo] = &matches[..] {
            return Ok(repo.clone());
        }
        let message = format!("no single repo has the id `{id}`");
        Err(Error::new(Code::NotWatched, message, "`ckptctl status` lists the ids."))
    }

    pub(super) fn at(&self, root: &Path) -> Option<Arc<Repo>> {
        let is_there = |repo: &&Arc<Repo>| {
            let row = repo.row.lock();
            !row.replaced && row.root == root
        };
        self.repos.read().iter().find(is_there).cloned()
    }

    /// The repo whose directory has been moved to `dir`.
    pub(super) fn moved_to(&self, dir: &Path) -> Option<Arc<Repo>> {
        let stamp = identity::dir_stamp(dir).filter(|stamp| stamp.born_ns.is_some())?;
        self.all().into_iter().find(|repo| {
            let row = repo.row();
            let has_left = || row.replaced || identity::stamp(&row.root) != Some(stamp);
            (row.identity.root == Some(stamp) && has_left())
                || row.identity.former_root == Some(stamp)
        })
    }

    /// The caller holds `changing`.
    pub(super) fn add(
        &self,
        store: &Store,
        root: &Path,
        identity: Identity,
        watched: bool,
    ) -> Result<Arc<Repo>> {
        let row = RepoRow { watched, identity, ..RepoRow::new(root.into()) };
        store.put_repo(&row)?;
        let repo = Repo::new(row);
        self.repos.write().push(repo.clone());
        Ok(repo)
    }
}
