//! Chooses a [`Reader`] for a repo, and answers common questions with it.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

use super::command::Plumbing;
use super::delta;
use super::dirs::GitDirs;
use super::libgit_thread::LibgitThread;
use super::reader::{Reader, files_at};
use super::time_budget::TimeBudget;
use crate::error::{Error, Result};
use crate::model::{Lineage, RelPath};

impl GitDirs {
    /// Asks libgit2, and git's own plumbing where libgit2 cannot read the repo:
    /// reftable, SHA-256, and sparse or split indexes.
    pub fn read<T>(&self, ask: impl FnMut(&dyn Reader) -> Result<T>) -> Result<T> {
        self.read_with_budget(&TimeBudget::for_reading(self), ask)
    }

    pub(super) fn read_with_budget<T>(
        &self,
        budget: &TimeBudget,
        mut ask: impl FnMut(&dyn Reader) -> Result<T>,
    ) -> Result<T> {
        let own = ["HEAD", "index"].map(|name| self.own.join(name));
        let common = ["config", "packed-refs"].map(|name| self.common.join(name));
        for file in own.iter().chain(&common) {
            // Opening a FIFO would block until the budget is spent.
            if file.metadata().is_ok_and(|found| !found.is_file()) {
                return Err(Error::git(format!("{} is not a plain file", file.display())));
            }
        }
        match LibgitThread::open(self, budget).and_then(|reader| ask(&reader)) {
            Err(first) if first.is_from_git() && !budget.is_spent() => {
                ask(&Plumbing::new(self, budget))
            }
            answer => answer,
        }
    }

    /// Whether all of these commits are in the repo. Their ids may be abbreviated.
    pub(crate) fn has_commits<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Result<bool> {
        let names: Vec<String> = ids.into_iter().map(|id| format!("{id}^{{commit}}")).collect();
        let found = Plumbing::new(self, &TimeBudget::for_reading(self)).resolve_all(&names)?;
        Ok(found.iter().all(Option::is_some))
    }

    /// The blobs among `oids` that git lacks, or has only a damaged copy of.
    pub(crate) fn lost_blobs<'a>(&self, oids: &[&'a str]) -> Result<HashSet<&'a str>> {
        let mut lost: HashSet<&str> = oids.iter().copied().collect();
        if !oids.is_empty() {
            self.read(|git| {
                git.blobs(oids, u64::MAX, &mut |oid, content| {
                    if blob_id(&content, oid.len() == 64)? == oid {
                        lost.remove(oid);
                    }
                    Ok(())
                })
            })?;
        }
        Ok(lost)
    }

    pub fn has_commit(&self, commit: &str) -> bool {
        self.read(|git| git.has_commit(commit)).unwrap_or(false)
    }

    pub fn uncommitted(&self) -> Vec<RelPath> {
        self.read(|git| git.uncommitted()).unwrap_or_default()
    }

    /// What identifies this repo and its clones. None before the first commit.
    pub fn lineage(&self) -> Option<Lineage> {
        /// Deep enough to be behind any unpushed work, and quick in any history.
        const DEPTH: usize = 1000;
        let lineage = self.read(|git| {
            let Some(head) = git.head()?.head else { return Ok(None) };
            let url = git.settings()?.origin;
            let url = url.as_ref().map(|url| url.trim_end_matches('/').trim_end_matches(".git"));
            let origin = url.map(|url| blake3::hash(url.as_bytes()).to_string());
            Ok(Some(Lineage { commits: vec![git.ancestor(&head, DEPTH)?, head], origin }))
        });
        lineage.ok().flatten()
    }

    /// Whether HEAD last moved because the user committed, and not by a checkout, rebase or pull.
    pub fn last_move_was_a_commit(&self) -> bool {
        let reflog = self.read(|git| git.reflog(1)).unwrap_or_default();
        reflog.iter().any(|last| last.message.starts_with("commit"))
    }

    /// Whether the index has exactly these bytes for a path.
    pub(crate) fn index_holds(&self, path: &[u8], bytes: &[u8]) -> bool {
        let index = self.read(|git| git.index()).unwrap_or_default();
        let mut entries = index.entries.iter().filter(|entry| entry.path.as_bytes() == path);
        entries.any(|entry| {
            blob_id(bytes, entry.oid.len() == 32).is_ok_and(|id| id == hex::encode(&entry.oid))
        })
    }

    /// The paths whose entries differ between two commits.
    pub(crate) fn paths_between(
        &self,
        from: Option<&str>,
        to: Option<&str>,
    ) -> Result<Vec<RelPath>> {
        self.read(|git| {
            let staged = delta::index_delta(files_at(git, from)?, files_at(git, to)?);
            Ok(staged.into_iter().map(|staged| staged.path).collect())
        })
    }
}

/// The id that git gives these bytes.
pub fn blob_id(bytes: &[u8], sha256: bool) -> Result<String> {
    if sha256 {
        let hasher = Sha256::new_with_prefix(format!("blob {}\0", bytes.len()));
        return Ok(hex::encode(hasher.chain_update(bytes).finalize()));
    }
    git2::Oid::hash_object(git2::ObjectType::Blob, bytes)
        .map(|id| id.to_string())
        .map_err(Error::git)
}
