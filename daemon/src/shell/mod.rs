//! Says what a shell line is about to do. Nothing is run.

mod parse;
mod patterns;

use std::path::PathBuf;

use ckpt_api::config::Triggers;
use parse::{Command, Then, parse};
use patterns::{DEPLOYS, ONLY_LOOKING, REFACTORS, TESTS, program, unwrap};

/// `sh -c` within `sh -c` is followed this far.
const MAX_SHELLS: usize = 4;
/// Commands that neither change files nor fail in a way that looks like a test's failure.
const INERT: [&str; 13] = [
    "", "cd", "pushd", "export", "unset", "set", "exit", "echo", "printf", "pwd", "ls", "true",
    "clear",
];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Intent {
    /// It is sweeping or destructive.
    pub refactors: bool,
    pub deploys: bool,
    /// Set where an exit status of 0 proves that tests passed, with the directory that they run in.
    pub test: Option<(TestCommand, PathBuf)>,
    /// Where the line sets to work; none if that is not plain to see. Both are relative to where it starts.
    pub dir: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TestCommand {
    pub partial: bool,
    /// Nothing else in the line does anything, so the tree before it is the tree that is
    /// tested, and a failure is the tests'.
    pub alone: bool,
}

/// A tool call that runs no command has no intent.
pub fn intent_of(call: &ckpt_api::ToolCall, config: &Triggers) -> Intent {
    call.command.as_deref().map(|line| intent(line, config)).unwrap_or_default()
}

fn intent(line: &str, config: &Triggers) -> Intent {
    let mut commands = parse(line);
    open_shells(&mut commands, 0);
    let mut all = Vec::new();
    flatten(&commands, &mut all);
    let acting = || {
        all.iter()
            .map(|command| unwrap(&command.words))
            .filter(|words| patterns::any(ONLY_LOOKING, &[], words).is_none())
    };
    let is_busy = |command: &&Command| {
        let words = unwrap(&command.words);
        let is_inert = INERT.contains(&program(words))
            && (!command.writes_a_file || !command.subshell.is_empty());
        let only_activates = matches!(program(words), "source" | ".")
            && words.get(1).is_some_and(|script| script.ends_with("/activate"));
        !is_inert && !only_activates && test_filter(words, config).is_none()
    };

    let mut test_dir = Some(PathBuf::new());
    let test = proven(&commands, config, &mut test_dir)
        .map(|partial| TestCommand { partial, alone: !all.iter().any(is_busy) });
    Intent {
        refactors: acting().any(|words| {
            patterns::any(REFACTORS, &config.refactor_commands, words).is_some()
                || removes_by_glob(words)
        }),
        deploys: acting()
            .any(|words| patterns::any(DEPLOYS, &config.deploy_commands, words).is_some()),
        test: test.zip(test_dir),
        dir: first_dir(&all),
    }
}

/// Where the first command that does anything does it.
fn first_dir(commands: &[&Command]) -> Option<PathBuf> {
    let mut dir = PathBuf::new();
    for words in commands.iter().map(|command| unwrap(&command.words)) {
        match (program(words), words) {
            ("cd" | "pushd", _) => dir.push(plain_dir(words.get(1))?),
            ("git" | "make", [_, flag, target, ..]) if flag == "-C" => {
                return Some(dir.join(plain_dir(Some(target))?));
            }
            (program, _) if !INERT.contains(&program) => break,
            _ => {}
        }
    }
    Some(dir)
}

/// A directory's name, unless the shell would make something else of it.
fn plain_dir(word: Option<&String>) -> Option<&String> {
    word.filter(|word| !word.contains(['$', '*']) && !word.starts_with(['~', '-']))
}

/// Whether a command that is known to be a test run picks only some of the tests.
pub fn is_partial(words: &[String], config: &Triggers) -> bool {
    let mut command = [Command { words: words.to_vec(), ..Command::default() }];
    open_shells(&mut command, 0);
    let mut all = Vec::new();
    flatten(&command, &mut all);
    let tests_nothing = |words| patterns::any(ONLY_LOOKING, &[], words).is_some();
    all.iter()
        .map(|command| unwrap(&command.words))
        .any(|words| tests_nothing(words) || test_filter(words, config) == Some(true))
}

/// For a test command, whether it is partial.
fn test_filter(words: &[String], config: &Triggers) -> Option<bool> {
    let leading = patterns::any(TESTS, &config.test_commands, words)?;
    patterns::any(ONLY_LOOKING, &[], words).is_none().then(|| patterns::is_partial(words, leading))
}

fn removes_by_glob(words: &[String]) -> bool {
    program(words) == "rm" && words.iter().any(|word| word.contains('*'))
}

/// Turns `sh -c LINE` into a subshell, and brings out what `find -exec` runs.
fn open_shells(commands: &mut [Command], depth: usize) {
    for command in commands.iter_mut().filter(|_| depth < MAX_SHELLS) {
        let words = unwrap(&command.words);
        let after = |is_flag: fn(&str) -> bool| {
            words.iter().position(|word| is_flag(word)).map(|at| words[at + 1..].to_vec())
        };
        let script =
            after(|flag| flag.starts_with('-') && !flag.starts_with("--") && flag.ends_with('c'));
        let executed = after(|flag| flag.starts_with("-exec")).filter(|_| program(words) == "find");
        if let (true, Some([line, ..])) =
            (matches!(program(words), "sh" | "bash" | "zsh" | "dash"), script.as_deref())
        {
            command.subshell = parse(line);
            command.words.retain(|word| patterns::is_keyword(word));
        }
        // With a glob among its words, a plain `rm` counts as sweeping, which under `find` it is.
        command.substituted.extend(executed.map(|words| Command {
            words: [words, vec!["*".into()]].concat(),
            ..Command::default()
        }));
        open_shells(&mut command.subshell, depth + 1);
        open_shells(&mut command.substituted, depth + 1);
    }
}

fn flatten<'a>(commands: &'a [Command], all: &mut Vec<&'a Command>) {
    for command in commands {
        all.push(command);
        flatten(&command.subshell, all);
        flatten(&command.substituted, all);
    }
}

/// If the list can only exit with 0 when its tests have passed, whether they are partial.
fn proven(commands: &[Command], config: &Triggers, dir: &mut Option<PathBuf>) -> Option<bool> {
    let (mut pipefail, mut errexit, mut is_plain, mut found) = (false, false, true, None);
    for (n, command) in commands.iter().enumerate() {
        let words = unwrap(&command.words);
        let before = n.checked_sub(1).map_or(Then::Next, |before| commands[before].then);
        is_plain &= !command.words.first().is_some_and(|word| {
            patterns::is_keyword(word) || word == "exec" && n + 1 < commands.len()
        });
        match (program(words), words.get(1).map(String::as_str)) {
            ("set", Some(flags)) => {
                pipefail = flags.starts_with('-')
                    && (pipefail || words.iter().any(|word| word == "pipefail"));
                errexit = flags.starts_with('-') && (errexit || flags.contains('e'));
            }
            ("cd" | "pushd", _) if found.is_none() => {
                *dir = dir.take().zip(plain_dir(words.get(1))).map(|(dir, target)| dir.join(target))
            }
            ("exit", Some(status)) if before == Then::Or && status != "0" => {}
            ("exit" | "return" | "trap" | "popd", _) => is_plain = false,
            _ => {}
        }
        let mut inner_dir = dir.clone();
        let Some(partial) = test_filter(words, config)
            .or_else(|| proven(&command.subshell, config, &mut inner_dir))
        else {
            continue;
        };
        let (last, between) = commands[n..].split_last()?;
        let stops_the_shell = errexit && command.then == Then::Next && before == Then::Next;
        let carries =
            |link: &Command| link.then == Then::And || (link.then == Then::Pipe && pipefail);
        if before != Then::Or
            && (stops_the_shell || (between.iter().all(carries) && last.then == Then::Next))
        {
            (found, *dir) = (Some(found.unwrap_or(true) && partial), inner_dir);
        } else {
            // These tests may fail unseen, whatever others in the line do.
            is_plain = false;
        }
    }
    found.filter(|_| is_plain)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn of(line: &str) -> Intent {
        let mut config = Triggers::default();
        config.test_commands = vec!["./ci.sh unit".into()];
        intent(line, &config)
    }

    #[test]
    fn a_status_of_0_proves_tests_only_where_nothing_can_hide_a_failure() {
        let whole = [
            "cargo test",
            "cd x && RUST_LOG=a\\ b sudo -u me cargo +nightly test --workspace 2>&1 >/tmp/log",
            "cd x || exit 1; timeout 5m python3 -m pytest -q --junitxml out.xml tests/",
            "set -o pipefail; npm test | tail -n 5",
            "set -e\nuv run pytest # all\necho ok",
            "(cd x && go test ./...) && echo done",
            "bash -lc 'npx vitest run'",
            "./ci.sh unit",
        ];
        for line in whole {
            assert!(
                matches!(of(line).test, Some((TestCommand { partial: false, .. }, _))),
                "{line}"
            );
        }
        for line in [
            "cargo test db::",
            "pytest -k slow",
            "pytest tests/a.py",
            "npm run test:unit",
            "go test -run X ./...",
        ] {
            assert!(
                matches!(of(line).test, Some((TestCommand { partial: true, alone: true }, _))),
                "{line}"
            );
        }
        let nothing = [
            "cargo test | tail",
            "pytest || true",
            "pytest; echo $?",
            "true || pytest",
            "pytest &",
            "! pytest",
            "echo $(pytest)",
            "cargo test && echo ok || echo no",
            "cargo test --no-run",
            "pytest --collect-only",
            "echo cargo test",
            "cd $X && pytest",
            "if false; then pytest; fi",
            "exit 0 && pytest",
            "bash -c 'pytest || true'",
            "cargo build",
            "command -v pytest",
            "pytest -V",
            "pytest; make test",
            "set -e; cargo build && cargo test; echo done",
            "git commit -m 'cargo test'",
            "cat <<EOF\ncargo test\nEOF",
            "mvn test -DskipTests",
            "pip install pytest",
            "! sh -c pytest",
        ];
        for line in nothing {
            assert_eq!(of(line).test, None, "{line}");
        }
        assert!(
            of("cd x && pytest").test.unwrap().0.alone
                && !of("sed -i s/a/b/ f && pytest").test.unwrap().0.alone
        );
        assert!(
            !of("echo V=1 >m.py && pytest").test.unwrap().0.alone
                && of(". v/bin/activate && pytest >log").test.unwrap().0.alone
        );
        assert_eq!(
            of("cd a && make && (cd ../b && pytest)").test.unwrap().1,
            PathBuf::from("a/../b")
        );
        assert_eq!(
            [of("git clean -fd && cd x").dir, of("cd x; git -C y clean -fd").dir],
            [Some("".into()), Some("x/y".into())]
        );
    }

    #[test]
    fn sweeping_and_deploying_commands_are_found_wherever_they_stand() {
        let sweeping = [
            "git clean -fd",
            "cd x && sudo /bin/rm -rf y",
            "git -C x reset --hard HEAD~",
            "git checkout -- .",
            "git checkout .",
            "rm *.rs",
            "git checkout m.py",
            "git checkout HEAD src",
            "rsync -a -h --delete a b",
            "ls | xargs -n 1 sed -Ei s/a/b/",
            r"find . -name '*.o' -exec rm {} \;",
            "echo \"$(rm -fr x)\"",
            "for d in a b; do rm -r $d; done",
            "sh -c \"git stash -u\"",
            "cat <<-'END' >f\nhi\n\tEND\ngit restore .",
        ];
        for line in sweeping {
            assert!(of(line).refactors, "{line}");
        }
        let harmless = [
            "echo \"rm -rf\"",
            "echo 'a; rm -rf x'",
            "ls # rm -rf x",
            "git clean -nd",
            "rm one.txt",
            "sed -n 1p f",
            "git checkout -b x",
            "git stash list",
            "cargo fmt --check",
            "git commit -m \"$(cat <<'E'\ngit push) it's\nrm -rf x\nE\n)\"",
            "git log --grep push",
        ];
        for line in harmless {
            assert!(!of(line).refactors && !of(line).deploys, "{line}");
        }
        for line in [
            "git add . && git push origin main",
            "AWS=1 terraform apply",
            "npm run deploy",
            "./scripts/deploy.sh prod",
        ] {
            assert!(of(line).deploys, "{line}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_garbage_hides_the_command_before_it(line in r#"(sudo |sh -c |timeout |[ ()`$"'\\<>&|;#é\n-]|pytest){0,30}"#) {
            prop_assert_eq!(of(&format!("git push; {line}")).deploys, true);
        }
    }
}
