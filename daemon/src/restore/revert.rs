//! The revert request: takes back a step, a range, a turn or a session, and keeps later edits.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use ckpt_api::{Code, Consent, HunkChoice, RestoreReply, RevertRequestV2};
use ckpt_core::model::{Record, Scope, SessionRow};
use ckpt_core::restore::plan::{Planner, RevertStep};
use ckpt_core::store::GcGuard;

use super::requests::check_choice;
use super::run::{Restore, run};
use crate::error::{Error, Result};
use crate::history::selection::{Selection, Step};
use crate::repos::resolve::{self, resolve};
use crate::repos::{Daemon, LockedRepo, paths};
use crate::sessions::restores::TakenBack;
use crate::sessions::turns::{session_or_newest, turn_number};

/// How to take a selection back.
pub struct Revert<'a> {
    pub scope: Scope,
    pub markers: bool,
    pub choice: &'a HunkChoice,
    pub consent: &'a Consent,
}

pub fn revert(daemon: &Arc<Daemon>, request: RevertRequestV2) -> Result<RestoreReply> {
    let RevertRequestV2 { base, choice, turn } = &request;
    check_choice(choice, base.consent.dry_run)?;
    let place = &base.place;
    let repo = daemon.repo(place)?;
    repo.ensure_startup_checkpoint(daemon);
    resolve::update_latest_for(daemon, place, &base.reference);
    let mut locked = repo.lock(daemon)?;
    let guard = &daemon.store.gc_guard();
    let scope = paths::find_scope(guard, &repo, &base.paths)?;
    let revert = Revert { scope, markers: base.markers, choice, consent: &base.consent };
    let find = |reference| resolve(daemon, place, reference)?.own();

    match (&base.reference, base.session.is_some() || turn.is_some()) {
        (Some(reference), false) => match resolve::split_range(daemon, place, reference) {
            Some((from, to)) => {
                revert.range(&mut locked, guard, find(from)?, find(to.unwrap_or("latest"))?)
            }
            None => revert.step(&mut locked, guard, &find(reference)?),
        },
        (None, true) => {
            let session = session_or_newest(guard, &repo.id, base.session.as_deref())?;
            let turn = turn.as_ref().map(|turn| turn_number(&session, turn)).transpose()?;
            let turns = turn.map_or(0..=session.state.prompts, |turn| turn..=turn);
            revert.turns(&mut locked, guard, &session, turns)
        }
        _ => {
            let message = "a revert takes either a `ref`, or a `session` or a `turn`";
            Err(Error::new(Code::BadRequest, message, "Give one of the two."))
        }
    }
}

impl Revert<'_> {
    fn step(
        &self,
        repo: &mut LockedRepo<'_>,
        guard: &GcGuard<'_>,
        record: &Record,
    ) -> Result<RestoreReply> {
        let selection = Selection::of_checkpoint(guard, record, &self.scope)?;
        let subject = selection.target.short_id().to_owned();
        self.run(repo, guard, selection, &subject, TakenBack::SomeFiles)
    }

    fn range(
        &self,
        repo: &mut LockedRepo<'_>,
        guard: &GcGuard<'_>,
        from: Record,
        to: Record,
    ) -> Result<RestoreReply> {
        let subject = format!("{}..{}", from.short_id(), to.short_id());
        let since = from.id.0.clone();
        let selection = Selection::of_range(guard, from, to, &self.scope)?;
        let mut reply = self.run(repo, guard, selection, &subject, TakenBack::SomeFiles)?;
        reply.plan.revert.get_or_insert_default().since = Some(since);
        Ok(reply)
    }

    /// Takes back what a session changed in these turns. Turn 0 is what came before its first prompt.
    pub fn turns(
        &self,
        repo: &mut LockedRepo<'_>,
        guard: &GcGuard<'_>,
        session: &SessionRow,
        turns: RangeInclusive<u64>,
    ) -> Result<RestoreReply> {
        let is_whole = self.scope.is_whole() && !self.choice.is_used();
        // Taking a turn back twice would conflict with what was taken back beside it.
        let skipped: BTreeSet<u64> = turns
            .clone()
            .filter(|turn| is_whole && session.state.turns_taken_back.contains(turn))
            .collect();
        let is_wanted = |turn| turns.contains(&turn) && !skipped.contains(&turn);
        let mut selection =
            Selection::of_turns(guard, repo.id, &session.id, &is_wanted, &self.scope)?;
        let numbers: Vec<String> =
            skipped.iter().filter(|&&turn| turn > 0).map(u64::to_string).collect();
        if !numbers.is_empty() {
            selection.warnings.push(format!("already taken back: turn {}", numbers.join(", ")));
        }

        let (first, last) = (*turns.start(), *turns.end());
        let subject = match first {
            0 => format!("session {:.8}", session.id),
            _ if first == last => format!("turn {first} of session {:.8}", session.id),
            _ => format!("turns {first} to {last} of session {:.8}", session.id),
        };
        let taken_back = if is_whole {
            TakenBack::Turns { session: &session.id, turns: turns.clone().collect() }
        } else {
            TakenBack::SomeFiles
        };
        let mut reply = self.run(repo, guard, selection, &subject, taken_back)?;
        let facts = reply.plan.revert.get_or_insert_default();
        facts.session = Some(session.id.clone());
        facts.turn = (first > 0 && first == last).then_some(first);
        Ok(reply)
    }

    fn run(
        &self,
        repo: &mut LockedRepo<'_>,
        guard: &GcGuard<'_>,
        Selection { target, steps, unattributed, warnings }: Selection,
        subject: &str,
        taken_back: TakenBack<'_>,
    ) -> Result<RestoreReply> {
        let to_revert = |Step { before, after, scope }: Step| {
            RevertStep::between(guard, &before, &after, scope)
        };
        let steps: Vec<RevertStep> = steps.into_iter().map(to_revert).collect::<Result<_, _>>()?;
        let make_plan = |planner: Planner<'_>, target: &Record| {
            planner.with_hunks(self.choice).revert(target, &steps, &self.scope, self.markers)
        };
        let mut restore = Restore::new(&target, format!("before reverting {subject}"), &make_plan);
        restore.after = format!("reverted {subject}");
        restore.taken_back = taken_back;
        let mut reply = run(repo, &restore, self.consent)?;

        reply.plan.warnings.splice(..0, warnings);
        let facts = reply.plan.revert.get_or_insert_default();
        facts.steps = steps.len() as u64;
        facts.markers = self.markers;
        facts.unattributed = unattributed;
        Ok(reply)
    }
}
