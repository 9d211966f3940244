//! Picks changes out of the history: a checkpoint's, a range's, or those of a session's turns.

use std::collections::BTreeMap;

use ckpt_api::text::count;
use ckpt_api::{Code, Snag};
use ckpt_core::model::{Change, Record, RepoId, Scope, worth_showing};
use ckpt_core::store::GcGuard;
use ckpt_core::tree::{diff, require_paths};

use crate::error::{Error, Result};
use crate::sessions::authorship::{Author, Call};
use crate::sessions::calls::Calls;
use crate::sessions::turns::SessionTurns;

pub struct Selection {
    /// The checkpoint at the end of the newest step.
    pub target: Record,
    /// Newest first.
    pub steps: Vec<Step>,
    /// The changes that are left out, because it is not certain that the session made them.
    pub unattributed: Vec<Snag>,
    pub warnings: Vec<String>,
}

/// The changes within `scope` between two checkpoints.
pub struct Step {
    pub before: Record,
    pub after: Record,
    pub scope: Scope,
    /// The session and the turn that made them, if they were selected by those.
    pub turn: Option<(String, u64)>,
}

impl Selection {
    /// The step that led to a checkpoint's files.
    pub fn of_checkpoint(guard: &GcGuard<'_>, record: &Record, scope: &Scope) -> Result<Self> {
        let asked = record.short_id();
        let (Some(before), after) = guard.step_to(record)? else {
            let message =
                format!("{asked} has the oldest files in the history, so no step led to it");
            let hint = "Pick a later checkpoint from `ckptctl list --all`.";
            return Err(Error::new(Code::NothingToUndo, message, hint));
        };
        let mut warnings = Vec::new();
        if after.id != record.id {
            warnings.push(format!(
                "{asked} changed no file, so this is the step that led to its files"
            ));
        }
        if after.details.step.merged > 0 {
            let (steps, id) = (count(after.details.step.merged + 1, "step"), after.short_id());
            warnings.push(format!(
                "pruning has merged {steps} into {id}, and all of them are taken back"
            ));
        }
        let mut selection = Self::of_range(guard, before, after, scope)?;
        selection.warnings.splice(..0, warnings);
        Ok(selection)
    }

    /// The steps after `before`, up to `after`, as one.
    pub fn of_range(
        guard: &GcGuard<'_>,
        before: Record,
        after: Record,
        scope: &Scope,
    ) -> Result<Self> {
        let id = after.short_id();
        if before.order > after.order {
            let message = format!("{} is newer than {id}", before.short_id());
            return Err(Error::new(
                Code::BadRequest,
                message,
                "In `A..B`, name the older one first.",
            ));
        }
        require_paths(guard, scope, &[before.snapshot.tree, after.snapshot.tree])?;
        let branch = |record: &Record| record.details.head.as_ref().map(|head| head.branch.clone());
        let mut warnings = Vec::new();
        if branch(&before) != branch(&after) {
            warnings.push(format!(
                "the step to {id} switched branches; only its changes to files are taken back"
            ));
        }
        let target = after.clone();
        let steps = vec![Step { before, after, scope: scope.clone(), turn: None }];
        Ok(Self { target, steps, unattributed: Vec::new(), warnings })
    }

    /// From each step of the history, the changes that were made in these turns.
    pub fn of_turns(
        guard: &GcGuard<'_>,
        repo: &RepoId,
        wanted: &[SessionTurns],
        scope: &Scope,
    ) -> Result<Self> {
        let history: Vec<Record> = guard.timeline(repo, None).collect::<Result<_, _>>()?;
        let mut calls = Calls::new(guard, repo)?;
        wanted.iter().try_for_each(|turns| calls.read(&turns.session))?;
        let is_wanted = |session: &str, turn| wanted.iter().any(|turns| turns.has(session, turn));
        let mut unattributed = BTreeMap::new();
        for lost in calls.lost().iter().filter(|lost| is_wanted(&lost.session, lost.turn)) {
            if scope.covers(&lost.path) {
                let why = "the checkpoints of that tool call are no longer in the history";
                unattributed.insert(lost.path.clone(), why.to_owned());
            }
        }
        let is_ours = |call: &Call| is_wanted(&call.session, call.turn);
        let ours: Vec<Call> = calls.known().iter().filter(|call| is_ours(call)).cloned().collect();
        let is_labelled = |record: &Record| match (&record.session, record.details.turn) {
            (Some(session), Some(turn)) => is_wanted(session, turn),
            // Release 0.1.0 did not record a checkpoint's turn.
            (Some(session), None) => wanted.iter().any(|turns| turns.session == *session),
            (None, _) => false,
        };

        let mut steps = Vec::new();
        for [after, before] in history.array_windows() {
            let is_during_call = ours.iter().any(|call| call.may_cover(after.order));
            if !is_labelled(after) && !is_during_call {
                continue;
            }
            let changes =
                diff(guard, Some(before.snapshot.tree), Some(after.snapshot.tree), scope)?;
            let mut own = Vec::new();
            let mut turn = None;
            for Change { path, .. } in worth_showing(&changes).filter(|it| scope.covers(&it.path)) {
                match calls.author(after, path)? {
                    Author::Call(call) if is_ours(call) => {
                        own.push(path.clone());
                        turn = Some((call.session.clone(), call.turn));
                    }
                    Author::Perhaps(suspects, why)
                        if suspects.iter().any(|call| is_ours(call))
                            || (suspects.is_empty() && is_labelled(after)) =>
                    {
                        unattributed
                            .insert(path.clone(), format!("{why} (in {})", after.short_id()));
                    }
                    _ => {}
                }
            }
            if !own.is_empty() {
                let is_whole_step = own.len() == worth_showing(&changes).count();
                let scope = if is_whole_step { scope.clone() } else { Scope(own) };
                steps.push(Step { before: before.clone(), after: after.clone(), scope, turn });
            }
        }
        let newest_step = steps.first().map(|step| &step.after);
        let target = newest_step.or(history.iter().find(|it| is_labelled(it))).or(history.first());
        let target = target.cloned().ok_or_else(|| {
            Error::new(Code::NothingToUndo, "this repo has no checkpoints", "Run `ckptctl watch`.")
        })?;
        let unattributed = unattributed.into_iter();
        let unattributed = unattributed.map(|(path, why)| Snag { path: path.to_wire(), why });
        Ok(Self { target, steps, unattributed: unattributed.collect(), warnings: Vec::new() })
    }

    /// The steps' changes, sorted by path. Those to one path are joined, unless someone else changed
    /// it between them.
    pub fn changes(&self, guard: &GcGuard<'_>) -> Result<Vec<Change>> {
        let mut by_path: BTreeMap<_, Vec<Change>> = BTreeMap::new();
        for Step { before, after, scope, .. } in self.steps.iter().rev() {
            let changes =
                diff(guard, Some(before.snapshot.tree), Some(after.snapshot.tree), scope)?;
            for change in worth_showing(&changes).filter(|change| scope.covers(&change.path)) {
                let earlier = by_path.entry(change.path.clone()).or_default();
                match earlier.last_mut() {
                    Some(last) if last.after == change.before => last.after = change.after,
                    _ => earlier.push(change.clone()),
                }
            }
        }
        Ok(by_path.into_values().flatten().filter(|change| change.before != change.after).collect())
    }
}
