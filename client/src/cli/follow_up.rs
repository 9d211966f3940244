//! The arguments of `gaps`, `tracker` and `wrap-up`.

use std::path::PathBuf;

use ckpt_api::{NoteFormat, WorkQuery};
use clap::{Args, Subcommand};

use super::{Confirm, Fields};

// With neither flag: the session at work, or else the latest stretch of work.

#[derive(Args, Clone, Default)]
pub struct Work {
    /// Look at this session's work
    #[arg(long, value_name = "S")]
    pub session: Option<String>,
    /// Look at everything since this checkpoint, such as @09:00
    #[arg(long, value_name = "REF", conflicts_with = "session")]
    pub since: Option<String>,
}

impl From<Work> for WorkQuery {
    fn from(Work { session, since }: Work) -> Self {
        Self { session, since, caller: None }
    }
}

#[derive(Args)]
pub struct Gaps {
    /// File these gaps of the table last shown: all, 1,3 or none
    #[arg(long, value_name = "GAPS")]
    pub file: Option<String>,
    #[command(flatten)]
    pub work: Work,
}

#[derive(Subcommand)]
pub enum TrackerAction {
    /// List the open tickets that the work touched, and the work that matches none
    Sync(Work),
    /// Comment on tickets with the progress made
    #[command(
        after_help = "Examples:\n  ckptctl tracker comment\n  ckptctl tracker comment CK-7 -m 'Blocked on review'"
    )]
    Comment {
        /// Those that the work touched, unless given
        #[arg(value_name = "TICKET")]
        tickets: Vec<String>,
        #[command(flatten)]
        update: Update,
    },
    /// Close tickets, if a whole test run vouches for the files as they are
    #[command(after_help = "Example:\n  ckptctl run -- cargo test && ckptctl tracker close 12")]
    Close {
        /// Such as 12 or CK-12
        #[arg(value_name = "TICKET", required = true)]
        tickets: Vec<String>,
        #[command(flatten)]
        update: Update,
    },
}

#[derive(Args)]
pub struct Update {
    /// Say this instead of the summary
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
    #[command(flatten)]
    pub work: Work,
    #[command(flatten)]
    pub confirm: Confirm,
}

#[derive(Args)]
pub struct WrapUp {
    /// The note to store, as `note write` takes it; - for stdin
    pub note: Option<PathBuf>,
    /// The note's file: state, dated or library
    #[arg(long, value_name = "F", default_value = "state")]
    pub format: NoteFormat,
    /// Post the progress comments without asking. It files nothing
    #[arg(short, long)]
    pub yes: bool,
    /// Only show what there is: write, post and file nothing
    #[arg(long, conflicts_with = "file")]
    pub dry_run: bool,
    #[command(flatten)]
    pub gaps: Gaps,
    #[command(flatten)]
    pub fields: Fields,
}
