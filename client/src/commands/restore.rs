//! `ckptctl restore`.

use std::path::PathBuf;

use ckpt_api::{RestoreReply, RestoreRequest, Result, endpoints};

use super::shared::consent::{Confirm, with_consent};
use crate::context::Context;

#[derive(clap::Args)]
#[command(
    after_help = "What it overwrites or deletes is saved first, and `ckptctl undo` brings that back.\n\n\
        Examples:\n  ckptctl restore 'latest^'\n  ckptctl restore 'latest^' --head\n  ckptctl restore @10m -- src/db.rs\n  ckptctl restore tests-passing --to ../green"
)]
pub struct RestoreArgs {
    /// The checkpoint to go back to
    #[arg(value_name = "REF")]
    reference: String,
    /// Leave git's index and merge state as they are
    #[arg(long)]
    keep_index: bool,
    /// Move the branch and HEAD back too, even to commits that git has dropped
    #[arg(long, conflicts_with_all = ["to", "paths"])]
    head: bool,
    /// Restore even if the checkpoint is from another branch
    #[arg(long)]
    force: bool,
    /// Restore into a new or empty directory instead of the repo
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    #[command(flatten)]
    confirm: Confirm,
    /// Only these paths
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub fn run(context: &Context, args: RestoreArgs) -> Result<()> {
    let RestoreArgs { reference, keep_index, head, force, to, confirm, paths } = args;
    // A new directory holds nothing that could be lost.
    let confirm = Confirm { yes: confirm.yes || to.is_some(), ..confirm };
    let request = RestoreRequest {
        place: context.place(),
        paths: context.wire_paths(&paths),
        to: to.map(|to| (&context.absolute(&to)).into()),
        keep_index,
        head,
        force,
        ..RestoreRequest::default()
    };
    with_consent(context, confirm, |consent, approved: Option<&RestoreReply>| {
        // `latest` or `@10m` may mean another checkpoint by the time the user has answered.
        let reference = approved.map_or(&reference, |reply| &reply.plan.target.id).clone();
        let request = RestoreRequest { consent, reference, ..request.clone() };
        context.send_with_progress(endpoints::RESTORE, &request)
    })
}
