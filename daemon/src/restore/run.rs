//! Runs a restore in a repo: scans, plans, checks the user's consent, executes, and saves the result.

use std::collections::BTreeSet;

use ckpt_api::{Code, Consent, Kind, RestoreReply, StreamEvent};
use ckpt_core::history::{Label, NewCommit};
use ckpt_core::model::{Change, CheckpointId, Origin, Record, RelPath, same_on_disk};
use ckpt_core::restore::plan::{Planner, PlannerOptions, RestorePlan};
use ckpt_core::restore::{Host, Originals, Outcome, WorkTree, execute};
use ckpt_core::store::{Batch, GcGuard};
use ckpt_core::tree::Trees;
use ckpt_core::working_copy::Depth;
use ckpt_core::working_copy::capture::LiveTrees;

use super::reply;
use crate::error::{Error, Result};
use crate::notes::{self, NoteDirs};
use crate::repos::reservations::work_tree_holder;
use crate::repos::{LockedRepo, identity};
use crate::sessions::restores::{self, Restored, TakenBack};
use crate::wire::ToWire;

/// How many files may turn out to be changing, one attempt after another, before a restore gives up.
const MAX_RETRIES: usize = 8;

/// Calls one of the planner's methods for the target.
pub type MakePlan<'a> = &'a dyn Fn(Planner<'_>, &Record) -> ckpt_core::Result<RestorePlan>;

/// A restore, an undo, a revert or a step of a bisect.
pub struct Restore<'a> {
    pub target: &'a Record,
    pub make_plan: MakePlan<'a>,
    /// The descriptions of the checkpoints that are made before and after.
    pub before: String,
    pub after: String,
    pub note: NoteChange<'a>,
    pub taken_back: TakenBack<'a>,
}

/// Which note becomes the current one.
pub enum NoteChange<'a> {
    None,
    ToTargets,
    BackTo(&'a CheckpointId),
}

impl<'a> Restore<'a> {
    pub fn new(target: &'a Record, before: impl Into<String>, make_plan: MakePlan<'a>) -> Self {
        let after = format!("restored from {}", target.short_id());
        Self {
            target,
            make_plan,
            before: before.into(),
            after,
            note: NoteChange::None,
            taken_back: TakenBack::SomeFiles,
        }
    }
}

/// What the attempts that were rolled back have found out.
#[derive(Default)]
struct Attempts {
    /// The paths that changed between a plan and its execution.
    changing: BTreeSet<RelPath>,
    /// The paths of the plan that the user agreed to.
    agreed: Option<BTreeSet<RelPath>>,
}

pub fn run(
    repo: &mut LockedRepo<'_>,
    restore: &Restore<'_>,
    consent: &Consent,
) -> Result<RestoreReply> {
    if work_tree_holder(repo.repo).is_some() {
        let message = "a bisect is using this work tree; nothing was changed";
        return Err(Error::new(Code::Bisect, message, "Wait for it, or stop it with Ctrl-C."));
    }
    let mut reply = run_in_reserved_work_tree(repo, restore, consent)?;
    // The restore has succeeded, so a failure here is only a warning.
    if let Err(error) = tell_sessions(repo, restore, &reply) {
        reply.plan.warnings.push(format!("the agents' sessions do not know of this: {error}"));
    }
    Ok(reply)
}

fn tell_sessions(
    repo: &mut LockedRepo<'_>,
    restore: &Restore<'_>,
    reply: &RestoreReply,
) -> Result<()> {
    let Some(safety) = &reply.safety else { return Ok(()) };
    let has_markers = reply.plan.revert.as_ref().is_some_and(|facts| !facts.conflicts.is_empty());
    let markers = if has_markers { " and left conflict markers" } else { "" };
    let restored = Restored {
        description: &format!("{}{markers}", restore.after),
        changes: &reply.plan.changes,
        taken_back: &restore.taken_back,
        began_at: safety.created_at,
    };
    for session in restores::record(repo, &restored)? {
        notes::derive_again(repo, &session)?;
    }
    Ok(())
}

/// Like [`run`], for the job that has reserved the work tree.
pub fn run_in_reserved_work_tree(
    repo: &mut LockedRepo<'_>,
    restore: &Restore<'_>,
    consent: &Consent,
) -> Result<RestoreReply> {
    let guard = repo.store.gc_guard();
    let target = repo.store.reload(restore.target)?;
    let mut attempts = Attempts::default();
    loop {
        let known = attempts.changing.len();
        let reply = attempt(repo, &guard, restore, &target, consent, &mut attempts);
        if reply.is_ok() || attempts.changing.len() == known || known == MAX_RETRIES {
            return reply;
        }
    }
}

fn attempt(
    repo: &mut LockedRepo<'_>,
    guard: &GcGuard<'_>,
    restore: &Restore<'_>,
    target: &Record,
    consent: &Consent,
    attempts: &mut Attempts,
) -> Result<RestoreReply> {
    let root = repo.open_root()?;
    if root.is_some() && repo.repo.is_watched() {
        notes::import(repo)?;
    }
    let depth = if attempts.changing.is_empty() { Depth::Changes } else { Depth::Walk };
    let capture = repo.refresh_from(root.as_ref(), depth)?;
    let path = repo.root.clone();
    let progress = &repo.repo.progress;
    let mut work_tree = WorkTree {
        guard,
        repo: repo.id,
        path: &path,
        root: root.as_ref(),
        capture: &capture,
        progress,
    };
    let make_plan = |repo: &LockedRepo<'_>, work_tree: WorkTree<'_>| {
        let note_dirs = NoteDirs::of(repo.services, repo.repo);
        let options = PlannerOptions {
            dry_run: consent.dry_run,
            events: &repo.repo.event_queue,
            observed: &repo.observed_paths(),
            changing: &attempts.changing,
            is_note_file: &|file| note_dirs.contains(&file.on_disk(&path)),
        };
        (restore.make_plan)(Planner::new(work_tree, options), target)
    };
    let mut plan = make_plan(repo, work_tree);
    let walked;
    if depth != Depth::Walk && !plan.as_ref().is_ok_and(|plan| agrees_with_disk(plan, work_tree)) {
        walked = repo.refresh_from(root.as_ref(), Depth::Walk)?;
        work_tree.capture = &walked;
        plan = make_plan(repo, work_tree);
    }
    let mut plan = plan?;
    let healed;
    if !consent.dry_run && plan.verify_old_files(guard, progress).is_err() {
        // The safety checkpoint would rely on a damaged copy. Another scan stores a good one.
        healed = repo.refresh_from(root.as_ref(), Depth::Walk)?;
        work_tree.capture = &healed;
        plan = make_plan(repo, work_tree)?;
        plan.verify_old_files(guard, progress)?;
    }

    let mut shown = reply::describe_in_work_tree(repo.repo, &plan, work_tree)?;
    let note = match restore.note {
        NoteChange::None => None,
        NoteChange::ToTargets => notes::note_to_restore(repo, target)?,
        NoteChange::BackTo(earlier) => guard.note(earlier)?,
    };
    let current_note = notes::current_note(repo)?;
    let note = note.filter(|row| Some(&row.record.id) != current_note.as_ref());
    if let Some(row) = &note {
        shown.note = Some(row.note.title().into());
        plan.replaced_note = current_note;
    }
    // A retry needs no new consent to do the part of the agreed plan that is still possible.
    let paths = || plan.changes.iter().map(|change| &change.path);
    let is_agreed =
        attempts.agreed.as_ref().is_some_and(|agreed| paths().all(|path| agreed.contains(path)));
    if !is_agreed && !consent.allows(&shown.id)? {
        return Ok(RestoreReply { applied: false, plan: shown, safety: None });
    }

    let mut host = RepoHost { repo, safety_description: &restore.before };
    let safety = match execute(&plan, work_tree, &mut host)? {
        Outcome::Done { safety, earlier_is_unfinished, warnings } => {
            if earlier_is_unfinished {
                shown.warnings.push(reply::EARLIER_IS_UNFINISHED.into());
            }
            shown.warnings.extend(warnings);
            safety
        }
        Outcome::RolledBack { cause, changed, warnings } => {
            attempts.changing.extend(changed);
            attempts.agreed.get_or_insert_with(|| paths().cloned().collect());
            return Err(reply::rolled_back(cause.into(), &warnings));
        }
        Outcome::RollbackFailed { cause, rollback } => {
            repo.repo.health.lock().restore_interrupted = true;
            return Err(reply::rollback_failed(cause.into(), &rollback.into()));
        }
    };
    if let Some(row) = &note {
        crate::notes::stored::put_note(repo, row, None)?;
    }
    shown.warnings.extend(rebuild_git_directories(repo, guard, &plan)?);
    let applied = safety.is_some() || !plan.rebuilds.is_empty();
    if applied {
        tracing::info!("restored {} in {}", target.short_id(), path.display());
        repo.publish(StreamEvent::Restored {
            repo: repo.repo.to_wire(),
            checkpoint: target.id.0.clone(),
        });
        // The restore has succeeded, so a failure here is only a warning.
        let warning = save_result(repo, guard, &restore.after, &plan.changes);
        shown.warnings.extend(warning.unwrap_or_else(|error| Some(error.message)));
    }
    let safety = safety.map(|record| record.to_wire(repo.repo.to_wire()));
    Ok(RestoreReply { applied, plan: shown, safety })
}

/// False if the watcher may have missed a write, as it does one through a memory mapping that is
/// still open. A plan that changes no file counts as a sign of that: whoever restores expects one.
fn agrees_with_disk(plan: &RestorePlan, WorkTree { root, capture, .. }: WorkTree<'_>) -> bool {
    let Some(root) = root else { return true };
    !plan.changes.is_empty()
        && plan.changes.iter().all(|change| capture.is_current_at(root, &change.path))
}

/// The files are in place by now, so a failure is only a warning.
fn rebuild_git_directories(
    repo: &LockedRepo<'_>,
    guard: &GcGuard<'_>,
    plan: &RestorePlan,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for rebuild in &plan.rebuilds {
        let git_dir = rebuild.dir.join(b".git");
        match rebuild.gather(guard, None).and_then(|objects| rebuild.apply(guard, &objects)) {
            Ok(_) if rebuild.dir.is_root() => repo.accept_rebuilt_git()?,
            Ok(_) => {}
            Err(error) => warnings.push(format!(
                "{git_dir} could not be rebuilt: {error}; `ckptctl recover` tries again"
            )),
        }
    }
    Ok(warnings)
}

/// Checkpoints the result. Returns a warning if it is not what was written.
fn save_result(
    repo: &mut LockedRepo<'_>,
    guard: &GcGuard<'_>,
    description: &str,
    changes: &[Change],
) -> Result<Option<String>> {
    let label = Label::new(Kind::Auto, Origin::Restore).described(description);
    let saved = repo.checkpoint(label, Depth::Changes)?.record;
    // A test report that was restored must not count as a new test run.
    repo.working_copy_mut().mark_observed_seen();
    let trees = LiveTrees::new(guard, repo.last_capture().map(|live| &live.root));
    for Change { path, after, .. } in changes {
        let found = trees.entry_at(saved.snapshot.tree, path)?;
        // What is ignored now is not in the new tree, so only what is there can be compared.
        if found.is_some() && !same_on_disk(found.as_ref(), after.as_ref()) {
            return Ok(Some(format!("{path} changed again as soon as it was restored")));
        }
    }
    Ok(None)
}

struct RepoHost<'a, 'r> {
    repo: &'a mut LockedRepo<'r>,
    safety_description: &'a str,
}

impl Host for RepoHost<'_, '_> {
    type Error = Error;

    fn commit_safety(&mut self, batch: &Batch<'_>, new: NewCommit<'_>) -> Result<Record> {
        let label = Label::new(Kind::PreRestoreSafety, Origin::Restore);
        Ok(self.repo.commit(batch, new, label.described(self.safety_description))?.record)
    }

    fn originals(&mut self) -> &mut Originals {
        self.repo.state()
    }

    /// The directory that a repo is restored into is that repo from then on, whoever made it.
    fn claim_root(&mut self) -> Result<()> {
        let stamp = identity::stamp(&self.repo.root);
        self.repo.repo.update(self.repo.store, |row| {
            row.identity.root = stamp;
            row.missing_since = None;
        })
    }

    fn on_journal_finished(&mut self) {
        self.repo.repo.health.lock().restore_interrupted = false;
    }

    fn on_damaged_journal_dropped(&mut self) {
        let mut health = self.repo.repo.health.lock();
        health.resume = None;
        health.restore_interrupted = false;
    }
}
