//! Checks out the state that a bisect tests next.

use std::sync::Arc;

use ckpt_api::{BisectStep, Checkpoint, Code, Consent, RestorePlan, Skipped};
use ckpt_core::model::{Change, Record};

use super::state::{self, Location, bisects};
use crate::error::{Error, Result};
use crate::repos::resolve::{self, resolve};
use crate::repos::{Daemon, LockedRepo};
use crate::restore::{MakePlan, Restore, run_in_reserved_work_tree};
use crate::wire::ToWire;

pub fn step(daemon: &Arc<Daemon>, request: BisectStep) -> Result<Checkpoint> {
    resolve::update_latest_for(daemon, &request.place, [&request.checkpoint]);
    let repo = daemon.repo(&request.place)?;
    let target = resolve(daemon, &request.place, &request.checkpoint)?.own()?;
    let mut locked = repo.lock(daemon)?;
    let Some(bisect) = state::find(&repo, request.pid) else {
        let message = "the daemon has restarted since this bisect began";
        return Err(Error::new(Code::Bisect, message, "Run it again."));
    };
    match bisect.location {
        Location::WorkTree { .. } => {
            let plan = check_out(&mut locked, &target)?;
            let warnings = files_in_use(&plan).map(|Skipped { path, reason }| {
                let why = reason.describe();
                format!("{path} was not put in place for every run, since it is {why}. If the command reads it, the result is wrong")
            });
            if let Some(bisect) = bisects(&repo).lock().get_mut(&request.pid) {
                bisect.warnings.extend(warnings.chain(plan.warnings.iter().cloned()));
            }
        }
        Location::Scratch(mut scratch) => {
            let guard = daemon.store.gc_guard();
            let tree = daemon.store.reload(&target)?.snapshot.tree;
            ckpt_api::create_private_dir(scratch.dir())?;
            scratch.update(&guard, &repo.progress, tree)?;
            let location = Location::Scratch(scratch);
            state::register(&repo, request.pid, bisect.reservation.from, location);
        }
    }
    Ok(target.to_wire(repo.to_wire()))
}

/// Puts the target's files into the work tree.
pub fn check_out(repo: &mut LockedRepo<'_>, target: &Record) -> Result<RestorePlan> {
    run(repo, target, &|planner, target| planner.bisect_checkout(target))
}

/// Inverts these changes to the work tree.
pub fn reset(repo: &mut LockedRepo<'_>, start: &Record, changes: &[Change]) -> Result<RestorePlan> {
    run(repo, start, &|planner, start| planner.bisect_reset(start, changes))
}

fn run(repo: &mut LockedRepo<'_>, target: &Record, make_plan: MakePlan<'_>) -> Result<RestorePlan> {
    let restore = Restore::new(target, "before a step of a bisect", make_plan);
    Ok(run_in_reserved_work_tree(repo, &restore, &Consent::default())?.plan)
}

/// The files that a restore left alone because another process uses them.
pub fn files_in_use(plan: &RestorePlan) -> impl Iterator<Item = &Skipped> {
    plan.left_alone.iter().filter(|left| left.reason.is_restored_if_named())
}
