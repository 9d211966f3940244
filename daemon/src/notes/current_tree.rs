//! A capture of the files as they are now. Comparing it with checkpoints needs no lock.

use std::path::PathBuf;
use std::sync::Arc;

use ckpt_api::{Evidence, Kind, TestResult, TestRun};
use ckpt_core::model::{Change, CheckpointId, ObjectId, Record, RelPath, RepoId, Scope};
use ckpt_core::store::{Filter, GcGuard};
use ckpt_core::tree::diff;
use ckpt_core::working_copy::capture::{Capture, LiveTrees};
use ckpt_core::working_copy::{Depth, ObservedPaths};

use super::files::NoteDirs;
use crate::error::Result;
use crate::repos::LockedRepo;

const MAX_RUNS: u32 = 20;

pub struct CurrentTree<'a> {
    pub guard: GcGuard<'a>,
    pub repo: RepoId,
    pub root: PathBuf,
    pub capture: Arc<Capture>,
    observed: Arc<ObservedPaths>,
    note_dirs: NoteDirs,
}

impl<'a> CurrentTree<'a> {
    pub fn capture(repo: &mut LockedRepo<'a>) -> Result<Self> {
        Ok(Self {
            guard: repo.store.gc_guard(),
            capture: repo.refresh(Depth::Changes)?,
            repo: repo.id.clone(),
            root: repo.root.clone(),
            observed: repo.observed_paths(),
            note_dirs: NoteDirs::of(repo.services, repo.repo),
        })
    }

    pub fn tree(&self) -> ObjectId {
        self.capture.snapshot.tree
    }

    pub fn trees(&self) -> LiveTrees<'_> {
        LiveTrees::new(&self.guard, [&self.capture.root])
    }

    /// False for note files, and for the files that a test run writes.
    fn is_work(&self, path: &RelPath) -> bool {
        !self.observed.is_byproduct(path) && !self.note_dirs.contains(&path.on_disk(&self.root))
    }

    pub fn edits_between(&self, from: ObjectId, to: ObjectId) -> Result<Vec<Change>> {
        let mut changes = diff(&self.trees(), Some(from), Some(to), &Scope::default())?;
        changes.retain(|change| change.touches_file() && self.is_work(&change.path));
        Ok(changes)
    }

    pub fn edits_since(&self, record: &Record) -> Result<Vec<Change>> {
        self.edits_between(record.snapshot.tree, self.tree())
    }

    /// The recent `tests-passing` and `verified` checkpoints, newest first.
    pub fn green_checkpoints(&self) -> Result<Vec<Record>> {
        let mut green = Vec::new();
        for kind in [Kind::TestsPassing, Kind::Verified] {
            let filter = Filter { kind: Some(kind), ..Filter::repo(&self.repo) };
            green.extend(self.guard.checkpoints(filter, MAX_RUNS)?);
        }
        green.sort_by_key(|record| std::cmp::Reverse(record.order));
        Ok(green)
    }

    /// The test runs of exactly these files, newest first.
    pub fn test_runs(&self) -> Result<Vec<TestRun>> {
        // A checkpoint that someone saved as green by hand has no recorded run.
        let asserted = self.green_checkpoints()?.into_iter().filter_map(|record| {
            Some(TestRun {
                at: record.created_at,
                session: record.session,
                tree: Some(record.snapshot.tree.to_string()),
                checkpoint: Some(record.id.0),
                result: record.details.test?,
            })
        });
        let recorded = self.guard.test_runs(&self.repo, MAX_RUNS)?;
        let mut runs = Vec::new();
        for run in recorded.into_iter().map(|(_, run)| run).chain(asserted) {
            let Some(id) = run.checkpoint.clone() else { continue };
            if let Some(tested) = self.guard.checkpoint(&CheckpointId(id))?
                && self.edits_since(&tested)?.is_empty()
            {
                runs.push(run);
            }
        }
        runs.sort_by_key(|run| std::cmp::Reverse(run.at));
        Ok(runs)
    }

    /// A green checkpoint of exactly these files, unless their tests have failed since.
    pub fn proof_of_passing(&self) -> Result<Option<Record>> {
        let runs = self.test_runs()?;
        let passing: Vec<_> = runs.iter().take_while(|run| run.result.passed).collect();
        let is_proof = |record: &Record| {
            // Anything can write a report, so one proves nothing by itself.
            let is_whole = |test: &TestResult| !test.partial && test.evidence != Evidence::Marker;
            let is_whole_suite = record.details.test.as_ref().is_some_and(is_whole);
            (is_whole_suite || record.kind == Kind::Verified)
                && passing.iter().any(|run| run.checkpoint.as_ref() == Some(&record.id.0))
        };
        Ok(self.green_checkpoints()?.into_iter().find(is_proof))
    }
}
