//! The files as they are now, to compare with checkpoints once the repo is free again.

use std::path::PathBuf;
use std::sync::Arc;

use ckpt_api::{Kind, Result, TestRun};
use ckpt_core::model::diff::{Change, diff};
use ckpt_core::model::{CheckpointId, ObjectId, Record, RelPath, RepoId, Scope};
use ckpt_core::store::{Filter, GcGuard, Store};
use ckpt_core::working_copy::capture::{Capture, LiveTrees};
use ckpt_core::working_copy::{Depth, ObservedPaths};

use super::files::Places;
use crate::repos::LockedRepo;

const RUNS_CONSIDERED: u32 = 20;

pub struct CurrentTree<'a> {
    pub store: &'a Store,
    pub repo: RepoId,
    pub root: PathBuf,
    pub capture: Arc<Capture>,
    markers: Arc<ObservedPaths>,
    places: Places,
    _gc_guard: GcGuard,
}

impl<'a> LockedRepo<'a> {
    pub fn present(&mut self) -> Result<CurrentTree<'a>> {
        let store = &self.daemon.store;
        Ok(CurrentTree {
            _gc_guard: store.gc_guard(),
            capture: self.refresh(Depth::Changes)?,
            store,
            repo: self.repo.id.clone(),
            root: self.root.clone(),
            markers: self.observed_paths(),
            places: self.repo.note_places(self.daemon),
        })
    }
}

impl CurrentTree<'_> {
    pub fn tree(&self) -> ObjectId {
        self.capture.snapshot.tree
    }

    pub fn trees(&self) -> LiveTrees<'_> {
        LiveTrees::new(self.store, [&self.capture.root])
    }

    /// False for what a test run or a note leaves behind.
    pub fn is_work(&self, path: &RelPath) -> bool {
        !self.markers.is_byproduct(path) && !self.places.holds(&path.on_disk(&self.root))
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
    pub fn green(&self) -> Result<Vec<Record>> {
        let mut green = Vec::new();
        for kind in [Kind::TestsPassing, Kind::Verified] {
            let filter = Filter { kind: Some(kind), ..Filter::repo(&self.repo) };
            green.extend(self.store.checkpoints(filter, RUNS_CONSIDERED)?);
        }
        green.sort_by_key(|record| std::cmp::Reverse(record.order));
        Ok(green)
    }

    /// The test runs of these very files, newest first.
    pub fn runs(&self) -> Result<Vec<TestRun>> {
        // A label that was asserted has no run of its own.
        let labels = self.green()?.into_iter().filter_map(|record| {
            Some(TestRun {
                at: record.created_at,
                session: record.session,
                tree: Some(record.snapshot.tree.to_string()),
                checkpoint: Some(record.id.0),
                result: record.details.test?,
            })
        });
        let recorded = self.store.test_runs(&self.repo, RUNS_CONSIDERED)?;
        let mut runs = Vec::new();
        for run in recorded.into_iter().map(|(_, run)| run).chain(labels) {
            let Some(id) = run.checkpoint.clone() else { continue };
            if let Some(tested) = self.store.checkpoint(&CheckpointId(id))?
                && self.edits_since(&tested)?.is_empty()
            {
                runs.push(run);
            }
        }
        runs.sort_by_key(|run| std::cmp::Reverse(run.at));
        Ok(runs)
    }

    /// A checkpoint that vouches for these very files, and that no later run has contradicted.
    pub fn evidence(&self) -> Result<Option<Record>> {
        let runs = self.runs()?;
        let standing: Vec<_> = runs.iter().take_while(|run| run.result.passed).collect();
        let vouches = |record: &Record| {
            let is_full = record.details.test.as_ref().is_some_and(|test| !test.partial);
            (is_full || record.kind == Kind::Verified)
                && standing.iter().any(|run| run.checkpoint.as_ref() == Some(&record.id.0))
        };
        Ok(self.green()?.into_iter().find(vouches))
    }
}
