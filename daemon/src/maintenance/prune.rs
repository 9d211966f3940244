//! Deletes the checkpoints that the retention settings do not keep.

use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use ckpt_api::config::{self, Config, REPO_FILE, Source};
use ckpt_api::{Code, Consent, PruneReply, Verdict, text};
use ckpt_core::clock;
use ckpt_core::history::log::last_saved;
use ckpt_core::maintenance::prune::{Decision, PrunePlan, apply_size_cap};
use ckpt_core::maintenance::retention::RetentionInput;
use ckpt_core::model::{ObjectId, RelPath};
use ckpt_core::store::GcGuard;

use super::delete::delete_checkpoints;
use super::state::Maintenance;
use super::sweep::{self, sweep};
use crate::error::{Error, Result};
use crate::repos::reservations::reserved_from;
use crate::repos::{Daemon, Repo};

/// How long a prune waits for older work before it leaves the sweep to the maintenance thread.
const SWEEP_WAIT: Duration = Duration::from_secs(2);

/// What a prune has done, or would do.
pub struct Pruned {
    applied: bool,
    id: String,
    plans: Vec<(Arc<Repo>, PrunePlan)>,
    freed_bytes: u64,
    warnings: Vec<String>,
}

impl From<Pruned> for PruneReply {
    fn from(Pruned { applied, id, plans, freed_bytes, warnings }: Pruned) -> Self {
        let verdicts =
            plans.iter().flat_map(|(repo, plan)| plan.decisions.iter().map(|it| verdict(repo, it)));
        Self { applied, id, checkpoints: verdicts.collect(), freed_bytes, warnings }
    }
}

/// Prunes one repo, or all. The size cap is shared out among all of them either way.
pub fn prune(daemon: &Arc<Daemon>, only: Option<&Arc<Repo>>, consent: &Consent) -> Result<Pruned> {
    let settings = daemon.settings();
    let repo_is_broken = || daemon.repo_settings(only?).broken.clone();
    if let Some(error) = settings.broken.clone().or_else(repo_is_broken) {
        return Err(error.context("nothing is pruned while the configuration is broken"));
    }
    let mut warnings = Vec::new();
    let plans = plan(daemon, only, settings.config.retention.max_store_size, &mut warnings);
    let ids: String = plans.iter().flat_map(PrunePlan::to_drop).map(|id| id.0).collect();
    let id = format!("{:.16}", ObjectId::of(ids.as_bytes()));
    // An editor empties a file before it writes it, and for that moment the defaults apply. So the
    // settings are read again, and nothing is deleted if they have changed.
    let applied = consent.allows(&id)? && daemon.settings().config == settings.config;

    let used_before = daemon.store.used_bytes()?;
    let mut done = Vec::new();
    for mut plan in plans {
        let repo = daemon.registry.by_id(&plan.repo.0)?;
        if applied && let Err(error) = apply(daemon, &repo, &mut plan) {
            if error.code != Code::Busy || only.is_some() {
                return Err(error);
            }
            warnings.push(not_pruned(&repo, error));
            continue;
        }
        done.push((repo, plan));
    }
    let mut freed_bytes = 0;
    if applied {
        if !sweep(daemon, SWEEP_WAIT)? {
            warnings.push(sweep::postponed().message);
        }
        freed_bytes = used_before.saturating_sub(daemon.store.used_bytes()?);
        let dropped: usize = done.iter().map(|(_, plan)| plan.to_drop().len()).sum();
        if dropped > 0 {
            let dropped = text::count(dropped, "checkpoint");
            tracing::info!("pruned {dropped} and freed {}", text::size(freed_bytes));
        }
    }
    Ok(Pruned { applied, id, plans: done, freed_bytes, warnings })
}

/// A repo that cannot be planned gets a warning instead.
fn plan(
    daemon: &Arc<Daemon>,
    only: Option<&Arc<Repo>>,
    cap: u64,
    warnings: &mut Vec<String>,
) -> Vec<PrunePlan> {
    // Under the cap, the other repos have no bearing on this one.
    let alone = only.filter(|_| daemon.store.used_bytes().is_ok_and(|used| used <= cap));
    if alone.is_none() {
        daemon.reconcile_all();
    }
    let repos = alone.map_or_else(|| daemon.registry.all(), |repo| vec![repo.clone()]);
    for repo in &repos {
        // A stat cache keeps its tree in the store, so an old one would keep space from being
        // freed. On a full disk this fails, and then pruning matters most.
        let _ = repo.save_stat_cache(&daemon.store);
    }
    let guard = daemon.store.gc_guard();
    let mut plans = Vec::new();
    for repo in &repos {
        match plan_repo(daemon, &guard, repo) {
            Ok(plan) => plans.push(plan),
            Err(error) => warnings.push(not_pruned(repo, error)),
        }
    }
    if alone.is_none() {
        match fit_under_cap(daemon, &guard, &mut plans, cap) {
            Ok(over_cap) => {
                warnings.extend(over_cap.clone());
                *Maintenance::of(daemon).over_cap.lock() = over_cap;
            }
            Err(error) => warnings.push(error.context("cannot apply max_store_size").message),
        }
    }
    plans.retain(|plan| only.is_none_or(|only| only.id == plan.repo));
    plans
}

fn plan_repo(daemon: &Daemon, guard: &GcGuard<'_>, repo: &Repo) -> Result<PrunePlan> {
    let settings = daemon.repo_settings(repo);
    let deleted_config = recently_deleted_config(daemon, guard, repo);
    // In this order: a tool call marks its checkpoints as needed before it stops using them.
    let in_use = repo.checkpoints_in_use();
    let outlines = guard.outlines(&repo.id)?;
    let input = RetentionInput {
        now: clock::now(),
        policy: &deleted_config.as_ref().unwrap_or(&settings.config).retention,
        needed_by_undo: &guard.needed_by_undo(&repo.id)?,

        in_use: &in_use,
        bisecting_from: reserved_from(repo),
        missing_since: repo.row().missing_since,
        config_is_broken: settings.broken.is_some(),
    };
    Ok(PrunePlan::new(repo.id.clone(), &outlines, &input))
}

/// Returns a warning if the cap cannot be met.
fn fit_under_cap(
    daemon: &Daemon,
    guard: &GcGuard<'_>,
    plans: &mut [PrunePlan],
    cap: u64,
) -> Result<Option<String>> {
    let Some(over) = apply_size_cap(guard, plans, cap)? else { return Ok(None) };
    let mut message = format!(
        "what must be kept takes {}, which is over max_store_size; {} of it is the history of {}",
        text::size(over.total_bytes),
        text::size(over.largest_repo_bytes),
        daemon.registry.by_id(&over.largest_repo.0)?.to_wire().root
    );
    if let Some(path) = over.largest_file {
        message += &format!(", where {path} is the largest file");
    }
    Ok(Some(message))
}

/// Deletes what the plan drops. The plan was made without the history lock, so it is made again
/// under that lock, and a checkpoint that was pinned or came into use meanwhile stays.
fn apply(daemon: &Daemon, repo: &Repo, plan: &mut PrunePlan) -> Result<()> {
    if !plan.to_drop().is_empty() {
        let history = repo.lock_history_soon(daemon)?;
        plan.keep_what_is_kept_by(&plan_repo(daemon, &daemon.store.gc_guard(), repo)?);
        delete_checkpoints(daemon, &history, &plan.to_drop())?;
    }
    let max_age = daemon.repo_settings(repo).config.retention.max_age;
    Ok(daemon.store.prune_sessions_and_test_runs(&repo.id, clock::now() - max_age)?)
}

/// The repo's own settings, if their file was deleted in the last week. A `git clean` that takes
/// the file must not also shorten the history that could bring it back.
fn recently_deleted_config(daemon: &Daemon, guard: &GcGuard<'_>, repo: &Repo) -> Option<Config> {
    let file = repo.root().join(REPO_FILE);
    if file.exists() {
        return None;
    }
    let week_ago = clock::now() - TimeDelta::weeks(1);
    let bytes = guard
        .bytes(last_saved(guard, &repo.id, &RelPath::new(REPO_FILE), week_ago).ok()??.id)
        .ok()?;
    Some(config::parse(&daemon.settings().config, &bytes, &file, Source::Repo).ok()?.config)
}

fn not_pruned(repo: &Repo, error: Error) -> String {
    error.context(format!("{} is not pruned", repo.to_wire().root)).message
}

fn verdict(repo: &Repo, Decision { record, fate, .. }: &Decision) -> Verdict {
    Verdict {
        id: record.id.0.clone(),
        name: record.name.to_string(),
        kind: record.kind,
        created_at: record.created_at,
        repo: repo.to_wire(),
        keep: fate.keeps(),
        reason: *fate,
    }
}
