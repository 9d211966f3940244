//! How `list` and `browse` name the turn that a checkpoint belongs to.

use ckpt_api::Checkpoint;
use ckpt_api::text::escape;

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
