//! Copies transcripts on a thread of their own, so that a hook waits only for one `stat`.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::copy::Tail;
use super::format::Format;
use crate::error::Result;
use crate::process;
use crate::repos::{Daemon, LockedRepo, Repo, Services};

#[derive(Default)]
struct Queue {
    waiting: Mutex<VecDeque<Tail>>,
    has_work: Condvar,
    /// Held while copying, so that pieces are stored in order.
    copying: Mutex<()>,
}

/// Queues a copy of `file`, up to its current length. `turn` is the prompt that has just been sent.
pub fn keep(
    repo: &LockedRepo<'_>,
    agent: &str,
    session: &str,
    file: &Path,
    dir: PathBuf,
    turn: Option<u64>,
) {
    let can_fork = Format::of(agent).is_some() && file.is_absolute();
    if can_fork && repo.settings.config.sessions.transcripts {
        add(repo.services, Tail::measure(repo.id, session, file, dir, turn));
    }
}

fn add(services: &Services, tail: Tail) {
    let queue = services.shared_state::<Queue>();
    queue.waiting.lock().push_back(tail);
    queue.has_work.notify_one();
}

pub fn start_copier(daemon: &Arc<Daemon>) {
    let daemon = daemon.clone();
    process::keep_running("transcripts", move || {
        let queue = daemon.shared_state::<Queue>();
        loop {
            queue.has_work.wait_while(&mut queue.waiting.lock(), |waiting| waiting.is_empty());
            copy_waiting(&daemon);
        }
    });
}

/// Returns once all that has been queued is stored.
pub fn copy_waiting(services: &Services) {
    let queue = services.shared_state::<Queue>();
    let _copying = queue.copying.lock();
    let next = || queue.waiting.lock().pop_front();
    while let Some(tail) = next() {
        if let Err(error) = tail.copy(&services.store) {
            tracing::warn!("cannot keep a transcript: {error}");
        }
    }
}

/// Copies a repo's transcripts to their ends. A purge does this first, or a later copy would bring
/// back what the agent had written before it.
pub fn copy_all_tails(services: &Services, repo: &Repo) -> Result<()> {
    copy_waiting(services);
    if !services.repo_settings(repo).config.sessions.transcripts {
        return Ok(());
    }
    let pieces = services.store.transcript_pieces(&repo.id, None)?.into_iter();
    let last_pieces: BTreeMap<_, _> =
        pieces.map(|it| (it.piece.session.clone(), it.piece)).collect();
    for (session, last) in last_pieces {
        add(services, Tail::measure(&repo.id, &session, &last.file, last.dir, None));
    }
    copy_waiting(services);
    Ok(())
}
