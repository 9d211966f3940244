//! The files as they are now, to compare with checkpoints once the repo is free again.

use std::path::PathBuf;
use std::sync::Arc;

use ckpt_api::{Kind, Result, TestRun};

use super::{Depth, Work};
use crate::capture::{Capture, LiveTrees};
use crate::model::diff::{Change, diff};
use crate::model::{CheckpointId, ObjectId, Record, RelPath, RepoId, Scope};
use crate::note_files::Places;
use crate::reports::{Markers, is_byproduct};
use crate::store::{Filter, Hold, Store};

const RUNS_CONSIDERED: u32 = 20;

pub struct Present<'a> {
    pub store: &'a Store,
    pub repo: RepoId,
    pub root: PathBuf,
    pub capture: Arc<Capture>,
    markers: Arc<Markers>,
    places: Places,
    _hold: Hold,
}

impl<'a> Work<'a> {
    pub fn present(&mut self) -> Result<Present<'a>> {
        let store = &self.daemon.store;
        Ok(Present {
            _hold: store.hold(),
            capture: self.refresh(Depth::Changes)?,
            store,
            repo: self.repo.id.clone(),
            root: self.root.clone(),
            markers: self.state.sight.policy.markers.clone(),
            places: self.repo.note_places(self.daemon),
        })
    }
}

impl Present<'_> {
    pub fn tree(&self) -> ObjectId {
        self.capture.snapshot.tree
    }

    pub fn trees(&self) -> LiveTrees<'_> {
        LiveTrees::new(self.store, [&self.capture.root])
    }

    /// False for what a test run or a note leaves behind.
    pub fn is_work(&self, path: &RelPath) -> bool {
        !is_byproduct(&self.markers, path) && !self.places.holds(&path.on_disk(&self.root))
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
