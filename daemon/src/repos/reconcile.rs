//! Follows a repo that was moved, cloned again or replaced.
//!
//! Git may hang, so it is run only in [`inspect`], before the registry is locked.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ckpt_core::clock;
use ckpt_core::model::{Identity, Lineage, RepoId, RepoRow};
use ckpt_core::store::{Filter, Store};

use super::daemon::Daemon;
use super::identity::{self, Match};
use super::registry::Registry;
use super::repo::Repo;
use crate::error::Result;
use crate::process;

/// File timestamps run behind the clock by up to this much.
const CLOCK_TICK_NS: i64 = 10_000_000;
/// How long [`Daemon::reconcile_all`] waits for git.
const MAX_WAIT: Duration = Duration::from_millis(500);

/// What was found in a directory.
pub struct Inspection {
    pub identity: Identity,
    /// The repos of which it is a clone, out of those that are lost or registered at this path.
    clone_of: Vec<RepoId>,
}

fn is_lost(row: &RepoRow) -> bool {
    row.replaced || !row.root.exists()
}

fn is_up_to_date(row: &RepoRow) -> bool {
    match row.missing_since {
        _ if row.replaced => true,
        Some(_) => identity::dir_stamp(&row.root).is_none(),
        None => identity::is_unchanged(&row.identity, &row.root),
    }
}

/// Runs git, so the caller must not hold `registry.changing`.
pub fn inspect(registry: &Registry, dir: &Path) -> Inspection {
    let identity = identity::read(dir);
    let mut clone_of = Vec::new();
    for row in registry.all().iter().map(|repo| repo.row()) {
        let may_be_cloned_here = identity.git.is_some() && is_lost(&row);
        if row.root != dir && !may_be_cloned_here {
            continue;
        }
        match identity::is_clone(&row.identity, &identity, dir) {
            Ok(true) => clone_of.push(row.id),
            Ok(false) => {}
            // Treat it as a repo without commits, which neither matches nor rules out any other.
            Err(error) => {
                tracing::warn!("cannot tell which project is at {}: {error}", dir.display());
                let identity = Identity { git: None, lineage: Lineage::default(), ..identity };
                return Inspection { identity, clone_of: Vec::new() };
            }
        }
    }
    Inspection { identity, clone_of }
}

impl Daemon {
    /// Reconciles every repo. Those whose git is slow finish in the background.
    pub fn reconcile_all(self: &Arc<Self>) {
        let mut repos = self.registry.all();
        repos.retain(|repo| !is_up_to_date(&repo.row()));
        let daemon = self.clone();
        process::run_in_parallel("reconcile", repos, MAX_WAIT, move |repo| {
            if let Err(error) = daemon.reconcile(&repo) {
                tracing::warn!("cannot check {}: {error}", repo.root().display());
            }
        });
    }

    /// Checks that a repo is still at its path. Returns the repo that is there now.
    pub fn reconcile(self: &Arc<Self>, repo: &Arc<Repo>) -> Result<Arc<Repo>> {
        let (registry, store) = (&self.registry, &self.store);
        let row = repo.row();
        if is_up_to_date(&row) {
            return Ok(repo.clone());
        }
        // A repo without commits gets here on every request, to see whether it has one yet.
        // One thread is enough for that, and the others must not pile up behind a hung git.
        let only_lacks_commits = row.identity.git.is_none()
            && row.missing_since.is_none()
            && row.identity.root == identity::stamp(&row.root);
        if only_lacks_commits && !registry.checking_for_commits.lock().insert(row.id.clone()) {
            return Ok(repo.clone());
        }
        let found = inspect(registry, &row.root);
        if only_lacks_commits {
            registry.checking_for_commits.lock().remove(&row.id);
        }

        let _changing = registry.changing.lock();
        let current = repo.row();
        if current.replaced {
            return Ok(registry.at(&current.root).unwrap_or_else(|| repo.clone()));
        }
        if current.root != row.root || current.identity != row.identity {
            // Another thread has reconciled it meanwhile.
            return Ok(repo.clone());
        }
        if identity::dir_stamp(&row.root).is_none() {
            repo.update(store, |row| row.missing_since = row.missing_since.or(Some(clock::now())))?;
            return Ok(repo.clone());
        }
        let another_moved_in = registry.moved_to(&row.root).is_some_and(|it| it.id != repo.id);
        let is_clone = found.clone_of.contains(&row.id);
        let identity = match identity::compare(&row.identity, &found.identity, is_clone) {
            Match::Same if !another_moved_in => identity::updated(&row.identity, found.identity),
            Match::TooSoonToTell if !another_moved_in => row.identity,
            _ => return replace(self, repo, found),
        };
        repo.update(store, |row| {
            row.identity = identity;
            row.missing_since = None;
        })?;
        Ok(repo.clone())
    }
}

/// Marks a repo as replaced, and returns the one that has taken its path.
fn replace(daemon: &Arc<Daemon>, repo: &Repo, found: Inspection) -> Result<Arc<Repo>> {
    let RepoRow { id, root, watched, .. } = repo.row();
    let path = root.display();
    tracing::info!("another project is at {path}; the earlier one's history is repo {id}");
    repo.update(&daemon.store, |row| {
        row.replaced = true;
        row.missing_since = Some(clock::now());
        row.identity.root.take_if(|root| Some(*root) == found.identity.root);
    })?;
    let replacement = match reattach_moved_repo(daemon, &root, &found)? {
        Some(replacement) => replacement,
        None => daemon.registry.add(&daemon.store, &root, found.identity, watched)?,
    };
    daemon.start_scheduler(&replacement);
    Ok(replacement)
}

/// Gives a known repo its new path, if it was moved or cloned again to `dir`.
/// The caller holds `registry.changing`.
pub fn reattach_moved_repo(
    daemon: &Arc<Daemon>,
    dir: &Path,
    found: &Inspection,
) -> Result<Option<Arc<Repo>>> {
    let moved = daemon.registry.moved_to(dir);
    let Some(repo) = moved.or_else(|| find_recloned_repo(daemon, found)) else { return Ok(None) };
    tracing::info!("{} is now at {}", repo.root().display(), dir.display());
    let found = found.identity.clone();
    repo.update(&daemon.store, |row| {
        let is_original = [row.identity.root, row.identity.former_root].contains(&found.root);
        let former_root = if is_original { None } else { row.identity.root };
        row.identity = Identity { former_root, ..identity::updated(&row.identity, found) };
        row.root = dir.into();
        row.replaced = false;
        row.missing_since = None;
    })?;
    repo.event_queue.mark_events_lost();
    daemon.start_scheduler(&repo);
    Ok(Some(repo))
}

/// The lost repo of which `found` is a fresh clone. Linked worktrees have histories of their own.
fn find_recloned_repo(daemon: &Daemon, found: &Inspection) -> Option<Arc<Repo>> {
    let git = found.identity.git.filter(|_| !found.identity.linked_worktree)?;
    daemon.registry.all().into_iter().rev().find(|repo| {
        let row = repo.row();
        found.clone_of.contains(&row.id)
            && is_lost(&row)
            && !row.identity.linked_worktree
            // A clone that existed while the repo was in use is a second copy, not its replacement.
            && !git.born_ns.is_some_and(|born| was_saved_after(&daemon.store, &row.id, born))
    })
}

fn was_saved_after(store: &Store, repo: &RepoId, file_time_ns: u64) -> bool {
    let Ok(Some(newest)) = store.newest(Filter::own(repo)) else { return false };
    let saved_ns = newest.created_at.timestamp_nanos_opt();
    saved_ns.is_some_and(|saved_ns| saved_ns > file_time_ns as i64 + CLOCK_TICK_NS)
}
