//! The overview that `ckptctl --help` prints.

use std::fmt::Write;

use clap::CommandFactory;
use clap::builder::StyledStr;

use super::Cli;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Save", &["watch", "unwatch", "save", "event", "run"]),
    ("Look", &["list", "show", "cat", "diff", "log", "browse", "why", "sessions"]),
    ("Go back", &["restore", "revert", "undo", "bisect"]),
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
    command.help_template(template).after_help(OVERVIEW)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_argument_is_described() {
        let mut unseen = vec![command()];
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
