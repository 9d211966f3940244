//! Works out what a line's exit status says about the tests in it.

use std::path::PathBuf;

use super::literal_dir;
use super::parse::{Command, Operator, flatten};
use super::patterns::{is_cleanup, is_inert, is_keyword, program};
use super::runner::{Runner, Settings};

/// The options of `set` that decide whether a failure reaches the exit status.
#[derive(Default)]
struct ShellOptions {
    pipefail: bool,
    errexit: bool,
}

impl ShellOptions {
    fn apply(&mut self, words: &[String]) {
        let [_, flags, rest @ ..] = words else { return };
        // In fish, `set -e NAME` erases a variable.
        if !flags.ends_with('o') && rest.first().is_some_and(|word| !word.starts_with('-')) {
            return;
        }
        let turns_on = flags.starts_with('-');
        self.pipefail = turns_on && (self.pipefail || rest.iter().any(|word| word == "pipefail"));
        self.errexit = turns_on && (self.errexit || flags.contains('e'));
    }
}

/// The runners that must have exited with 0 if these commands do, and the directory of the first.
pub fn proven_tests(
    commands: &[Command],
    settings: &Settings<'_>,
) -> Option<(Vec<Runner>, PathBuf)> {
    let mut dir = Some(PathBuf::new());
    let runners = proven_runners(commands, settings, &mut dir)?;
    Some((runners, dir?))
}

/// It moves `dir` to where the runners run.
fn proven_runners(
    commands: &[Command],
    settings: &Settings<'_>,
    dir: &mut Option<PathBuf>,
) -> Option<Vec<Runner>> {
    let mut options = ShellOptions::default();
    let mut proven = Vec::new();
    for (n, command) in commands.iter().enumerate() {
        let words = command.unwrapped();
        let before = if n == 0 { Operator::Sequence } else { commands[n - 1].then };
        // Control flow may skip the tests, or hide their status.
        let first_word = command.words.first().map_or("", String::as_str);
        if is_keyword(first_word) || (first_word == "exec" && n + 1 < commands.len()) {
            return None;
        }
        match (program(words), words.get(1).map(String::as_str)) {
            ("set", _) => options.apply(words),
            ("cd" | "pushd", _) if proven.is_empty() => {
                *dir = dir.take().and_then(|dir| Some(dir.join(literal_dir(words.get(1))?)));
            }
            ("exit", Some(status)) if before == Operator::Or && status != "0" => {}
            ("exit" | "return" | "trap" | "popd", _) => return None,
            _ => {}
        }
        let mut test_dir = dir.clone();
        // After other words, brackets are fish's command substitution.
        let runners = match Runner::of(&command.words, settings) {
            None if words.is_empty() => proven_runners(&command.subshell, settings, &mut test_dir),
            runner => runner.map(|runner| vec![runner]),
        };
        let Some(runners) = runners else { continue };
        let (last, between) = commands[n..].split_last()?;
        let passes_failure_on = |link: &Command| {
            link.then == Operator::And || (link.then == Operator::Pipe && options.pipefail)
        };
        let decides_status =
            between.iter().all(passes_failure_on) && last.then == Operator::Sequence;
        let stops_the_shell =
            options.errexit && command.then == Operator::Sequence && before == Operator::Sequence;
        if before == Operator::Or || !(stops_the_shell || decides_status) {
            // These tests may fail unnoticed, so the line proves nothing.
            return None;
        }
        proven.extend(runners);
        *dir = test_dir;
    }
    (!proven.is_empty()).then_some(proven)
}

/// Whether a script that is meant to run tests plainly drops their status. A script that cannot be
/// followed, such as one with a loop, is taken to do its job.
pub fn hides_failures(commands: &[Command], settings: &Settings<'_>) -> bool {
    let all = flatten(commands);
    let is_runner = |command: &Command| Runner::of(&command.words, settings).is_some();
    let passes_status_on = all.iter().any(|command| match command.unwrapped() {
        [exit, status @ ..] if exit == "exit" => status != ["0"],
        words => words == ["false"] && command.then != Operator::Or,
    });
    let has_control_flow =
        all.iter().any(|command| command.words.first().is_some_and(|word| is_keyword(word)));
    if passes_status_on {
        false
    } else if has_control_flow {
        let is_excused = |pair: &[Command]| pair[0].then == Operator::Or && succeeds(&pair[1]);
        commands.windows(2).any(|pair| is_runner(&pair[0]) && is_excused(pair))
    } else if all.iter().any(|command| is_runner(command)) {
        proven_runners(commands, settings, &mut None).is_none()
    } else {
        match commands {
            [only] => !only.subshell.is_empty() && hides_failures(&only.subshell, settings),
            _ => ends_by_succeeding(commands, Operator::Or),
        }
    }
}

/// Whether the script ends like `COMMAND; echo done` or `COMMAND | tee log`, and so has the status
/// of a command that is no test.
pub fn ends_with_other_status(commands: &[Command]) -> bool {
    let sets_options = commands.iter().any(|command| program(command.unwrapped()) == "set");
    let pipes_into_tee = matches!(commands, [.., tests, last]
        if tests.then == Operator::Pipe && program(last.unwrapped()) == "tee");
    !sets_options && (pipes_into_tee || ends_by_succeeding(commands, Operator::Sequence))
}

/// Whether a command that may be a test is followed by `operator`, and then one that cannot fail.
fn ends_by_succeeding(commands: &[Command], operator: Operator) -> bool {
    let [.., tests, last] = commands else { return false };
    let does_work = !is_inert(tests.unwrapped()) && !is_cleanup(tests.unwrapped());
    does_work && tests.then == operator && succeeds(last)
}

fn succeeds(command: &Command) -> bool {
    match command.unwrapped() {
        [exit, status @ ..] if exit == "exit" => status == ["0"],
        [] => false,
        words => is_inert(words),
    }
}
