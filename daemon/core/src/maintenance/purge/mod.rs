//! Erases a path from every checkpoint of a repo.

mod commits;
pub(super) mod erase;

use std::collections::{BTreeSet, HashMap, HashSet};

use ckpt_api::Reason;
pub use commits::{CommitPurge, PurgedCommit};
use erase::Eraser;

use super::delete::step_between;
use super::file_walker::FileWalker;
use crate::error::Result;
use crate::model::{
    ChangeSummary, CheckpointId, Entry, GitState, ObjectId, Record, RelPath, RepoId,
    RestoreJournal, Snapshot,
};
use crate::store::{Batch, HistoryLock, Object, Rewrite, RewrittenCheckpoint, Role};

const MAX_COPIES_LISTED: usize = 100;
/// A save waits for one such transaction at most.
const CHECKPOINTS_PER_WRITE: usize = 500;

/// A repo's history as it would be without some paths.
pub struct Purge<'a> {
    batch: &'a Batch<'a>,
    history: &'a HistoryLock<'a>,
    paths: &'a [RelPath],
    eraser: Eraser<'a>,
    walker: FileWalker<'a>,
    /// The new tree of every checkpoint that has been planned, whether it changes or not.
    trees: HashMap<CheckpointId, ObjectId>,
    /// The checkpoints that have been planned and not yet stored, newest first.
    unstored: Vec<RewrittenCheckpoint>,
    /// The new git state for each old one.
    git_states: HashMap<ObjectId, ObjectId>,
    /// What each checkpoint that changes had at the paths. It is empty if they were only staged.
    erased_entries: HashMap<CheckpointId, Vec<(RelPath, Entry)>>,
    erased_files: HashSet<Object>,
}

/// A file that keeps some of the purged bytes in the store.
#[non_exhaustive]
pub struct OtherCopy {
    pub repo: RepoId,
    /// The newest that has it.
    pub checkpoint: CheckpointId,
    pub path: RelPath,
}

impl<'a> Purge<'a> {
    /// `paths` must all be in one directory. For a dry run, pass a batch that only hashes.
    pub fn plan(
        batch: &'a Batch<'a>,
        history: &'a HistoryLock<'a>,
        paths: &'a [RelPath],
    ) -> Result<Self> {
        let mut purge = Self {
            batch,
            history,
            paths,
            eraser: Eraser::new(batch, paths),
            walker: FileWalker::new(&batch.guard, &[]),
            trees: HashMap::new(),
            unstored: Vec::new(),
            git_states: HashMap::new(),
            erased_entries: HashMap::new(),
            erased_files: HashSet::new(),
        };
        purge.add_checkpoints(batch.store.all_checkpoints(history.repo())?)?;
        Ok(purge)
    }

    fn add_checkpoints(&mut self, records: Vec<Record>) -> Result<()> {
        for mut record in records {
            let old_tree = record.snapshot.tree;
            self.rewrite_checkpoint(&mut record).map_err(|error| {
                error.context(format_args!("nothing was purged: checkpoint {:.8}", record.id))
            })?;
            self.trees.insert(record.id.clone(), record.snapshot.tree);
            self.unstored.push(RewrittenCheckpoint { old_tree, record });
        }
        Ok(())
    }

    /// How many checkpoints hold one of the paths.
    pub fn checkpoint_count(&self) -> usize {
        self.erased_entries.len()
    }

    /// The different contents that would be erased.
    pub fn contents(&self) -> BTreeSet<ObjectId> {
        self.erased_files.iter().map(|file| file.id).collect()
    }

    /// The other paths, in any repo, that have one of the contents or a chunk of one.
    pub fn other_copies(&self) -> Result<Vec<OtherCopy>> {
        let guard = &self.batch.guard;
        let mut erased = HashSet::new();
        for file in &self.erased_files {
            erased.extend(guard.pieces(*file)?);
        }
        erased.remove(&ObjectId::of(b""));

        let mut copies = Vec::new();
        for repo in guard.repos()? {
            let excluded = if repo.id == *self.history.repo() { self.paths } else { &[] };
            let mut walker = FileWalker::new(guard, excluded);
            let mut listed = HashSet::new();
            for record in guard.outlines(&repo.id)?.iter() {
                let mut visit = |path: &RelPath, file| {
                    if copies.len() < MAX_COPIES_LISTED
                        && guard.pieces(file)?.iter().any(|piece| erased.contains(piece))
                        && listed.insert(path.clone())
                    {
                        let checkpoint = record.id.clone();
                        let repo = repo.id.clone();
                        copies.push(OtherCopy { repo, checkpoint, path: path.clone() });
                    }
                    Ok(())
                };
                for root in record.snapshot.roots_of_files() {
                    walker.walk(&RelPath::root(), root, &mut visit)?;
                }
            }
        }
        Ok(copies)
    }

    /// Stores the new history, apart from its newest part. Checkpoints may be added meanwhile.
    pub fn apply_to_older(&mut self) -> Result<()> {
        let older = self.unstored.split_off(self.unstored.len().min(CHECKPOINTS_PER_WRITE));
        // The new steps are worked out from the new trees, which must be stored for that.
        self.batch.flush()?;
        for some in older.rchunks(CHECKPOINTS_PER_WRITE) {
            let checkpoints = self.changed_among(some);
            if !checkpoints.is_empty() {
                self.batch.rewrite(
                    self.history,
                    &Rewrite { checkpoints, needs_vacuum: true, ..Rewrite::default() },
                )?;
            }
        }
        Ok(())
    }

    /// Stores the rest, with the checkpoints that are newer than the plan. None may be added
    /// meanwhile. The bytes leave the store with the next sweep and vacuum.
    pub fn apply(mut self) -> Result<()> {
        let store = self.batch.store;
        let repo = self.history.repo();
        let mut newer = Vec::new();
        for outline in store.outlines(repo)?.iter().filter(|it| !self.trees.contains_key(&it.id)) {
            newer.extend(store.checkpoint(&outline.id)?);
        }
        self.add_checkpoints(newer)?;
        let unfinished_restore = self.rewrite_journal(store.unfinished_restore(repo)?)?;
        let last_restore = self.rewrite_journal(store.last_restore(repo)?)?;
        self.batch.flush()?;
        let checkpoints = self.changed_among(&self.unstored);
        let rewrite = Rewrite { checkpoints, unfinished_restore, last_restore, needs_vacuum: true };
        self.batch.rewrite(self.history, &rewrite)?;
        store.release_retained(repo);
        Ok(())
    }

    fn rewrite_checkpoint(&mut self, record: &mut Record) -> Result<()> {
        let Snapshot { mut tree, mut context, git, refs } = record.snapshot;
        let mut entries = Vec::new();
        if let Some(erased) = self.eraser.erase(tree)? {
            tree = erased.tree;
            context = erased.omit_in(self.batch, context, Reason::Purged)?;
            record.details.files = erased.files;
            entries = erased.entries;
        }
        for (path, entry) in &entries {
            self.walker.walk(path, Object::of_entry(entry), &mut |_, file| {
                self.erased_files.insert(file);
                Ok(())
            })?;
        }
        let git = git.map(|git| self.rewrite_git_state(git)).transpose()?;
        let snapshot = Snapshot { tree, context, git, refs };
        if snapshot != record.snapshot {
            record.snapshot = snapshot;
            self.erased_entries.insert(record.id.clone(), entries);
        }
        Ok(())
    }

    fn rewrite_git_state(&mut self, id: ObjectId) -> Result<ObjectId> {
        if let Some(known) = self.git_states.get(&id) {
            return Ok(*known);
        }
        let old: GitState = self.batch.guard.json(id)?;
        let mut state = old.clone();
        for content in self.paths.iter().flat_map(|path| state.purge(path)) {
            self.erased_files.insert(Object::new(content, Role::Staged));
        }
        let new = if state == old { id } else { self.batch.put_json(&state)? };
        self.git_states.insert(id, new);
        Ok(new)
    }

    fn rewrite_journal(
        &mut self,
        journal: Option<RestoreJournal>,
    ) -> Result<Option<RestoreJournal>> {
        let Some(mut journal) = journal else { return Ok(None) };
        let paths = self.paths;
        let stays = |path: &RelPath| paths.iter().all(|purged| !path.is_within(purged));
        journal.changes.retain(|change| stays(&change.path));
        if let Some(git) = &mut journal.git {
            git.index.retain(stays);
            git.git_files.retain(|file| stays(&file.dir));
            for state in [&mut git.before, &mut git.after] {
                match self.rewrite_git_state(*state) {
                    // A journal is not a root, so its git states are swept once no checkpoint has
                    // them. Then there is nothing left to erase.
                    Err(error) if error.is_missing() => {}
                    rewritten => *state = rewritten?,
                }
            }
        }
        Ok(Some(journal))
    }

    /// The checkpoints that held one of the paths, or whose step mentions one.
    fn changed_among(&self, planned: &[RewrittenCheckpoint]) -> Vec<RewrittenCheckpoint> {
        let entries_of = |id| self.erased_entries.get(id).filter(|entries| !entries.is_empty());
        let mut changed = Vec::new();
        for RewrittenCheckpoint { old_tree, record } in planned {
            let mut step = record.details.step.clone();
            if entries_of(&record.id) != record.parent.as_ref().and_then(entries_of) {
                let parent =
                    record.parent.as_ref().and_then(|parent| self.trees.get(parent).copied());
                let new_step =
                    step_between(&self.batch.guard, parent, record.snapshot, record.details.files);
                step = ChangeSummary { merged: step.merged, ..new_step };
            } else if !self.erased_entries.contains_key(&record.id) {
                continue;
            }
            let mut record = record.clone();
            record.details.step = step;
            changed.push(RewrittenCheckpoint { old_tree: *old_tree, record });
        }
        changed
    }
}
