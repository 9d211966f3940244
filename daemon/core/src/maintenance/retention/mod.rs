//! Decides which checkpoints to keep, with a reason for each. It touches neither the store
//! nor the clock.

mod age;
pub(super) mod size_cap;
mod thinning;

use std::collections::HashMap;
use std::sync::Arc;

pub(super) use age::ages;
use chrono::{DateTime, TimeDelta, Utc};
use ckpt_api::config::Retention;
use ckpt_api::{Fate, Kind};

use crate::model::{CheckpointId, Order, Outline};

/// What the planner needs to know of a repo, beside its checkpoints.
pub struct RetentionInput<'a> {
    pub now: DateTime<Utc>,
    pub policy: &'a Retention,
    pub needed_by_undo: &'a [CheckpointId],

    pub in_use: &'a [CheckpointId],
    /// The oldest checkpoint that a bisect under way may need.
    pub bisecting_from: Option<Order>,
    pub missing_since: Option<DateTime<Utc>>,
    pub config_is_broken: bool,
}

/// Applies the per-repo limits, and gives each checkpoint its fate.
pub(super) fn plan(newest_first: &[Arc<Outline>], repo: &RetentionInput<'_>) -> Vec<Fate> {
    if repo.config_is_broken {
        return vec![Fate::BrokenConfig; newest_first.len()];
    }
    if repo.missing_since.is_some_and(|since| repo.now - since < TimeDelta::days(30)) {
        return vec![Fate::RootMissing; newest_first.len()];
    }
    let policy = repo.policy;
    let max_age = TimeDelta::from_std(policy.max_age).unwrap_or(TimeDelta::MAX);
    let before_deletion = newest_first.iter().position(|record| record.before_mass_deletion);
    let last_with_git = newest_first.iter().position(|record| record.has_commits);
    let ages = ages(newest_first, repo.now);
    let mut seen_of_kind: HashMap<Kind, u64> = HashMap::new();
    let mut fates = Vec::new();
    for (n, record) in newest_first.iter().enumerate() {
        let seen = seen_of_kind.entry(record.kind).or_default();
        *seen += 1;
        let is_recent = repo.now - record.created_at < TimeDelta::days(1);
        fates.push(match record.kind {
            _ if record.pinned => Fate::Pinned,
            Kind::Verified if policy.keep_verified => Fate::Verified,
            Kind::Manual if policy.keep_named => Fate::Named,
            _ if *seen == 1 => Fate::NewestOfKind,
            _ if before_deletion == Some(n) => Fate::BeforeMassDeletion,
            _ if last_with_git == Some(n) => Fate::LastWithGit,
            _ if repo.needed_by_undo.contains(&record.id) => Fate::NeededByUndo,
            Kind::PreRestoreSafety if is_recent => Fate::RecentSafety,
            _ if repo.bisecting_from.is_some_and(|from| record.order >= from) => Fate::Bisecting,
            _ if ages[n] > max_age => Fate::TooOld,
            _ if record.needed_by_session => Fate::NeededBySession,
            _ if repo.in_use.contains(&record.id) => Fate::InUse,
            kind if kind != Kind::Auto && *seen > policy.max_checkpoints => Fate::TooMany,
            _ => Fate::WithinLimits,
        });
    }
    thinning::thin(newest_first, &ages, &mut fates, policy.max_auto);
    fates
}

#[cfg(test)]
mod tests;
