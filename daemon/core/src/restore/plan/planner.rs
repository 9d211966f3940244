//! One planner for each way of changing a work tree, and the steps that they share.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ckpt_api::{HunkChoice, Reason};

use super::databases::Databases;
use super::desired::{DesiredState, Side, desired_state, lost_vcs_directories};
use super::disk::DiskResolver;
use super::git::{self, GitOptions};
use super::hunks::Hunks;
use super::in_use::{files_in_use, leave_out, unstable_copies};
use super::restore_plan::{RestorePlan, in_checkpoint};
use super::revert::{RevertStep, revert};
use crate::error::Result;
use crate::history::lines::OnConflict;
use crate::model::{
    Change, Context, ObjectId, Record, RelPath, RestoreJournal, Scope, same_on_disk, sqlite,
};
use crate::restore::work_tree::WorkTree;
use crate::store::Batch;
use crate::tree::require_paths;
use crate::working_copy::ObservedPaths;
use crate::working_copy::capture::LiveTrees;
use crate::working_copy::watch::EventQueue;

#[derive(Clone, Copy)]
pub struct PlannerOptions<'a> {
    /// Stores nothing, since what is in the way may be huge. Such a plan must not be executed.
    pub dry_run: bool,
    /// The watcher's record of the files that are being written.
    pub events: &'a EventQueue,
    pub observed: &'a ObservedPaths,
    /// The paths that made an earlier attempt fail by changing. They count as in use.
    pub changing: &'a BTreeSet<RelPath>,
    /// A note file is not deleted merely because the target lacks it.
    pub is_note_file: &'a dyn Fn(&RelPath) -> bool,
}

pub struct Planner<'a> {
    work_tree: WorkTree<'a>,
    options: PlannerOptions<'a>,
    trees: LiveTrees<'a>,
    /// Takes the files in the way that the capture lacks, and a revert's merged texts.
    batch: Batch<'a>,
    choice: HunkChoice,
}

/// A plan whose changes have not been resolved against the disk yet.
struct Draft {
    plan: RestorePlan,
    desired: DesiredState,
    /// The tree that the files go back to.
    source: ObjectId,
    /// The files whose copies in `source` may be inconsistent.
    unstable: BTreeSet<RelPath>,
    /// The paths that the user named. They are replaced even if they are in use.
    named: Scope,
    /// A revert's merged contents.
    merged: HashMap<ObjectId, Vec<u8>>,
}

impl Draft {
    fn new(target: &Record, desired: DesiredState) -> Self {
        Self {
            plan: RestorePlan::new(target),
            desired,
            source: target.snapshot.tree,
            unstable: BTreeSet::new(),
            named: Scope::default(),
            merged: HashMap::new(),
        }
    }
}

impl<'a> Planner<'a> {
    pub fn new(work_tree: WorkTree<'a>, options: PlannerOptions<'a>) -> Self {
        let guard = work_tree.guard;
        let batch = if options.dry_run { guard.hashing_only() } else { guard.batch() };
        let trees = LiveTrees::new(guard, [&work_tree.capture.root]);
        Self { work_tree, options, trees, batch, choice: HunkChoice::default() }
    }

    /// Makes the plan list its hunks, or hold only the chosen ones.
    pub fn with_hunks(self, choice: &HunkChoice) -> Self {
        Self { choice: choice.clone(), ..self }
    }

    /// Makes the paths in `scope` as they were at `target`.
    pub fn restore(self, target: &Record, scope: &Scope, git: GitOptions) -> Result<RestorePlan> {
        let git = git::plan_restore(self.work_tree, target, scope, git)?;
        require_paths(&self.trees, scope, &[target.snapshot.tree, self.now().tree])?;
        let mut draft = self.draft_towards(target, scope).map_err(in_checkpoint(target))?;
        draft.named = scope.clone();
        draft.plan.git = git.change;
        draft.plan.dropped_commits = git.dropped_commits;
        draft.plan.rebuilds = git.rebuilds;
        draft.plan.warnings.splice(..0, git.warnings);
        draft.plan.journal.overrides = (!self.choice.is_used()).then(|| scope.clone());
        self.spare_note_files(&mut draft);
        self.finish(draft)
    }

    /// Makes each path as it was at a checkpoint of its own. Git is left alone.
    pub fn restore_each(
        self,
        target: &Record,
        sources: &[(RelPath, Record)],
    ) -> Result<RestorePlan> {
        let mut draft = Draft::new(target, DesiredState::default());
        let mut databases = Vec::new();
        for (path, source) in sources {
            let scope = Scope(vec![path.clone()]);
            let mut one = self.draft_towards(source, &scope).map_err(in_checkpoint(source))?;
            databases.extend(self.databases(one.source).keep_together(&mut one.desired)?);
            draft.desired.paths.extend(one.desired.paths);
            draft.desired.left_alone.extend(one.desired.left_alone);
            draft.unstable.extend(one.unstable.into_iter().filter(|file| scope.covers(file)));
            draft.named.0.push(path.clone());
        }
        self.spare_note_files(&mut draft);
        self.resolve(draft, &databases)
    }

    /// Inverts a restore. `safety` is the first safety checkpoint that its journal names.
    pub fn undo(self, safety: &Record, journal: &RestoreJournal) -> Result<RestorePlan> {
        let git = git::plan_undo(self.work_tree, &safety.snapshot, journal.git.as_ref())?;
        let mut draft = Draft::new(safety, DesiredState::before(&journal.changes));
        let context: Context = self.work_tree.guard.json(safety.snapshot.context)?;
        let purged = context.omitted.into_iter().filter(|(_, reason)| *reason == Reason::Purged);
        draft.desired.left_alone.extend(purged);
        draft.plan.git = git.change;
        draft.plan.dropped_commits = git.dropped_commits;
        draft.plan.warnings = git.warnings;
        draft.plan.journal.overrides = Some(Scope::default());
        draft.plan.journal.is_undo = true;
        self.spare_note_files(&mut draft);
        let mut plan = self.finish(draft)?;
        plan.edited_since = edited_since(journal, &plan.changes);
        Ok(plan)
    }

    /// Takes back steps of the history, newest first, and keeps later edits. A plan with conflicts
    /// can be executed only if `allow_conflicts` is set, and then writes conflict markers.
    pub fn revert(
        self,
        target: &Record,
        steps: &[RevertStep],
        named: &Scope,
        allow_conflicts: bool,
    ) -> Result<RestorePlan> {
        // The hunks that still apply can be offered without those that conflict.
        let skips_conflicts = self.choice.is_used() && !allow_conflicts;
        let on_conflict = if skips_conflicts { OnConflict::KeepOurs } else { OnConflict::Mark };
        let reverted = revert(&self.trees, self.work_tree.guard, self.now(), steps, on_conflict)
            .map_err(in_checkpoint(target))?;
        let mut draft = Draft::new(target, reverted.desired);
        draft.named = named.clone();
        draft.plan.allows_conflicts = allow_conflicts;
        for (path, why) in reverted.conflicts {
            // The next test run writes its reports and caches again anyway.
            if self.options.observed.is_byproduct(&path) {
                draft.desired.leave_alone(&path, Reason::Cache);
            } else {
                draft.plan.conflicts.insert(path, why);
            }
        }
        for text in reverted.texts.values() {
            self.batch.put(text.clone())?;
        }
        draft.merged = reverted.texts;
        for step in steps {
            draft.source = step.before().tree;
            draft.unstable.extend(step.before().context.unstable.iter().cloned());
        }
        for (old, new) in reverted.followed_renames {
            draft.plan.warn(format!("{old} seems to have been renamed to {new}"));
        }
        self.spare_note_files(&mut draft);
        // A revert has kept each database's files together already, step by step.
        let mut plan = self.resolve(draft, &Vec::from_iter(reverted.databases))?;
        if skips_conflicts && !plan.is_empty() && self.choice.review.is_none() {
            for (path, why) in std::mem::take(&mut plan.conflicts) {
                plan.warn(format!("a change to {path} can no longer be taken back: {why}"));
            }
        }
        Ok(plan)
    }

    /// Puts all of the target's files in place for a bisect. Git is left alone.
    pub fn bisect_checkout(self, target: &Record) -> Result<RestorePlan> {
        let whole = Scope::default();
        let mut draft = self.draft_towards(target, &whole).map_err(in_checkpoint(target))?;
        draft.plan.journal.is_bisect = true;
        self.spare_note_files(&mut draft);
        self.finish(draft)
    }

    /// Inverts the changes that a bisect has made since `start`, also those to note files.
    pub fn bisect_reset(self, start: &Record, changes: &[Change]) -> Result<RestorePlan> {
        let mut draft = Draft::new(start, DesiredState::before(changes));
        draft.plan.journal.is_bisect = true;
        self.finish(draft)
    }

    fn now(&self) -> Side<'a> {
        let capture = self.work_tree.capture;
        Side { tree: capture.snapshot.tree, context: &capture.context }
    }

    fn databases(&self, source: ObjectId) -> Databases<'_, LiveTrees<'a>> {
        let WorkTree { guard, root, .. } = self.work_tree;
        Databases { trees: &self.trees, guard, root, now: self.now().tree, source }
    }

    fn draft_towards(&self, target: &Record, scope: &Scope) -> Result<Draft> {
        let guard = self.work_tree.guard;
        let context: Context = guard.json(target.snapshot.context)?;
        let then = Side { tree: target.snapshot.tree, context: &context };
        let widened = self.databases(then.tree).widen(scope)?;
        let desired =
            desired_state(&self.trees, &|id| guard.bytes(id), self.now(), then, &widened)?;
        let mut draft = Draft::new(target, desired);
        draft.unstable = unstable_copies(guard, target)?;
        for dir in lost_vcs_directories(self.now().context, &context, scope) {
            draft.plan.warn(format!("{dir} is gone, and no checkpoint holds it"));
        }
        Ok(draft)
    }

    fn spare_note_files(&self, draft: &mut Draft) {
        draft.desired.spare_from_deletion(Reason::NoteFile, self.options.is_note_file);
    }

    /// Keeps each database's files together, and resolves the draft.
    fn finish(&self, mut draft: Draft) -> Result<RestorePlan> {
        let databases = self.databases(draft.source).keep_together(&mut draft.desired)?;
        self.resolve(draft, &databases)
    }

    /// Fills in the plan's changes. `databases` are those that it restores.
    fn resolve(&self, mut draft: Draft, databases: &[RelPath]) -> Result<RestorePlan> {
        let source = draft.source;
        let resolve = |desired: &DesiredState| {
            DiskResolver::new(&self.trees, &self.batch, self.work_tree.root, self.now())
                .resolve(desired.clone(), source)
        };
        let mut resolved = resolve(&draft.desired)?;
        let mut blocked = self.find_blocked(&mut draft, &resolved.changes, databases)?;
        draft.plan.conflicts.retain(|path, _| !blocked.contains_key(path));
        // A database can also be left alone for being mounted, or for an ignored file in its place.
        for database in databases {
            if let Some(&reason) = resolved.left_alone.get(database) {
                blocked.entry(database.clone()).or_insert(reason);
            }
        }
        if !blocked.is_empty() {
            leave_out(&mut draft.desired, blocked, databases);
            resolved = resolve(&draft.desired)?;
        }
        let hunks = Hunks {
            guard: self.work_tree.guard,
            changes: &resolved.changes,
            merged: &draft.merged,
            uncaptured: &resolved.uncaptured,
            databases,
            named: &draft.named,
        };
        if self.choice.list_hunks {
            draft.plan.hunks = hunks.list()?;
        }
        if let Some(options) = &self.choice.review {
            draft.plan.review = hunks.review(&options.kept)?;
        }
        if let Some(ids) = &self.choice.hunks {
            resolved = resolve(&hunks.choose(ids, &self.batch)?)?;
        }
        self.batch.flush()?;
        Ok(RestorePlan {
            changes: resolved.changes,
            left_alone: resolved.left_alone,
            uncaptured: resolved.uncaptured,
            ..draft.plan
        })
    }

    /// The paths that are in use, or whose stored copies may be inconsistent. Those that the user
    /// named are not blocked, and get a warning instead.
    fn find_blocked(
        &self,
        draft: &mut Draft,
        changes: &[Change],
        databases: &[RelPath],
    ) -> Result<BTreeMap<RelPath, Reason>> {
        let plan = &mut draft.plan;
        let mut touched: BTreeSet<RelPath> = plan.conflicts.keys().cloned().collect();
        touched.extend(changes.iter().map(|change| change.path.clone()));
        for files in databases.iter().map(sqlite::files_of) {
            if files.iter().any(|path| touched.contains(path)) {
                touched.extend(files);
            }
        }
        let mut blocked = files_in_use(self.work_tree, self.options.events, &touched);
        for path in self.options.changing.intersection(&touched) {
            blocked.entry(path.clone()).or_insert(Reason::KeepsChanging);
        }
        for path in draft.unstable.intersection(&touched) {
            blocked.entry(path.clone()).or_insert(Reason::Unstable);
        }
        let named = BTreeSet::from_iter(self.databases(draft.source).widen(&draft.named)?.0);
        for (path, reason) in blocked.extract_if(.., |path, _| named.contains(path)) {
            if reason == Reason::Unstable {
                plan.warn(format!("{path} is restored, although its copy may be inconsistent"));
            } else {
                let why = reason.describe();
                plan.warn(format!(
                    "{path} is replaced although it is {why}; restart whatever writes to it"
                ));
                plan.forced.insert(path);
            }
        }
        Ok(blocked)
    }
}

/// The paths of an undo's `changes` that are no longer as the journalled restore left them.
fn edited_since(journal: &RestoreJournal, changes: &[Change]) -> Vec<RelPath> {
    let restored: HashMap<_, _> =
        journal.changes.iter().map(|change| (&change.path, change.after.as_ref())).collect();
    let edited = changes.iter().filter(|change| {
        !same_on_disk(restored.get(&change.path).copied().flatten(), change.before.as_ref())
    });
    edited.map(|change| change.path.clone()).collect()
}
