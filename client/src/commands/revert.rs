//! `ckptctl revert`.

use std::path::PathBuf;

use ckpt_api::{RestorePlan, Result, RevertRequest, RevertRequestV2, TurnRef, endpoints};

use super::shared::consent::Confirm;
use super::shared::hunks::with_consent_or_hunks;
use crate::context::Context;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true).multiple(true).args(["reference", "session", "turn"])))]
#[command(after_help = "\
`ckptctl undo` reverses it.

Examples:
  ckptctl revert --turn last             take back the last prompt's changes
  ckptctl revert --session acb4 -- src   take back a session's changes in src
  ckptctl revert 9f3a                    take back one step
  ckptctl revert 51be..9f3a              take back the steps after 51be
  ckptctl revert -p --turn 2             choose the hunks to take back")]
pub struct RevertArgs {
    /// Take back the changes that this checkpoint recorded, or those of a range A..B
    #[arg(value_name = "REF", conflicts_with_all = ["session", "turn"])]
    reference: Option<String>,
    /// Take back everything that this session's tool calls changed
    #[arg(long, value_name = "S")]
    session: Option<String>,
    /// Take back one prompt's changes: its number in the session, or `last`. The session is by
    /// default the newest agent's
    #[arg(long, value_name = "N")]
    turn: Option<TurnRef>,
    /// Ask hunk by hunk, with the keys of `git add -p`
    #[arg(short, long)]
    patch: bool,
    /// Go ahead despite conflicts, and mark them in the files
    #[arg(long)]
    markers: bool,
    #[command(flatten)]
    confirm: Confirm,
    /// Only these paths
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub fn run(context: &Context, args: RevertArgs) -> Result<()> {
    let RevertArgs { reference, session, turn, patch, markers, confirm, paths } = args;
    let (place, paths) = (context.place(), context.wire_paths(&paths));
    let base =
        RevertRequest { place, reference, session, paths, markers, ..RevertRequest::default() };
    let asked = RevertRequestV2 { turn, ..base.into() };
    with_consent_or_hunks(context, confirm, patch, |consent, choice, approved| {
        let mut request = RevertRequestV2 { choice, ..asked.clone() };
        request.base.consent = consent;
        if let Some(approved) = approved {
            name_exactly(&mut request, &approved.plan);
        }
        context.send_with_progress(endpoints::REVERT, &request)
    })
}

/// `latest`, `@10m` or `--turn last` may mean something else by the time the user has answered.
fn name_exactly(request: &mut RevertRequestV2, plan: &RestorePlan) {
    let facts = plan.revert.clone().unwrap_or_default();
    let since = facts.since.map(|id| format!("{id}..")).unwrap_or_default();
    request.base.reference = facts.session.is_none().then(|| format!("{since}{}", plan.target.id));
    request.base.session = facts.session;
    request.turn = facts.turn.map(TurnRef::Number);
}
