//! The arguments of the commands that have many.

use std::ffi::OsString;
use std::path::PathBuf;

use ckpt_api::Kind;
use clap::builder::PossibleValuesParser;
use clap::{Args, Subcommand};

use crate::integrations::setup::Target;

#[derive(Args, Clone, Copy)]
pub struct Confirm {
    /// Go ahead without asking
    #[arg(short, long)]
    pub yes: bool,
    /// Only show the plan
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Save {
    /// A name to refer to it by
    pub name: Option<String>,
    /// Describe the checkpoint
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
    /// Tag it (may be repeated)
    #[arg(long = "tag", value_name = "T")]
    pub tags: Vec<String>,
    /// The session that it belongs to
    #[arg(long, value_name = "S")]
    pub session: Option<String>,
    /// Check every file instead of trusting the watcher
    #[arg(long)]
    pub rescan: bool,
}

#[derive(Args)]
pub struct Run {
    /// Check every file first, and label the tree `verified`
    #[arg(long)]
    pub verify: bool,
    /// The session that it belongs to
    #[arg(long, value_name = "S")]
    pub session: Option<String>,
    /// The test command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Setup {
    /// Whatever is found installed, unless given
    #[arg(value_name = "TARGET", ignore_case = true, value_parser = PossibleValuesParser::new(Target::all().map(Target::name)))]
    pub targets: Vec<String>,
    /// For this repo only, instead of all of yours
    #[arg(long, visible_alias = "local")]
    pub project: bool,
    /// Take out what setup put in
    #[arg(long)]
    pub remove: bool,
    #[command(flatten)]
    pub confirm: Confirm,
}

#[derive(Args)]
pub struct List {
    /// Only this kind
    #[arg(long, value_name = "K", value_parser = kinds(&Kind::ALL), ignore_case = true)]
    pub kind: Option<String>,
    /// Only those with this tag
    #[arg(long, value_name = "T")]
    pub tag: Option<String>,
    /// Only those of this session
    #[arg(long, value_name = "S")]
    pub session: Option<String>,
    /// How many [default: 20]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
    /// Go on from the `next` of an earlier --json listing
    #[arg(long)]
    pub cursor: Option<String>,
    /// All of them, with runs of auto unfolded
    #[arg(long)]
    pub all: bool,
    /// Those of every repo
    #[arg(long)]
    pub all_repos: bool,
}

#[derive(Args)]
pub struct Diff {
    /// The older side [default: latest]
    #[arg(value_name = "REF")]
    pub from: Option<String>,
    /// The newer side [default: the files now]
    #[arg(value_name = "REF")]
    pub to: Option<String>,
    /// Count the changed lines of each file
    #[arg(long)]
    pub stat: bool,
    /// List the changed paths
    #[arg(long, conflicts_with = "stat")]
    pub name_status: bool,
    /// Only these paths
    #[arg(last = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Restore {
    /// The checkpoint to go back to
    #[arg(value_name = "REF")]
    pub reference: String,
    /// Leave git's index and merge state as they are
    #[arg(long)]
    pub keep_index: bool,
    /// Move the branch and HEAD back too
    #[arg(long, conflicts_with_all = ["to", "paths"])]
    pub head: bool,
    /// Restore although the checkpoint is from another branch
    #[arg(long)]
    pub force: bool,
    /// Fill a new or empty directory instead of the repo
    #[arg(long, value_name = "DIR")]
    pub to: Option<PathBuf>,
    #[command(flatten)]
    pub confirm: Confirm,
    /// Only these paths
    #[arg(last = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Check {
    /// Read every stored file and verify its hash
    #[arg(long)]
    pub deep: bool,
    /// Mend it from work trees and git. A damaged database is salvaged into a new one, and kept
    #[arg(long)]
    pub repair: bool,
    /// Then take what cannot be mended out of its checkpoints, so that the rest can be restored
    #[arg(long, requires = "repair")]
    pub drop_lost: bool,
    #[command(flatten)]
    pub confirm: Confirm,
}

#[derive(Subcommand, Clone, Copy)]
pub enum DaemonAction {
    /// Start it, unless it runs
    Start,
    /// Stop it, once it has saved what is pending
    Stop,
    /// Stop it and start it again, as after an upgrade
    Restart,
    /// Say whether it runs; exits with 1 if not
    Status,
}

#[derive(Subcommand, Clone, Copy)]
pub enum ServiceAction {
    /// Write the service file and start the service
    Install(Confirm),
    /// Stop the service and remove its file
    Uninstall(Confirm),
    /// Say whether it is installed and running
    Status,
}

pub(super) fn kinds(kinds: &[Kind]) -> PossibleValuesParser {
    PossibleValuesParser::new(kinds.iter().map(|kind| kind.as_str()))
}
