//! How `list` and `browse` group checkpoints: into steps, and those into turns.

use ckpt_api::text::escape;
use ckpt_api::{Checkpoint, Kind};

use super::short;

/// The prompt that a checkpoint was made for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TurnKey<'a> {
    pub session: &'a str,
    /// Release 0.1.0 did not record it.
    pub number: Option<u64>,
    pub prompt: &'a str,
}

impl<'a> TurnKey<'a> {
    pub fn of(checkpoint: &'a Checkpoint) -> Option<Self> {
        let (session, prompt) = checkpoint.session.as_deref().zip(checkpoint.prompt.as_deref())?;
        Some(Self { session, number: checkpoint.turn, prompt })
    }

    /// Such as `Turn 3 of claude acb439ad`.
    pub fn title(self, agent: Option<&str>) -> String {
        let turn = self.number.map_or("A turn".into(), |number| format!("Turn {number}"));
        escape(format!("{turn} of {} {}", agent.unwrap_or("session"), short(self.session)))
    }
}

/// Joins the checkpoints that hold one command's writes. `checkpoints` are newest first.
pub fn join_steps(checkpoints: impl IntoIterator<Item = Checkpoint>) -> Vec<Checkpoint> {
    let mut steps: Vec<Checkpoint> = Vec::new();
    for checkpoint in checkpoints {
        match steps.last_mut() {
            Some(newer) if continues(newer, &checkpoint) => absorb(newer, checkpoint),
            _ => steps.push(checkpoint),
        }
    }
    steps
}

/// Whether `newer` holds the rest of a command's writes, of which `older` has the start.
pub fn continues(newer: &Checkpoint, older: &Checkpoint) -> bool {
    let is_plain = older.kind == Kind::Auto && !older.pinned && older.test.is_none();
    newer.continues_step && newer.parent.as_ref() == Some(&older.id) && is_plain
}

/// Makes `newer` describe the changes of both.
pub fn absorb(newer: &mut Checkpoint, older: Checkpoint) {
    newer.files_changed += older.files_changed;
    for change in older.changes {
        if newer.changes.iter().all(|known| known.path != change.path) {
            newer.changes.push(change);
        } else if !change.directory {
            newer.files_changed = newer.files_changed.saturating_sub(1);
        }
    }
    newer.parent = older.parent;
    newer.continues_step = older.continues_step;
}
