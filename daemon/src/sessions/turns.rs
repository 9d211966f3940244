//! Cuts a session's journal into turns, and finds the turn that a request names.

use std::ops::RangeInclusive;

use ckpt_api::text::count;
use ckpt_api::{Code, FileChange, Happening, JournalEntry, ToolStep, TurnRef};
use ckpt_core::model::{RepoId, SessionRow};
use ckpt_core::store::Store;

use crate::error::{Error, Result};
use crate::repos::resolve::known_session;

/// How many of the newest sessions are searched for an agent's.
const SESSIONS_SEARCHED: u32 = 200;

/// A prompt, and the journal's entries up to the next one.
pub struct Turn {
    /// It is 0 for the entries before the first prompt.
    pub number: u64,
    pub entries: Vec<JournalEntry>,
}

/// Some turns of one session. Turn 0 is what came before its first prompt.
pub struct SessionTurns {
    pub session: String,
    pub turns: RangeInclusive<u64>,
}

impl SessionTurns {
    pub fn one_or_all(session: &SessionRow, turn: Option<u64>) -> Self {
        let turns = turn.map_or(0..=session.state.prompts, |turn| turn..=turn);
        Self { session: session.id.clone(), turns }
    }

    pub fn has(&self, session: &str, turn: u64) -> bool {
        self.session == session && self.turns.contains(&turn)
    }
}

/// `journal` must be the whole of it.
pub fn turns(journal: Vec<JournalEntry>) -> Vec<Turn> {
    let mut turns = vec![Turn { number: 0, entries: Vec::new() }];
    for entry in journal {
        if matches!(entry.what, Happening::Prompt { .. }) {
            turns.push(Turn { number: turns.len() as u64, entries: Vec::new() });
        }
        if let Some(turn) = turns.last_mut() {
            turn.entries.push(entry);
        }
    }
    turns
}

/// The ids of the checkpoints at which these turns began, and at both ends of their tool calls.
pub fn checkpoints_of(turns: &[Turn]) -> Vec<&str> {
    let steps = turns.iter().flat_map(Turn::steps);
    let ends = steps.flat_map(|step| [step.before.as_deref(), step.after.as_deref()]);
    ends.chain(turns.iter().map(Turn::before)).flatten().collect()
}

impl Turn {
    pub fn prompt(&self) -> &str {
        match self.entries.first().map(|entry| &entry.what) {
            Some(Happening::Prompt { text }) => text,
            _ => "",
        }
    }

    pub fn reply(&self) -> Option<&str> {
        self.entries.iter().rev().find_map(|entry| match &entry.what {
            Happening::Reply { text } => Some(text.as_str()),
            _ => None,
        })
    }

    pub fn steps(&self) -> impl Iterator<Item = &ToolStep> {
        self.entries.iter().filter_map(|entry| match &entry.what {
            Happening::Step(step) => Some(&**step),
            _ => None,
        })
    }

    pub fn changes(&self) -> impl Iterator<Item = &FileChange> {
        self.steps().flat_map(|step| &step.changes)
    }

    /// The id of the checkpoint from before it. Release 0.1.0 recorded none at a prompt.
    pub fn before(&self) -> Option<&str> {
        let at_prompt = self.entries.first()?.checkpoint.as_deref();
        at_prompt.or_else(|| self.steps().next()?.before.as_deref())
    }
}

/// The session that `word` names, or else the newest one that has had a prompt.
pub fn session_or_newest(store: &Store, repo: &RepoId, word: Option<&str>) -> Result<SessionRow> {
    if let Some(word) = word {
        return known_session(store, repo, word);
    }
    let mut sessions = store.sessions(repo, "", SESSIONS_SEARCHED)?.into_iter();
    sessions.find(|row| row.state.prompts > 0).ok_or_else(|| {
        let hint = "`ckptctl setup` connects your agents. `ckptctl restore 'latest^'` takes back the last change, whoever made it.";
        Error::new(Code::UnknownRef, "no agent's prompt has been recorded in this repo", hint)
    })
}

/// The number of a turn that the session has.
pub fn turn_number(session: &SessionRow, turn: &TurnRef) -> Result<u64> {
    let prompts = session.state.prompts;
    let hint = format!("`ckptctl sessions {:.8}` shows its turns.", session.id);
    let number = match turn {
        TurnRef::Number(number) => *number,
        TurnRef::Word(word) if word.trim().eq_ignore_ascii_case("last") => prompts.max(1),
        TurnRef::Word(word) => word.parse().map_err(|_| {
            let message = format!("`{word}` is not a turn: give a number from 1, or `last`");
            Error::new(Code::BadRequest, message, &hint)
        })?,
    };
    if (1..=prompts).contains(&number) {
        return Ok(number);
    }
    let message = format!(
        "session {:.8} has no turn {number}: it has {}",
        session.id,
        count(prompts, "turn")
    );
    Err(Error::new(Code::UnknownRef, message, hint))
}
