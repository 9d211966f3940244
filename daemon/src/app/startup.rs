//! Picks up what was under way when the daemon last stopped.

use std::sync::Arc;

use ckpt_api::Dirs;
use ckpt_core::fs::DirHandle;
use ckpt_core::restore::remove_temporaries;
use ckpt_core::store::Store;

use super::features::AllFeatures;
use super::scheduler;
use crate::error::{IoContext, Result};
use crate::repos::{Daemon, Repo, Services, new_worktrees};
use crate::{commits, maintenance, sessions};

/// Opens the store, loads the known repos, and starts the background threads.
pub fn start(dirs: Dirs) -> Result<Arc<Daemon>> {
    let store = Store::open(&dirs.store())?;
    let daemon = Arc::new(Daemon {
        services: Services::new(dirs, store)?,
        features: &AllFeatures,
        add_to_scheduler: scheduler::add,
    });
    for repo in daemon.registry.all() {
        if let Err(error) = resume(&daemon, &repo) {
            let error = error.context("what was under way when the daemon stopped cannot be read");
            tracing::warn!("{}: {error}", repo.root().display());
            repo.health.lock().resume = Some(error);
        }
    }
    daemon.update_watched_roots();
    scheduler::start(&daemon);
    commits::copier::start(&daemon);
    crate::transcripts::start_copier(&daemon);
    maintenance::thread::start(&daemon);
    Ok(daemon)
}

fn resume(daemon: &Arc<Daemon>, repo: &Arc<Repo>) -> Result<()> {
    if repo.is_watched() {
        repo.require_startup_checkpoint();
        new_worktrees::skip_earlier(daemon, repo);
    }
    // The scheduler starts when this lock is released.
    let mut locked = repo.lock(daemon)?;
    let sessions = sessions::resume(&mut locked);
    let unfinished = daemon.store.unfinished_restore(&repo.id);
    // Even a journal that cannot be read shows that a restore was begun.
    repo.health.lock().restore_interrupted = !matches!(unfinished, Ok(None));
    if let Some(journal) = unfinished? {
        tracing::warn!("a restore in {} was interrupted", locked.root.display());
        if let Some(root) = DirHandle::open_root(&locked.root).cannot("open", &locked.root)? {
            remove_temporaries(&root, &journal.changes, journal.nonce);
        }
    }
    sessions
}
