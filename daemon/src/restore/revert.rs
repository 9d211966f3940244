//! The revert request: takes back a step, a range, a turn or a session, and keeps later edits.

use std::collections::HashMap;
use std::sync::Arc;

use ckpt_api::{Code, Consent, HunkChoice, RestoreReply, RevertRequestV2};
use ckpt_core::model::{Record, Scope, SessionRow};
use ckpt_core::restore::plan::{Planner, RevertStep};
use ckpt_core::store::{Filter, GcGuard};

use super::requests::check_choice;
use super::run::{Restore, run};
use crate::error::{Error, Result};
use crate::history::selection::{Selection, Step};
use crate::repos::resolve::{self, resolve};
use crate::repos::{Daemon, LockedRepo, paths};
use crate::sessions::open_session;
use crate::sessions::restores::{TakenBack, last_taken_back};
use crate::sessions::turns::{SessionTurns, session_or_newest, turn_number};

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
            revert.turns(&mut locked, guard, SessionTurns::one_or_all(&session, turn), &[])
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

    /// Takes back what was changed in these turns, and in all turns of the `forks`.
    pub fn turns(
        &self,
        repo: &mut LockedRepo<'_>,
        guard: &GcGuard<'_>,
        turns: SessionTurns,
        forks: &[SessionRow],
    ) -> Result<RestoreReply> {
        let session = turns.session.clone();
        let (first, last) = (*turns.turns.start(), *turns.turns.end());
        let mut wanted = vec![turns];
        wanted.extend(forks.iter().map(|fork| SessionTurns::one_or_all(fork, None)));
        let mut selection = Selection::of_turns(guard, repo.id, &wanted, &self.scope)?;
        let warnings = warnings_about_turns(repo, &wanted, &selection)?;
        selection.warnings.extend(warnings);

        let subject = match first {
            0 => format!("session {session:.8}"),
            _ if first == last => format!("turn {first} of session {session:.8}"),
            _ => format!("turns {first} to {last} of session {session:.8}"),
        };
        let is_whole = self.scope.is_whole() && !self.choice.is_used();
        let taken_back = if is_whole { TakenBack::Turns(&wanted) } else { TakenBack::SomeFiles };
        let mut reply = self.run(repo, guard, selection, &subject, taken_back)?;
        let facts = reply.plan.revert.get_or_insert_default();
        facts.session = Some(session);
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
        let steps = revert_steps(guard, steps)?;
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

fn revert_steps(guard: &GcGuard<'_>, steps: Vec<Step>) -> Result<Vec<RevertStep>> {
    let mut journals = HashMap::new();
    let mut revert_steps = Vec::new();
    for Step { before, after, scope, turn } in steps {
        let mut step = RevertStep::between(guard, &before, &after, scope)?;
        if let Some((session, turn)) = turn {
            if !journals.contains_key(&session) {
                journals.insert(session.clone(), guard.journal(&after.repo, &session, u32::MAX)?);
            }
            step.was_taken_back = last_taken_back(&journals[&session])
                .is_some_and(|(at, turns)| after.created_at < at && turns.contains(&turn));
        }
        revert_steps.push(step);
    }
    Ok(revert_steps)
}

/// What a person might not expect when these turns are taken back. The first are those that they named.
fn warnings_about_turns(
    repo: &LockedRepo<'_>,
    wanted: &[SessionTurns],
    selection: &Selection,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for (n, turns) in wanted.iter().enumerate() {
        let id = &turns.session;
        if n > 0 {
            warnings.push(format!(
                "session {id:.8} went on from these turns, so its changes are taken back too"
            ));
        }
        if open_session(repo, id)
            .is_some_and(|open| open.in_turn && turns.has(id, open.row.state.prompts))
        {
            warnings.push(format!(
                "session {id:.8} has not finished its turn; stop the agent, or it may write more"
            ));
        }
    }
    let head = |record: &Record| record.details.head.clone();
    let newest = repo.store.newest(Filter::own(repo.id))?;
    if let Some(oldest) = selection.steps.last().map(|step| &step.before)
        && let (Some(then), Some(now)) = (head(oldest), newest.as_ref().and_then(head))
        && then != now
    {
        let force = if then.branch == now.branch { "" } else { " --force" };
        warnings.push(format!(
            "git was on {then} before these changes, and stays on {now}; `ckptctl restore {} --head{force}` takes git and all files back instead",
            oldest.short_id()
        ));
    }
    Ok(warnings)
}
