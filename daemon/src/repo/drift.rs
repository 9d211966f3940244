//! What has changed since a note.

use ckpt_api::{Drift, Kind, Result, ResumeReply, TestRun};

use super::{Depth, Work};
use crate::capture::{Capture, LiveTrees};
use crate::model::diff::{Change, Shown, diff, show};
use crate::model::{CheckpointId, NoteRow, Record, Scope};
use crate::note_files::Places;
use crate::notes::brief::brief;
use crate::notes::threads::{self, Threads};
use crate::reports::is_byproduct;
use crate::store::Filter;

const RUNS_CONSIDERED: u32 = 20;
const MAX_FILES: usize = 100;
const MAX_COMMITS: usize = 10;

impl Work<'_> {
    /// The note to go on from, which is `chosen` if given. None if the repo has no notes.
    pub fn resume(
        &mut self,
        chosen: Option<NoteRow>,
        session: Option<&str>,
        max_bytes: usize,
    ) -> Result<Option<ResumeReply>> {
        self.import_notes()?;
        let notes = self.daemon.store.notes(&self.repo.id, threads::CONSIDERED)?;
        let chosen =
            chosen.as_ref().map(|current| Threads { current, later: None, others: Vec::new() });
        let Some(Threads { current, later, others }) =
            chosen.or_else(|| threads::choose(&notes, session))
        else {
            return Ok(None);
        };
        let wire = |row: &NoteRow| row.to_wire(self.repo.to_wire());
        let (stored, later, others) =
            (wire(current), later.map(wire), others.into_iter().map(wire).collect());
        let mut reply = ResumeReply {
            stored,
            later,
            drift: self.drift(&current.record)?,
            others,
            text: String::new(),
        };
        reply.text = brief(&reply, max_bytes);
        Ok(Some(reply))
    }

    fn drift(&mut self, since: &Record) -> Result<Drift> {
        let now = self.refresh(Depth::Changes)?;
        let (store, _hold) = (&self.daemon.store, self.daemon.store.hold());
        let places = self.repo.note_places(self.daemon);
        let edits = show(&self.edits_since(since, &now, &places)?, &now.context);
        let newest =
            |kind| store.newest(Filter { kind: Some(kind), ..Filter::repo(&self.repo.id) });
        let last_green = newest(Kind::TestsPassing)?
            .into_iter()
            .chain(newest(Kind::Verified)?)
            .max_by_key(|record| record.order);
        let (head, then) = (
            now.git_state().map(|git| git.head.clone()),
            since.details.head.as_ref().and_then(|head| head.head.as_deref()),
        );
        let range = now
            .git()
            .zip(head.as_ref().and_then(|head| head.head.as_deref()))
            .filter(|_| since.details.head.is_some());
        Ok(Drift {
            commits: range
                .map(|(git, now)| {
                    git.dirs.read(|git| git.commits(then, now, MAX_COMMITS)).unwrap_or_default()
                })
                .unwrap_or_default(),
            git: head,
            files_changed: edits.len() as u64,
            files: edits.iter().take(MAX_FILES).map(Shown::to_wire).collect(),
            tests: self.last_run_of(&now, last_green.as_ref(), &places)?,
            last_green: last_green.map(|record| record.to_wire(self.repo.to_wire())),
        })
    }

    /// The changes to files, without what a test run or a note leaves behind.
    fn edits_since(&self, record: &Record, now: &Capture, places: &Places) -> Result<Vec<Change>> {
        let trees = LiveTrees::new(&self.daemon.store, [&now.root]);
        let mut changes =
            diff(&trees, Some(record.snapshot.tree), Some(now.snapshot.tree), &Scope::default())?;
        changes.retain(|change| {
            change.touches_file()
                && !is_byproduct(&self.state.sight.policy.markers, &change.path)
                && !places.holds(&change.path.on_disk(&self.root))
        });
        Ok(changes)
    }

    fn last_run_of(
        &self,
        now: &Capture,
        last_green: Option<&Record>,
        places: &Places,
    ) -> Result<Option<TestRun>> {
        // A label that was asserted has no run of its own.
        let asserted = last_green.and_then(|record| {
            let (tree, checkpoint) =
                (Some(record.snapshot.tree.to_string()), Some(record.id.0.clone()));
            Some(TestRun {
                at: record.created_at,
                session: record.session.clone(),
                tree,
                checkpoint,
                result: record.details.test.clone()?,
            })
        });
        let mut runs: Vec<TestRun> = self
            .daemon
            .store
            .test_runs(&self.repo.id, RUNS_CONSIDERED)?
            .into_iter()
            .map(|(_, run)| run)
            .chain(asserted)
            .collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.at));
        for run in runs {
            let tested = run
                .checkpoint
                .clone()
                .map(|id| self.daemon.store.checkpoint(&CheckpointId(id)))
                .transpose()?
                .flatten();
            if tested
                .map(|record| self.edits_since(&record, now, places))
                .transpose()?
                .is_some_and(|edits| edits.is_empty())
            {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }
}
