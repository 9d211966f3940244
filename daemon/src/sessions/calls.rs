//! Places sessions' tool calls in the history, so that a change can be traced to one.

use std::collections::HashMap;

use ckpt_api::{Kind, ToolStep};
use ckpt_core::model::{Order, Origin, Record, RelPath, RepoId, SessionRow};
use ckpt_core::store::Store;

use super::authorship::{Author, Call, Saved, author};
use super::turns::{Turn, checkpoints_of, turns};
use crate::error::Result;

/// A repo's tool calls. A session's journal is read when it is first needed.
pub struct Calls<'a> {
    store: &'a Store,
    repo: &'a RepoId,
    sessions: Vec<SessionRow>,
    /// The places of the checkpoints of the sessions that have been read, by their ids.
    orders: HashMap<String, Order>,
    /// The turns of the sessions that have been read.
    turns: HashMap<String, Vec<Turn>>,
    known: Vec<Call>,
    lost: Vec<LostChange>,
}

/// A change of a call whose checkpoints have been pruned.
pub struct LostChange {
    pub session: String,
    pub turn: u64,
    pub path: RelPath,
}

/// Who made a change. All fields are None if no agent did.
#[derive(Clone, Default)]
pub struct Credit {
    pub agent: Option<String>,
    pub session: Option<String>,
    pub turn: Option<u64>,
    pub prompt: Option<String>,
    /// Why it may have been someone else.
    pub doubt: Option<String>,
}

impl<'a> Calls<'a> {
    pub fn new(store: &'a Store, repo: &'a RepoId) -> Result<Self> {
        let mut sessions = store.sessions(repo, "", u32::MAX)?;
        sessions.retain(|row| row.state.steps > 0 || row.state.prompts > 0);
        let (orders, turns, known, lost) = Default::default();
        Ok(Self { store, repo, sessions, orders, turns, known, lost })
    }

    /// Reads a session's journal, unless that has been done.
    pub fn read(&mut self, session: &str) -> Result<()> {
        if self.turns.contains_key(session) {
            return Ok(());
        }
        let turns = turns(self.store.journal(self.repo, session, u32::MAX)?);
        self.orders.extend(self.store.orders(&checkpoints_of(&turns))?);
        for turn in &turns {
            let mut last_checkpoint = turn.before();
            for step in turn.steps() {
                let not_before = last_checkpoint.and_then(|id| self.orders.get(id)).copied();
                self.add(session, turn.number, step, not_before);
                last_checkpoint = step.after.as_deref();
            }
        }
        self.turns.insert(session.into(), turns);
        Ok(())
    }

    fn add(&mut self, session: &str, turn: u64, step: &ToolStep, not_before: Option<Order>) {
        let [before, after] =
            [&step.before, &step.after].map(|id| self.orders.get(id.as_deref()?).copied());
        let Some(after) = after.filter(|_| before.is_some() == step.before.is_some()) else {
            let paths = step.changes.iter().flat_map(|it| it.from.iter().chain([&it.path]));
            let lost = |path| LostChange { session: session.into(), turn, path };
            self.lost.extend(paths.map(|path| lost(RelPath::new(&path.path))));
            return;
        };
        self.known.push(Call {
            session: session.into(),
            turn,
            before,
            after,
            not_before,
            file: step.file.as_ref().filter(|_| step.command.is_none()).map(RelPath::new),
            command: step.command.clone(),
            saved_in_editor: step.saved_in_editor.iter().map(|it| RelPath::new(&it.path)).collect(),
            overlapped: step.overlapped,
        });
    }

    /// The calls of the sessions that have been read.
    pub fn known(&self) -> &[Call] {
        &self.known
    }

    pub fn lost(&self) -> &[LostChange] {
        &self.lost
    }

    /// Judges the change that a checkpoint made to a path.
    pub fn author(&mut self, record: &Record, path: &RelPath) -> Result<Author<'_>> {
        let was_active = |row: &&SessionRow| {
            (row.started_at..=row.active_at).contains(&record.created_at)
                && !self.turns.contains_key(&row.id)
        };
        let active = self.sessions.iter().filter(was_active).map(|row| row.id.clone());
        for session in active.chain(record.session.clone()).collect::<Vec<_>>() {
            self.read(&session)?;
        }
        let labelled = record.session.as_deref().filter(|_| record.kind == Kind::Auto);
        let follows_restart = record.details.origin == Origin::Watch;
        Ok(author(&self.known, &Saved { at: record.order, labelled, follows_restart }, path))
    }

    /// Names the agent, the session and the prompt behind that change.
    pub fn credit(&mut self, record: &Record, path: &RelPath) -> Result<Credit> {
        let (call, doubt) = match self.author(record, path)? {
            Author::NoAgent => return Ok(Credit::default()),
            Author::Call(call) => (Some(call), None),
            Author::Perhaps(calls, why) => (calls.first().copied(), Some(why.into())),
        };
        let (session, turn) = match call {
            Some(call) => (Some(call.session.clone()), Some(call.turn).filter(|&turn| turn > 0)),
            None => (record.session.clone(), record.details.turn),
        };
        let row = self.sessions.iter().find(|row| Some(&row.id) == session.as_ref());
        let turns = session.as_ref().and_then(|session| self.turns.get(session));
        let prompt = turns.into_iter().flatten().find(|it| Some(it.number) == turn);
        let prompt = prompt.map(|turn| turn.prompt().to_owned());
        Ok(Credit {
            agent: row.map(|row| row.agent.clone()),
            prompt: prompt.or_else(|| record.details.prompt.clone()),
            session,
            turn,
            doubt,
        })
    }
}
