//! Runs libgit2 on a thread of its own. A call that blocks, as on a FIFO or a hung mount, cannot
//! be interrupted, but its thread can be left behind.

use std::path::PathBuf;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Weak};

use ckpt_api::Head;
use parking_lot::Mutex;

use super::index::Index;
use super::libgit::Libgit;
use super::{
    Allowance, ChangedFile, Commit, EachBlob, GitDirs, IndexEntry, Reader, ReflogEntry, Settings,
    failure,
};
use crate::error::Result;
use crate::model::{RelPath, Staged};

/// With this many threads blocked in one repo, only git's plumbing is used, which can be killed.
const MAX_BLOCKED_THREADS: usize = 4;
/// Blobs come in batches, which end at whichever of these is reached first.
const BATCH_BLOBS: usize = 256;
const BATCH_BYTES: usize = 4 << 20;

/// The threads that were left behind, by git directory. Each holds its `Arc` until it ends.
static BLOCKED: Mutex<Vec<(PathBuf, Weak<()>)>> = Mutex::new(Vec::new());

type Job<S> = Box<dyn FnOnce(&S) + Send>;

/// A thread that owns an `S`, and does jobs with it.
pub struct Worker<'a, S> {
    git: &'a GitDirs,
    allowance: &'a Allowance,
    jobs: Sender<Job<Result<S>>>,
    alive: Weak<()>,
}

pub type LibgitThread<'a> = Worker<'a, Libgit>;

pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = std::thread::Builder::new().name("git".into()).stack_size(crate::STACK_SIZE);
    thread.spawn(work).map(drop).map_err(|cause| failure(format!("cannot start a thread: {cause}")))
}

/// Does one small read that may block.
pub fn on_a_thread<T: Send + 'static>(
    git: &GitDirs,
    allowance: &Allowance,
    read: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    Worker::start(git, allowance, || Ok(()))?.ask(|()| read())
}

impl<'a, S: 'static> Worker<'a, S> {
    fn start(
        git: &'a GitDirs,
        allowance: &'a Allowance,
        open: impl FnOnce() -> Result<S> + Send + 'static,
    ) -> Result<Self> {
        allowance.check()?;
        let mut blocked = BLOCKED.lock();
        blocked.retain(|(_, alive)| alive.strong_count() > 0);
        if blocked.iter().filter(|(dir, _)| *dir == git.own).count() >= MAX_BLOCKED_THREADS {
            return Err(failure("earlier reads of this repo are still blocked"));
        }
        drop(blocked);

        let (jobs, queue) = channel::<Job<Result<S>>>();
        let token = Arc::new(());
        let alive = Arc::downgrade(&token);
        spawn(move || {
            let _token = token;
            let opened = open();
            for job in queue {
                job(&opened);
            }
        })?;
        Ok(Self { git, allowance, jobs, alive })
    }

    fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&S) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.allowance.check()?;
        let (reply, answer) = channel();
        let job = move |opened: &Result<S>| {
            // Nobody listens after a timeout.
            let _ = reply.send(opened.as_ref().map_err(Clone::clone).and_then(question));
        };
        let died = || failure("the thread that reads the repo has died");
        self.jobs.send(Box::new(job)).map_err(|_| died())?;
        let answer = self.allowance.wait_for(&answer);
        if answer.is_err() {
            BLOCKED.lock().push((self.git.own.clone(), self.alive.clone()));
        }
        answer?.ok_or_else(died)?
    }
}

impl<'a> LibgitThread<'a> {
    pub fn open(git: &'a GitDirs, allowance: &'a Allowance) -> Result<Self> {
        let dirs = git.clone();
        let thread = Self::start(git, allowance, move || Libgit::open(&dirs))?;
        // Some callers pass over a failed call, and would never fall back on git's plumbing.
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

    fn files_of(&self, commit: &str) -> Result<Vec<IndexEntry>> {
        let commit = commit.to_owned();
        self.ask(move |git| git.files_of(&commit))
    }

    fn blobs(&self, mut oids: &[&str], max_size: u64, each: &mut EachBlob<'_>) -> Result<()> {
        while !oids.is_empty() {
            let next: Vec<_> = oids.iter().take(BATCH_BLOBS).map(|oid| oid.to_string()).collect();
            let read = || self.ask(move |git| read_batch(git, &next, max_size));
            let batch = self.allowance.while_copying(read)?;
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

/// The contents of the first of these blobs, at least one.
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
