//! Git's state beside the files: read for every capture, written only by a restore.

mod allowance;
mod command;
mod delta;
mod dirs;
mod fingerprint;
mod history;
pub mod index;
mod libgit;
mod libgit_thread;
mod nested;
mod operation;
mod plumbing;
mod rules;
mod tracked;
mod view;
mod write;
mod written;

use std::collections::HashSet;
use std::path::PathBuf;

pub use allowance::Allowance;
use ckpt_api::Head;
use command::Plumbing;
pub use dirs::{GitDirs, is_linked_worktree};
pub use history::{ChangedFile, Commit, ReflogEntry, own_commits};
use index::Index;
pub use libgit::set_up_libgit;
use libgit_thread::LibgitThread;
pub use nested::plan_nested;
pub use tracked::Tracked;
pub use view::{GitView, Reading};
pub use write::{apply, branch_is_checked_out_elsewhere, can_write};

use crate::error::{Error, Result};
use crate::model::{Lineage, OperationFiles, RelPath, Staged};

/// An entry of the index, or of a commit's tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct IndexEntry {
    pub path: RelPath,
    pub stage: u8,
    pub mode: u32,
    pub oid: Vec<u8>,
    pub intent_to_add: bool,
    pub skip_worktree: bool,
    pub assume_unchanged: bool,
}

impl IndexEntry {
    /// Git reads past the end of an index that was cut short, and lists the zeros there.
    fn is_plausible(&self) -> bool {
        self.mode != 0 && !self.path.is_root()
    }
}

/// The configuration that decides what is captured.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub excludes_file: Option<PathBuf>,
    pub ignore_case: bool,
    pub precompose_unicode: bool,
    pub sparse: bool,
    pub origin: Option<String>,
    pub email: Option<String>,
}

pub type EachBlob<'a> = dyn FnMut(&str, Vec<u8>) -> Result<()> + 'a;

/// All that ckpt asks of git. No method writes, locks or runs anything that a repo names.
pub trait Reader {
    fn settings(&self) -> Result<Settings>;
    fn head(&self) -> Result<Head>;
    fn branch_tip(&self, branch: &str) -> Result<Option<String>>;
    fn has_commit(&self, commit: &str) -> Result<bool>;
    fn index(&self) -> Result<Index>;
    /// How the index differs from a commit.
    fn staged(&self, commit: &str, index: Index) -> Result<Vec<Staged>> {
        Ok(delta::index_delta(self.files_of(commit)?, index.entries))
    }
    /// A commit's files and submodules, in any order.
    fn files_of(&self, commit: &str) -> Result<Vec<IndexEntry>>;
    /// Reads blobs, passing over those that are absent, damaged or too large.
    fn blobs(&self, oids: &[&str], max_size: u64, each: &mut EachBlob<'_>) -> Result<()>;
    /// The refs of an operation in progress that are not files in `.git`.
    fn operation_refs(&self) -> Result<OperationFiles> {
        Ok(OperationFiles::new())
    }
    /// HEAD's reflog, newest first.
    fn reflog(&self, limit: usize) -> Result<Vec<ReflogEntry>>;
    /// The newest commits that lead to `to` and not to `from`.
    fn commits(&self, from: Option<&str>, to: &str, limit: usize) -> Result<Vec<Commit>>;
    /// The files that differ between two commits.
    fn changes(&self, from: &str, to: &str) -> Result<Vec<ChangedFile>>;
    /// The paths that `git status` lists.
    fn uncommitted(&self) -> Result<Vec<RelPath>>;
    /// The furthest first-parent ancestor within `limit` commits.
    fn ancestor(&self, commit: &str, limit: usize) -> Result<String>;
}

impl GitDirs {
    /// Asks libgit2, and git's own plumbing where libgit2 cannot read the repo:
    /// reftable, SHA-256, and sparse or split indexes.
    pub fn read<T>(&self, ask: impl FnMut(&dyn Reader) -> Result<T>) -> Result<T> {
        self.read_within(&Allowance::to_read(self), ask)
    }

    fn read_within<T>(
        &self,
        allowance: &Allowance,
        mut ask: impl FnMut(&dyn Reader) -> Result<T>,
    ) -> Result<T> {
        // Opening a FIFO would use up the allowance.
        let files = ["HEAD", "index"]
            .map(|name| self.own.join(name))
            .into_iter()
            .chain(["config", "packed-refs"].map(|name| self.common.join(name)));
        if let Some(odd) =
            files.into_iter().find(|file| file.metadata().is_ok_and(|found| !found.is_file()))
        {
            return Err(failure(format!("{} is not a plain file", odd.display())));
        }
        match LibgitThread::open(self, allowance).and_then(|reader| ask(&reader)) {
            Err(first) if first.is_from_git() && !allowance.has_run_out() => {
                ask(&Plumbing::new(self, allowance))
            }
            answer => answer,
        }
    }

    /// Whether all of these commits are in the repo. Their ids may be abbreviated.
    pub fn has_commits<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Result<bool> {
        let names: Vec<String> = ids.into_iter().map(|id| format!("{id}^{{commit}}")).collect();
        let found = Plumbing::new(self, &Allowance::to_read(self)).resolve_all(&names)?;
        Ok(found.iter().all(Option::is_some))
    }

    /// Those of the blobs that git lacks, or has only a damaged copy of.
    pub fn lost_blobs<'a>(&self, oids: &[&'a str]) -> Result<HashSet<&'a str>> {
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

    /// What ties this repo to its clones. Nothing does before the first commit.
    pub fn lineage(&self) -> Option<Lineage> {
        /// Deep enough to be behind any unpushed work, and quick in any history.
        const DEPTH: usize = 1000;
        let lineage = self.read(|git| {
            let Some(head) = git.head()?.head else { return Ok(None) };
            let origin = git.settings()?.origin.map(|url| {
                blake3::hash(url.trim_end_matches('/').trim_end_matches(".git").as_bytes())
                    .to_string()
            });
            Ok(Some(Lineage { commits: vec![git.ancestor(&head, DEPTH)?, head], origin }))
        });
        lineage.ok().flatten()
    }

    /// Whether HEAD last moved because the user committed, and not by a checkout, rebase or pull.
    pub fn last_move_was_a_commit(&self) -> bool {
        let moves = self.read(|git| git.reflog(1)).unwrap_or_default();
        moves.iter().any(|last| last.message.starts_with("commit"))
    }

    /// Whether the index has these very bytes for a path.
    pub fn index_holds(&self, path: &[u8], bytes: &[u8]) -> bool {
        let index = self.read(|git| git.index()).unwrap_or_default();
        let mut entries = index.entries.iter().filter(|entry| entry.path.as_bytes() == path);
        entries.any(|entry| {
            blob_id(bytes, entry.oid.len() == 32).is_ok_and(|id| id == hex::encode(&entry.oid))
        })
    }

    /// The paths whose entries differ between two commits.
    pub fn paths_between(&self, from: Option<&str>, to: Option<&str>) -> Result<Vec<RelPath>> {
        self.read(|git| {
            let staged = delta::index_delta(files_at(git, from)?, files_at(git, to)?);
            Ok(staged.into_iter().map(|staged| staged.path).collect())
        })
    }
}

/// The id that git gives these bytes.
pub fn blob_id(bytes: &[u8], sha256: bool) -> Result<String> {
    use sha2::Digest;
    if sha256 {
        return Ok(hex::encode(
            sha2::Sha256::new()
                .chain_update(format!("blob {}\0", bytes.len()))
                .chain_update(bytes)
                .finalize(),
        ));
    }
    git2::Oid::hash_object(git2::ObjectType::Blob, bytes).map(|id| id.to_string()).map_err(failure)
}

fn files_at(git: &dyn Reader, commit: Option<&str>) -> Result<Vec<IndexEntry>> {
    commit.map_or(Ok(Vec::new()), |commit| git.files_of(commit))
}

fn failure(cause: impl std::fmt::Display) -> Error {
    Error::Git { message: cause.to_string() }
}
