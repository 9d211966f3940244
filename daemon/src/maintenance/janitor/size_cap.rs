//! Weighs the repos against `max_store_size`, and says what takes the space where it cannot be met.

use std::collections::{HashMap, HashSet};

use ckpt_api::{Fate, text};
use ckpt_core::maintenance::purge::Walker;
use ckpt_core::maintenance::retention::size_cap::{eviction_rank, share_out};
use ckpt_core::model::{RelPath, Usage};
use ckpt_core::store::{GcGuard, ToWeigh};

use super::prune::{Judged, RepoPlan};
use crate::error::Result;
use crate::repos::Daemon;

/// Drops more checkpoints from the plans until the rest fits. If it cannot, it drops none and
/// returns a warning.
pub(super) fn apply(daemon: &Daemon, plans: &mut [RepoPlan], cap: u64) -> Result<Option<String>> {
    if daemon.store.used_bytes()? <= cap {
        return Ok(None);
    }
    let guard = &daemon.store.gc_guard();
    let mut to_weigh = Vec::new();
    let mut optional_by_repo = Vec::new();
    for plan in plans.iter_mut() {
        let kept = plan.checkpoints.iter_mut().filter(|judged| judged.fate.keeps());
        let (mut optional, required): (Vec<_>, Vec<_>) =
            kept.partition(|judged| judged.is_optional);
        optional.sort_by_key(|judged| eviction_rank(&judged.record, judged.fate));
        let snapshots = |all: &[&mut Judged]| all.iter().map(|one| one.record.snapshot).collect();
        to_weigh.push(ToWeigh {
            repo: plan.repo.id.clone(),
            required: snapshots(&required),
            optional: snapshots(&optional),
        });
        optional_by_repo.push(optional);
    }
    let usages = guard.weigh(&to_weigh)?;
    let Some(kept_by_repo) = share_out(&usages, cap) else {
        return explain(guard, plans, &usages).map(Some);
    };
    for (optional, kept) in optional_by_repo.into_iter().zip(kept_by_repo) {
        for judged in optional.into_iter().skip(kept) {
            judged.fate = Fate::OverSizeCap;
        }
    }
    Ok(None)
}

fn explain(guard: &GcGuard<'_>, plans: &[RepoPlan], usages: &[Usage]) -> Result<String> {
    let total = text::size(usages.iter().map(Usage::total).sum());
    let mut message = format!("what must be kept takes {total}, which is over max_store_size");
    if let Some((plan, usage)) = plans.iter().zip(usages).max_by_key(|(_, usage)| usage.total()) {
        let root = plan.repo.to_wire().root;
        message += &format!("; {} of it is the history of {root}", text::size(usage.total()));
        if let Some(path) = largest_file(guard, plan)? {
            message += &format!(", where {path} is the largest file");
        }
    }
    Ok(message)
}

/// The path whose different versions have the most bytes together.
fn largest_file(guard: &GcGuard<'_>, plan: &RepoPlan) -> Result<Option<RelPath>> {
    let mut walker = Walker::default();
    let mut counted = HashSet::new();
    let mut bytes: HashMap<RelPath, u64> = HashMap::new();
    for judged in plan.checkpoints.iter().filter(|judged| judged.fate.keeps()) {
        let root = (&RelPath::root(), judged.record.snapshot.tree);
        walker.files(guard, root, &[], &mut |path, entry| {
            if counted.insert(entry.id) {
                *bytes.entry(path.clone()).or_default() += entry.size;
            }
            Ok(())
        })?;
    }
    Ok(bytes.into_iter().max_by_key(|(_, bytes)| *bytes).map(|(path, _)| path))
}
