//! Adds checkpoints to a repo's history.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ckpt_api::{Head, Kind, TestResult, WirePath};

use super::label::Label;
use super::mass_deletion::{continues, is_mass_deletion};
use super::open_step::OpenStep;
use crate::clock;
use crate::error::Result;
use crate::model::{
    Change, ChangeSummary, Details, GitState, Order, Origin, Record, RelPath, RepoId, Scope,
    Snapshot,
};
use crate::store::{Batch, Filter, NewCheckpoint, Retained, Store};
use crate::tree::diff;
use crate::working_copy::Edits;
use crate::working_copy::capture::{Capture, Dir, LiveTrees};

/// How many skipped or unstable paths a checkpoint's row lists.
const MAX_LISTED_PATHS: usize = 100;

/// Writes one repo's checkpoints.
pub struct History {
    repo: RepoId,
    /// The live tree at the last commit. It saves the next commit from reading its parent's trees.
    last_committed: Option<Arc<Dir>>,
    last_mass_deletion: Option<Instant>,
    open_step: Option<OpenStep>,
    /// The pause in the edits that separates two steps.
    pub settle: Duration,
}

/// The files to commit.
#[non_exhaustive]
pub struct NewCommit<'a> {
    pub capture: &'a Capture,
    /// The capture's own snapshot or, before a restore, that plus the ignored files in the way.
    pub snapshot: Snapshot,
    pub files: u64,
}

impl<'a> NewCommit<'a> {
    pub fn of(capture: &'a Capture) -> Self {
        Self { capture, snapshot: capture.snapshot, files: capture.files }
    }
}

/// An earlier state, which a checkpoint's tree holds already.
#[derive(Clone)]
pub struct SavedState {
    /// The newest checkpoint at the time. It has the same tree, but may have an older index.
    pub record: Record,
    pub snapshot: Retained,
    pub head: Option<Head>,
    pub at: Instant,
}

#[non_exhaustive]
pub struct Committed {
    pub record: Record,
    /// Nothing was added: `record` is an earlier checkpoint that is equivalent.
    pub duplicate: bool,
    /// Whether the newest checkpoint now has the files and the refs that were committed.
    pub is_newest_tree: bool,
    /// Set if somebody changed files since the parent. A bisect's checkouts and files that are
    /// written all the time do not count.
    pub transition: Option<Transition>,
}

/// The edits between a checkpoint and its parent.
#[non_exhaustive]
pub struct Transition {
    pub parent: Record,
    pub changes: Vec<Change>,
    pub edits: Edits,
}

impl History {
    pub fn new(repo: RepoId) -> Self {
        Self {
            repo,
            last_committed: None,
            last_mass_deletion: None,
            open_step: None,
            settle: Duration::ZERO,
        }
    }

    /// Stores the batch's objects and the checkpoint in one synced transaction. `edits` says when the
    /// files were changed, if the watcher saw it.
    pub fn commit(
        &mut self,
        batch: &Batch<'_>,
        new: NewCommit<'_>,
        edits: Option<Edits>,
        label: Label,
    ) -> Result<Committed> {
        let NewCommit { capture, snapshot, files } = new;
        let parent = batch.store.next_parent(&self.repo)?;
        let git_action = capture.git_action.text();
        let is_timer = OpenStep::is_timer(label.origin);
        let open_step = self.open_step.take();
        if !parent.as_ref().is_some_and(|parent| busy_file_has_settled(parent, capture))
            && let Some(record) =
                self.find_duplicate(batch.store, parent.as_ref(), &snapshot, &label)?
            && has_same_refs(&record, capture.refs_digest.as_ref())
            && git_action.is_none()
        {
            batch.flush()?;
            self.open_step = open_step.filter(|_| is_timer);
            let is_newest_tree = parent.is_some_and(|newest| {
                newest.snapshot.tree == snapshot.tree
                    && has_same_refs(&newest, capture.refs_digest.as_ref())
            });
            return Ok(Committed { record, duplicate: true, is_newest_tree, transition: None });
        }

        let trees = LiveTrees::new(&batch.guard, self.last_committed.iter().chain([&capture.root]));
        // A damaged parent must not keep the current files from being saved.
        let changes = parent.as_ref().and_then(|parent| {
            diff(&trees, Some(parent.snapshot.tree), Some(snapshot.tree), &Scope::default()).ok()
        });
        let mut step = match &changes {
            Some(changes) => ChangeSummary {
                only_busy_files: !changes.is_empty()
                    && git_action.is_none()
                    && changes.iter().all(|change| capture.busy.contains(&change.path)),
                ..ChangeSummary::of(changes, &capture.context)
            },
            None => ChangeSummary::first(files),
        };
        // A bisect's checkout does not count as an edit.
        let changes = changes.filter(|_| label.origin != Origin::Bisect).unwrap_or_default();
        let is_edit = !changes.is_empty() && !step.only_busy_files;
        let edits = edits.unwrap_or_else(|| Edits::at(Instant::now()));
        if is_edit && git_action.is_none() && label.origin != Origin::Restore {
            step.continues = open_step
                .is_some_and(|open| open.is_continued_by(&label, &changes, edits, self.settle));
            self.open_step = is_timer.then(|| OpenStep::new(&label, &changes, edits));
        }
        let files_before = parent.as_ref().map_or(0, |parent| parent.details.files);
        let mass_deletion = is_mass_deletion(&changes, files_before);

        let unstable = capture.context.unstable.iter().map(RelPath::to_wire);
        let details = Details {
            head: capture.git_state().map(|git| git.head.clone()),
            git_action,
            drops_commits: capture.git_action.drops_commits,
            refs_digest: capture.refs_digest.clone(),
            operation: capture.git_state().and_then(GitState::operation),
            has_ignored_files: snapshot.tree != capture.snapshot.tree,
            files,
            step,
            unstable: unstable.take(MAX_LISTED_PATHS).collect(),
            skipped: capture.context.skipped().take(MAX_LISTED_PATHS).collect(),
            ..Details::default()
        };
        let mut row = self.new_checkpoint(label, parent.as_ref(), snapshot, details);
        row.mass_deletion = mass_deletion
            && !self.last_mass_deletion.is_some_and(|earlier| continues(earlier, edits));
        let record = batch.add_checkpoint(row)?;

        self.last_committed = Some(capture.root.clone());
        if mass_deletion {
            self.last_mass_deletion = Some(edits.last);
        }
        let transition = match parent {
            Some(parent) if is_edit => Some(Transition { parent, changes, edits }),
            _ => None,
        };
        Ok(Committed { record, duplicate: false, is_newest_tree: true, transition })
    }

    /// Adds a checkpoint of an earlier state. If the repo has changed since, the checkpoint gets
    /// that state's time and its place in the history.
    pub fn commit_earlier(
        &self,
        store: &Store,
        state: &SavedState,
        label: Label,
    ) -> Result<Committed> {
        let batch = store.batch();
        let newest = store.newest(Filter::own(&self.repo))?;
        let has_same_tree = |record: &Option<Record>| {
            record.as_ref().is_some_and(|record| record.snapshot.tree == state.snapshot.tree)
        };
        let digest = state.record.details.refs_digest.as_ref();
        let is_newest_tree =
            has_same_tree(&newest) && newest.iter().all(|newest| has_same_refs(newest, digest));
        if let Some(record) = self.find_duplicate(store, None, &state.snapshot, &label)?
            && has_same_refs(&record, digest)
        {
            return Ok(Committed { record, duplicate: true, is_newest_tree, transition: None });
        }
        let base = &state.record;
        let parent = if is_newest_tree {
            newest
        } else {
            let just_after = Order { seq: i64::MAX, ..base.order };
            store.newest(Filter { before: Some(just_after), ..Filter::own(&self.repo) })?
        };
        let step = if has_same_tree(&parent) {
            ChangeSummary::default()
        } else {
            // Its parent is not that of `base`, so other paths may differ.
            ChangeSummary { paths: None, ..base.details.step.clone() }
        };
        let details = Details {
            step,
            head: state.head.clone(),
            git_action: None,
            drops_commits: false,
            ..base.details.clone()
        };
        let mut row = self.new_checkpoint(label, parent.as_ref(), *state.snapshot, details);
        if !is_newest_tree {
            row.position = Some(base.order.position);
            row.created_at = (clock::now() - state.at.elapsed()).max(base.created_at);
        }
        let record = batch.add_checkpoint(row)?;
        Ok(Committed { record, duplicate: false, is_newest_tree, transition: None })
    }

    /// Call it after a commit whose edits seem to be those of a command that has not ended.
    pub fn command_is_still_running(&mut self) {
        if let Some(step) = &mut self.open_step {
            step.command_was_running = true;
        }
    }

    /// The live tree at the last commit.
    pub fn last_committed(&self) -> Option<&Arc<Dir>> {
        self.last_committed.as_ref()
    }

    /// Call it after the history has been rewritten.
    pub fn forget_last_committed(&mut self) {
        self.last_committed = None;
    }

    fn new_checkpoint<'a>(
        &'a self,
        label: Label,
        parent: Option<&'a Record>,
        snapshot: Snapshot,
        details: Details,
    ) -> NewCheckpoint<'a> {
        NewCheckpoint {
            repo: &self.repo,
            name: label.name,
            kind: label.kind,
            created_at: clock::now(),
            session: label.session,
            parent,
            position: None,
            mass_deletion: false,
            snapshot,
            details: Details {
                description: label.description,
                tags: label.tags,
                origin: label.origin,
                turn: label.turn,
                prompt: label.prompt,
                command: label.command,
                test: label.test,
                todos: label.todos,
                env: label.env,
                ..details
            },
        }
    }

    /// Finds an earlier checkpoint that makes a new one needless.
    fn find_duplicate(
        &self,
        store: &Store,
        newest: Option<&Record>,
        snapshot: &Snapshot,
        label: &Label,
    ) -> Result<Option<Record>> {
        match label.kind {
            Kind::Manual | Kind::PreRestoreSafety => Ok(None),
            Kind::Auto => {
                // `log` and `revert` skip a bisect's checkpoints, so one of those cannot stand in
                // for an ordinary one.
                let can_stand_in = |newest: &&Record| {
                    newest.snapshot.tree == snapshot.tree
                        // The mirror must get what has been staged since, too.
&& (label.origin != Origin::Mirror || newest.snapshot.git == snapshot.git)
&& (!newest.is_bisect_checkout() || label.origin == Origin::Bisect)
                };
                Ok(newest.filter(can_stand_in).cloned())
            }
            kind => {
                let last = store.newest(Filter { kind: Some(kind), ..Filter::own(&self.repo) })?;
                Ok(last.filter(|last| is_equivalent(last, snapshot, label)))
            }
        }
    }
}

/// A state without refs adds nothing to one that has them, so losing `.git` makes no checkpoint.
fn has_same_refs(record: &Record, digest: Option<&String>) -> bool {
    digest.is_none() || digest == record.details.refs_digest.as_ref()
}

fn is_equivalent(record: &Record, snapshot: &Snapshot, label: &Label) -> bool {
    let strength = |test: &TestResult| (test.evidence, test.partial);
    record.snapshot.tree == snapshot.tree
        && record.snapshot.git == snapshot.git
        && record.session == label.session
        && record.details.description == label.description
        && record.details.test.as_ref().map(strength) == label.test.as_ref().map(strength)
}

/// Whether a file that was still changing at `parent` has stopped changing. It then gets a new
/// checkpoint even if its bytes are the same, since only the new one shows that the copy is whole.
fn busy_file_has_settled(parent: &Record, capture: &Capture) -> bool {
    let is_still_busy = |path: &WirePath| capture.busy.iter().any(|busy| busy.to_wire() == *path);
    let details = &parent.details;
    !details.unstable.iter().all(is_still_busy)
        || (details.step.only_busy_files && capture.busy.is_empty())
}
