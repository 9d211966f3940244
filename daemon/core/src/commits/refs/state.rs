//! One repo's refs at one moment, in memory.

use std::sync::Arc;

use ckpt_api::Head;

use super::table::RefTable;
use crate::error::Result;
use crate::model::{
    BRANCH_PREFIX, Bytes, GitRepoKey, GitSetup, ObjectId, REMOTE_PREFIX, RefTarget, RepoRefs,
    Stash, Worktree,
};
use crate::store::{Batch, GcGuard};

/// What a remote's default branch is taken to be if git has not recorded it.
const USUAL_DEFAULT_BRANCHES: [&str; 2] = ["main", "master"];

/// A [`RepoRefs`] together with the objects that it refers to.
#[derive(Clone)]
pub(crate) struct RefsState {
    pub key: GitRepoKey,
    pub head: Head,
    pub local: RefTable,
    pub remote: RefTable,
    pub stashes: Vec<Stash>,
    pub worktrees: Vec<Worktree>,
    pub other_commits: Vec<String>,
    pub setup: Arc<GitSetup>,
}

impl RefsState {
    pub fn load(guard: &GcGuard<'_>, id: ObjectId) -> Result<Self> {
        let RepoRefs { key, head, local, remote, stashes, worktrees, other_commits, setup } =
            guard.json(id)?;
        Ok(Self {
            key,
            head,
            local: RefTable::load(guard, &local)?,
            remote: RefTable::load(guard, &remote)?,
            stashes,
            worktrees,
            other_commits,
            setup: Arc::new(guard.json(setup)?),
        })
    }

    /// Puts what it refers to into the batch, except for the lists that `stored` has too.
    pub fn store(&self, batch: &Batch<'_>, stored: Option<&RepoRefs>) -> Result<RepoRefs> {
        Ok(RepoRefs {
            key: self.key,
            head: self.head.clone(),
            local: self.local.store(batch, stored.map_or(&[], |stored| &stored.local))?,
            remote: self.remote.store(batch, stored.map_or(&[], |stored| &stored.remote))?,
            stashes: self.stashes.clone(),
            worktrees: self.worktrees.clone(),
            other_commits: self.other_commits.clone(),
            setup: batch.put_json(&*self.setup)?,
        })
    }

    pub fn set(&mut self, name: Bytes, target: Option<RefTarget>) {
        let is_remote = name.starts_with(REMOTE_PREFIX.as_bytes());
        if is_remote { &mut self.remote } else { &mut self.local }.set(name, target);
    }

    pub fn branch_tip(&self, branch: &str) -> Option<&str> {
        self.local.object(format!("{BRANCH_PREFIX}{branch}").as_bytes())
    }

    pub fn branch_tips(&self) -> impl Iterator<Item = &str> {
        let branches =
            self.local.iter().filter(|(name, _)| name.starts_with(BRANCH_PREFIX.as_bytes()));
        branches.filter_map(|(_, target)| target.object())
    }

    /// The commits that it names outside its tables.
    pub fn unlisted_commits(&self) -> impl Iterator<Item = &str> {
        let heads = std::iter::once(&self.head).chain(self.worktrees.iter().map(|tree| &tree.head));
        heads
            .filter_map(|head| head.head.as_deref())
            .chain(self.stashes.iter().map(|stash| stash.commit.as_str()))
            .chain(self.other_commits.iter().map(String::as_str))
    }

    /// All that it names, except through remote-tracking branches.
    pub fn own_tips(&self) -> impl Iterator<Item = &str> {
        self.unlisted_commits().chain(self.local.tips())
    }

    pub fn all_tips(&self) -> impl Iterator<Item = &str> {
        self.own_tips().chain(self.remote.tips())
    }

    /// The tip of each remote's default branch. Only what these reach is safe on a remote: any
    /// other branch there may be deleted.
    pub fn remote_default_tips(&self) -> Vec<&str> {
        let default_tip = |(remote, _): (&str, &str)| {
            let name = |branch: &str| format!("{REMOTE_PREFIX}{remote}/{branch}").into_bytes();
            match self.remote.get(&name("HEAD")) {
                Some(RefTarget::Symbolic { to }) => self.remote.object(to),
                _ => USUAL_DEFAULT_BRANCHES
                    .iter()
                    .find_map(|branch| self.remote.object(&name(branch))),
            }
        };
        self.setup.remotes().into_iter().filter_map(default_tip).collect()
    }

    /// The tips whose history is likely to stay needed, so that other work can be packed apart.
    pub fn long_lived_tips(&self) -> Vec<&str> {
        let mut tips = self.remote_default_tips();
        tips.extend(USUAL_DEFAULT_BRANCHES.iter().filter_map(|branch| self.branch_tip(branch)));
        tips
    }
}
