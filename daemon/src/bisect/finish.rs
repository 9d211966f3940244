//! Ends a bisect: puts the work tree back, and reports what was written there meanwhile.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;

use ckpt_api::{BisectEnd, BisectEnded, Holder, Skipped, text};
use ckpt_core::model::{Change, Record, RelPath};
use ckpt_core::store::{Filter, HistoryLock};

use super::checkout::{check_out, files_in_use, reset};
use super::state::{self, Location, bisects, is_step_kind};
use super::written::{Written, written_since};
use crate::error::{Error, Result};
use crate::maintenance::delete::delete_checkpoints;
use crate::repos::reservations::work_tree_holder;
use crate::repos::{Daemon, LockedRepo, Repo};

pub fn end(daemon: &Arc<Daemon>, request: BisectEnd) -> Result<BisectEnded> {
    finish(daemon, &daemon.repo(&request.place)?, request.pid)
}

/// Releases the reservation of that process's bisect, and puts the work tree back if it used it.
pub fn finish(daemon: &Arc<Daemon>, repo: &Arc<Repo>, pid: u32) -> Result<BisectEnded> {
    let history_lock = repo.lock_history(daemon)?;
    let mut locked = repo.lock(daemon)?;
    let was_under_way = state::find(repo, pid).is_some();
    let ended = leave_work_tree(&mut locked, &history_lock, pid);
    bisects(repo).lock().remove(&pid);
    repo.health.lock().restore_interrupted = daemon.store.unfinished_restore(&repo.id)?.is_some();
    let ended = ended.map_err(|error| {
        let undo = "Nothing is lost: `ckptctl undo` returns to the state before the bisect.";
        let hint = format!("{} {undo}", error.hint);
        Error { hint, ..error.context("the work tree could not be put back") }
    })?;
    Ok(BisectEnded { was_under_way, ..ended })
}

fn leave_work_tree(
    repo: &mut LockedRepo<'_>,
    history_lock: &HistoryLock<'_>,
    pid: u32,
) -> Result<BisectEnded> {
    let guard = repo.store.gc_guard();
    let start = match work_tree_holder(repo.repo) {
        Some(_) => match state::find(repo.repo, pid).map(|bisect| bisect.location) {
            Some(Location::WorkTree { start }) => Some(*start),
            _ => None,
        },
        None => recover_after_crash(repo, pid)?,
    };
    let Some(start) = start else { return Ok(BisectEnded::default()) };
    let not_put_back = put_back(repo, &start)?;
    let bisect =
        state::find(repo.repo, pid).ok_or_else(|| Error::internal("the bisect is gone"))?;

    let mut written = written_since(&guard, &start, bisect.reservation.from)?;
    written.retain(|version| !repo.observed_paths().is_byproduct(&version.path));
    let mut newest_versions = written.clone();
    newest_versions.dedup_by(|older, newer| older.path == newer.path);
    let mut kept = Vec::new();
    if bisect.saw_tool_call {
        kept = bring_back_new_files(repo, &start, &newest_versions)?;
    }
    delete_step_checkpoints(repo, history_lock, &start, &written)?;
    let holder = |version: Written| Holder {
        repo: repo.repo.to_wire(),
        checkpoint: version.holder.0,
        path: version.path.to_wire(),
    };
    Ok(BisectEnded {
        written: newest_versions.into_iter().map(holder).collect(),
        kept: kept.iter().map(RelPath::to_wire).collect(),
        warnings: bisect.warnings.into_iter().chain(not_put_back).collect(),
        ..BisectEnded::default()
    })
}

/// If the daemon crashed while a bisect had the work tree, registers that bisect again from its
/// journal, and returns the checkpoint that it started from.
fn recover_after_crash(repo: &LockedRepo<'_>, pid: u32) -> Result<Option<Record>> {
    let store = repo.store;
    let journal = store.unfinished_restore(repo.id)?.filter(|journal| journal.is_bisect);
    let safety = journal.and_then(|journal| store.checkpoint(journal.safety.first()?).ok()?);
    let Some(safety) = safety else { return Ok(None) };
    // The bisect started from the checkpoint before the safety checkpoint, which has the same
    // files. If that has been pruned since the crash, the safety checkpoint stands in for it.
    let before = store.newest(Filter { before: Some(safety.order), ..Filter::own(repo.id) })?;
    let start =
        before.filter(|before| before.snapshot.tree == safety.snapshot.tree).unwrap_or(safety);
    // The journal does not say where the range began, so the whole history is reserved.
    let from = store.oldest(repo.id)?.map_or(start.order, |oldest| oldest.order);
    state::register(repo.repo, pid, from, Location::WorkTree { start: Box::new(start.clone()) });
    Ok(Some(start))
}

/// Returns a warning for each file that is not back as it was.
fn put_back(repo: &mut LockedRepo<'_>, start: &Record) -> Result<BTreeSet<String>> {
    let mut plans = Vec::new();
    // Only the journal knows of the ignored files that the checkouts replaced.
    if let Some(journal) = repo.store.unfinished_restore(repo.id)? {
        plans.push(reset(repo, start, &journal.changes)?);
    }
    // This removes what the tests wrote.
    plans.push(check_out(repo, start)?);
    repo.working_copy_mut().mark_observed_seen();
    repo.store.abandon_restore(repo.id)?;
    let mut warnings = BTreeSet::new();
    for plan in &plans {
        warnings.extend(plan.warnings.iter().cloned());
        for Skipped { path, reason } in files_in_use(plan) {
            let why = reason.describe();
            let command =
                format!("ckptctl restore {} -- {}", start.short_id(), text::shell_word(&path.path));
            warnings.insert(format!(
                "{path} is not put back, since it is {why}. `{command}` does it anyway"
            ));
        }
    }
    Ok(warnings)
}

/// Restores the files that were created during the bisect, where they replace nothing. An agent
/// that created one assumes that it is still there, and may never see the bisect's report.
fn bring_back_new_files(
    repo: &mut LockedRepo<'_>,
    start: &Record,
    written: &[Written],
) -> Result<Vec<RelPath>> {
    let is_free = |path: &RelPath| {
        let error = path.on_disk(&repo.root).symlink_metadata().err();
        error.is_some_and(|error| error.kind() == ErrorKind::NotFound)
            && path.ancestors().all(|dir| !dir.on_disk(&repo.root).is_symlink())
    };
    let mut deletions: Vec<Change> = Vec::new();
    for Written { path, entry, .. } in written {
        if is_free(path) && deletions.iter().all(|other| !path.is_within(&other.path)) {
            deletions.push(Change { path: path.clone(), before: Some(*entry), after: None });
        }
    }
    reset(repo, start, &deletions)?;
    repo.store.abandon_restore(repo.id)?;
    Ok(deletions.into_iter().map(|change| change.path).collect())
}

/// Deletes the checkpoints that the checkouts made, except those that hold something written.
fn delete_step_checkpoints(
    repo: &LockedRepo<'_>,
    history_lock: &HistoryLock<'_>,
    start: &Record,
    written: &[Written],
) -> Result<()> {
    let history = repo.store.checkpoints(Filter::own(repo.id), u32::MAX)?;
    let later = &history[..history.partition_point(|record| record.order > start.order)];
    let mut unneeded = Vec::new();
    for record in later {
        let is_step = record.is_bisect_checkout() && is_step_kind(record.kind);
        if is_step && !record.pinned && written.iter().all(|version| version.holder != record.id) {
            unneeded.push(record.id.clone());
        }
    }
    // The newest checkpoint has to be of the files as they are.
    if let Some(newest) = later.first()
        && (unneeded.len() < later.len() || newest.snapshot.tree != start.snapshot.tree)
    {
        unneeded.retain(|id| *id != newest.id);
    }
    delete_checkpoints(repo.services, history_lock, &unneeded)
}
