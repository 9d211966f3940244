//! Makes checkpoints.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use ckpt_api::{Kind, Result, StreamEvent, TestResult, WirePath, text};

use super::{Depth, Work};
use crate::capture::{Capture, LiveTrees};
use crate::clock;
use crate::model::diff::diff;
use crate::model::{BISECT, Details, Record, RelPath, Scope, Snapshot, Step};
use crate::store::{Batch, Filter, NewCheckpoint};
use crate::triggers::{self, Edits};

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
    pub prompt: Option<String>,
    pub command: Option<String>,
    /// When a hook stops waiting. A capture that ends later comes before nothing, and is an `auto`.
    pub deadline_ms: Option<i64>,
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
            prompt: None,
            command: None,
            deadline_ms: None,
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
    pub fn checkpoint(&mut self, mut label: Label, depth: Depth) -> Result<Recorded> {
        let root = self.require_root()?;
        let batch = self.daemon.store.batch();
        let scanned = self.scan(&batch, Some(&root), depth)?;
        let capture = scanned.capture.clone();
        if clock::is_past(label.deadline_ms) {
            self.repo.health.lock().missed_hooks += 1;
            label = Label::new(Kind::Auto, label.created_by);
        }
        // What changes during one session's tool call is that call's work, whoever saves it.
        let is_unclaimed =
            label.kind == Kind::Auto && label.session.is_none() && label.description.is_none();
        if let Some(author) = self.state.sessions.author().filter(|_| is_unclaimed) {
            label = Label { created_by: label.created_by, ..author.clone() };
        }
        let recorded = self.commit(&batch, &capture, capture.snapshot, capture.files, label)?;
        self.adopt(scanned);
        self.repo.is_behind.store(false, SeqCst);
        if matches!(recorded.record.kind, Kind::SessionEnd | Kind::PreCompact) {
            self.derive_note(&recorded.record)?;
        }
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
        let is_detour = self.repo.is_bisecting_in_place()
            && matches!(label.kind, Kind::Auto | Kind::PreRestoreSafety);
        if is_detour && self.state.sessions.0.values().any(|open| !open.calls.is_empty()) {
            self.repo.note_tool_call_during_bisect();
        }
        let label =
            if is_detour { Label { created_by: BISECT, session: None, ..label } } else { label };
        let parent = self.daemon.store.next_parent(&self.repo.id)?;
        if !parent.as_ref().is_some_and(|parent| has_settled_since(parent, capture))
            && let Some(record) = self.earlier_twin(parent.as_ref(), &snapshot, &label)?
        {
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
            .is_some_and(|changes| !is_detour && triggers::is_mass_deletion(changes, files_before));
        let goes_on = self
            .state
            .last_mass_deletion
            .is_some_and(|earlier| triggers::continues(earlier, edits));
        let only_busy_files = changes.as_ref().is_some_and(|changes| {
            !changes.is_empty() && changes.iter().all(|change| capture.busy.contains(&change.path))
        });
        let details = Details {
            head: capture.git_state().map(|git| git.head.clone()),
            files,
            step: changes.as_deref().map_or_else(
                || Step::first(files),
                |changes| Step { only_busy_files, ..Step::of(changes, &capture.context) },
            ),
            unstable: capture.context.unstable.iter().take(LISTED).map(RelPath::to_wire).collect(),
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
        if let Some((parent, changes)) = parent
            .zip(changes)
            .filter(|(_, changes)| !changes.is_empty() && !is_detour && !only_busy_files)
        {
            self.state.active_until = Some(edits.last);
            // An editor reports no edits. What no agent's tool changed is taken for its work.
            let (state, is_unclaimed) = (
                &mut *self.state,
                record.session.is_none() && record.details.created_by != "restore",
            );
            for editor in
                state.sessions.0.values_mut().filter(|open| open.is_editor && is_unclaimed)
            {
                editor.credit(&changes, &state.sight.policy.markers);
            }
            self.follow_burst(capture, &parent, &record, edits, &changes);
        }
        self.state.active_until.take_if(|_| record.kind == Kind::SessionEnd);
        Ok(Recorded { record, duplicate: false })
    }

    pub(super) fn draft<'a>(
        &'a self,
        label: Label,
        parent: Option<&'a Record>,
        snapshot: Snapshot,
        details: Details,
    ) -> NewCheckpoint<'a> {
        let Label {
            kind,
            created_by,
            name,
            description,
            tags,
            session,
            prompt,
            command,
            test,
            mut env,
            ..
        } = label;
        env.retain(|name, _| self.settings.config.capture.env.contains(name));
        let todos = if session.is_some() || kind != Kind::Auto {
            self.todos_for(session.as_deref())
        } else {
            Vec::new()
        };
        NewCheckpoint {
            repo: &self.repo.id,
            name,
            kind,
            created_at: clock::now(),
            session,
            parent,
            position: None,
            mass_deletion: false,
            snapshot,
            details: Details {
                description,
                tags,
                created_by: created_by.into(),
                prompt,
                command,
                test,
                todos,
                env,
                ..details
            },
        }
    }

    pub(super) fn earlier_twin(
        &self,
        newest: Option<&Record>,
        snapshot: &Snapshot,
        label: &Label,
    ) -> Result<Option<Record>> {
        Ok(match label.kind {
            Kind::Manual | Kind::PreRestoreSafety => None,
            // `log` and `revert` pass over a bisect's checkpoints, so one of those stands for no later state.
            Kind::Auto => newest
                .filter(|newest| newest.snapshot.tree == snapshot.tree)
                .filter(|newest| !newest.is_detour() || self.repo.is_bisecting_in_place())
                .cloned(),
            kind => self
                .daemon
                .store
                .newest(Filter { kind: Some(kind), ..Filter::repo(&self.repo.id) })?
                .filter(|last| {
                    (last.snapshot.tree, last.snapshot.git) == (snapshot.tree, snapshot.git)
                        && (&last.session, &last.details.description)
                            == (&label.session, &label.description)
                        && last.details.test.as_ref().map(|test| (test.evidence, test.partial))
                            == label.test.as_ref().map(|test| (test.evidence, test.partial))
                }),
        })
    }

    pub(super) fn announce(&self, record: &Record) {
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

/// Whether a file that was still changing at a checkpoint has come to rest. It then gets a new
/// checkpoint even if its bytes are the same, since only that one vouches for the copy.
fn has_settled_since(parent: &Record, capture: &Capture) -> bool {
    let is_still_busy = |path: &WirePath| capture.busy.iter().any(|busy| busy.to_wire() == *path);
    let details = &parent.details;
    !details.unstable.iter().all(is_still_busy)
        || (details.step.only_busy_files && capture.busy.is_empty())
}
