//! The copies that are due for each git repo. The caller runs them on threads of its own.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::jobs::Copier;
use super::new_tips::NewTips;
use super::source::{Coverage, Source};
use crate::cancellation::Cancellation;
use crate::commits::refs::RefsState;
use crate::error::{Error, Result};
use crate::model::GitRepoKey;
use crate::store::Store;

/// How many large histories are copied at once.
const MAX_LARGE_COPIES: usize = 2;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct CopyQueue {
    repos: Mutex<HashMap<GitRepoKey, Entry>>,
    changed: Condvar,
}

/// How far the copy of one git repo has come.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CopyStatus {
    /// None until the first copy has ended.
    pub coverage: Option<Coverage>,
    /// The history has commits that were purged, and so is not held in full.
    pub has_purged: bool,
    /// A new commit that was not copied, because it is over the size limit.
    pub too_large: Option<String>,
    /// Why the last copy failed. It is tried again.
    pub error: Option<Error>,
}

#[derive(Default)]
struct Entry {
    /// None while there is nothing to do.
    source: Option<Source>,
    status: CopyStatus,
    new_tips: NewTips,
    is_copying_new: bool,
    /// If set, all that is missing is to be copied, with these tips that the refs may have left.
    full_copy: Option<BTreeSet<String>>,
    is_copying_all: bool,
    is_small: bool,
    /// No remote has a part of the history.
    is_all_unpushed: bool,
    /// When to try again after a failure, and how long that pause is.
    retry: Option<(Instant, Duration)>,
    /// How many [`Pause`]s there are.
    pauses: usize,
}

/// While it lives, no copy of its git repos starts.
#[must_use]
pub struct Pause<'a> {
    queue: &'a CopyQueue,
    keys: Vec<GitRepoKey>,
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        let mut repos = self.queue.repos.lock();
        for key in &self.keys {
            repos.entry(*key).and_modify(|entry| entry.pauses -= 1);
        }
        self.queue.changed.notify_all();
    }
}

enum Work {
    New(NewTips, Option<Coverage>),
    Full(BTreeSet<String>),
}

/// A copy that has been taken from the queue.
#[must_use]
pub struct Job {
    queue: Arc<CopyQueue>,
    source: Source,
    work: Work,
}

impl Entry {
    fn has_new_to_copy(&self) -> bool {
        self.is_copying_new || !self.new_tips.is_empty()
    }

    fn has_all_to_copy(&self) -> bool {
        self.is_copying_all || self.full_copy.is_some()
    }

    fn add_full_copy(&mut self, tips: impl IntoIterator<Item = String>) {
        self.full_copy.get_or_insert_default().extend(tips);
    }

    fn take_work(&mut self, may_start_large: bool, now: Instant) -> Option<Work> {
        if self.pauses > 0 || self.retry.is_some_and(|(at, _)| at > now) {
            return None;
        }
        if !self.is_copying_new && !self.new_tips.is_empty() {
            self.is_copying_new = true;
            return Some(Work::New(std::mem::take(&mut self.new_tips), self.status.coverage));
        }
        let may_start = !self.is_copying_all && (self.is_small || may_start_large);
        let tips = self.full_copy.take_if(|_| may_start)?;
        self.is_copying_all = true;
        Some(Work::Full(tips))
    }
}

impl CopyQueue {
    /// Queues the commits that are new since `earlier`, and with `is_full` all that are missing.
    pub(crate) fn submit(&self, source: Source, earlier: Option<&RefsState>, is_full: bool) {
        let is_small = is_full.then(|| source.is_small());
        let state = &source.state;
        let mut tips = earlier.map(|earlier| NewTips::between(earlier, state)).unwrap_or_default();
        // A checkpoint names these, and the copy that was to store them may not have run.
        let mut left_behind = tips.earlier.clone();
        left_behind
            .extend(earlier.into_iter().flat_map(RefsState::unlisted_commits).map(String::from));
        // In a large clone the unpushed branches matter most, and need not wait for the rest.
        if is_small == Some(false) && !state.remote_default_tips().is_empty() {
            tips.own.extend(state.unlisted_commits().chain(state.branch_tips()).map(String::from));
            tips.earlier.clear();
        }
        let mut repos = self.repos.lock();
        let entry = repos.entry(state.key).or_default();
        if is_full || entry.full_copy.is_some() {
            entry.add_full_copy(left_behind);
        } else if tips.is_empty() {
            return;
        }
        entry.new_tips.merge(tips);
        if let Some(is_small) = is_small {
            entry.is_small = is_small;
            entry.is_all_unpushed = state.remote_default_tips().is_empty();
        }
        // Whatever made the last copy fail may be over.
        entry.retry = entry.retry.map(|(_, pause)| (Instant::now(), pause));
        entry.source = Some(source);
        self.changed.notify_all();
    }

    /// Waits until a copy is due.
    pub fn next_job(self: &Arc<Self>) -> Job {
        let mut repos = self.repos.lock();
        loop {
            let now = Instant::now();
            let large =
                repos.values().filter(|entry| entry.is_copying_all && !entry.is_small).count();
            for entry in repos.values_mut().filter(|entry| entry.source.is_some()) {
                if let Some(work) = entry.take_work(large < MAX_LARGE_COPIES, now)
                    && let Some(source) = entry.source.clone()
                {
                    return Job { queue: self.clone(), source, work };
                }
            }
            let retries = repos.values().filter_map(|entry| Some(entry.retry?.0));
            match retries.filter(|&at| at > now).min() {
                Some(at) => drop(self.changed.wait_until(&mut repos, at)),
                None => self.changed.wait(&mut repos),
            }
        }
    }

    /// Waits until the new commits of these repos are stored, and all commits of a small repo.
    /// Returns false if they are not by the deadline, or if a copy has failed.
    pub fn wait_for_new_commits(&self, keys: &[GitRepoKey], deadline: Instant) -> bool {
        self.wait(keys, deadline, |entry| {
            entry.has_new_to_copy() || (entry.is_small && entry.has_all_to_copy())
        })
    }

    /// Like [`Self::wait_for_new_commits`], but also waits for a large history that no remote has.
    pub fn wait_for_unpushed_commits(&self, keys: &[GitRepoKey], deadline: Instant) -> bool {
        self.wait(keys, deadline, |entry| {
            entry.has_new_to_copy()
                || ((entry.is_small || entry.is_all_unpushed) && entry.has_all_to_copy())
        })
    }

    /// Waits until no copy of these repos is due or running.
    pub fn wait_for_all_commits(&self, keys: &[GitRepoKey], deadline: Instant) -> bool {
        self.wait(keys, deadline, |entry| entry.has_new_to_copy() || entry.has_all_to_copy())
    }

    fn wait(&self, keys: &[GitRepoKey], deadline: Instant, has_work: fn(&Entry) -> bool) -> bool {
        let mut repos = self.repos.lock();
        loop {
            let now = Instant::now();
            let unfinished: Vec<&Entry> = keys
                .iter()
                .filter_map(|key| repos.get(key))
                .filter(|entry| has_work(entry))
                .collect();
            let has_failed = |entry: &&Entry| entry.retry.is_some_and(|(at, _)| at > now);
            if unfinished.iter().all(has_failed) || now >= deadline {
                return unfinished.is_empty();
            }
            self.changed.wait_until(&mut repos, deadline);
        }
    }

    /// Lets the copies that are running end, and starts no other. None if they have not by the deadline.
    pub fn pause(&self, keys: &[GitRepoKey], deadline: Instant) -> Option<Pause<'_>> {
        for &key in keys {
            self.repos.lock().entry(key).or_default().pauses += 1;
        }
        let pause = Pause { queue: self, keys: keys.into() };
        self.wait(keys, deadline, |entry| entry.is_copying_new || entry.is_copying_all)
            .then_some(pause)
    }

    pub fn is_copying(&self, key: GitRepoKey) -> bool {
        self.repos
            .lock()
            .get(&key)
            .is_some_and(|entry| entry.is_copying_new || entry.is_copying_all)
    }

    pub fn status(&self, key: GitRepoKey) -> CopyStatus {
        self.repos.lock().get(&key).map(|entry| entry.status.clone()).unwrap_or_default()
    }
}

impl Job {
    pub fn run(self, store: &Store, cancellation: &Cancellation) -> Result<()> {
        let copier = Copier { store, source: &self.source, cancellation };
        let outcome = match &self.work {
            Work::New(tips, coverage) => self.copy_new(&copier, tips, *coverage),
            Work::Full(tips) => self.copy_missing(&copier, tips),
        };
        // A repo that has been deleted is `status`'s to report, and no retry can help.
        let error = outcome.err().filter(|_| self.source.objects.is_dir());
        self.update(|entry| {
            entry.status.error.clone_from(&error);
            let pause = entry.retry.map_or(FIRST_RETRY, |(_, pause)| MAX_RETRY.min(pause * 2));
            entry.retry = error.as_ref().map(|_| (Instant::now() + pause, pause));
            match &self.work {
                _ if error.is_none() => {}
                Work::New(tips, _) => {
                    let later = std::mem::replace(&mut entry.new_tips, tips.clone());
                    entry.new_tips.merge(later);
                }
                Work::Full(tips) => entry.add_full_copy(tips.iter().cloned()),
            }
        });
        error.map_or(Ok(()), Err)
    }

    fn copy_new(
        &self,
        copier: &Copier<'_>,
        tips: &NewTips,
        coverage: Option<Coverage>,
    ) -> Result<()> {
        let leftover = copier.copy_new(tips, coverage)?;
        self.update(|entry| {
            entry.status.too_large = leftover.too_large.or(entry.status.too_large.take());
            if leftover.needs_full_copy {
                entry.add_full_copy(tips.own.union(&tips.earlier).cloned());
            }
        });
        Ok(())
    }

    fn copy_missing(&self, copier: &Copier<'_>, tips: &BTreeSet<String>) -> Result<()> {
        let (coverage, has_purged) = (copier.copy_missing(tips)?, copier.reaches_purged()?);
        self.update(|entry| {
            entry.status.coverage = Some(coverage);
            entry.status.has_purged = has_purged;
            entry.status.too_large.take_if(|_| coverage != Coverage::SinceWatching);
        });
        Ok(())
    }

    fn update(&self, change: impl FnOnce(&mut Entry)) {
        change(self.queue.repos.lock().entry(self.source.state.key).or_default());
    }
}

/// Here, so that a job which panics does not leave its repo waiting for ever.
impl Drop for Job {
    fn drop(&mut self) {
        self.update(|entry| {
            match self.work {
                Work::New(..) => entry.is_copying_new = false,
                Work::Full(_) => entry.is_copying_all = false,
            }
            if !entry.has_new_to_copy() && !entry.has_all_to_copy() {
                entry.source = None;
            }
        });
        self.queue.changed.notify_all();
    }
}
