//! The points at which a repo calls the features that are built on it.
//!
//! This module, `daemon` and `locked` refer to each other, as any callback and its caller do: a
//! repo calls the features through the daemon, and hands itself to them.

use std::sync::Arc;

use ckpt_api::config::Config;
use ckpt_core::history::{Committed, Label};
use ckpt_core::working_copy::ObservedPaths;

use super::daemon::Daemon;
use super::locked::LockedRepo;
use super::repo::Repo;
use crate::error::Result;

/// `app/features.rs` implements this, and lists the calls in their order.
pub trait Features: Send + Sync {
    /// The files that scans must report, even where they are ignored.
    fn observed_paths(&self, config: &Config) -> ObservedPaths;

    /// Completes the label of a checkpoint that is about to be made.
    fn before_commit(&self, repo: &mut LockedRepo<'_>, label: Label) -> Label;

    /// Runs after each checkpoint of the current files, also if it was a duplicate.
    fn after_commit(&self, repo: &mut LockedRepo<'_>, committed: &Committed) -> Result<()>;

    /// Runs when an agent's turn or a session ends, before the checkpoint of that is made.
    fn before_turn_ends(&self, repo: &mut LockedRepo<'_>) -> Result<()>;

    /// The text to hand to a session that has just started, if there is any.
    fn session_context(
        &self,
        repo: &mut LockedRepo<'_>,
        session: Option<&str>,
        max_bytes: usize,
    ) -> Result<Option<String>>;

    /// Starts the thread that makes a repo's automatic checkpoints. It is called once for each repo.
    fn start_scheduler(&self, daemon: &Arc<Daemon>, repo: &Arc<Repo>);
}
