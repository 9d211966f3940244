//! Carries out what the retention planner decides.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chrono::TimeDelta;
use ckpt_api::config::{self, Config, REPO_FILE, Source};
use ckpt_api::{Consent, Fate, PruneReply, Result, StreamEvent, Verdict, text};

use crate::clock;
use crate::daemon::Daemon;
use crate::model::diff::diff;
use crate::model::{CheckpointId, ObjectId, Record, RelPath, Scope, Snapshot, Step, Trees};
use crate::repo::Repo;
use crate::retention::{self, Circumstances};
use crate::store::Filter;

struct Judged {
    repo: Arc<Repo>,
    record: Record,
    fate: Fate,
}

/// Prunes one repo, or all. The size cap is weighed over all of them either way.
pub fn prune(
    daemon: &Arc<Daemon>,
    only: Option<&Arc<Repo>>,
    consent: &Consent,
) -> Result<PruneReply> {
    let settings = daemon.settings();
    if let Some(error) = settings.broken.clone().or_else(|| only?.settings(daemon).broken.clone()) {
        return Err(error.within("nothing is pruned while the configuration is broken"));
    }
    let cap = settings.config.retention.max_store_size;
    // Under the cap, the other repos have no bearing on this one.
    let alone = only.filter(|_| daemon.store.used_bytes().is_ok_and(|used| used <= cap));
    let weighed = || alone.map_or_else(|| daemon.registry.all(), |repo| vec![repo.clone()]);
    let mut warnings = Vec::new();
    for repo in weighed() {
        // A stat cache holds on to its tree, so an old one would keep space from being freed.
        // On a full disk this fails, and then pruning matters most.
        let _ = daemon.reconcile(&repo).and_then(|_| repo.save_stat_cache(daemon));
    }

    let history = daemon.janitor.history.lock();
    let mut judged = Vec::new();
    for repo in weighed() {
        match judge(daemon, &repo) {
            Ok(own) => judged.extend(own),
            Err(error) => warnings
                .push(error.within(format_args!("{} is not pruned", repo.to_wire().root)).message),
        }
    }
    let must_keep = if alone.is_some() { Ok(0) } else { apply_cap(daemon, &mut judged, cap) };
    match must_keep {
        Ok(kept) if kept > cap => {
            warnings.push(format!(
                "what must be kept takes {}, which is over max_store_size",
                text::size(kept)
            ));
        }
        Ok(_) => {}
        Err(error) => warnings.push(error.within("cannot apply max_store_size").message),
    }
    judged.retain(|judged| only.is_none_or(|only| only.id == judged.repo.id));
    let doomed: Vec<CheckpointId> =
        judged.iter().filter(|j| !j.fate.keeps()).map(|j| j.record.id.clone()).collect();
    let id = format!(
        "{:.16}",
        ObjectId::of(doomed.iter().map(|id| id.0.as_str()).collect::<String>().as_bytes())
    );

    // An editor empties a file before it writes it, and for that moment the defaults apply.
    let applied = consent.allows(&id)? && daemon.settings().config == settings.config;
    let mut freed_bytes = 0;
    if applied {
        let before = daemon.store.used_bytes()?;
        delete(daemon, judged.iter().map(|judged| &judged.record), &doomed)?;
        drop(history);
        for repo in
            daemon.registry.all().iter().filter(|repo| only.is_none_or(|only| only.id == repo.id))
        {
            let max_age = repo.settings(daemon).config.retention.max_age;
            daemon.store.prune_journal(&repo.id, clock::now() - max_age)?;
        }
        daemon.janitor.sweep(daemon)?;
        freed_bytes = before.saturating_sub(daemon.store.used_bytes()?);
        if !doomed.is_empty() {
            tracing::info!(
                "pruned {} and freed {}",
                text::count(doomed.len(), "checkpoint"),
                text::size(freed_bytes)
            );
        }
    }
    Ok(PruneReply {
        applied,
        id,
        checkpoints: judged.into_iter().map(verdict).collect(),
        freed_bytes,
        warnings,
    })
}

fn judge(daemon: &Daemon, repo: &Arc<Repo>) -> Result<Vec<Judged>> {
    let settings = repo.settings(daemon);
    let records = daemon.store.checkpoints(Filter::repo(&repo.id), u32::MAX)?;
    let lost = lost_config(daemon, repo, &records);
    let circumstances = Circumstances {
        now: clock::now(),
        policy: &lost.as_ref().unwrap_or(&settings.config).retention,
        needed_by_undo: &daemon.store.needed_by_undo(&repo.id)?,
        bisecting_from: repo.bisecting_from(),
        missing_since: repo.row().missing_since,
        config_is_broken: settings.broken.is_some(),
    };
    let fates = retention::plan(&records, &circumstances);
    Ok(records
        .into_iter()
        .zip(fates)
        .map(|(record, fate)| Judged { repo: repo.clone(), record, fate })
        .collect())
}

/// The repo's own settings, if its file went in the last week. A `git clean` that takes
/// the file must not also cut short the history that could bring it back.
fn lost_config(daemon: &Daemon, repo: &Repo, newest_first: &[Record]) -> Option<Config> {
    let (file, store) = (repo.root().join(REPO_FILE), &daemon.store);
    let newer =
        std::iter::once(clock::now()).chain(newest_first.iter().map(|record| record.created_at));
    let mut recent = newest_first
        .iter()
        .zip(newer)
        .take_while(|(_, until)| !file.exists() && clock::now() - *until < TimeDelta::weeks(1));
    let entry = recent.find_map(|(record, _)| {
        store.entry_at(record.snapshot.tree, &RelPath::new(REPO_FILE)).ok()?
    })?;
    Some(
        config::parse(&daemon.settings().config, &store.bytes(entry.id).ok()?, &file, Source::Repo)
            .ok()?
            .config,
    )
}

/// Drops more until the rest fits. Returns the size of what cannot be dropped, if it had to look.
fn apply_cap(daemon: &Daemon, judged: &mut [Judged], cap: u64) -> Result<u64> {
    if daemon.store.used_bytes()? <= cap {
        return Ok(0);
    }
    let _hold = daemon.store.hold();
    let (mut optional, kept): (Vec<_>, Vec<_>) = judged
        .iter_mut()
        .filter(|judged| judged.fate.keeps())
        .partition(|judged| judged.fate == Fate::WithinLimits);
    optional.sort_by_key(|judged| retention::worth(&judged.record));
    let snapshots = |all: &[&mut Judged]| {
        all.iter().map(|judged| judged.record.snapshot).collect::<Vec<Snapshot>>()
    };
    let weights = daemon.store.weigh(&snapshots(&kept), &snapshots(&optional))?;
    for judged in
        optional.into_iter().skip(retention::how_many_fit(weights.base, &weights.each, cap))
    {
        judged.fate = Fate::OverSizeCap;
    }
    Ok(weights.base)
}

/// Deletes checkpoints out of `history`, which must hold the whole of their repos'. Each child
/// takes the survivor before it for its parent. The caller holds the janitor's lock on history.
pub fn delete<'a>(
    daemon: &Daemon,
    history: impl Iterator<Item = &'a Record>,
    doomed: &[CheckpointId],
) -> Result<()> {
    if doomed.is_empty() {
        return Ok(());
    }
    let is_doomed: HashSet<_> = doomed.iter().collect();
    let mut history: Vec<&Record> = history.collect();
    history.sort_by_key(|record| (&record.repo, record.order));
    let mut adopted = Vec::new();
    for of_one_repo in history.chunk_by(|a, b| a.repo == b.repo) {
        // The last survivor, and how many steps have been lost since.
        let (mut parent, mut steps, mut last_tree): (Option<&Record>, u64, _) = (None, 0, None);
        for &record in of_one_repo {
            if !record.is_detour()
                && last_tree.replace(record.snapshot.tree) != Some(record.snapshot.tree)
            {
                steps += 1 + record.details.step.merged;
            }
            if is_doomed.contains(&record.id) {
                continue;
            }
            if record.parent.as_ref().is_some_and(|parent| is_doomed.contains(parent)) {
                let step = Step {
                    merged: steps.saturating_sub(1),
                    ..step_between(daemon, parent, record)
                };
                adopted.push((record.id.clone(), parent.map(|parent| parent.id.clone()), step));
            }
            (parent, steps) = (Some(record), 0);
        }
    }
    daemon.store.delete_checkpoints(doomed, &adopted)?;
    daemon.janitor.has_garbage.store(true, Relaxed);
    daemon.publish(|| StreamEvent::Deleted {
        checkpoints: doomed.iter().map(|id| id.0.clone()).collect(),
    });
    Ok(())
}

/// A tree that is damaged must not keep history from being deleted.
pub fn step_between(daemon: &Daemon, parent: Option<&Record>, child: &Record) -> Step {
    let changes = parent.map(|parent| {
        diff(
            &daemon.store,
            Some(parent.snapshot.tree),
            Some(child.snapshot.tree),
            &Scope::default(),
        )
    });
    changes.and_then(Result::ok).map_or_else(
        || Step::first(child.details.files),
        |changes| {
            Step::of(&changes, &daemon.store.json(child.snapshot.context).unwrap_or_default())
        },
    )
}

fn verdict(Judged { repo, record, fate }: Judged) -> Verdict {
    let Record { id, name, kind, created_at, .. } = record;
    Verdict {
        id: id.0,
        name,
        kind,
        created_at,
        repo: repo.to_wire(),
        keep: fate.keeps(),
        reason: fate,
    }
}
