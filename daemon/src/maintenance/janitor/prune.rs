//! Carries out what the retention planner decides.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use ckpt_api::config::{self, Config, REPO_FILE, Source};
use ckpt_api::{Code, Consent, Fate, PruneReply, Verdict, text};
use ckpt_core::clock;
use ckpt_core::maintenance::retention::{self, Circumstances};
use ckpt_core::model::{CheckpointId, ObjectId, Record, RelPath, Trees};
use ckpt_core::store::{Filter, GcGuard};

use super::{delete, size_cap, sweep_postponed};
use crate::error::Result;
use crate::repos::reservations::reserved_from;
use crate::repos::{Daemon, Repo};

/// How long a prune waits for older work before it leaves the sweep to the janitor.
const SWEEP_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Judged {
    pub record: Record,
    pub fate: Fate,
    /// Whether the size cap may evict it.
    pub is_optional: bool,
}

pub(super) struct RepoPlan {
    pub repo: Arc<Repo>,
    /// Newest first.
    pub checkpoints: Vec<Judged>,
}

impl RepoPlan {
    fn to_drop(&self) -> impl Iterator<Item = &CheckpointId> {
        let dropped = self.checkpoints.iter().filter(|judged| !judged.fate.keeps());
        dropped.map(|judged| &judged.record.id)
    }
}

/// Prunes one repo, or all. The size cap is weighed over all of them either way.
pub fn prune(
    daemon: &Arc<Daemon>,
    only: Option<&Arc<Repo>>,
    consent: &Consent,
) -> Result<PruneReply> {
    let settings = daemon.settings();
    if let Some(error) =
        settings.broken.clone().or_else(|| daemon.repo_settings(only?).broken.clone())
    {
        return Err(error.within("nothing is pruned while the configuration is broken"));
    }
    let cap = settings.config.retention.max_store_size;
    // Under the cap, the other repos have no bearing on this one.
    let alone = only.filter(|_| daemon.store.used_bytes().is_ok_and(|used| used <= cap));
    if alone.is_none() {
        daemon.reconcile_all();
    }
    let repos = alone.map_or_else(|| daemon.registry.all(), |repo| vec![repo.clone()]);
    let not_pruned = |repo: &Repo| format!("{} is not pruned", repo.to_wire().root);
    let mut warnings = Vec::new();
    let mut plans = Vec::new();
    for repo in repos {
        // A stat cache holds on to its tree, so an old one would keep space from being freed.
        // On a full disk this fails, and then pruning matters most.
        let _ = repo.save_stat_cache(&daemon.store);
        match judge(daemon, &repo) {
            Ok(checkpoints) => plans.push(RepoPlan { repo, checkpoints }),
            Err(error) => warnings.push(error.within(not_pruned(&repo)).message),
        }
    }
    if alone.is_none() {
        match size_cap::apply(daemon, &mut plans, cap) {
            Ok(over_cap) => {
                warnings.extend(over_cap.clone());
                *daemon.janitor.over_cap.lock() = over_cap;
            }
            Err(error) => warnings.push(error.within("cannot apply max_store_size").message),
        }
    }
    plans.retain(|plan| only.is_none_or(|only| only.id == plan.repo.id));
    let ids: String = plans.iter().flat_map(RepoPlan::to_drop).map(|id| id.0.as_str()).collect();
    let id = format!("{:.16}", ObjectId::of(ids.as_bytes()));

    // An editor empties a file before it writes it, and for that moment the defaults apply.
    let applied = consent.allows(&id)? && daemon.settings().config == settings.config;
    let mut freed_bytes = 0;
    if applied {
        let before = daemon.store.used_bytes()?;
        let mut done = Vec::new();
        for mut plan in plans {
            match carry_out(daemon, &mut plan) {
                Ok(()) => done.push(plan),
                Err(error) if error.code == Code::Busy && only.is_none() => {
                    warnings.push(error.within(not_pruned(&plan.repo)).message);
                }
                Err(error) => return Err(error),
            }
        }
        plans = done;
        if !daemon.janitor.sweep(daemon, SWEEP_WAIT)? {
            warnings.push(sweep_postponed().message);
        }
        freed_bytes = before.saturating_sub(daemon.store.used_bytes()?);
        if let dropped @ 1.. = plans.iter().flat_map(RepoPlan::to_drop).count() {
            let dropped = text::count(dropped, "checkpoint");
            tracing::info!("pruned {dropped} and freed {}", text::size(freed_bytes));
        }
    }
    let checkpoints = plans.into_iter().flat_map(verdicts).collect();
    Ok(PruneReply { applied, id, checkpoints, freed_bytes, warnings })
}

/// Deletes what the plan drops. It was made without the lock on history, so the repo is judged
/// again under that lock, and a checkpoint that was pinned or came into use meanwhile stays.
fn carry_out(daemon: &Daemon, plan: &mut RepoPlan) -> Result<()> {
    let repo = plan.repo.clone();
    if plan.to_drop().next().is_some() {
        let history_lock = repo.lock_history_soon(daemon)?;
        let guard = daemon.store.gc_guard();
        let now = judge(daemon, &repo)?;
        let kept_now: HashMap<&CheckpointId, &Judged> = now
            .iter()
            .filter(|judged| judged.fate.keeps())
            .map(|judged| (&judged.record.id, judged))
            .collect();
        for planned in &mut plan.checkpoints {
            if let Some(kept) = kept_now.get(&planned.record.id)
                && !(planned.fate == Fate::OverSizeCap && kept.is_optional)
            {
                planned.fate = kept.fate;
            }
        }
        let doomed: Vec<CheckpointId> = plan.to_drop().cloned().collect();
        delete(daemon, &history_lock, &guard, now.iter().map(|judged| &judged.record), &doomed)?;
    }
    let max_age = daemon.repo_settings(&repo).config.retention.max_age;
    Ok(daemon.store.prune_journal(&repo.id, clock::now() - max_age)?)
}

fn judge(daemon: &Daemon, repo: &Repo) -> Result<Vec<Judged>> {
    let settings = daemon.repo_settings(repo);
    let guard = daemon.store.gc_guard();
    let records = guard.checkpoints(Filter::repo(&repo.id), u32::MAX)?;
    let lost = lost_config(daemon, &guard, repo, &records);
    // In this order: a tool call is written to the journal before it stops using its checkpoint.
    let in_use = repo.checkpoints_in_use();
    let needed_by_sessions = daemon.store.needed_by_sessions(&repo.id)?;
    let circumstances = Circumstances {
        now: clock::now(),
        policy: &lost.as_ref().unwrap_or(&settings.config).retention,
        needed_by_undo: &daemon.store.needed_by_undo(&repo.id)?,
        needed_by_sessions: &needed_by_sessions,
        in_use: &in_use,
        bisecting_from: reserved_from(repo),
        missing_since: repo.row().missing_since,
        config_is_broken: settings.broken.is_some(),
    };
    let fates = retention::plan(&records, &circumstances);
    let ages = retention::ages(&records, circumstances.now);
    let judged = records.into_iter().zip(fates).zip(ages).map(|((record, fate), age)| Judged {
        record,
        fate,
        is_optional: retention::size_cap::may_evict(fate, age),
    });
    Ok(judged.collect())
}

/// The repo's own settings, if its file went in the last week. A `git clean` that takes
/// the file must not also cut short the history that could bring it back.
fn lost_config(
    daemon: &Daemon,
    guard: &GcGuard<'_>,
    repo: &Repo,
    newest_first: &[Record],
) -> Option<Config> {
    let file = repo.root().join(REPO_FILE);
    let newer =
        std::iter::once(clock::now()).chain(newest_first.iter().map(|record| record.created_at));
    let mut recent = newest_first
        .iter()
        .zip(newer)
        .take_while(|(_, until)| !file.exists() && clock::now() - *until < TimeDelta::weeks(1));
    let entry = recent.find_map(|(record, _)| {
        guard.entry_at(record.snapshot.tree, &RelPath::new(REPO_FILE)).ok()?
    })?;
    Some(
        config::parse(&daemon.settings().config, &guard.bytes(entry.id).ok()?, &file, Source::Repo)
            .ok()?
            .config,
    )
}

fn verdicts(plan: RepoPlan) -> impl Iterator<Item = Verdict> {
    let repo = plan.repo.to_wire();
    plan.checkpoints.into_iter().map(move |Judged { record, fate, .. }| Verdict {
        id: record.id.0,
        name: record.name,
        kind: record.kind,
        created_at: record.created_at,
        repo: repo.clone(),
        keep: fate.keeps(),
        reason: fate,
    })
}
