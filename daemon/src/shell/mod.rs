//! Tells what a shell line is about to do, without running it.
//!
//! `parse` splits the line into commands, and `patterns` recognises each one.

mod parse;
mod patterns;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use ckpt_api::config::Triggers;
use parse::{Command, Operator, parse};
use patterns::{DEPLOYS, REFACTORS, TESTS, is_dry_run, is_keyword, program};

/// `sh -c` within `sh -c` is followed this far.
const MAX_NESTED_SHELLS: usize = 4;
/// Commands that neither change files nor fail in a way that looks like a test's failure.
const INERT: [&str; 13] = [
    "", "cd", "pushd", "export", "unset", "set", "exit", "echo", "printf", "pwd", "ls", "true",
    "clear",
];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Intent {
    /// It changes or deletes many files.
    pub refactors: bool,
    pub deploys: bool,
    /// The tests and their directory, if an exit status of 0 proves that they passed.
    pub test: Option<(TestCommand, PathBuf)>,
    /// Where the line does its work, if that can be told. Both directories are relative to where
    /// the line starts.
    pub dir: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TestCommand {
    pub partial: bool,
    /// Nothing else in the line does anything, so the tree before it is the one that is tested,
    /// and a failure means that the tests failed.
    pub alone: bool,
}

/// How much of the suite a command runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Coverage {
    Partial,
    Whole,
}

/// A tool call that runs no command has no intent.
pub fn intent_of(call: &ckpt_api::ToolCall, config: &Triggers) -> Intent {
    call.command.as_deref().map(|line| intent(line, config)).unwrap_or_default()
}

fn intent(line: &str, config: &Triggers) -> Intent {
    let mut commands = parse(line);
    expand_nested(&mut commands, 0);
    let all = flatten(&commands);
    let mut intent = Intent { dir: first_dir(&all), ..Intent::default() };
    for words in all.iter().map(|command| command.unwrapped()).filter(|words| !is_dry_run(words)) {
        let removes_by_glob = program(words) == "rm" && words.iter().any(|word| word.contains('*'));
        intent.refactors |= removes_by_glob
            || patterns::find(REFACTORS, &config.refactor_commands, words).is_some();
        intent.deploys |= patterns::find(DEPLOYS, &config.deploy_commands, words).is_some();
    }
    let mut test_dir = Some(PathBuf::new());
    if let Some(coverage) = proven_tests(&commands, config, &mut test_dir) {
        let alone = !all.iter().any(|command| does_other_work(command, config));
        let test = TestCommand { partial: coverage == Coverage::Partial, alone };
        intent.test = test_dir.map(|dir| (test, dir));
    }
    intent
}

/// Whether a command does anything but run tests or prepare the shell.
fn does_other_work(command: &Command, config: &Triggers) -> bool {
    let words = command.unwrapped();
    let is_inert =
        INERT.contains(&program(words)) && (!command.writes_file || !command.subshell.is_empty());
    let activates_virtualenv = matches!(program(words), "source" | ".")
        && words.get(1).is_some_and(|script| script.ends_with("/activate"));
    !is_inert && !activates_virtualenv && test_coverage(words, config).is_none()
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
            (program, _) if !INERT.contains(&program) => break,
            _ => {}
        }
    }
    Some(dir)
}

/// A directory's name, unless the shell would expand it or take it for an option.
fn literal_dir(word: Option<&String>) -> Option<&String> {
    word.filter(|word| !word.contains(['$', '*']) && !word.starts_with(['~', '-']))
}

/// Whether a command that is known to be a test run selects only some of the tests.
pub fn is_partial(words: &[String], config: &Triggers) -> bool {
    let mut command = [Command { words: words.to_vec(), ..Command::default() }];
    expand_nested(&mut command, 0);
    let mut all = flatten(&command).into_iter().map(Command::unwrapped);
    all.any(|words| is_dry_run(words) || test_coverage(words, config) == Some(Coverage::Partial))
}

/// None if the command runs no tests.
fn test_coverage(words: &[String], config: &Triggers) -> Option<Coverage> {
    let leading = patterns::find(TESTS, &config.test_commands, words)?;
    if is_dry_run(words) {
        return None;
    }
    Some(if patterns::is_partial(words, leading) { Coverage::Partial } else { Coverage::Whole })
}

/// Turns `sh -c LINE` into a subshell, and what `find -exec` runs into a command of its own.
fn expand_nested(commands: &mut [Command], depth: usize) {
    if depth >= MAX_NESTED_SHELLS {
        return;
    }
    let is_script_flag =
        |word: &String| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
    for command in commands {
        let words = command.unwrapped();
        if matches!(program(words), "sh" | "bash" | "zsh" | "dash")
            && let Some(script) = words.iter().skip_while(|word| !is_script_flag(word)).nth(1)
        {
            command.subshell = parse(script);
            command.words.retain(|word| is_keyword(word));
        } else if program(words) == "find"
            && let Some(flag) = words.iter().position(|word| word.starts_with("-exec"))
        {
            // The added glob makes a plain `rm` count as removing many files, as it does here.
            let words = [&words[flag + 1..], &["*".into()]].concat();
            command.substituted.push(Command { words, ..Command::default() });
        }
        expand_nested(&mut command.subshell, depth + 1);
        expand_nested(&mut command.substituted, depth + 1);
    }
}

/// The commands, each followed by those nested in it.
fn flatten(commands: &[Command]) -> Vec<&Command> {
    let mut all = Vec::new();
    for command in commands {
        all.push(command);
        all.extend(flatten(&command.subshell));
        all.extend(flatten(&command.substituted));
    }
    all
}

/// The tests that must have passed if these commands exit with 0. It moves `dir` to where they run.
fn proven_tests(
    commands: &[Command],
    config: &Triggers,
    dir: &mut Option<PathBuf>,
) -> Option<Coverage> {
    let mut pipefail = false;
    let mut errexit = false;
    let mut proven = None;
    for (n, command) in commands.iter().enumerate() {
        let words = command.unwrapped();
        let before = if n == 0 { Operator::Sequence } else { commands[n - 1].then };
        // Control flow may skip the tests, or hide their status.
        let first_word = command.words.first().map_or("", String::as_str);
        if is_keyword(first_word) || (first_word == "exec" && n + 1 < commands.len()) {
            return None;
        }
        match (program(words), words.get(1).map(String::as_str)) {
            ("set", Some(flags)) => {
                let turns_on = flags.starts_with('-');
                pipefail = turns_on && (pipefail || words.iter().any(|word| word == "pipefail"));
                errexit = turns_on && (errexit || flags.contains('e'));
            }
            ("cd" | "pushd", _) if proven.is_none() => {
                *dir = dir.take().and_then(|dir| Some(dir.join(literal_dir(words.get(1))?)));
            }
            ("exit", Some(status)) if before == Operator::Or && status != "0" => {}
            ("exit" | "return" | "trap" | "popd", _) => return None,
            _ => {}
        }
        let mut test_dir = dir.clone();
        let coverage = test_coverage(words, config)
            .or_else(|| proven_tests(&command.subshell, config, &mut test_dir));
        if coverage.is_none() {
            continue;
        }
        let (last, between) = commands[n..].split_last()?;
        let passes_failure_on = |link: &Command| {
            link.then == Operator::And || (link.then == Operator::Pipe && pipefail)
        };
        let decides_status =
            between.iter().all(passes_failure_on) && last.then == Operator::Sequence;
        let stops_the_shell =
            errexit && command.then == Operator::Sequence && before == Operator::Sequence;
        if before == Operator::Or || !(stops_the_shell || decides_status) {
            // These tests may fail unnoticed, so the line proves nothing.
            return None;
        }
        proven = proven.max(coverage);
        *dir = test_dir;
    }
    proven
}
