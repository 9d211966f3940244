//! Erases a path from every checkpoint of a repo.

use std::collections::HashMap;

use ckpt_api::{Code, Reason};
use ckpt_core::maintenance::purge::{Erased, Eraser, Walker};
use ckpt_core::model::{
    ChangeSummary, Context, Entry, GitState, ObjectId, Record, RelPath, RestoreJournal, Snapshot,
    Trees, skipped_to_wire,
};
use ckpt_core::store::{Batch, Filter, HistoryLock};
use ckpt_core::working_copy::capture::rules::IGNORE_FILE;

use crate::error::{Error, Result};
use crate::maintenance::janitor::step_between;
use crate::repos::LockedRepo;

/// A repo's history as it would be without a path.
pub struct Purge<'a> {
    batch: Batch<'a>,
    /// One path, or the files of one database.
    paths: &'a [RelPath],
    /// Every checkpoint, with the tree that it had.
    records: Vec<(ObjectId, Record)>,
    git_states: HashMap<ObjectId, ObjectId>,
    /// The checkpoints that hold the path, with what is there unless it is only staged.
    pub holding: HashMap<ckpt_core::model::CheckpointId, Vec<(RelPath, Entry)>>,
    /// Each content to erase, with its size where that is known.
    pub contents: HashMap<ObjectId, Option<u64>>,
}

impl<'a> Purge<'a> {
    fn git_state(&mut self, id: ObjectId) -> Result<ObjectId> {
        if let Some(known) = self.git_states.get(&id) {
            return Ok(*known);
        }
        let old: GitState = self.batch.guard.json(id)?;
        let mut state = old.clone();
        for content in self.paths.iter().flat_map(|path| state.purge(path)) {
            self.contents.entry(content).or_default();
        }
        let new = if state == old { id } else { self.batch.put_json(&state)? };
        self.git_states.insert(id, new);
        Ok(new)
    }

    /// A journal does not keep its git states in the store. They go with the checkpoints that have
    /// them, and then there is nothing left to erase.
    fn git_state_if_stored(&mut self, id: ObjectId) -> Result<ObjectId> {
        match self.git_state(id) {
            Err(error) if error.code == Code::Missing => Ok(id),
            rewritten => rewritten,
        }
    }

    fn journal(&mut self, mut journal: RestoreJournal) -> Result<RestoreJournal> {
        let paths = self.paths;
        let stays = |path: &RelPath| paths.iter().all(|purged| !path.is_within(purged));
        journal.changes.retain(|step| stays(&step.path));
        if let Some(git) = &mut journal.git {
            git.index.retain(stays);
            git.git_files.retain(|file| stays(&file.dir));
            (git.before, git.after) =
                (self.git_state_if_stored(git.before)?, self.git_state_if_stored(git.after)?);
        }
        Ok(journal)
    }
}

/// A context that says that the path was there, or a restore would take its absence for a deletion.
fn omitting(batch: &Batch<'_>, id: ObjectId, erased: &Erased, reason: Reason) -> Result<ObjectId> {
    let mut context: Context = batch.guard.json(id)?;
    for (path, _) in &erased.entries {
        context.omitted.retain(|(omitted, _)| !omitted.is_within(path));
        context.omitted.push((path.clone(), reason));
        context.unsaved_ignores.retain(|(dir, _)| !dir.join(IGNORE_FILE).is_within(path));
    }
    Ok(batch.put_json(&context)?)
}

impl<'a> LockedRepo<'a> {
    pub fn plan_purge(&self, paths: &'a [RelPath], dry_run: bool) -> Result<Purge<'a>> {
        let store = &self.daemon.store;
        let batch = if dry_run { store.hashing_only() } else { store.batch() };
        let (records, git_states, holding, contents) = Default::default();
        let mut purge = Purge { batch, paths, records, git_states, holding, contents };
        // The batch has a guard too, but it moves into the result.
        let guard = store.gc_guard();
        let (mut eraser, mut walker) = (Eraser::new(&guard, paths), Walker::default());
        for mut record in store.checkpoints(Filter::repo(&self.repo.id), u32::MAX)? {
            let old = record.snapshot;
            let located = |error: Error| {
                error.within(format_args!("nothing was purged: checkpoint {:.8}", record.id))
            };
            let erased = eraser
                .without_it(old.tree, &mut |bytes| purge.batch.put(bytes))
                .map_err(|error| located(error.into()))?;
            let git = old.git.map(|git| purge.git_state(git)).transpose().map_err(located)?;
            record.snapshot.git = git;
            if let Some(erased) = &erased {
                let mut note = |_: &RelPath, entry: &Entry| {
                    purge.contents.insert(entry.id, Some(entry.size));
                    Ok(())
                };
                for (path, entry) in &erased.entries {
                    match entry.is_dir() {
                        true => walker.files(&guard, (path, entry.id), &[], &mut note)?,
                        false => note(path, entry)?,
                    }
                }
                record.snapshot = Snapshot {
                    tree: erased.tree,
                    context: omitting(&purge.batch, old.context, erased, Reason::Purged)?,
                    git,
                };
                record.details.files = erased.files;
            }
            if record.snapshot != old {
                purge.holding.insert(
                    record.id.clone(),
                    erased.map(|erased| erased.entries).unwrap_or_default(),
                );
            }
            purge.records.push((old.tree, record));
        }
        Ok(purge)
    }

    /// Takes a path out of the checkpoints in which it has this damaged content.
    pub fn drop_lost(
        &mut self,
        history_lock: &HistoryLock<'_>,
        path: &RelPath,
        lost: ObjectId,
    ) -> Result<()> {
        let batch = self.store.batch();
        let guard = &batch.guard;
        let (mut eraser, mut rewritten) =
            (Eraser::new(guard, std::slice::from_ref(path)), Vec::new());
        for mut record in guard.checkpoints(Filter::repo(&self.repo.id), u32::MAX)? {
            let old = record.snapshot;
            if guard
                .entry_at(old.tree, path)
                .is_ok_and(|entry| entry.is_some_and(|entry| entry.id == lost))
                && let Some(erased) = eraser.without_it(old.tree, &mut |bytes| batch.put(bytes))?
            {
                let context =
                    omitting(&batch, old.context, &erased, Reason::Damaged).unwrap_or(old.context);
                (record.snapshot, record.details.files) =
                    (Snapshot { tree: erased.tree, context, ..old }, erased.files);
                record.details.skipped.push(skipped_to_wire(&(path.clone(), Reason::Damaged)));
                rewritten.push((old.tree, record));
            }
        }
        Ok(batch.rewrite(history_lock, &rewritten, &[], false)?)
    }

    /// Afterwards nothing refers to the path's contents, and a sweep is owed.
    pub fn purge(&mut self, history_lock: &HistoryLock<'_>, mut purge: Purge<'_>) -> Result<()> {
        let (store, id) = (&self.daemon.store, &self.repo.id);
        let mut journals = Vec::new();
        for (finished, journal) in
            [(false, store.unfinished_restore(id)?), (true, store.last_restore(id)?)]
        {
            journals.extend(
                journal
                    .map(|journal| purge.journal(journal))
                    .transpose()?
                    .map(|journal| (finished, journal)),
            );
        }
        purge.batch.flush()?;
        let by_id: HashMap<_, _> =
            purge.records.iter().map(|(_, record)| (&record.id, record)).collect();
        let mut rewritten = Vec::new();
        for (tree, record) in &purge.records {
            let held = |id| purge.holding.get(id).filter(|entries| !entries.is_empty());
            let mut record_now = record.clone();
            let changed_it = held(&record.id) != record.parent.as_ref().and_then(held);
            if changed_it {
                let parent = record.parent.as_ref().and_then(|parent| by_id.get(parent).copied());
                record_now.details.step = ChangeSummary {
                    merged: record.details.step.merged,
                    ..step_between(&purge.batch.guard, parent, record)
                };
            }
            if changed_it || purge.holding.contains_key(&record.id) {
                rewritten.push((*tree, record_now));
            }
        }
        // A stat cache that is being stored would bring the path back after the rewrite drops it.
        drop(self.repo.saving_stat_cache.lock());
        purge.batch.rewrite(history_lock, &rewritten, &journals, true)?;
        store.release_retained(id);
        crate::test_runs::forget_captured_states(self);
        crate::sessions::forget_captured_states(self);
        self.forget_paths(purge.paths)
    }
}
