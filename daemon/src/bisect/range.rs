//! Starts a bisect: lists the states from the good checkpoint to the bad one, and reserves them.

use std::sync::Arc;

use ckpt_api::{BisectRange, BisectStart, Code, Kind, is_alive};
use ckpt_core::history::Label;
use ckpt_core::model::{Origin, Record};
use ckpt_core::restore::directory::require_empty;
use ckpt_core::restore::scratch::Scratch;
use ckpt_core::store::{Filter, Store};
use ckpt_core::working_copy::Depth;

use super::state::{Location, bisects, register};
use crate::error::{Error, Result};
use crate::repos::Daemon;
use crate::repos::reservations::work_tree_holder;
use crate::repos::resolve::{self, resolve};

pub fn start(daemon: &Arc<Daemon>, request: BisectStart) -> Result<BisectRange> {
    let repo = daemon.repo(&request.place)?;
    let refs = request.good.iter().chain(&request.bad);
    resolve::update_latest_for(daemon, &request.place, refs);
    let store = &daemon.store;
    // This keeps the states from being deleted until the reservation does.
    let _history_lock = repo.lock_history(daemon)?;
    let find = |text: &String| resolve(daemon, &request.place, text)?.own();
    let good = request.good.as_ref().map(find).transpose()?;
    let bad = request.bad.as_ref().map(find).transpose()?;
    let scratch = request.scratch.as_ref().map(resolve::directory).transpose()?;

    let mut locked = repo.lock(daemon)?;
    if work_tree_holder(&repo).is_some()
        || (scratch.is_none() && store.unfinished_restore(&repo.id)?.is_some())
    {
        let hint = "Wait for it. If it was interrupted, run `ckptctl undo`.";
        let message = "a bisect or a restore is using this work tree";
        return Err(Error::new(Code::Bisect, message, hint));
    }
    let now = locked.checkpoint(Label::auto(Origin::Run), Depth::Walk)?.record;
    let bad = bad.unwrap_or_else(|| now.clone());
    let good = good.or(last_known_good(store, &bad)?).ok_or_else(|| {
        let hint =
            "Name one with `--good REF`. `ckptctl run -- COMMAND` labels one when the tests pass.";
        Error::new(Code::Bisect, "no checkpoint is known to be good", hint)
    })?;
    let states = states_between(store, &good, &bad)?;
    let location = match scratch {
        Some(dir) => {
            require_empty(&dir)?;
            Location::Scratch(Scratch::new(dir))
        }
        None => Location::WorkTree { start: Box::new(now) },
    };
    bisects(&repo).lock().retain(|&pid, _| is_alive(pid));
    register(&repo, request.pid, good.order, location);
    repo.wake_scheduler();
    let states = states.into_iter().map(|record| record.id.0).collect();
    Ok(BisectRange { repo: repo.to_wire(), states })
}

/// The newest checkpoint up to `bad` at which the tests passed.
fn last_known_good(store: &Store, bad: &Record) -> Result<Option<Record>> {
    let mut found = Vec::new();
    for kind in [Kind::TestsPassing, Kind::Verified] {
        let before = Some(bad.order.next());
        found.extend(store.newest(Filter {
            kind: Some(kind),
            before,
            ..Filter::repo(&bad.repo)
        })?);
    }
    Ok(found.into_iter().max_by_key(|record| record.order))
}

/// The first checkpoint of each state from `good` to `bad`, oldest first.
fn states_between(store: &Store, good: &Record, bad: &Record) -> Result<Vec<Record>> {
    if good.order > bad.order || good.snapshot.tree == bad.snapshot.tree {
        let id = good.short_id();
        let message =
            format!("the good checkpoint {id} is newer than the bad state, or has the same files");
        return Err(Error::new(Code::Bisect, message, "Name an earlier one with `--good REF`."));
    }
    let mut states = vec![bad.clone()];
    for record in store.timeline(&bad.repo, Some(bad.order)) {
        let record = record?;
        if record.order <= good.order {
            break;
        }
        states.push(record);
    }
    states.push(good.clone());
    states.reverse();
    states.dedup_by_key(|record| record.snapshot.tree);
    Ok(states)
}
