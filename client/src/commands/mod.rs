//! The command line. Each command has a module, with its arguments and a `run` function.
//!
//! To add one, give it a variant of [`Command`], an arm in [`run`], and a group in `help`.

mod bisect;
mod blame;
mod cat;
mod check;
mod completions;
mod config;
mod daemon;
mod delete;
mod diff;
mod doctor;
mod event;
mod export;
mod gaps;
mod help;
mod hook;
mod list;
mod log;
mod man;
mod mirror;
mod note;
mod pin;
mod prune;
mod purge;
mod recover;
mod restore;
mod resume;
mod revert;
mod rewind;
mod run;
mod save;
mod search;
mod service;
mod sessions;
mod setup;
mod shared;
mod show;
mod status;
mod tracker;
mod undo;
mod unwatch;
mod watch;
mod why;
mod wrap_up;

use std::process::ExitCode;

use ckpt_api::{Code, Error, ErrorReply, Result};
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches};
use daemon::DaemonAction;
use service::{ServiceAction, ServiceArgs};

use crate::context::{Context, Global};
use crate::ui;

/// Lists, compares and restores the checkpoints that ckptd saves of your repos.
#[derive(clap::Parser)]
#[command(name = "ckptctl", version, arg_required_else_help = true)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

// `defer` builds only the chosen command's arguments, which keeps start-up fast. With it, a doc
// comment on an `Args` struct would replace the summary given here, so those structs have none.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Start watching a repo, and wait for its first checkpoint
    Watch(watch::WatchArgs),
    /// Stop watching a repo; its history stays
    Unwatch(unwatch::UnwatchArgs),
    /// Save a checkpoint now
    Save(save::SaveArgs),
    /// Save a checkpoint of a given kind, such as pre-deploy
    Event(event::EventArgs),
    /// Run tests, and label the tree that was tested if they pass
    Run(run::RunArgs),
    /// List agent and editor sessions, or show one session's journal
    Sessions(sessions::SessionsArgs),
    /// Connect your agents, editors and git, so they save checkpoints
    Setup(setup::SetupArgs),
    /// Look for problems with the setup; exits with 1 if there is one
    Doctor,
    /// Read an agent's hook payload on stdin; `setup` configures this
    Hook(hook::HookArgs),
    /// List checkpoints by turn, newest first
    #[command(visible_alias = "ls")]
    List(list::ListArgs),
    /// Describe one checkpoint
    Show(show::ShowArgs),
    /// Print a file from a checkpoint
    Cat(cat::CatArgs),
    /// Show what changed since a checkpoint, or in a turn or session
    Diff(diff::DiffArgs),
    /// List a path's versions and who made them, or the deleted files
    Log(log::LogArgs),
    /// Find lines in any version of any file
    Search(search::SearchArgs),
    /// Name the step, session and prompt behind each line of a file
    Blame(blame::BlameArgs),
    /// Browse the history in a full-screen view, and restore from it
    Browse,
    /// Say whether a path is protected, and if not, why
    Why(why::WhyArgs),
    /// Make the files match a checkpoint
    Restore(restore::RestoreArgs),
    /// Take back a step, a turn or a session, and keep later edits
    Revert(revert::RevertArgs),
    /// Undo a prompt: go back to before it, in code and conversation
    Rewind(rewind::RewindArgs),
    /// Bring back lost branches, tags, stashes, commits or .git
    Recover(recover::RecoverArgs),
    /// Find the edit that made a command fail
    Bisect(bisect::BisectArgs),
    /// Make a git commit of a checkpoint, as a tag or a branch
    Export(export::ExportArgs),
    /// Erase a path or a text from all history, and its bytes from the store
    Purge(purge::PurgeArgs),
    /// Reverse the last restore, revert or rewind; again to redo
    Undo(undo::UndoArgs),
    /// Write, show or list handoff notes
    #[command(subcommand)]
    Note(note::NoteAction),
    /// Print the current handoff note, and what has changed since
    Resume(resume::ResumeArgs),
    /// End a day's work: write the note, update tickets, file follow-ups
    WrapUp(Box<wrap_up::WrapUpArgs>),
    /// List what the work left unfinished, and file tickets for it
    Gaps(gaps::GapsArgs),
    /// Match the work with GitHub, Jira or Linear tickets; update them
    #[command(subcommand)]
    Tracker(tracker::TrackerAction),
    /// Keep an encrypted copy elsewhere, and go on from another machine
    #[command(subcommand)]
    Mirror(mirror::MirrorAction),
    /// Serve checkpoints and notes over MCP; `setup` configures this
    Mcp,
    /// Protect a checkpoint from being pruned or deleted
    Pin(pin::PinArgs),
    /// Let a pinned checkpoint be pruned again
    Unpin(pin::PinArgs),
    /// Delete checkpoints permanently
    Delete(delete::DeleteArgs),
    /// Apply the retention limits now, as the daemon does on a timer
    Prune(prune::PruneArgs),
    /// Report on this repo, the store and the daemon
    Status(status::StatusArgs),
    /// Verify the store; exits with 1 if it is damaged
    Check(check::CheckArgs),
    /// Start, stop or inspect the daemon
    #[command(subcommand)]
    Daemon(daemon::DaemonAction),
    /// Start the daemon at login, with systemd or launchd
    Service(service::ServiceArgs),
    /// Print the settings in force, and the files that they come from
    Config,
    /// Print a shell's completion script
    Completions(completions::CompletionsArgs),
    /// Write the manual pages into a directory
    Man(man::ManArgs),
}

/// Parses this process's arguments. On wrong usage or a request for help, prints and exits.
pub fn parse() -> Cli {
    let words = || std::env::args_os().take_while(|word| word != "--");
    // Laying out the help takes time, so it is done only once parsing has failed without it.
    let matches = Cli::command().try_get_matches().or_else(|error| {
        // Clap's `help` command has no flags, and takes `--all` for the name of a command.
        let mut from_help = words().skip_while(|word| word != "help");
        if error.kind() == ErrorKind::InvalidSubcommand && from_help.any(|word| word == "--all") {
            return full_definition().try_get_matches_from(["ckptctl", "--help"]);
        }
        help::with_overview(Cli::command()).try_get_matches()
    });
    matches.and_then(|matches| Cli::from_arg_matches(&matches)).unwrap_or_else(|usage| {
        if usage.use_stderr() && words().any(|word| word == "--json") {
            let text = usage.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            let error = Error::new(Code::BadRequest, cause, "See the command's `--help`.");
            ui::print_json(&ErrorReply { error });
        }
        usage.exit()
    })
}

/// The command line's definition, with a help that lists every command.
fn full_definition() -> clap::Command {
    help::with_all_commands(Cli::command())
}

pub fn run(context: &Context, command: Command) -> Result<ExitCode> {
    refuse_sudo(context, &command)?;
    match command {
        Command::Watch(args) => watch::run(context, args)?,
        Command::Unwatch(args) => unwatch::run(context, args)?,
        Command::Save(args) => save::run(context, args)?,
        Command::Event(args) => event::run(context, args)?,
        Command::Run(args) => return run::run(context, args),
        Command::Sessions(args) => sessions::run(context, args)?,
        Command::Setup(args) => setup::run(context, args)?,
        Command::Doctor => return doctor::run(context),
        Command::Hook(args) => hook::run(args),
        Command::List(args) => list::run(context, args)?,
        Command::Show(args) => show::run(context, args)?,
        Command::Cat(args) => cat::run(context, args)?,
        Command::Diff(args) => diff::run(context, args)?,
        Command::Log(args) => log::run(context, args)?,
        Command::Search(args) => search::run(context, args)?,
        Command::Blame(args) => blame::run(context, args)?,
        Command::Browse => crate::browse::browse(context)?,
        Command::Why(args) => why::run(context, args)?,
        Command::Restore(args) => restore::run(context, args)?,
        Command::Revert(args) => revert::run(context, args)?,
        Command::Rewind(args) => rewind::run(context, args)?,
        Command::Recover(args) => return recover::run(context, args),
        Command::Bisect(args) => return bisect::run(context, args),
        Command::Export(args) => export::run(context, args)?,
        Command::Purge(args) => purge::run(context, args)?,
        Command::Undo(args) => undo::run(context, args)?,
        Command::Note(action) => note::run(context, action)?,
        Command::Resume(args) => resume::run(context, args)?,
        Command::WrapUp(args) => return wrap_up::run(context, *args),
        Command::Gaps(args) => return gaps::run(context, args),
        Command::Tracker(action) => tracker::run(context, action)?,
        Command::Mirror(action) => return mirror::run(context, action),
        Command::Mcp => crate::mcp::serve(context.global.clone())?,
        Command::Pin(args) => pin::run(context, args, true)?,
        Command::Unpin(args) => pin::run(context, args, false)?,
        Command::Delete(args) => delete::run(context, args)?,
        Command::Prune(args) => prune::run(context, args)?,
        Command::Status(args) => status::run(context, args)?,
        Command::Check(args) => return check::run(context, args),
        Command::Daemon(action) => return daemon::run(context, action),
        Command::Service(args) => service::run(context, args)?,
        Command::Config => return config::run(context),
        Command::Completions(args) => completions::run(context, args, full_definition())?,
        Command::Man(args) => man::run(context, args, full_definition())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Refuses to run as root on another user's repo or store, where it would leave files that root owns.
fn refuse_sudo(context: &Context, command: &Command) -> Result<()> {
    let dir = match command {
        // These touch neither a repo nor the store, and a hook makes this check itself.
        Command::Man(_) | Command::Completions(_) | Command::Hook(_) => return Ok(()),
        // Root may stop or inspect its own daemon from any directory.
        Command::Daemon(DaemonAction::Stop | DaemonAction::Status)
        | Command::Service(ServiceArgs {
            action: ServiceAction::Uninstall(_) | ServiceAction::Status,
            ..
        }) => {
            return ckpt_api::refuse_root_for_another_user(&context.dirs, &[]);
        }
        Command::Watch(args) => args.dir.as_deref(),
        Command::Unwatch(args) => args.dir.as_deref(),
        _ => None,
    };
    let dir = context.place_of(dir).absolute_path()?;
    ckpt_api::refuse_root_for_another_user(&context.dirs, &[&dir])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_argument_is_described() {
        let mut unseen = vec![full_definition()];
        unseen[0].build();
        while let Some(command) = unseen.pop() {
            for argument in command.get_arguments() {
                assert!(argument.get_help().is_some(), "{command}: {argument}");
            }
            unseen.extend(command.get_subcommands().cloned());
        }
    }

    #[test]
    fn every_command_is_in_one_group() {
        full_definition().debug_assert();
        let mut grouped: Vec<_> = help::GROUPS
            .iter()
            .flat_map(|(_, names)| *names)
            .map(|name| name.to_string())
            .collect();
        let mut all: Vec<_> =
            full_definition().get_subcommands().map(|found| found.get_name().to_owned()).collect();
        grouped.sort();
        all.sort();
        assert_eq!(grouped, all);
    }
}
