//! Tells what a shell line is about to do, without running it.
//!
//! `parse` splits the line into commands, and `patterns` recognises each one. `exit_status` works
//! out what the line's status says about its tests, and `runner` what a test runner's options mean.

mod exit_status;
mod parse;
mod patterns;
mod runner;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use parse::{Command, flatten, parse_nested};
use patterns::{DEPLOYS, REFACTORS, is_dry_run, is_inert, program};
use runner::Settings;
pub use runner::{Coverage, Runner, runner_variables};

use crate::config::Triggers;

/// Environment variables, by name.
pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Intent {
    /// It changes or deletes many files.
    pub refactors: bool,
    pub deploys: bool,
    /// Its tests, if an exit status of 0 means that their runners exited with 0.
    pub test: Option<TestCommand>,
    /// Its last command is a test runner, or is the only one that does any work. So if it leaves
    /// test reports and fails, the tests failed.
    pub ends_with_any_tests: bool,
    /// Where the line does its work, relative to where it starts, if that can be told.
    pub dir: Option<PathBuf>,
    /// The arguments of its `cd`s and of the commands that change files. Some are paths.
    pub operands: Vec<String>,
    /// It runs `ckptctl purge`, whose arguments are what must not be stored.
    pub purges: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TestCommand {
    /// The runners that are recognised. A script of the user's own has none.
    pub runners: Vec<Runner>,
    /// Where they run, relative to where the line starts.
    pub dir: PathBuf,
    /// Nothing else in the line does anything, so the tree before it is the one that is tested,
    /// and a failure means that the tests failed.
    pub alone: bool,
    /// The line exits with 0 whatever the tests do, as `pytest || true` does.
    pub hides_failures: bool,
}

impl Intent {
    pub fn of(line: &str, env: &Variables, config: &Triggers) -> Self {
        let commands = parse_nested(line);
        let all = flatten(&commands);
        let settings = Settings::new(&all, env, config);
        let mut intent = Self { dir: first_dir(&all), ..Self::default() };
        for words in all.iter().map(|command| command.unwrapped()) {
            intent.add_command(words, config);
        }
        let is_runner = |command: &&Command| Runner::of(&command.words, &settings).is_some();
        let working: Vec<&Command> = all.into_iter().filter(|command| does_work(command)).collect();
        intent.ends_with_any_tests = working.len() == 1 || working.last().is_some_and(is_runner);
        let alone = working.iter().all(is_runner);
        intent.test = exit_status::proven_tests(&commands, &settings)
            .map(|(runners, dir)| TestCommand { runners, dir, alone, hides_failures: false });
        intent
    }

    /// Whether it calls for a `pre-*` checkpoint.
    pub fn is_risky(&self) -> bool {
        self.refactors || self.deploys
    }

    /// The directory whose repo the line concerns, relative to where the line starts.
    pub fn main_dir(&self) -> Option<&PathBuf> {
        let test_dir = self.test.as_ref().filter(|_| !self.refactors).map(|test| &test.dir);
        test_dir.or(self.dir.as_ref())
    }

    fn add_command(&mut self, words: &[String], config: &Triggers) {
        let has = |wanted: &str| words.iter().any(|word| word.rsplit('/').next() == Some(wanted));
        self.purges |= has("ckptctl") && has("purge");
        if is_dry_run(words) {
            return;
        }
        let removes_by_glob = program(words) == "rm" && words.iter().any(|word| word.contains('*'));
        let refactors = removes_by_glob
            || patterns::find(REFACTORS, &config.refactor_commands, words).is_some();
        if refactors || program(words) == "cd" {
            let operands = words.iter().skip(1).filter(|word| !word.starts_with('-'));
            self.operands.extend(operands.cloned());
        }
        self.refactors |= refactors;
        self.deploys |= patterns::find(DEPLOYS, &config.deploy_commands, words).is_some();
    }
}

impl TestCommand {
    /// Reads a project's own line for running tests: a `test` script, or a recipe of a Makefile.
    pub fn of_script(line: &str, env: &Variables, config: &Triggers) -> Self {
        let commands = parse_nested(line);
        let mut test = Self::of_commands(&commands, env, config);
        test.hides_failures |=
            test.runners.is_empty() && exit_status::ends_with_other_status(&commands);
        test
    }

    /// Reads the command of `ckptctl run`. One that only lists the tests covers none.
    pub fn of_words(words: &[String], env: &Variables, config: &Triggers) -> Self {
        let commands = parse_nested(&crate::text::shell_line(words));
        let mut test = Self::of_commands(&commands, env, config);
        if flatten(&commands).iter().any(|command| is_dry_run(command.unwrapped())) {
            test.runners.push(Runner { words: words.to_vec(), coverage: Coverage::Partial });
        }
        test
    }

    fn of_commands(commands: &[Command], env: &Variables, config: &Triggers) -> Self {
        let all = flatten(commands);
        let settings = Settings::new(&all, env, config);
        let leading = all.iter().copied().take_while(|command| is_inert(command.unwrapped()));
        Self {
            runners: all.iter().filter_map(|it| Runner::of(&it.words, &settings)).collect(),
            dir: first_dir(&leading.collect::<Vec<_>>()).unwrap_or_default(),
            alone: true,
            hides_failures: exit_status::hides_failures(commands, &settings),
        }
    }
}

/// Whether a command does anything but prepare the shell.
fn does_work(command: &Command) -> bool {
    let words = command.unwrapped();
    let changes_nothing = is_inert(words) && (!command.writes_file || !command.subshell.is_empty());
    let activates_virtualenv = matches!(program(words), "source" | ".")
        && words.get(1).is_some_and(|script| script.contains("/activate"));
    !changes_nothing && !activates_virtualenv
}

/// The directory of the first command that is not inert.
fn first_dir(commands: &[&Command]) -> Option<PathBuf> {
    let mut dir = PathBuf::new();
    for words in commands.iter().map(|command| command.unwrapped()) {
        match (program(words), words) {
            ("cd" | "pushd", _) => dir.push(literal_dir(words.get(1))?),
            ("git" | "make", [_, flag, target, ..]) if flag == "-C" => {
                return Some(dir.join(literal_dir(Some(target))?));
            }
            _ if !is_inert(words) => break,
            _ => {}
        }
    }
    Some(dir)
}

/// A directory's name, unless the shell would expand it or take it for an option.
fn literal_dir(word: Option<&String>) -> Option<&String> {
    word.filter(|word| !word.contains(['$', '*']) && !word.starts_with(['~', '-']))
}
