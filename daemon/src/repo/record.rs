//! Makes checkpoints.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use chrono::{DateTime, Utc};
use ckpt_api::{Head, Kind, Result, StreamEvent, TestResult, text};

use super::{Depth, Work};
use crate::capture::{Capture, Dir, LiveTrees};
use crate::clock;
use crate::model::diff::{Change, diff};
use crate::model::{BISECT, Details, Order, Record, RelPath, Scope, Snapshot, Step};
use crate::reports::is_byproduct;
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
    pub prompt: Option<String>,
    pub command: Option<String>,
    /// When a hook stops waiting. A capture that ends later comes before nothing, and is an `auto`.
    pub deadline_ms: Option<i64>,
    pub test: Option<TestResult>,
    pub env: BTreeMap<String, String>,
}

/// A state of the repo that may earn a label later, as the start of a test run does.
#[derive(Clone)]
pub(super) struct Moment {
    /// The newest checkpoint at the time. It has the same tree, but may have an older git state.
    pub record: Record,
    snapshot: Arc<Snapshot>,
    head: Option<Head>,
    live: Option<Arc<Dir>>,
    at: Instant,
    pub wall_time: DateTime<Utc>,
    pub last_edit: DateTime<Utc>,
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
        if matches!(recorded.record.kind, Kind::SessionEnd | Kind::PreCompact) {
            self.derive_note(&recorded.record)?;
        }
        Ok(recorded)
    }

    /// Makes an `auto` checkpoint if the tree has changed, and remembers the state.
    pub(super) fn moment(&mut self, label: Label, depth: Depth) -> Result<Moment> {
        let wall_time = DateTime::from_timestamp_nanos(crate::watch::event_time_ns());
        let record = self.checkpoint(label, depth)?.record;
        let (stored, sight) = (self.moment_of(record), &self.state.sight);
        let Some((live, snapshot)) = sight.live.as_ref().zip(sight.retained.clone()) else {
            return Ok(stored);
        };
        let head = live.git_state().map(|git| git.head.clone());
        Ok(Moment { snapshot, head, live: Some(live.root.clone()), wall_time, ..stored })
    }

    /// The state that a checkpoint holds.
    pub(super) fn moment_of(&self, record: Record) -> Moment {
        let (snapshot, head) = (Arc::new(record.snapshot), record.details.head.clone());
        Moment {
            snapshot,
            head,
            live: None,
            at: Instant::now(),
            wall_time: record.created_at,
            last_edit: self.state.last_edit,
            record,
        }
    }

    pub(super) fn changes_between(&self, from: &Moment, to: &Moment) -> Result<Vec<Change>> {
        let trees = LiveTrees::new(&self.daemon.store, from.live.iter().chain(&to.live));
        diff(&trees, Some(from.snapshot.tree), Some(to.snapshot.tree), &Scope::default())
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
        let label =
            if is_detour { Label { created_by: BISECT, session: None, ..label } } else { label };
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
            .is_some_and(|changes| !is_detour && triggers::is_mass_deletion(changes, files_before));
        let goes_on = self
            .state
            .last_mass_deletion
            .is_some_and(|earlier| triggers::continues(earlier, edits));
        let details = Details {
            head: capture.git_state().map(|git| git.head.clone()),
            files,
            step: changes
                .as_deref()
                .map_or_else(|| Step::first(files), |changes| Step::of(changes, &capture.context)),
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
            parent.zip(changes).filter(|(_, changes)| !changes.is_empty() && !is_detour)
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

    fn draft<'a>(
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
                        && last.details.test.as_ref().map(|test| (test.evidence, test.partial))
                            == label.test.as_ref().map(|test| (test.evidence, test.partial))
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
        if self.state.sessions.0.values().any(|open| open.in_turn) {
            self.state.burst.bridge_to(edits);
        }
        let threshold = self.settings.config.triggers.refactor_files;
        let markers = self.state.sight.policy.markers.clone();
        let edited = changes.iter().filter(|change| !is_byproduct(&markers, &change.path));
        if let Some(start) = self.state.burst.observe(&parent.id, edits, edited, threshold)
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
        let moment = Moment { at: burst.first_edit, ..self.moment_of(base) };
        self.name_moment(&moment, Label::new(Kind::PreRefactor, "burst").described(description))
            .map(drop)
    }

    /// Gives a state a name. If the repo has moved on, the new checkpoint takes that
    /// state's place in history, and its time.
    pub(super) fn name_moment(&self, moment: &Moment, label: Label) -> Result<Recorded> {
        let (store, base) = (&self.daemon.store, &moment.record);
        let batch = store.batch();
        if let Some(record) = self.earlier_twin(None, &moment.snapshot, &label)? {
            return Ok(Recorded { record, duplicate: true });
        }
        let newest = store.newest(Filter::repo(&self.repo.id))?;
        let is_current =
            newest.as_ref().is_some_and(|newest| newest.snapshot.tree == moment.snapshot.tree);
        let just_after = Order { seq: i64::MAX, ..base.order };
        let parent = if is_current {
            newest
        } else {
            store.newest(Filter { before: Some(just_after), ..Filter::repo(&self.repo.id) })?
        };
        let has_parents_tree =
            parent.as_ref().is_some_and(|parent| parent.snapshot.tree == moment.snapshot.tree);
        let step = if has_parents_tree { Step::default() } else { base.details.step.clone() };
        let details = Details { step, head: moment.head.clone(), ..base.details.clone() };
        let mut new = self.draft(label, parent.as_ref(), *moment.snapshot, details);
        if !is_current {
            (new.position, new.created_at) = (
                Some(base.order.position),
                (clock::now() - moment.at.elapsed()).max(base.created_at),
            );
        }
        let record = batch.add_checkpoint(new)?;
        self.announce(&record);
        Ok(Recorded { record, duplicate: false })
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
