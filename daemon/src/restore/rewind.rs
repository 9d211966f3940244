//! The rewind request: takes back the files of a turn and of the later ones, and forks the
//! conversation from just before it.

use std::path::Path;
use std::sync::Arc;

use ckpt_api::{Code, HunkChoice, RestoreReply, RewindReply, RewindRequest, SessionFork, TurnRef};
use ckpt_core::model::{CheckpointId, Record, Scope, SessionRow};
use ckpt_core::store::{Filter, Store};

use super::new_directory::into_worktree;
use super::revert::Revert;
use crate::error::{Error, Result};
use crate::repos::{Daemon, Repo, resolve};
use crate::sessions::forks;
use crate::sessions::turns::{SessionTurns, Turn, session_or_newest, turn_number, turns};
use crate::transcripts::{Fork, NewRoot};

pub fn rewind(daemon: &Arc<Daemon>, request: RewindRequest) -> Result<RewindReply> {
    if request.conversation_only && (request.code_only || request.worktree.is_some()) {
        let message = "`conversation_only` does not go with `code_only` or `worktree`";
        return Err(Error::new(Code::BadRequest, message, "Leave one of them out."));
    }
    let repo = daemon.repo(&request.place)?;
    let session = session_or_newest(&daemon.store, &repo.id, request.session.as_deref())?;
    let number = turn_number(&session, request.turn.as_ref().unwrap_or(&TurnRef::from("last")))?;
    let mut turns = turns(daemon.store.journal(&repo.id, &session.id, u32::MAX)?);
    turns.retain(|turn| turn.number >= number);
    let worktree = request.worktree.as_ref().map(resolve::directory).transpose()?;

    let mut fork = None;
    let mut conversation_problem = None;
    if !request.code_only {
        match Fork::before_turn(daemon, &repo, &session, number)? {
            Ok(possible) => fork = Some(possible),
            Err(why) if request.conversation_only => return Err(no_fork(&why)),
            Err(why) => conversation_problem = Some(why),
        }
    }
    // The files come first: if they cannot be taken back, nothing at all is changed.
    let files = match &worktree {
        _ if request.conversation_only => None,
        Some(dir) => Some(copy_files(daemon, &repo, turns.first(), dir, &request)?),
        None => Some(take_files_back(daemon, &repo, &session, number, &request)?),
    };
    let id = files.as_ref().map_or_else(|| format!("turn-{number}"), |files| files.plan.id.clone());
    let forks_conversation = fork.is_some();
    let mut resume = None;
    if let Some(mut fork) = fork
        && (files.is_some() || request.consent.allows(&id)?)
        && !request.consent.dry_run
    {
        if let Some(new) = &worktree {
            fork.move_to(&NewRoot { old: &repo.root(), new });
        }
        match fork.write(request.place.to_path()?.as_deref()) {
            Ok(written) => {
                let fork = SessionFork { session: written.session.clone(), turn: number };
                forks::record(&mut repo.lock(daemon)?, &session.id, fork)?;
                resume = Some(written);
            }
            Err(error) if request.conversation_only => return Err(error),
            Err(error) => conversation_problem = Some(error.message),
        }
    }
    Ok(RewindReply {
        applied: resume.is_some() || files.as_ref().is_some_and(|files| files.applied),
        id,
        session: session.id,
        agent: session.agent,
        turn: number,
        prompts: turns.iter().map(|turn| turn.prompt().into()).collect(),
        safety: files.as_ref().and_then(|files| files.safety.clone()),
        plan: files.map(|files| files.plan),
        resume,
        forks_conversation: forks_conversation && conversation_problem.is_none(),
        conversation_problem,
    })
}

fn no_fork(why: &str) -> Error {
    let hint = "`ckptctl rewind --code-only` takes back the files.";
    Error::new(Code::NothingToUndo, format!("the conversation cannot be rewound: {why}"), hint)
}

fn take_files_back(
    daemon: &Arc<Daemon>,
    repo: &Arc<Repo>,
    session: &SessionRow,
    first_turn: u64,
    request: &RewindRequest,
) -> Result<RestoreReply> {
    // What a tool call that is still running has written so far is then named in the plan.
    resolve::save_unsettled_edits(daemon, repo);
    let mut locked = repo.lock(daemon)?;
    let revert = Revert {
        scope: Scope::default(),
        markers: request.markers,
        choice: &HunkChoice::default(),
        consent: &request.consent,
    };
    let guard = &daemon.store.gc_guard();
    let turns =
        SessionTurns { session: session.id.clone(), turns: first_turn..=session.state.prompts };
    let forks = forks::continuing_from(guard, &repo.id, session, first_turn)?;
    let mut reply = revert.turns(&mut locked, guard, turns, &forks).map_err(|mut error| {
        if error.code == Code::Conflict {
            error.hint = "Add --markers to get conflict markers, or --worktree DIR to leave these files alone.".into();
        }
        error
    })?;
    if reply.plan.is_empty()
        && first_turn > 1
        && session.state.turns_taken_back.contains(&first_turn)
    {
        let earlier = first_turn - 1;
        reply.plan.warnings.push(format!(
            "turn {first_turn} has been taken back already; --turn {earlier} goes further back"
        ));
    }
    Ok(reply)
}

/// Puts the files from before a turn into a new worktree.
fn copy_files(
    daemon: &Arc<Daemon>,
    repo: &Repo,
    turn: Option<&Turn>,
    dir: &Path,
    request: &RewindRequest,
) -> Result<RestoreReply> {
    let guard = &daemon.store.gc_guard();
    let before = turn.map(|turn| checkpoint_before(guard, repo, turn)).transpose()?.flatten();
    let before = before.ok_or_else(|| {
        let hint =
            "Pick one from `ckptctl list --all`, and run `ckptctl restore REF --worktree DIR`.";
        Error::new(Code::UnknownRef, "the checkpoint from before that prompt has been pruned", hint)
    })?;
    into_worktree(daemon, guard, repo, &before, dir, &request.consent)
}

fn checkpoint_before(store: &Store, repo: &Repo, turn: &Turn) -> Result<Option<Record>> {
    Ok(match turn.before() {
        Some(id) => store.checkpoint(&CheckpointId(id.into()))?,
        None => {
            let made_by = turn.entries.first().map(|prompt| prompt.at);
            store.newest(Filter { made_by, ..Filter::repo(&repo.id) })?
        }
    })
}
