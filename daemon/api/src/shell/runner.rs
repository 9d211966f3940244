//! What the options of a test runner say about its run.

use super::Variables;
use super::parse::Command;
use super::patterns::{self, TESTS, arguments, is_dry_run, matches_word, without_wrappers};
use crate::config::Triggers;

/// Options that select some of the tests, or some of a project's packages.
const FILTERS: &[&str] = &[
    "* -k|-k?*|-m|-t|-g|-p|-e|-E|-R|-L|-C|-C?*|-run|-run=*|-short|-skip*|-pl|-Dtest=*|--lf|--last-failed|--only*|--changed*",
    "* --filter*|--grep*|--test-name-pattern*|--testNamePattern*|--testPathPattern*|--tests|--shard*|--project*|--package*",
    "* --skip*|--exclude*|--ignore*|--deselect*|--manifest-path*|--prefix*|--cwd*|--dir|--dir=*|--directory*|--chdir*",
    "cargo --lib|--doc|--bin*|--test|--example*|-p?*",
    "npm -w|-w=*|--workspace|--workspace=*",
    "pnpm|bun -F|-F?*",
    "yarn workspace",
    "yarn --include*|--from*|--since*",
    "jest --selectProjects*|--findRelatedTests|--rootDir*|--roots*|-o|-f",
    "vitest -r|--root*",
    "node --test-only|--test-skip-pattern*|--test-shard*",
    "make|just -f|--file*|--makefile*|--justfile*",
    "task -d",
    "mvn|mvnw -f|--file*|-N|--non-recursive|-rf|-r|--resume*|-Dgroups=*|-Dit.test=*",
];

/// Options of a wrapper, such as `uv run`, that choose one package or another directory.
const WRAPPER_FILTERS: &str =
    "--package*|--project*|--directory*|--chdir*|-C|--filter*|--workspace|--workspace=*|-w";

/// Options with which a runner exits with 0 although tests failed, or none ran.
const IGNORE_FAILURES: &[&str] = &[
    "make -i*|-[a-eg-z]i*|-[a-eg-z][a-eg-z]i*|--ign*|-t|--touch",
    "mvn|mvnw -fn|--fail-never|-Dmaven.test.failure.ignore|-Dmaven.test.failure.ignore=true|-DtestFailureIgnore|-DtestFailureIgnore=true",
    "gradle|gradlew -[PD]*[iI]gnore*Failures|-[PD]*[iI]gnore*Failures=true",
    "* --suppress-tests-failed-exit-code|--pass-on-failing-test-suite|--dangerouslyIgnoreUnhandledErrors|--ignore-exit-code*",
    "* --testFailureExitCode=0|--failure-exit-code=0|--error-exit-code=0",
    "pnpm --no-bail",
    "go -exec|-exec=*",
];

/// Variables that hold more options, each with the programs that read it.
const OPTION_VARIABLES: [(&str, &str); 7] = [
    ("MAKEFLAGS", "make"),
    ("GNUMAKEFLAGS", "make"),
    ("PYTEST_ADDOPTS", "pytest|py.test"),
    ("MAVEN_ARGS", "mvn|mvnw"),
    ("MAVEN_OPTS", "mvn|mvnw"),
    ("GOFLAGS", "go"),
    ("SPEC_OPTS", "rspec"),
];

/// How much an exit status of 0 proves. Later variants prove more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    /// The runner ignores failures.
    Nothing,
    Partial,
    Whole,
}

/// One command that runs tests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Runner {
    /// Without variables and programs such as `sudo`.
    pub words: Vec<String>,
    /// As far as its options show.
    pub coverage: Coverage,
}

/// What decides how a line's commands are read.
pub struct Settings<'a> {
    config: &'a Triggers,
    /// Those of the environment, and those that the line sets.
    variables: Vec<(&'a str, &'a str)>,
}

impl<'a> Settings<'a> {
    pub fn new(commands: &[&'a Command], env: &'a Variables, config: &'a Triggers) -> Self {
        let inherited = env.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let words = commands.iter().flat_map(|command| &command.words);
        let assigned = words.filter_map(|word| word.split_once('='));
        Self { config, variables: inherited.chain(assigned).collect() }
    }

    /// The options that variables give to a program.
    fn options_for(&self, program: &str) -> Vec<String> {
        let is_read = |name: &str| {
            OPTION_VARIABLES.iter().any(|(known, by)| *known == name && matches_word(by, program))
        };
        let values = self.variables.iter().filter(|(name, _)| is_read(name));
        let mut options = Vec::new();
        for (n, word) in values.flat_map(|(_, value)| value.split_whitespace().enumerate()) {
            // make takes a first word such as `ik` for `-ik`.
            let lacks_dash = n == 0 && program == "make" && !word.starts_with('-');
            options.push(if lacks_dash { format!("-{word}") } else { word.into() });
        }
        options
    }
}

/// The variables of this process that give options to a test runner.
pub fn runner_variables() -> Variables {
    let with_value = |name: &str| Some((name.into(), std::env::var(name).ok()?));
    OPTION_VARIABLES.iter().filter_map(|(name, _)| with_value(name)).collect()
}

impl Runner {
    /// None if the command runs no tests.
    pub(super) fn of(command: &[String], settings: &Settings<'_>) -> Option<Self> {
        let words = without_wrappers(command);
        let leading = patterns::find(TESTS, &settings.config.test_commands, words)?;
        let with_options = [words, &settings.options_for(patterns::program(words))].concat();
        if is_dry_run(&with_options) {
            return None;
        }
        let wrappers = &command[..command.len() - words.len()];
        let coverage = if ignores_failures(&with_options) {
            Coverage::Nothing
        } else if names_tests(words, leading)
            || patterns::find(FILTERS, &[], &with_options).is_some()
            || wrappers.iter().any(|word| matches_word(WRAPPER_FILTERS, word))
        {
            Coverage::Partial
        } else {
            Coverage::Whole
        };
        Some(Self { words: words.to_vec(), coverage })
    }

    pub fn program(&self) -> &str {
        patterns::program(&self.words)
    }

    /// Its words that are neither options nor their values.
    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        arguments(&self.words).map(String::as_str)
    }
}

fn ignores_failures(words: &[String]) -> bool {
    // An option's value may also be the next word.
    let joined = words.windows(2).map(|pair| pair.join("="));
    let words: Vec<String> = words.iter().cloned().chain(joined).collect();
    patterns::find(IGNORE_FAILURES, &[], &words).is_some()
}

/// Whether the arguments select tests. The runner's pattern covered `leading` of them.
fn names_tests(words: &[String], leading: usize) -> bool {
    let all_tests = "run|.|./|./...|...|//...|discover|test|test/|tests|tests/";
    arguments(words).skip(leading).any(|word| !matches_word(all_tests, word))
        || arguments(words).take(leading).any(|word| word.contains(':'))
}
