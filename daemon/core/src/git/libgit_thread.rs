//! A [`Reader`] that calls libgit2 on a worker thread, so that each call can time out.

use ckpt_api::Head;

use super::config::Settings;
use super::dirs::GitDirs;
use super::history::{ChangedFile, Commit, ReflogEntry};
use super::index::{Index, IndexEntry};
use super::libgit::Libgit;
use super::plain_index::{KnownPaths, PlainIndex};
use super::reader::{EachBlob, Reader};
use super::time_budget::TimeBudget;
use super::worker::Worker;
use crate::error::Result;
use crate::model::{RelPath, Staged};

/// Blobs come in batches, which end at whichever of these is reached first.
const BATCH_BLOBS: usize = 256;
const BATCH_BYTES: usize = 4 << 20;

pub type LibgitThread<'a> = Worker<'a, Libgit>;

impl<'a> LibgitThread<'a> {
    pub fn open(git: &'a GitDirs, budget: &'a TimeBudget) -> Result<Self> {
        let dirs = git.clone();
        let thread = Self::start(git, budget, move || Libgit::open(&dirs))?;
        // Report a failure to open now. Some callers ignore a failed call, and would then never
        // fall back on git's plumbing.
        thread.ask(|_| Ok(()))?;
        Ok(thread)
    }
}

impl Reader for LibgitThread<'_> {
    fn settings(&self) -> Result<Settings> {
        self.ask(Libgit::settings)
    }

    fn head(&self) -> Result<Head> {
        self.ask(Libgit::head)
    }

    fn branch_tip(&self, branch: &str) -> Result<Option<String>> {
        let branch = branch.to_owned();
        self.ask(move |git| git.branch_tip(&branch))
    }

    fn has_commit(&self, commit: &str) -> Result<bool> {
        let commit = commit.to_owned();
        self.ask(move |git| git.has_commit(&commit))
    }

    fn index(&self) -> Result<Index> {
        self.ask(Libgit::index)
    }

    fn staged(&self, commit: &str, index: Index) -> Result<Vec<Staged>> {
        let commit = commit.to_owned();
        self.ask(move |git| git.staged(&commit, index))
    }

    fn plain_index(&self, known: KnownPaths) -> Result<Option<PlainIndex>> {
        self.ask(move |git| git.plain_index(known))
    }

    fn staged_in_plain(&self, commit: &str, index: PlainIndex) -> Result<Vec<Staged>> {
        let commit = commit.to_owned();
        self.ask(move |git| git.staged_in_plain(&commit, index))
    }

    fn files_of(&self, commit: &str) -> Result<Vec<IndexEntry>> {
        let commit = commit.to_owned();
        self.ask(move |git| git.files_of(&commit))
    }

    fn blobs(&self, mut oids: &[&str], max_size: u64, each: &mut EachBlob<'_>) -> Result<()> {
        while !oids.is_empty() {
            let next: Vec<_> = oids.iter().take(BATCH_BLOBS).map(|oid| oid.to_string()).collect();
            let read = || self.ask(move |git| read_batch(git, &next, max_size));
            let batch = self.budget.while_copying(read)?;
            let (asked, rest) = oids.split_at(batch.len());
            for (oid, content) in asked.iter().zip(batch) {
                if let Some(content) = content {
                    each(oid, content)?;
                }
            }
            oids = rest;
        }
        Ok(())
    }

    fn reflog(&self, limit: usize) -> Result<Vec<ReflogEntry>> {
        self.ask(move |git| git.reflog(limit))
    }

    fn commits(&self, from: Option<&str>, to: &str, limit: usize) -> Result<Vec<Commit>> {
        let (from, to) = (from.map(String::from), to.to_owned());
        self.ask(move |git| git.commits(from.as_deref(), &to, limit))
    }

    fn changes(&self, from: &str, to: &str) -> Result<Vec<ChangedFile>> {
        let (from, to) = (from.to_owned(), to.to_owned());
        self.ask(move |git| git.changes(&from, &to))
    }

    fn uncommitted(&self) -> Result<Vec<RelPath>> {
        self.ask(Libgit::uncommitted)
    }

    fn ancestor(&self, commit: &str, limit: usize) -> Result<String> {
        let commit = commit.to_owned();
        self.ask(move |git| git.ancestor(&commit, limit))
    }
}

/// Reads blobs in order until the batch is full. It always reads at least one.
fn read_batch(git: &Libgit, oids: &[String], max_size: u64) -> Result<Vec<Option<Vec<u8>>>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    for oid in oids {
        let mut found = None;
        git.blobs(&[oid], max_size, &mut |_, content| {
            bytes += content.len();
            found = Some(content);
            Ok(())
        })?;
        batch.push(found);
        if bytes >= BATCH_BYTES {
            break;
        }
    }
    Ok(batch)
}
