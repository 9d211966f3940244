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
    let place = context.place();
    let paths = context.wire_paths(&paths);
    let request = RevertRequest { place, session, paths, markers, ..RevertRequest::default() };
    with_consent(context, confirm, |consent, approved: Option<&RestoreReply>| {
        // `latest` or `@10m` may mean another checkpoint by the time the user has answered.
        let resolved = |given| approved.map_or(given, |reply| &reply.plan.target.id).clone();
        let reference = reference.as_ref().map(resolved);
        let request = RevertRequest { consent, reference, ..request.clone() };
        context.send_with_progress(endpoints::REVERT, &request)
    })
}
