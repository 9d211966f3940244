//! Makes checkpoints.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use ckpt_api::{Kind, Result, StreamEvent, TestResult, text};

use super::{Depth, Work};
use crate::capture::{Capture, LiveTrees};
use crate::clock;
use crate::model::diff::{Change, diff};
use crate::model::{Details, Record, RelPath, Scope, Snapshot, Step};
use crate::store::{Batch, Filter, NewCheckpoint};
use crate::triggers::{self, BurstStart, Edits};

/// How many skipped or unstable paths a checkpoint's row lists.
const LISTED: usize = 100;

/// What to say of a new checkpoint.
#[derive(Clone)]
pub struct Label {
    pub kind: Kind,
    pub created_by: &'static str,
    pub name: Option<String>,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub session: Option<String>,
    pub test: Option<TestResult>,
    pub env: BTreeMap<String, String>,
}

pub struct Recorded {
    pub record: Record,
    /// An earlier checkpoint said the same, and this is it.
    pub duplicate: bool,
}

impl Label {
    pub fn new(kind: Kind, created_by: &'static str) -> Self {
        Self {
            kind,
            created_by,
            name: None,
            description: None,
            tags: Vec::new(),
            session: None,
            test: None,
            env: BTreeMap::new(),
        }
    }

    pub fn described(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }
}

impl Work<'_> {
    /// Captures the repo and commits a checkpoint of it.
    pub fn checkpoint(&mut self, label: Label, depth: Depth) -> Result<Recorded> {
        let root = self.require_root()?;
        let batch = self.daemon.store.batch();
        let scanned = self.scan(&batch, Some(&root), depth)?;
        let capture = scanned.capture.clone();
        let recorded = self.commit(&batch, &capture, capture.snapshot, capture.files, label)?;
        self.adopt(scanned);
        Ok(recorded)
    }

    /// Commits `snapshot`, which is the capture's own or, before a restore, a little more.
    pub(super) fn commit(
        &mut self,
        batch: &Batch<'_>,
        capture: &Arc<Capture>,
        snapshot: Snapshot,
        files: u64,
        label: Label,
    ) -> Result<Recorded> {
        let parent = self.daemon.store.newest(Filter::repo(&self.repo.id))?;
        if let Some(record) = self.earlier_twin(parent.as_ref(), &snapshot, &label)? {
            batch.flush()?;
            self.state
                .edits
                .take_if(|_| parent.is_some_and(|newest| newest.snapshot.tree == snapshot.tree));
            return Ok(Recorded { record, duplicate: true });
        }

        let edits = self.state.edits.unwrap_or_else(|| Edits::at(Instant::now()));
        let trees = LiveTrees::new(
            &self.daemon.store,
            self.state.sight.recorded.iter().chain([&capture.root]),
        );
        // A parent that is damaged must not keep today's files from being saved.
        let changes = parent.as_ref().and_then(|parent| {
            diff(&trees, Some(parent.snapshot.tree), Some(snapshot.tree), &Scope::default()).ok()
        });
        let files_before = parent.as_ref().map_or(0, |parent| parent.details.files);
        let mass_deletion = changes
            .as_ref()
            .is_some_and(|changes| triggers::is_mass_deletion(changes, files_before));
        let goes_on = self
            .state
            .last_mass_deletion
            .is_some_and(|earlier| triggers::continues(earlier, edits));
        let details = Details {
            head: capture.git_state().map(|git| git.head.clone()),
            files,
            step: changes.as_deref().map_or_else(|| Step::first(files), Step::of),
            unstable: capture.unstable.iter().take(LISTED).map(RelPath::to_wire).collect(),
            skipped: capture.context.skipped().take(LISTED).collect(),
            ..Details::default()
        };
        let new = self.draft(label, parent.as_ref(), snapshot, details);
        let record = batch
            .add_checkpoint(NewCheckpoint { mass_deletion: mass_deletion && !goes_on, ..new })?;
        self.announce(&record);

        self.state.edits = None;
        self.state.sight.recorded = Some(capture.root.clone());
        if mass_deletion {
            self.state.last_mass_deletion = Some(edits.last);
        }
        if let Some((parent, changes)) =
            parent.zip(changes).filter(|(_, changes)| !changes.is_empty())
        {
            self.state.active_until = Some(edits.last);
            self.follow_burst(capture, &parent, &record, edits, &changes);
        }
        self.state.active_until.take_if(|_| record.kind == Kind::SessionEnd);
        Ok(Recorded { record, duplicate: false })
    }

    fn draft<'a>(
        &'a self,
        label: Label,
        parent: Option<&'a Record>,
        snapshot: Snapshot,
        details: Details,
    ) -> NewCheckpoint<'a> {
        let Label { kind, created_by, name, description, tags, session, test, mut env } = label;
        env.retain(|name, _| self.settings.config.capture.env.contains(name));
        NewCheckpoint {
            repo: &self.repo.id,
            name,
            kind,
            created_at: clock::now(),
            session,
            parent,
            beside_parent: false,
            mass_deletion: false,
            snapshot,
            details: Details {
                description,
                tags,
                created_by: created_by.into(),
                test,
                env,
                ..details
            },
        }
    }

    fn earlier_twin(
        &self,
        newest: Option<&Record>,
        snapshot: &Snapshot,
        label: &Label,
    ) -> Result<Option<Record>> {
        Ok(match label.kind {
            Kind::Manual | Kind::PreRestoreSafety => None,
            Kind::Auto => newest.filter(|newest| newest.snapshot.tree == snapshot.tree).cloned(),
            kind => self
                .daemon
                .store
                .newest(Filter { kind: Some(kind), ..Filter::repo(&self.repo.id) })?
                .filter(|last| {
                    (last.snapshot.tree, last.snapshot.git) == (snapshot.tree, snapshot.git)
                        && (&last.session, &last.details.description)
                            == (&label.session, &label.description)
                }),
        })
    }

    fn follow_burst(
        &mut self,
        capture: &Capture,
        parent: &Record,
        record: &Record,
        edits: Edits,
        changes: &[Change],
    ) {
        let commit_of =
            |record: &Record| record.details.head.as_ref().map(|head| head.head.clone());
        let head_moved =
            commit_of(parent).zip(commit_of(record)).is_some_and(|(before, now)| before != now);
        let by_git = capture.git().is_some_and(|git| {
            let merge_began = parent.snapshot.git != record.snapshot.git
                && capture.git_state().is_some_and(|state| state.is_merging());
            merge_began
                || git.dirs.is_rebasing()
                || (head_moved && !git.dirs.last_move_was_a_commit())
        });
        if by_git || record.details.created_by == "restore" && record.kind == Kind::Auto {
            return self.state.burst.end();
        }
        let threshold = self.settings.config.triggers.refactor_files;
        if let Some(start) = self.state.burst.observe(&parent.id, edits, changes, threshold)
            && let Err(error) = self.name_start_of(&start, threshold)
        {
            tracing::warn!("cannot name the state before a burst: {error}");
        }
    }

    fn name_start_of(&self, burst: &BurstStart, threshold: u64) -> Result<()> {
        let Some(base) = self
            .daemon
            .store
            .checkpoint(&burst.base)?
            .filter(|base| base.kind != Kind::PreRefactor)
        else {
            return Ok(());
        };
        let description =
            format!("before a burst of edits to {} or more", text::count(threshold, "file"));
        self.relabel(
            &base,
            Label::new(Kind::PreRefactor, "burst").described(description),
            burst.first_edit,
        )
        .map(drop)
    }

    /// Names an earlier state: makes a checkpoint of `base`'s snapshot, straight after it
    /// in history and dated `at`, a moment at which the repo was in that state.
    pub(super) fn relabel(&self, base: &Record, label: Label, at: Instant) -> Result<Record> {
        let created_at = (clock::now() - at.elapsed()).max(base.created_at);
        let new = self.draft(
            label,
            Some(base),
            base.snapshot,
            Details { step: Step::default(), ..base.details.clone() },
        );
        let record = self.daemon.store.batch().add_checkpoint(NewCheckpoint {
            beside_parent: true,
            created_at,
            ..new
        })?;
        self.announce(&record);
        Ok(record)
    }

    fn announce(&self, record: &Record) {
        let (name, root) =
            (text::escape(&record.name), text::escape(self.root.as_os_str().as_encoded_bytes()));
        let changed = text::count(record.details.step.files_changed, "file");
        tracing::info!("checkpoint {} {name} in {root}: {changed} changed", record.short_id());
        self.daemon.publish(|| StreamEvent::Checkpoint {
            checkpoint: Box::new(record.to_wire(self.repo.to_wire())),
        });
        self.daemon.janitor.note_growth(&self.daemon.store);
    }
}
