use proptest::prelude::*;

use super::*;

fn classify(line: &str) -> Intent {
    let config = Triggers { test_commands: vec!["./ci.sh unit".into()], ..Triggers::default() };
    Intent::of(line, &Variables::new(), &config)
}

fn test_of(line: &str) -> Option<TestCommand> {
    classify(line).test
}

fn coverage(line: &str) -> Option<Coverage> {
    test_of(line)?.runners.iter().map(|runner| runner.coverage).max()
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
        "npm test --workspaces",
        "sh -ec 'pytest; echo ok'",
        "MAKEFLAGS=-j4 make test",
        "mvn test -Dmaven.test.failure.ignore=false",
    ];
    for line in whole {
        assert_eq!(coverage(line), Some(Coverage::Whole), "{line}");
    }
    for line in [
        "cargo test db::",
        "pytest -k slow",
        "pytest tests/a.py",
        "npm run test:unit",
        "go test -run X ./...",
    ] {
        assert_eq!(coverage(line), Some(Coverage::Partial), "{line}");
        assert!(test_of(line).unwrap().alone, "{line}");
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
        "MAKEFLAGS=n make test",
        "not pytest",
        "pytest; or true",
        "echo (pytest)",
        "set -e NAME; pytest; echo done",
    ];
    for line in nothing {
        assert_eq!(classify(line).test, None, "{line}");
    }
}

#[test]
fn one_package_of_many_is_a_part_of_the_suite() {
    for line in [
        "npm test --workspace=good",
        "npm -w good test",
        "npm test --workspace good",
        "npm --prefix packages/good test",
        "pnpm --filter good test",
        "pnpm -F good run test",
        "pnpm --dir packages/good test",
        "yarn workspace good test",
        "yarn --cwd packages/good test",
        "cargo test -pgood",
        "make -Cpackages/good test",
        "make --directory=packages/good test",
        "mvn -pl good test",
        "mvn test -N",
        "uv run --package good pytest",
        "env -C packages/good pytest",
        "PYTEST_ADDOPTS='-k good' pytest",
    ] {
        assert_eq!(coverage(line), Some(Coverage::Partial), "{line}");
    }
}

#[test]
fn a_runner_that_is_told_to_ignore_failures_proves_nothing() {
    for line in [
        "make -i test",
        "make test -ki",
        "make --ignore-errors test",
        "MAKEFLAGS=i make test",
        "export MAKEFLAGS='-j2 -i'; make test",
        "MAKEFLAGS=-i sh -c 'make test'",
        "mvn -fn test",
        "mvn test -Dmaven.test.failure.ignore",
        "./gradlew test -PignoreFailures=true",
        "npx jest --testFailureExitCode 0",
        "npm test -- --testFailureExitCode=0",
        "vitest run --dangerouslyIgnoreUnhandledErrors",
        "rspec --failure-exit-code 0",
    ] {
        assert_eq!(coverage(line), Some(Coverage::Nothing), "{line}");
    }
    let env = Variables::from([("MAKEFLAGS".into(), "-i".into())]);
    let test = Intent::of("make test", &env, &Triggers::default()).test.unwrap();
    assert_eq!(test.runners[0].coverage, Coverage::Nothing);
}

#[test]
fn a_script_hides_failures_only_where_that_is_plain() {
    let hides =
        |line| TestCommand::of_script(line, &Variables::new(), &Triggers::default()).hides_failures;
    for line in [
        "jest || true",
        "jest; exit 0",
        "pytest | tee log",
        "pytest; rm -f tmp",
        "node t.js || echo failed",
        "sh -c './t || :'",
        "node t.js; echo done",
        "$PYTEST | tee log",
        "for d in a b; do pytest $d || true; done",
    ] {
        assert!(hides(line), "{line}");
    }
    for line in [
        "jest",
        "rimraf out; tsc && jest",
        "rm -f out || true",
        "./t || { mv a b; exit 1; }",
        "pytest; status=$?; rm tmp; exit $status",
        "for d in a b; do go test $d || exit 1; done",
        "pytest || (echo FAILED; false)",
        "set -e; ./t; echo done",
    ] {
        assert!(!hides(line), "{line}");
    }
}

#[test]
fn a_purge_is_found_anywhere_in_a_line() {
    assert!(classify("cd x && /bin/ckptctl -C y purge --text secret").purges);
    assert!(classify("echo secret | ckptctl purge --text - --dry-run").purges);
    assert!(!classify("apt purge vim").purges);
}

#[test]
fn tests_are_alone_unless_the_line_also_changes_files() {
    assert!(test_of("cd x && pytest").unwrap().alone);
    assert!(test_of(". v/bin/activate && pytest >log").unwrap().alone);
    assert!(!test_of("sed -i s/a/b/ f && pytest").unwrap().alone);
    assert!(!test_of("echo V=1 >m.py && pytest").unwrap().alone);
}

#[test]
fn changes_of_directory_are_followed() {
    let dir = test_of("cd a && make && (cd ../b && pytest)").unwrap().dir;
    assert_eq!(dir, PathBuf::from("a/../b"));
    assert_eq!(classify("git clean -fd && cd x").dir, Some("".into()));
    assert_eq!(classify("cd x; git -C y clean -fd").dir, Some("x/y".into()));
}

#[test]
fn refactors_and_deploys_are_found_anywhere_in_a_line() {
    let refactors = [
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
        "cd x; and git clean -fd",
        "cat <<-'END' >f\nhi\n\tEND\ngit restore .",
    ];
    for line in refactors {
        assert!(classify(line).refactors, "{line}");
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
        assert!(!classify(line).refactors && !classify(line).deploys, "{line}");
    }
    for line in [
        "git add . && git push origin main",
        "AWS=1 terraform apply",
        "npm run deploy",
        "./scripts/deploy.sh prod",
    ] {
        assert!(classify(line).deploys, "{line}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_garbage_hides_the_command_before_it(line in r#"(sudo |sh -c |timeout |[ ()`$"'\\<>&|;#é\n-]|pytest){0,30}"#) {
        prop_assert_eq!(classify(&format!("git push; {line}")).deploys, true);
    }
}
