//! Runs reads on a thread of their own. A call that blocks, as on a FIFO or a hung mount, cannot be
//! interrupted, but its thread can be abandoned.

use std::path::PathBuf;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::dirs::GitDirs;
use super::time_budget::TimeBudget;
use crate::error::{Error, Result};

/// With this many threads blocked in one repo, only git's plumbing is used, which can be killed.
const MAX_BLOCKED_THREADS: usize = 4;

/// The threads that were abandoned, by git directory. Each holds its `Arc` until it ends.
static BLOCKED: Mutex<Vec<(PathBuf, Weak<()>)>> = Mutex::new(Vec::new());

type Job<S> = Box<dyn FnOnce(&S) + Send>;

/// A thread that owns an `S`, and does jobs with it.
pub struct Worker<'a, S> {
    git: &'a GitDirs,
    pub budget: &'a TimeBudget,
    jobs: Sender<Job<Result<S>>>,
    alive: Weak<()>,
}

pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = std::thread::Builder::new().name("git".into()).stack_size(crate::STACK_SIZE);
    thread
        .spawn(work)
        .map(drop)
        .map_err(|cause| Error::git(format!("cannot start a thread: {cause}")))
}

/// Does one small read that may block.
pub fn read_with_timeout<T: Send + 'static>(
    git: &GitDirs,
    budget: &TimeBudget,
    read: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    Worker::start(git, budget, || Ok(()))?.ask(|()| read())
}

impl<'a, S: 'static> Worker<'a, S> {
    pub fn start(
        git: &'a GitDirs,
        budget: &'a TimeBudget,
        open: impl FnOnce() -> Result<S> + Send + 'static,
    ) -> Result<Self> {
        budget.check()?;
        let mut blocked = BLOCKED.lock();
        blocked.retain(|(_, alive)| alive.strong_count() > 0);
        if blocked.iter().filter(|(dir, _)| *dir == git.own).count() >= MAX_BLOCKED_THREADS {
            return Err(Error::git("earlier reads of this repo are still blocked"));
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
        Ok(Self { git, budget, jobs, alive })
    }

    pub fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&S) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.budget.check()?;
        let (reply, answer) = channel();
        let job = move |opened: &Result<S>| {
            // Nobody listens after a timeout.
            let _ = reply.send(opened.as_ref().map_err(Clone::clone).and_then(question));
        };
        let died = || Error::git("the thread that reads the repo has died");
        self.jobs.send(Box::new(job)).map_err(|_| died())?;
        let answer = self.budget.wait_for(&answer);
        if answer.is_err() {
            BLOCKED.lock().push((self.git.own.clone(), self.alive.clone()));
        }
        answer?.ok_or_else(died)?
    }
}
