//! The top-level help: one screen for `ckptctl --help`, and every command for `ckptctl help --all`.
//! Clap can neither select nor group commands, so both are templates.

use std::fmt::Write;

use clap::Command;
use clap::builder::StyledStr;

/// A heading, and the names of the commands under it.
type Group = (&'static str, &'static [&'static str]);

const EVERYDAY: [Group; 1] = [(
    "Everyday commands",
    &["watch", "setup", "save", "status", "list", "diff", "browse", "undo"],
)];

pub const GROUPS: [Group; 6] = [
    ("Save", &["watch", "unwatch", "save", "event", "run"]),
    (
        "Look",
        &["list", "show", "cat", "diff", "log", "search", "blame", "browse", "why", "sessions"],
    ),
    ("Go back", &["rewind", "restore", "revert", "recover", "undo", "bisect"]),
    ("Hand over", &["note", "resume", "wrap-up", "gaps", "tracker", "export", "mirror"]),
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
  A prompt's work and its chat  ckptctl rewind [--turn N]
  Only one turn or session      ckptctl diff|revert --turn N|--session S|A..B
  The last change               ckptctl restore 'latest^'
  A file                        ckptctl restore [@yesterday] -- PATH
  A file whose name you forget  ckptctl log --deleted
  A line, by one word of it     ckptctl search TEXT
  Only some hunks               ckptctl restore -p REF, ckptctl revert -p REF
  A commit, after a reset       ckptctl restore 'latest^' --head
  A branch, a stash, or .git    ckptctl recover
  Work from another machine     ckptctl mirror clone|pull
  The prompt behind a line      ckptctl blame FILE
  A renamed file's history      ckptctl log --follow PATH
  Two attempts side by side     ckptctl rewind --worktree DIR (also restore)
  What is using the disk        ckptctl status --disk";

const REFS: &str = "\
A REF is a checkpoint's id or name, a kind such as tests-passing, latest, REF^
(before its last change), REF~N (N checkpoints earlier), @10m, @9am or @friday.";

const MORE_HELP: &str =
    "`ckptctl help --all` lists every command. `ckptctl help COMMAND` explains one.";

const EXAMPLES: &str = "\
Examples:
  ckptctl watch                      protect this repo from now on
  ckptctl setup                      connect your agents, editors, shell and git
  ckptctl list                       see its checkpoints
  ckptctl diff @10m                  see what changed in the last ten minutes
  ckptctl restore 9f3a -- src/db.rs  bring one file back
  ckptctl undo                       reverse that restore";

/// Gives `command` a help that fits 40 lines of 80 columns.
pub fn with_overview(command: Command) -> Command {
    let header = *command.get_styles().get_header();
    let recovery = format!("\n{header}To get back, take back or find:{header:#}\n  {RECOVERY}\n");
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
