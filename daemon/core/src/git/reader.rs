//! The questions that ckpt asks of git.

use ckpt_api::Head;

use super::config::Settings;
use super::delta;
use super::history::{ChangedFile, Commit, ReflogEntry};
use super::index::{Index, IndexEntry};
use super::plain_index::{KnownPaths, PlainIndex};
use crate::error::Result;
use crate::model::{OperationFiles, RelPath, Staged};

/// Receives the id and the content of a blob.
pub type EachBlob<'a> = dyn FnMut(&str, Vec<u8>) -> Result<()> + 'a;

/// No method writes to the repo, takes its locks, or runs a program that its configuration names.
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
    /// The index, if it is of the usual kind and this reader has a quick way to read that.
    fn plain_index(&self, _: KnownPaths) -> Result<Option<PlainIndex>> {
        Ok(None)
    }

    /// How such an index differs from a commit.
    fn staged_in_plain(&self, commit: &str, index: PlainIndex) -> Result<Vec<Staged>> {
        Ok(delta::index_delta(self.files_of(commit)?, index.entries_outside(&[])))
    }

    /// A commit's files and submodules, in any order.
    fn files_of(&self, commit: &str) -> Result<Vec<IndexEntry>>;
    /// Reads blobs, skipping those that are absent, damaged or too large.
    fn blobs(&self, oids: &[&str], max_size: u64, each: &mut EachBlob<'_>) -> Result<()>;
    /// The refs of an operation in progress that are not files in `.git`.
    fn operation_refs(&self) -> Result<OperationFiles> {
        Ok(OperationFiles::new())
    }
    /// HEAD's reflog, newest first.
    fn reflog(&self, limit: usize) -> Result<Vec<ReflogEntry>>;
    /// The newest commits that are reachable from `to` and not from `from`.
    fn commits(&self, from: Option<&str>, to: &str, limit: usize) -> Result<Vec<Commit>>;
    /// The files that differ between two commits.
    fn changes(&self, from: &str, to: &str) -> Result<Vec<ChangedFile>>;
    /// The paths that `git status` lists.
    fn uncommitted(&self) -> Result<Vec<RelPath>>;
    /// The furthest first-parent ancestor within `limit` commits.
    fn ancestor(&self, commit: &str, limit: usize) -> Result<String>;
}

/// A commit's files. Without a commit, as on a new branch, there are none.
pub fn files_at(git: &dyn Reader, commit: Option<&str>) -> Result<Vec<IndexEntry>> {
    commit.map_or(Ok(Vec::new()), |commit| git.files_of(commit))
}
