//! The running daemon: its services, and the features that it connects to each repo.

use std::ops::Deref;
use std::sync::Arc;

use super::locked::Features;
use super::repo::Repo;
use super::services::Services;

/// Taking a lock needs this type. A locked repo leads only to the [`Services`], so code that is
/// handed one cannot take a second lock by mistake.
pub struct Daemon {
    pub services: Services,
    pub features: &'static dyn Features,
    /// Starts the thread that makes a repo's automatic checkpoints.
    pub spawn_scheduler: fn(&Arc<Self>, &Arc<Repo>),
}

impl Daemon {
    /// Does nothing if the repo's scheduler runs already.
    pub fn start_scheduler(self: &Arc<Self>, repo: &Arc<Repo>) {
        repo.scheduler_started.call_once(|| (self.spawn_scheduler)(self, repo));
    }
}

impl Deref for Daemon {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.services
    }
}
