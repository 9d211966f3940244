//! `ckptctl list`.

mod rows;
mod summary;

use std::collections::HashMap;

use ckpt_api::{Kind, ListFilter, ListQuery, ListReply, Result, Session, SessionsQuery, endpoints};

use crate::context::Context;

const DEFAULT_LIMIT: u32 = 20;
/// How many checkpoints are read to fill the rows of a list that folds them.
const CHECKPOINTS_TO_FOLD: u32 = 200;

#[derive(clap::Args)]
#[command(
    after_help = "In a row, +path was added, -path was deleted and old->new was renamed. A * marks\na pinned checkpoint.\n\nExamples:\n  ckptctl list\n  ckptctl list --since yesterday --branch main\n  ckptctl list --kind tests-passing -n 5"
)]
pub struct ListArgs {
    /// Only this kind
    #[arg(long, value_name = "K", value_parser = Kind::ALL.map(|kind| kind.as_str()), ignore_case = true)]
    kind: Option<String>,
    /// Only those with this tag
    #[arg(long, value_name = "T")]
    tag: Option<String>,
    /// Only those of this session
    #[arg(long, value_name = "S")]
    session: Option<String>,
    /// Only those since a time, such as 2h, 9am or yesterday
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only those made on this branch
    #[arg(long, value_name = "B")]
    branch: Option<String>,
    /// Only those that were pulled from this machine
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// How many [default: 20]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Continue from the `next` value of an earlier --json listing
    #[arg(long)]
    cursor: Option<String>,
    /// List all of them, without folding consecutive auto checkpoints
    #[arg(long)]
    all: bool,
    /// List the checkpoints of every repo
    #[arg(long)]
    all_repos: bool,
}

pub fn run(context: &Context, args: ListArgs) -> Result<()> {
    let ListArgs { kind, tag, session, since, branch, machine, limit, cursor, all, all_repos } =
        args;
    let folds = !all && !all_repos && kind.is_none() && limit.is_none() && !context.json;
    let wanted = match limit {
        Some(limit) => limit,
        None if all || since.is_some() => u32::MAX,
        None if folds => CHECKPOINTS_TO_FOLD,
        None => DEFAULT_LIMIT,
    };
    let max_rows = if folds && since.is_none() { DEFAULT_LIMIT as usize } else { usize::MAX };
    let is_filtered =
        [&kind, &tag, &session, &since, &branch, &machine].iter().any(|it| it.is_some());
    let query = ListQuery { kind, tag, session, limit: None, cursor, all_repos };
    let filter = ListFilter { since, branch, machine, changed: None };
    let reply = context.list_checkpoints(query, filter, wanted)?;
    context.page(&reply, |out, reply| match reply.checkpoints.is_empty() {
        true if is_filtered => out.line("No checkpoint matches. `ckptctl list` shows them all."),
        true => out.line("No checkpoints. `ckptctl save` makes one."),
        false => {
            let sessions = sessions(context, reply);
            rows::Layout { folds, max_rows, with_repo: all_repos, sessions }.print(out, reply);
        }
    });
    Ok(())
}

/// The sessions, by id. A heading can do without its session, so an error is ignored.
fn sessions(context: &Context, reply: &ListReply) -> HashMap<String, Session> {
    if reply.checkpoints.iter().all(|checkpoint| checkpoint.session.is_none()) {
        return HashMap::new();
    }
    let query = SessionsQuery { limit: Some(CHECKPOINTS_TO_FOLD) };
    let sessions = context.query(endpoints::SESSIONS, query).map(|reply| reply.sessions);
    sessions.into_iter().flatten().map(|session| (session.id.clone(), session)).collect()
}
