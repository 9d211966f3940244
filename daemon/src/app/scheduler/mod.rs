//! Runs each repo's tasks when they are due. A repo has a thread only while one of them runs.

mod tasks;
mod timetable;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use ckpt_api::Code;
use ckpt_core::model::RepoId;
use parking_lot::{Condvar, Mutex};
use timetable::{Next, Timetable};

use crate::process;
use crate::repos::{Daemon, Repo};

#[derive(Default)]
struct Scheduler {
    timetable: Mutex<Timetable<RepoId>>,
    changed: Condvar,
}

impl Scheduler {
    fn update(&self, change: impl FnOnce(&mut Timetable<RepoId>, Instant)) {
        change(&mut self.timetable.lock(), Instant::now());
        self.changed.notify_one();
    }

    fn wait_for_due_repo(&self) -> RepoId {
        let mut timetable = self.timetable.lock();
        loop {
            match timetable.next(Instant::now()) {
                Next::Run(repo) => return repo,
                Next::SleepUntil(time) => drop(self.changed.wait_until(&mut timetable, time)),
                Next::Sleep => self.changed.wait(&mut timetable),
            }
        }
    }
}

/// Starts the thread that waits for the next task of any repo.
pub fn start(daemon: &Arc<Daemon>) {
    let daemon = daemon.clone();
    process::keep_running("scheduler", move || {
        let scheduler = daemon.shared_state::<Scheduler>();
        loop {
            let id = scheduler.wait_for_due_repo();
            if daemon.stop.is_requested() {
                return;
            }
            let Ok(repo) = daemon.registry.by_id(&id.0) else { continue };
            let (daemon, scheduler) = (daemon.clone(), scheduler.clone());
            process::spawn("repo", move || {
                let due = run(&daemon, &repo);
                scheduler.update(|timetable, now| timetable.finish(&id, due, now));
            });
        }
    });
}

/// Runs a repo's tasks from now on.
pub fn add(daemon: &Arc<Daemon>, repo: &Arc<Repo>) {
    let scheduler = daemon.shared_state::<Scheduler>();
    let (for_events, id) = (scheduler.clone(), repo.id.clone());
    let wake = move || for_events.update(|timetable, now| timetable.wake(&id, now));
    repo.event_queue.set_scheduler(wake);
    scheduler.update(|timetable, now| timetable.add(repo.id.clone(), now));
}

/// Returns when the repo is due again, or None after a failure.
fn run(daemon: &Arc<Daemon>, repo: &Arc<Repo>) -> Option<Instant> {
    let Ok(outcome) = catch_unwind(AssertUnwindSafe(|| tasks::tick(daemon, repo))) else {
        tracing::error!("a repo's thread panicked, and its task is tried again");
        return None;
    };
    match outcome {
        Ok(due) => Some(due),
        Err(error) if error.code == Code::Stopping => None,
        Err(error) => {
            tracing::warn!("no checkpoint in {}: {error}", repo.root().display());
            repo.health.lock().capture = Some(error.context("automatic checkpoints are failing"));
            None
        }
    }
}
