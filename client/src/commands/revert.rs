//! `ckptctl revert`.

use std::path::PathBuf;

use ckpt_api::{RestoreReply, Result, RevertRequest, endpoints};

use super::shared::consent::{Confirm, with_consent};
use crate::context::Context;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true).args(["reference", "session"])))]
#[command(
    after_help = "`ckptctl undo` reverses it.\n\nExamples:\n  ckptctl revert 9f3a\n  ckptctl revert --session acb4 -- src"
)]
pub struct RevertArgs {
    /// Take back the changes that this checkpoint recorded
    #[arg(value_name = "REF")]
    reference: Option<String>,
    /// Take back everything that this session's tool calls changed
    #[arg(long, value_name = "S")]
    session: Option<String>,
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
    let RevertArgs { reference, session, markers, confirm, paths } = args;
    with_consent(context, confirm, |consent, approved: Option<&RestoreReply>| {
        let reference = reference
            .as_ref()
            .map(|given| approved.map_or(given, |reply| &reply.plan.target.id).clone());
        let request = RevertRequest {
            place: context.place(),
            consent,
            reference,
            session: session.clone(),
            paths: context.wire_paths(&paths),
            markers,
        };
        context.send_with_progress(endpoints::REVERT, &request)
    })
}
