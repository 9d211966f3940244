//! The command line: the commands, and what each takes.

mod args;
mod explore;
mod follow_up;
mod help;
mod note;

use std::path::PathBuf;

use ckpt_api::{Code, Error, ErrorReply, Kind};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

pub use args::*;
pub use explore::*;
pub use follow_up::*;
pub use help::command;
pub use note::*;

/// Lists, compares and restores the checkpoints that ckptd saves of your repos.
#[derive(Parser)]
#[command(name = "ckptctl", version, arg_required_else_help = true)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args, Clone)]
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

// Deferred, so that only the chosen command is built. The doc comment of a struct of
// arguments would then replace its command's, so those have none.
#[derive(Subcommand)]
#[command(defer = true)]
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
        /// The trigger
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
        /// The checkpoint
        #[arg(value_name = "REF", default_value = "latest")]
        reference: String,
    },
    /// Print one file as a checkpoint has it
    #[command(
        after_help = "Examples:\n  ckptctl cat @1h src/main.rs\n  ckptctl cat 9f3a notes.md --staged"
    )]
    Cat {
        /// The checkpoint
        #[arg(value_name = "REF")]
        reference: String,
        /// The file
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
    /// List the versions of a file or directory, and who changed it
    #[command(after_help = "Examples:\n  ckptctl log src/db.rs -p\n  ckptctl log src -n 5")]
    Log(Log),
    /// Look through the history on a full screen, and act on it
    Browse,
    /// Say whether a path is protected, and if not, why
    #[command(after_help = "Example:\n  ckptctl why notes/plan.md")]
    Why {
        /// A file or a directory
        path: PathBuf,
    },
    /// Make the files match a checkpoint
    #[command(
        after_help = "What it overwrites or deletes is saved first, and `ckptctl undo` brings that back.\n\n\
        Examples:\n  ckptctl restore latest~1\n  ckptctl restore @10m -- src/db.rs\n  ckptctl restore tests-passing --to ../green"
    )]
    Restore(Restore),
    /// Take back one step, or one session's, and keep the later edits
    #[command(
        after_help = "`ckptctl undo` reverses it.\n\nExamples:\n  ckptctl revert 9f3a\n  ckptctl revert --session acb4 -- src"
    )]
    Revert(Revert),
    /// Find the edit that made a command fail
    #[command(
        after_help = "As with git, exit status 0 is good, 125 skips, any other below 128 is bad, and the rest stop the search.\n\nExamples:\n  ckptctl bisect -- cargo test\n  ckptctl bisect --good @1h --in-place -- npm test"
    )]
    Bisect(Bisect),
    /// Make a git commit of a checkpoint, as a tag or a branch
    #[command(
        after_help = "The index and the work tree are not touched.\n\nExamples:\n  ckptctl export before-rewrite --git-tag\n  ckptctl export latest --git-branch wip && git push origin wip"
    )]
    Export(Export),
    /// Erase a path or a text from all history, and its bytes from the store
    #[command(
        after_help = "Examples:\n  ckptctl purge config/secrets.yml\n  ckptctl purge --text - --yes <leaked.txt"
    )]
    Purge {
        /// A file or a directory
        #[arg(required_unless_present = "text", conflicts_with = "text")]
        path: Option<PathBuf>,
        /// Erase this text from every repo's journals, descriptions and notes, and name the files that hold it; - reads it from stdin
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        text: Option<String>,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Reverse the last restore or revert; again to redo it
    #[command(after_help = "Example:\n  ckptctl undo --dry-run")]
    Undo(Confirm),
    /// Write, show or list handoff notes
    Note {
        #[command(subcommand)]
        action: NoteAction,
    },
    /// Print the note to go on from, and what has changed since
    #[command(after_help = "Examples:\n  ckptctl resume\n  ckptctl resume 9f3a")]
    Resume {
        /// A checkpoint that has a note; the current note unless given
        #[arg(value_name = "REF")]
        reference: Option<String>,
    },
    /// End a day's work: the note, progress comments, orphaned work and gaps
    #[command(
        after_help = "Examples:\n  ckptctl wrap-up\n  ckptctl wrap-up --since @09:00 --task 'Fix locking' --next 'Retry in src/db.rs:40'"
    )]
    WrapUp(Box<WrapUp>),
    /// List the follow-ups that this work left behind, and file those that you choose
    #[command(after_help = "Examples:\n  ckptctl gaps\n  ckptctl gaps --file 1,3")]
    Gaps(Gaps),
    /// Match this work with GitHub, Jira or Linear tickets; comment on or close them
    Tracker {
        #[command(subcommand)]
        action: TrackerAction,
    },
    /// Serve checkpoints and notes to an agent over MCP; `setup` arranges this
    Mcp,
    /// Keep a checkpoint whatever the limits
    #[command(after_help = "Example:\n  ckptctl pin tests-passing")]
    Pin {
        /// The checkpoint
        #[arg(value_name = "REF")]
        reference: String,
    },
    /// Let a pinned checkpoint be pruned again
    #[command(after_help = "Example:\n  ckptctl unpin 9f3a")]
    Unpin {
        /// The checkpoint
        #[arg(value_name = "REF")]
        reference: String,
    },
    /// Delete checkpoints for good
    #[command(after_help = "Example:\n  ckptctl delete 9f3a first-try")]
    Delete {
        /// The checkpoints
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
    /// Verify the store; exits with 1 if it is damaged
    #[command(after_help = "Examples:\n  ckptctl check\n  ckptctl check --repair")]
    Check(Check),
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
    Completions {
        /// The shell to complete for
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the manual pages into a directory
    #[command(after_help = "Example:\n  ckptctl man ~/.local/share/man/man1")]
    Man {
        /// Where to write them
        #[arg(id = "into", value_name = "DIR")]
        dir: PathBuf,
    },
}

pub fn parse() -> Cli {
    // Laying the help out takes time, and only a slip or a request for help needs it.
    let matches = Cli::command().try_get_matches().or_else(|_| command().try_get_matches());
    matches.and_then(|matches| Cli::from_arg_matches(&matches)).unwrap_or_else(|slip| {
        let mut own_arguments = std::env::args_os().take_while(|argument| argument != "--");
        if slip.use_stderr() && own_arguments.any(|argument| argument == "--json") {
            let text = slip.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            let error = Error::new(Code::BadRequest, cause, "See the command's `--help`.");
            crate::ui::print_json(&ErrorReply { error });
        }
        slip.exit()
    })
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Manager {
    Systemd,
    Launchd,
}
