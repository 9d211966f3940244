//! Selects and describes the work that `gaps`, `tracker` and `wrap-up` look at. With neither flag,
//! that is the running session's, or else the most recent work.

use ckpt_api::text::{count, escape};
use ckpt_api::{Kind, WorkQuery, WorkReply};

use crate::ui::{short, time};

#[derive(clap::Args, Clone, Default)]
pub struct WorkArgs {
    /// Look at this session's work
    #[arg(long, value_name = "S")]
    session: Option<String>,
    /// Look at everything since this checkpoint, such as @09:00
    #[arg(long, value_name = "REF", conflicts_with = "session")]
    since: Option<String>,
}

impl From<WorkArgs> for WorkQuery {
    fn from(WorkArgs { session, since }: WorkArgs) -> Self {
        Self { session, since, caller: None }
    }
}

/// Describes the selected work in one line.
pub fn scope(work: &WorkReply) -> String {
    let since = short(&work.since.id);
    let ago = time::ago(work.since.created_at);
    let what = match (&work.session, work.since.kind, &work.since.parent) {
        (Some(session), ..) => format!("session {}", escape(short(session))),
        (_, Kind::SessionEnd, _) => format!("the work since the session-end {since} ({ago})"),
        (_, _, None) => format!("the work since the first checkpoint, {since} ({ago})"),
        _ => format!("the work since {since} ({ago})"),
    };
    let files = count(work.files_changed, "changed file");
    format!("{what}: {files} and {}", count(work.commits.len(), "commit"))
}
