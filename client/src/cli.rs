//! The command line.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;

use ckpt_api::Kind;
use clap::builder::{PossibleValuesParser, StyledStr};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::service::Manager;
use crate::setup::Target;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Save", &["watch", "unwatch", "save", "event", "run"]),
    ("Look", &["list", "show", "cat", "diff", "why", "sessions"]),
    ("Go back", &["restore", "undo"]),
    ("Manage history", &["pin", "unpin", "delete", "prune"]),
    (
        "Set up",
        &["setup", "doctor", "status", "daemon", "service", "config", "completions", "hook"],
    ),
];

const OVERVIEW: &str = "\
A REF is an id or its first four characters, a name, a kind such as tests-passing,
latest, REF~N (N checkpoints earlier), or a time: @10m, @14:30.

Examples:
  ckptctl watch                      protect this repo from now on
  ckptctl setup                      have your agents, editors and git make checkpoints
  ckptctl list                       see its checkpoints
  ckptctl diff @10m                  what changed in the last ten minutes
  ckptctl restore 9f3a -- src/db.rs  bring one file back
  ckptctl undo                       take that restore back";

/// Lists, compares and restores the checkpoints that ckptd saves of your repos.
#[derive(Parser)]
#[command(name = "ckptctl", version, after_help = OVERVIEW, arg_required_else_help = true)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// Act on the repo around DIR, which may have been deleted
    #[arg(short = 'C', global = true, value_name = "DIR")]
    pub dir: Option<PathBuf>,
    /// Act on the repo with this id, as `status` lists them
    #[arg(long, global = true, value_name = "ID")]
    pub repo: Option<String>,
    /// Print one JSON value
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start watching a repo, and wait for its first checkpoint
    #[command(after_help = "Examples:\n  ckptctl watch\n  ckptctl watch ~/src/project")]
    Watch {
        /// The repo; the one around the current directory unless given
        #[arg(id = "path", value_name = "DIR")]
        dir: Option<PathBuf>,
        /// Watch even your home directory or /
        #[arg(long)]
        force: bool,
    },
    /// Stop watching a repo; its history stays
    #[command(after_help = "Examples:\n  ckptctl unwatch\n  ckptctl unwatch ~/src/old --forget")]
    Unwatch {
        /// The repo; the one around the current directory unless given
        #[arg(id = "path", value_name = "DIR")]
        dir: Option<PathBuf>,
        /// Delete its history too
        #[arg(long)]
        forget: bool,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Save a checkpoint now
    #[command(
        after_help = "Examples:\n  ckptctl save\n  ckptctl save before-rewrite -m 'parser works' --tag parser"
    )]
    Save(Save),
    /// Fire a trigger by name
    #[command(
        after_help = "Examples:\n  make test && ckptctl event tests-passing\n  ckptctl event pre-deploy -m v1.4"
    )]
    Event {
        #[arg(value_parser = kinds(&Kind::EVENTS), ignore_case = true)]
        kind: String,
        /// Describe the checkpoint
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
        message: Option<String>,
        /// The session that it belongs to
        #[arg(long, value_name = "S")]
        session: Option<String>,
    },
    /// Run tests, and label the tree that was tested if they pass
    #[command(
        after_help = "The command's terminal, signals and exit status pass through.\n\nExamples:\n  ckptctl run -- cargo test\n  ckptctl run --verify -- make ci"
    )]
    Run(Run),
    /// List the sessions of agents and editors, or show one's journal
    #[command(after_help = "Examples:\n  ckptctl sessions\n  ckptctl sessions acb4")]
    Sessions {
        /// A session's id, or the start of it
        #[arg(value_name = "S")]
        session: Option<String>,
        /// How many [default: 20]
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<u32>,
    },
    /// Have an agent, an editor or git make checkpoints
    #[command(
        after_help = "Examples:\n  ckptctl setup                    offer what is installed\n  ckptctl setup claude --project\n  ckptctl setup git --remove"
    )]
    Setup(Setup),
    /// Look for problems with the set-up; exits with 1 if there is one
    Doctor,
    /// Read an agent's hook payload on stdin; `setup` arranges this
    #[command(after_help = "It always exits with 0, within two seconds.")]
    Hook {
        /// claude, codex, gemini, cursor, copilot, opencode or git
        agent: String,
        /// The event's name, for an agent whose payloads lack it
        #[arg(long)]
        event: Option<String>,
    },
    /// List checkpoints, newest first
    #[command(
        visible_alias = "ls",
        after_help = "Examples:\n  ckptctl list\n  ckptctl list --kind tests-passing -n 5"
    )]
    List(List),
    /// Describe one checkpoint
    #[command(after_help = "Examples:\n  ckptctl show latest\n  ckptctl show tests-passing")]
    Show {
        #[arg(value_name = "REF", default_value = "latest")]
        reference: String,
    },
    /// Print one file as a checkpoint has it
    #[command(
        after_help = "Examples:\n  ckptctl cat @1h src/main.rs\n  ckptctl cat 9f3a notes.md --staged"
    )]
    Cat {
        #[arg(value_name = "REF")]
        reference: String,
        path: PathBuf,
        /// Print what was staged instead of what was on disk
        #[arg(long)]
        staged: bool,
    },
    /// Compare a checkpoint with the files now, or with another
    #[command(
        after_help = "Examples:\n  ckptctl diff tests-passing --stat\n  ckptctl diff latest~1 latest -- src\n  ckptctl diff 9f3a > work.patch"
    )]
    Diff(Diff),
    /// Say whether a path is protected, and if not, why
    #[command(after_help = "Example:\n  ckptctl why notes/plan.md")]
    Why { path: PathBuf },
    /// Make the files match a checkpoint
    #[command(
        after_help = "What it overwrites or deletes is saved first, and `ckptctl undo` brings that back.\n\n\
        Examples:\n  ckptctl restore latest~1\n  ckptctl restore @10m -- src/db.rs\n  ckptctl restore tests-passing --to ../green"
    )]
    Restore(Restore),
    /// Reverse the last restore; again to redo it
    #[command(after_help = "Example:\n  ckptctl undo --dry-run")]
    Undo(Confirm),
    /// Keep a checkpoint whatever the limits
    #[command(after_help = "Example:\n  ckptctl pin tests-passing")]
    Pin {
        #[arg(value_name = "REF")]
        reference: String,
    },
    /// Let a pinned checkpoint be pruned again
    #[command(after_help = "Example:\n  ckptctl unpin 9f3a")]
    Unpin {
        #[arg(value_name = "REF")]
        reference: String,
    },
    /// Delete checkpoints for good
    #[command(after_help = "Example:\n  ckptctl delete 9f3a first-try")]
    Delete {
        #[arg(value_name = "REF", required = true)]
        refs: Vec<String>,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Apply the retention limits now, as the daemon does on a timer
    #[command(
        after_help = "Example:\n  ckptctl prune --dry-run    give the reason for each checkpoint"
    )]
    Prune {
        /// Prune every repo
        #[arg(long)]
        all_repos: bool,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Report on this repo, the store and the daemon
    Status,
    /// Start, stop or look at the daemon
    Daemon {
        #[command(subcommand)]
        action: DaemonAction,
    },
    /// Run the daemon from login, under systemd or launchd
    #[command(after_help = "Example:\n  ckptctl service install")]
    Service {
        #[command(subcommand)]
        action: ServiceAction,
        /// This platform's unless given
        #[arg(long, global = true)]
        manager: Option<Manager>,
    },
    /// Print the settings in force, and the files that they come from
    Config,
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  ckptctl completions bash > ~/.local/share/bash-completion/completions/ckptctl"
    )]
    Completions { shell: clap_complete::Shell },
}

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

fn kinds(kinds: &[Kind]) -> PossibleValuesParser {
    PossibleValuesParser::new(kinds.iter().map(|kind| kind.as_str()))
}

pub fn parse() -> Cli {
    let matches = command().get_matches();
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// The command line, with the commands in groups, which clap cannot do by itself.
pub fn command() -> clap::Command {
    let command = Cli::command();
    let (header, literal) =
        (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut template = StyledStr::from("{about}\n\n{usage-heading} {usage}\n");
    for (group, names) in GROUPS {
        let _ = writeln!(template, "\n{header}{group}:{header:#}");
        for name in names {
            let about = command
                .find_subcommand(name)
                .and_then(|found| found.get_about())
                .cloned()
                .unwrap_or_default();
            let _ = writeln!(template, "  {literal}{name:<12}{literal:#} {about}");
        }
    }
    let _ = write!(template, "\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_one_group() {
        command().debug_assert();
        let mut grouped: Vec<_> =
            GROUPS.iter().flat_map(|(_, names)| *names).map(|name| name.to_string()).collect();
        let mut all: Vec<_> =
            Cli::command().get_subcommands().map(|found| found.get_name().to_owned()).collect();
        grouped.sort();
        all.sort();
        assert_eq!(grouped, all);
    }
}
