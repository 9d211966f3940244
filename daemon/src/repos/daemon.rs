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
    /// Makes the scheduler run a repo's tasks, such as its automatic checkpoints.
    pub add_to_scheduler: fn(&Arc<Self>, &Arc<Repo>),
}

impl Daemon {
    /// Does nothing if the scheduler has the repo already.
    pub fn start_scheduler(self: &Arc<Self>, repo: &Arc<Repo>) {
        repo.scheduler_started.call_once(|| (self.add_to_scheduler)(self, repo));
    }
}

impl Deref for Daemon {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.services
    }
}
