//! The arguments of the commands that question the history.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgGroup, Args};

use super::Confirm;

#[derive(Args)]
pub struct Log {
    /// A file or a directory, which may have been deleted
    pub path: PathBuf,
    /// Show each version's patch
    #[arg(short, long)]
    pub patch: bool,
    /// How many versions [default: all]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true).args(["reference", "session"])))]
pub struct Revert {
    /// The checkpoint whose change to take back
    #[arg(value_name = "REF")]
    pub reference: Option<String>,
    /// Take back all that this session's tool calls changed
    #[arg(long, value_name = "S")]
    pub session: Option<String>,
    /// Go ahead despite conflicts, and mark them in the files
    #[arg(long)]
    pub markers: bool,
    #[command(flatten)]
    pub confirm: Confirm,
    /// Only these paths
    #[arg(last = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Bisect {
    /// A checkpoint at which the command passes [default: the last tests-passing]
    #[arg(long, value_name = "REF")]
    pub good: Option<String>,
    /// One at which it fails [default: the files now]
    #[arg(long, value_name = "REF")]
    pub bad: Option<String>,
    /// Run in the work tree, where the ignored files are, and put it back afterwards
    #[arg(long)]
    pub in_place: bool,
    /// With --in-place on a terminal, do not ask first
    #[arg(short, long)]
    pub yes: bool,
    /// Show the command's output as it runs
    #[arg(short, long)]
    pub verbose: bool,
    /// The command that passed then and fails now
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("as").required(true).args(["git_tag", "git_branch"])))]
pub struct Export {
    /// The checkpoint
    #[arg(value_name = "REF")]
    pub reference: String,
    /// As the tag checkpoint/NAME; the checkpoint's own name unless given
    #[arg(long, value_name = "NAME")]
    pub git_tag: Option<Option<String>>,
    /// As a new branch
    #[arg(long, value_name = "NAME")]
    pub git_branch: Option<String>,
    /// Move the tag or branch if it exists
    #[arg(long)]
    pub force: bool,
}
