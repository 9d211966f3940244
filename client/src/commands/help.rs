//! The top-level help: one screen for `ckptctl --help`, and every command for `ckptctl help --all`.
//! Clap can neither select nor group commands, so both are templates.

use std::fmt::Write;

use clap::Command;
use clap::builder::StyledStr;

/// A heading, and the names of the commands under it.
type Group = (&'static str, &'static [&'static str]);

const EVERYDAY: [Group; 3] = [
    ("Save", &["watch", "setup", "save"]),
    ("Look", &["status", "list", "diff", "browse"]),
    ("Go back", &["restore", "revert", "recover", "undo"]),
];

pub const GROUPS: [Group; 6] = [
    ("Save", &["watch", "unwatch", "save", "event", "run"]),
    ("Look", &["list", "show", "cat", "diff", "log", "browse", "why", "sessions"]),
    ("Go back", &["restore", "revert", "recover", "undo", "bisect"]),
    ("Hand over", &["note", "resume", "wrap-up", "gaps", "tracker", "export"]),
    ("Manage history", &["pin", "unpin", "delete", "prune", "purge"]),
    (
        "Set up",
        &[
            "setup",
            "doctor",
            "status",
            "check",
            "daemon",
            "service",
            "config",
            "completions",
            "man",
            "hook",
            "mcp",
        ],
    ),
];

const RECOVERY: &str = "\
  A file           ckptctl log PATH              lists its versions
                   ckptctl restore REF -- PATH   brings one back
  A prompt's work  ckptctl sessions [ID]         lists prompts and checkpoints
                   ckptctl restore REF           brings all the files back
  A commit         ckptctl restore 'latest^' --head   after a reset or rebase
  A branch, .git   ckptctl recover               also tags and stashes";

const REFS: &str = "\
A REF is a checkpoint's id or name, a kind such as tests-passing, latest, REF^
(before its last change), REF~N (N checkpoints earlier), @10m or @14:30.";

const MORE_HELP: &str =
    "`ckptctl help --all` lists every command. `ckptctl help COMMAND` explains one.";

const EXAMPLES: &str = "\
Examples:
  ckptctl watch                      protect this repo from now on
  ckptctl setup                      connect your agents, editors and git
  ckptctl list                       see its checkpoints
  ckptctl diff @10m                  see what changed in the last ten minutes
  ckptctl restore 9f3a -- src/db.rs  bring one file back
  ckptctl undo                       reverse that restore";

/// Gives `command` a help that fits 40 lines of 80 columns.
pub fn with_overview(command: Command) -> Command {
    let header = *command.get_styles().get_header();
    let recovery = format!("\n{header}If you have lost:{header:#}\n  {RECOVERY}\n");
    with_groups(command, &EVERYDAY, &recovery).after_help(format!("{REFS}\n{MORE_HELP}"))
}

pub fn with_all_commands(command: Command) -> Command {
    with_groups(command, &GROUPS, "").after_help(format!("{REFS}\n\n{EXAMPLES}"))
}

fn with_groups(command: Command, groups: &[Group], before_options: &str) -> Command {
    let header = *command.get_styles().get_header();
    let literal = *command.get_styles().get_literal();
    let mut template = StyledStr::from("{about}\n\n{usage-heading} {usage}\n");
    for (heading, names) in groups {
        let _ = writeln!(template, "\n{header}{heading}:{header:#}");
        for name in *names {
            if let Some(about) = command.find_subcommand(name).and_then(Command::get_about) {
                let _ = writeln!(template, "  {literal}{name:<12}{literal:#} {about}");
            }
        }
    }
    template.push_str(before_options);
    let _ = write!(template, "\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    command.help_template(template)
}
