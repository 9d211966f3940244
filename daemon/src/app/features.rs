//! Which features a repo calls, and in what order.

use ckpt_api::config::Config;
use ckpt_core::history::{Committed, Label};
use ckpt_core::working_copy::ObservedPaths;

use crate::error::Result;
use crate::maintenance::Maintenance;
use crate::repos::{Features, LockedRepo};
use crate::{bisect, bursts, notes, sessions, terminals, test_runs};

pub struct AllFeatures;

impl Features for AllFeatures {
    fn observed_paths(&self, config: &Config) -> ObservedPaths {
        test_runs::observed_paths(&config.triggers.test_markers)
    }

    fn before_commit(&self, repo: &mut LockedRepo<'_>, label: Label) -> Label {
        let label = sessions::attribute(repo, label);
        let label = bisect::relabel(repo, label);
        sessions::add_todos(repo, label)
    }

    fn after_commit(&self, repo: &mut LockedRepo<'_>, committed: &Committed) -> Result<()> {
        Maintenance::of(repo.services).after_commit(repo.store);
        sessions::after_commit(repo, committed);
        terminals::forget_closed_shells(repo);
        let is_in_turn = sessions::open_sessions(repo).any(|session| session.in_turn);
        bursts::after_commit(repo, committed, is_in_turn);
        notes::after_commit(repo, committed)
    }

    fn before_turn_ends(&self, repo: &mut LockedRepo<'_>) -> Result<()> {
        notes::import(repo)
    }

    fn session_context(
        &self,
        repo: &mut LockedRepo<'_>,
        session: Option<&str>,
        max_bytes: usize,
    ) -> Result<Option<String>> {
        Ok(notes::resume(repo, None, session, max_bytes)?.map(|resume| resume.text))
    }
}
