//! Applies the rules of [`retention`] to what is in the store.

use std::collections::HashMap;
use std::sync::Arc;

use ckpt_api::Fate;

use super::file_walker::FileWalker;
use super::retention::size_cap::{eviction_rank, may_evict, share_out};
use super::retention::{self, RetentionInput};
use crate::error::Result;
use crate::model::{CheckpointId, Outline, RelPath, RepoId, Usage};
use crate::store::{GcGuard, RepoSnapshots, Role};

/// What a prune would do with each checkpoint of one repo.
#[non_exhaustive]
pub struct PrunePlan {
    pub repo: RepoId,
    /// Newest first.
    pub decisions: Vec<Decision>,
}

#[non_exhaustive]
pub struct Decision {
    pub record: Arc<Outline>,
    pub fate: Fate,
    /// Whether the size cap may drop it.
    is_evictable: bool,
}

/// What takes the space, when the checkpoints that must be kept are over the size cap.
#[non_exhaustive]
pub struct OverCap {
    pub total_bytes: u64,
    pub largest_repo: RepoId,
    pub largest_repo_bytes: u64,
    /// The path in that repo whose versions have the most bytes together.
    pub largest_file: Option<RelPath>,
}

impl PrunePlan {
    /// Applies the repo's own limits. What it has pulled from each machine is a history of its own.
    pub fn new(repo: RepoId, newest_first: &[Arc<Outline>], input: &RetentionInput<'_>) -> Self {
        let mut decisions = Vec::with_capacity(newest_first.len());
        for history in newest_first.chunk_by(|a, b| a.order.source() == b.order.source()) {
            let fates = retention::plan(history, input);
            let ages = retention::ages(history, input.now);
            for ((record, fate), age) in history.iter().cloned().zip(fates).zip(ages) {
                decisions.push(Decision { record, fate, is_evictable: may_evict(fate, age) });
            }
        }
        Self { repo, decisions }
    }

    pub fn to_drop(&self) -> Vec<CheckpointId> {
        let dropped = self.decisions.iter().filter(|decision| !decision.fate.keeps());
        dropped.map(|decision| decision.record.id.clone()).collect()
    }

    fn kept(&self) -> impl Iterator<Item = &Decision> {
        self.decisions.iter().filter(|decision| decision.fate.keeps())
    }

    /// Also keeps what a later plan keeps, such as a checkpoint that was pinned meanwhile. What the
    /// size cap evicted is still dropped, as long as the later plan would allow that.
    pub fn keep_what_is_kept_by(&mut self, later: &Self) {
        for decision in self.decisions.iter_mut().filter(|decision| !decision.fate.keeps()) {
            let place =
                later.decisions.binary_search_by(|it| decision.record.order.cmp(&it.record.order));
            if let Ok(kept) = place.map(|place| &later.decisions[place])
                && kept.fate.keeps()
                && !(decision.fate == Fate::OverSizeCap && kept.is_evictable)
            {
                decision.fate = kept.fate;
            }
        }
    }

    fn largest_file(&self, guard: &GcGuard<'_>) -> Result<Option<RelPath>> {
        let mut walker = FileWalker::new(guard, &[]);
        // Each content counts for the first path at which it is found.
        let mut first_paths = HashMap::new();
        let roots = self.kept().flat_map(|kept| kept.record.snapshot.roots_of_files());
        for tree in roots.filter(|root| root.role == Role::Tree) {
            walker.walk(&RelPath::root(), tree, &mut |path, file| {
                first_paths.entry(file).or_insert_with(|| path.clone());
                Ok(())
            })?;
        }
        let mut bytes: HashMap<RelPath, u64> = HashMap::new();
        for (file, path) in first_paths {
            if let Role::File { size } = file.role {
                *bytes.entry(path).or_default() += size;
            }
        }
        Ok(bytes.into_iter().max_by_key(|(_, bytes)| *bytes).map(|(path, _)| path))
    }
}

/// Drops more checkpoints from the plans until the rest fit in `cap` bytes. If that is impossible,
/// it drops no more, and says why. `guard` must be from before the plans' checkpoints were read.
pub fn apply_size_cap(
    guard: &GcGuard<'_>,
    plans: &mut [PrunePlan],
    cap: u64,
) -> Result<Option<OverCap>> {
    if guard.used_bytes()? <= cap {
        return Ok(None);
    }
    let mut snapshots = Vec::new();
    let mut evictable_by_repo = Vec::new();
    for PrunePlan { repo, decisions } in plans.iter_mut() {
        let kept = decisions.iter_mut().filter(|decision| decision.fate.keeps());
        let (mut evictable, required): (Vec<_>, Vec<_>) = kept.partition(|kept| kept.is_evictable);
        evictable.sort_by_key(|decision| eviction_rank(&decision.record, decision.fate));
        snapshots.push(RepoSnapshots {
            repo,
            required: required.iter().map(|decision| decision.record.snapshot).collect(),
            optional: evictable.iter().map(|decision| decision.record.snapshot).collect(),
        });
        evictable_by_repo.push(evictable);
    }
    let usages = guard.measure_usage(&snapshots)?;
    if let Some(kept_by_repo) = share_out(&usages, cap) {
        for (evictable, kept) in evictable_by_repo.into_iter().zip(kept_by_repo) {
            for decision in evictable.into_iter().skip(kept) {
                decision.fate = Fate::OverSizeCap;
            }
        }
        return Ok(None);
    }
    let largest = plans.iter().zip(&usages).max_by_key(|(_, usage)| usage.total());
    let Some((plan, usage)) = largest else { return Ok(None) };
    Ok(Some(OverCap {
        total_bytes: usages.iter().map(Usage::total).sum(),
        largest_repo: plan.repo.clone(),
        largest_repo_bytes: usage.total(),
        largest_file: plan.largest_file(guard)?,
    }))
}
