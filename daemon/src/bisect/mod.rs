//! The daemon's side of a bisect. The client runs the command.

mod checkout;
mod written;

use std::sync::Arc;

pub use checkout::relabel;
use ckpt_api::{BisectEnd, BisectEnded, BisectRange, BisectStart, BisectStep, Checkpoint};

use crate::error::Result;
use crate::repos::Daemon;
use crate::repos::resolve::{self, resolve};
use crate::wire::ToWire;

pub fn start(daemon: &Arc<Daemon>, request: BisectStart) -> Result<BisectRange> {
    let repo = daemon.repo(&request.place)?;
    let refs = request.good.iter().chain(&request.bad);
    resolve::ensure_startup_checkpoint_for(daemon, &request.place, refs);
    let history_lock = repo.lock_history(daemon)?;
    let find = |text: &Option<String>| {
        text.as_ref().map(|text| resolve(daemon, &request.place, text)?.own()).transpose()
    };
    let (good, bad) = (find(&request.good)?, find(&request.bad)?);
    let scratch = request.scratch.as_ref().map(resolve::directory).transpose()?;
    let states = repo.lock(daemon)?.start_bisect(&history_lock, request.pid, good, bad, scratch)?;
    Ok(BisectRange {
        repo: repo.to_wire(),
        states: states.into_iter().map(|record| record.id.0).collect(),
    })
}

pub fn step(daemon: &Arc<Daemon>, request: BisectStep) -> Result<Checkpoint> {
    resolve::ensure_startup_checkpoint_for(daemon, &request.place, [&request.checkpoint]);
    let (repo, record) = (
        daemon.repo(&request.place)?,
        resolve(daemon, &request.place, &request.checkpoint)?.own()?,
    );
    repo.lock(daemon)?.bisect_step(request.pid, &record)?;
    Ok(record.to_wire(repo.to_wire()))
}

pub fn end(daemon: &Arc<Daemon>, request: BisectEnd) -> Result<BisectEnded> {
    daemon.repo(&request.place)?.end_bisect(daemon, request.pid)
}
