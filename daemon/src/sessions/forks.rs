//! Which sessions `rewind` has forked from which.

use ckpt_api::SessionFork;
use ckpt_core::model::{RepoId, SessionRow};
use ckpt_core::store::Store;

use super::state::update_session;
use crate::error::Result;
use crate::repos::LockedRepo;

/// How many of the newest sessions are searched for the one that a session was forked from.
const SESSIONS_SEARCHED: u32 = 200;

pub fn record(repo: &mut LockedRepo<'_>, parent: &str, fork: SessionFork) -> Result<()> {
    update_session(repo, parent, |row| {
        row.state.forks.push(fork);
        None
    })
    .map(drop)
}

pub fn is_fork(store: &Store, repo: &RepoId, id: &str) -> Result<bool> {
    let sessions = store.sessions(repo, "", SESSIONS_SEARCHED)?;
    Ok(sessions.iter().flat_map(|row| &row.state.forks).any(|fork| fork.session == id))
}

/// The sessions that went on from `turn` of this one or from a later turn, and their own forks.
pub fn continuing_from(
    store: &Store,
    repo: &RepoId,
    session: &SessionRow,
    turn: u64,
) -> Result<Vec<SessionRow>> {
    let mut found = Vec::new();
    for fork in session.state.forks.iter().filter(|fork| fork.turn >= turn) {
        // A fork has no session here until it is resumed in this repo.
        if let Some(row) = store.session(repo, &fork.session)? {
            found.extend(continuing_from(store, repo, &row, 0)?);
            found.push(row);
        }
    }
    Ok(found)
}
