//! Follows a repo that was moved, cloned again or replaced.
//!
//! Git may hang, so all that it is asked is asked before the registry is locked.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::Duration;

use ckpt_core::clock;
use ckpt_core::model::{Identity, Lineage, RepoId, RepoRow};
use ckpt_core::store::Filter;

use crate::error::Result;
use crate::process;
use crate::repos::identity::Likeness;
use crate::repos::{Daemon, Repo, identity};

/// File timestamps run behind the clock by up to this much.
const CLOCK_TICK_NS: i64 = 10_000_000;
/// How long a look at all repos waits for any git.
const WAIT_FOR_ALL: Duration = Duration::from_millis(500);

/// What a directory and its git say.
pub struct Seen {
    pub identity: Identity,
    /// The repos at this path, or lost, of which it is a clone.
    related: Vec<RepoId>,
}

fn is_lost(row: &RepoRow) -> bool {
    row.replaced || !row.root.exists()
}

fn is_settled(row: &RepoRow) -> bool {
    row.replaced
        || (row.missing_since.is_none() && identity::is_unchanged(&row.identity, &row.root))
}

impl Daemon {
    /// Runs git, so the caller must not hold `changing`.
    pub fn look_at(&self, dir: &Path) -> Seen {
        let identity = identity::observe(dir);
        let mut related = Vec::new();
        for row in self.registry.all().iter().map(|repo| repo.row()) {
            let may_be_heir = identity.git.is_some() && is_lost(&row);
            if row.root != dir && !may_be_heir {
                continue;
            }
            match identity::is_related(&row.identity, &identity, dir) {
                Ok(true) => related.push(row.id),
                Ok(false) => {}
                // Like a repo without commits, it is no evidence either way.
                Err(error) => {
                    tracing::warn!("cannot tell which project is at {}: {error}", dir.display());
                    let identity = Identity { git: None, lineage: Lineage::default(), ..identity };
                    return Seen { identity, related: Vec::new() };
                }
            }
        }
        Seen { identity, related }
    }

    /// Reconciles every repo, and leaves those whose git is slow to finish in the background.
    pub fn reconcile_all(self: &Arc<Self>) {
        let (running, all_ended) = channel::<()>();
        for repo in self.registry.all().into_iter().filter(|repo| !is_settled(&repo.row())) {
            let (daemon, running) = (self.clone(), running.clone());
            process::spawn("reconcile", move || {
                if let Err(error) = daemon.reconcile(&repo) {
                    tracing::warn!("cannot check {}: {error}", repo.root().display());
                }
                drop(running);
            });
        }
        drop(running);
        // It returns early when the last sender is dropped.
        let _ = all_ended.recv_timeout(WAIT_FOR_ALL);
    }

    /// Checks that a repo is still at its path. Returns the repo that is there now.
    pub fn reconcile(self: &Arc<Self>, repo: &Arc<Repo>) -> Result<Arc<Repo>> {
        let row = repo.row();
        if is_settled(&row) {
            return Ok(repo.clone());
        }
        // A repo without commits comes here at every request, only to learn of its first one.
        // One thread is enough for that, and the others must not pile up behind a hung git.
        let is_routine = row.identity.git.is_none()
            && row.missing_since.is_none()
            && row.identity.root == identity::stamp(&row.root);
        if is_routine && !self.registry.being_looked_at.lock().insert(row.id.clone()) {
            return Ok(repo.clone());
        }
        let seen = self.look_at(&row.root);
        if is_routine {
            self.registry.being_looked_at.lock().remove(&row.id);
        }

        let _changing = self.registry.changing.lock();
        let current = repo.row();
        if current.replaced {
            return Ok(self.registry.at(&current.root).unwrap_or_else(|| repo.clone()));
        }
        if (&current.root, &current.identity) != (&row.root, &row.identity) {
            // Another thread was quicker.
            return Ok(repo.clone());
        }
        if identity::dir_stamp(&row.root).is_none() {
            repo.update(self, |row| row.missing_since = row.missing_since.or(Some(clock::now())))?;
            return Ok(repo.clone());
        }
        let another_moved_in = self.moved_to(&row.root).is_some_and(|moved| moved.id != repo.id);
        let is_related = seen.related.contains(&row.id);
        let identity = match identity::likeness(&row.identity, &seen.identity, is_related) {
            Likeness::Same if !another_moved_in => identity::updated(&row.identity, seen.identity),
            Likeness::TooSoonToTell if !another_moved_in => row.identity,
            _ => return self.replace(repo, current, seen),
        };
        repo.update(self, |row| (row.identity, row.missing_since) = (identity, None))?;
        Ok(repo.clone())
    }

    /// Returns the repo that has taken this one's path.
    fn replace(self: &Arc<Self>, repo: &Repo, row: RepoRow, seen: Seen) -> Result<Arc<Repo>> {
        tracing::info!(
            "another project is at {}; the earlier one's history is repo {}",
            row.root.display(),
            row.id
        );
        repo.update(self, |row| {
            row.replaced = true;
            row.missing_since = Some(clock::now());
            row.identity.root.take_if(|root| Some(*root) == seen.identity.root);
        })?;
        let heir = match self.welcome_back(&row.root, &seen)? {
            Some(heir) => heir,
            None => self.add(&row.root, seen.identity, row.watched)?,
        };
        heir.start_scheduler(self);
        Ok(heir)
    }

    /// The repo whose very directory is now at `dir`.
    pub fn moved_to(&self, dir: &Path) -> Option<Arc<Repo>> {
        let stamp = identity::dir_stamp(dir).filter(|stamp| stamp.born_ns.is_some())?;
        self.registry.all().into_iter().find(|repo| {
            let row = repo.row();
            let has_left = || row.replaced || identity::stamp(&row.root) != Some(stamp);
            (row.identity.root == Some(stamp) && has_left())
                || row.identity.former_root == Some(stamp)
        })
    }

    /// The lost repo of which this is a fresh clone. Worktrees have histories of their own.
    fn cloned_to(&self, seen: &Seen) -> Option<Arc<Repo>> {
        let git = seen.identity.git.filter(|_| !seen.identity.linked_worktree)?;
        self.registry.all().into_iter().rev().find(|repo| {
            let row = repo.row();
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
                git.born_ns
                    .zip(last_used())
                    .is_none_or(|(born, used)| born as i64 + CLOCK_TICK_NS >= used)
            };
            seen.related.contains(&row.id)
                && is_lost(&row)
                && !row.identity.linked_worktree
                && is_fresh()
        })
    }

    /// Gives a known repo its new path, if `dir` is one that was moved or cloned again.
    /// The caller holds `changing`.
    pub fn welcome_back(self: &Arc<Self>, dir: &Path, seen: &Seen) -> Result<Option<Arc<Repo>>> {
        let Some(repo) = self.moved_to(dir).or_else(|| self.cloned_to(seen)) else {
            return Ok(None);
        };
        tracing::info!("{} is now at {}", repo.root().display(), dir.display());
        let seen = seen.identity.clone();
        repo.update(self, |row| {
            let is_original = [row.identity.root, row.identity.former_root].contains(&seen.root);
            let former_root = row.identity.root.filter(|_| !is_original);
            row.identity = Identity { former_root, ..identity::updated(&row.identity, seen) };
            (row.root, row.replaced, row.missing_since) = (dir.into(), false, None);
        })?;
        repo.event_queue.mark_events_lost();
        repo.start_scheduler(self);
        Ok(Some(repo))
    }
}
