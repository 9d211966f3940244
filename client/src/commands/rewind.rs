//! `ckptctl rewind`.

use std::path::PathBuf;

use ckpt_api::{Result, RewindReply, RewindRequest, TurnRef, endpoints};

use super::shared::consent::{Confirm, with_consent};
use crate::context::Context;

#[derive(clap::Args)]
#[command(after_help = "\
It takes back what that prompt and the session's later ones changed, and keeps
other people's edits. For Claude Code, Codex and Gemini CLI it also forks the
conversation, and prints the command that resumes it. `ckptctl list` shows the
turns, and `ckptctl undo` brings the files back.

Examples:
  ckptctl rewind                           undo the last prompt
  ckptctl rewind --turn 3                  go back to just before the third
  ckptctl rewind --turn 3 --worktree ../b  try it another way, beside this one")]
pub struct RewindArgs {
    /// The prompt to go back before: its number in the session, or `last` [default: last]
    #[arg(long, value_name = "N")]
    turn: Option<TurnRef>,
    /// The session [default: the newest agent's]
    #[arg(long, value_name = "S")]
    session: Option<String>,
    /// Take back only the files
    #[arg(long)]
    code_only: bool,
    /// Only fork the conversation
    #[arg(long, conflicts_with_all = ["code_only", "worktree", "markers"])]
    conversation_only: bool,
    /// Leave these files alone, and put those from before the prompt in a new git worktree
    #[arg(long, value_name = "DIR")]
    worktree: Option<PathBuf>,
    /// Go ahead despite conflicts, and mark them in the files
    #[arg(long)]
    markers: bool,
    #[command(flatten)]
    confirm: Confirm,
}

pub fn run(context: &Context, args: RewindArgs) -> Result<()> {
    let RewindArgs { turn, session, code_only, conversation_only, worktree, markers, confirm } =
        args;
    let asked = RewindRequest {
        place: context.place(),
        session,
        turn,
        code_only,
        conversation_only,
        markers,
        worktree: worktree.map(|dir| (&context.absolute(&dir)).into()),
        ..RewindRequest::default()
    };
    with_consent(context, confirm, |consent, approved: Option<&RewindReply>| {
        let mut request = RewindRequest { consent, ..asked.clone() };
        // The last turn may be another one by the time the user has answered.
        if let Some(approved) = approved {
            request.session = Some(approved.session.clone());
            request.turn = Some(TurnRef::Number(approved.turn));
        }
        context.send_with_progress(endpoints::REWIND, &request)
    })
}
