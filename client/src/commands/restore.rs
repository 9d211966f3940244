//! `ckptctl restore`.

use std::path::PathBuf;

use ckpt_api::{RestoreRequest, RestoreRequestV2, Result, endpoints};

use super::shared::consent::Confirm;
use super::shared::hunks::with_consent_or_hunks;
use crate::context::Context;

#[derive(clap::Args)]
#[command(after_help = "\
What it overwrites or deletes is saved first; `ckptctl undo` brings that back.

Examples:
  ckptctl restore 'latest^'              take back the last change
  ckptctl restore 'latest^' --head       the same after a git reset or rebase
  ckptctl restore -- src/db.rs           bring back a file's last other version
  ckptctl restore @yesterday -- src      bring back a directory as it was then
  ckptctl restore -p tests-passing       choose the hunks to bring back
  ckptctl restore 9f3a --worktree ../b   try that state beside this one")]
pub struct RestoreArgs {
    /// The checkpoint to go back to. Without it, each PATH gets its newest version that differs
    #[arg(value_name = "REF", required_unless_present = "paths")]
    reference: Option<String>,
    /// Ask hunk by hunk, with the keys of `git add -p`
    #[arg(short, long, conflicts_with_all = ["head", "to", "worktree"])]
    patch: bool,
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
    #[arg(long, value_name = "DIR", requires = "reference")]
    to: Option<PathBuf>,
    /// Restore into a new git worktree instead of the repo
    #[arg(long, value_name = "DIR", conflicts_with_all = ["to", "head", "keep_index", "paths"])]
    worktree: Option<PathBuf>,
    #[command(flatten)]
    confirm: Confirm,
    /// Only these paths
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub fn run(context: &Context, args: RestoreArgs) -> Result<()> {
    let RestoreArgs { reference, patch, keep_index, head, force, to, worktree, confirm, paths } =
        args;
    // A new directory holds nothing that could be lost.
    let confirm = Confirm { yes: confirm.yes || to.is_some() || worktree.is_some(), ..confirm };
    let [to, worktree] = [to, worktree].map(|dir| dir.map(|dir| (&context.absolute(&dir)).into()));
    let request = RestoreRequest {
        place: context.place(),
        paths: context.wire_paths(&paths),
        to,
        keep_index,
        head,
        force,
        ..RestoreRequest::default()
    };
    with_consent_or_hunks(context, confirm, patch, |consent, choice, approved| {
        // `latest` or `@10m` may mean another checkpoint by the time the user has answered.
        let resolved = |given| approved.map_or(given, |reply| &reply.plan.target.id).clone();
        let reference = reference.as_ref().map(resolved).unwrap_or_default();
        let base = RestoreRequest { consent, reference, ..request.clone() };
        let request = RestoreRequestV2 { base, choice, worktree: worktree.clone() };
        context.send_with_progress(endpoints::RESTORE, &request)
    })
}
