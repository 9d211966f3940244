use proptest::prelude::*;

use super::*;

fn classify(line: &str) -> Intent {
    let mut config = Triggers::default();
    config.test_commands = vec!["./ci.sh unit".into()];
    intent(line, &config)
}

fn test_of(line: &str) -> Option<TestCommand> {
    classify(line).test.map(|(test, _)| test)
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
        assert_eq!(test_of(line).map(|test| test.partial), Some(false), "{line}");
    }
    for line in [
        "cargo test db::",
        "pytest -k slow",
        "pytest tests/a.py",
        "npm run test:unit",
        "go test -run X ./...",
    ] {
        assert_eq!(test_of(line), Some(TestCommand { partial: true, alone: true }), "{line}");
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
        assert_eq!(classify(line).test, None, "{line}");
    }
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
    let (_, dir) = classify("cd a && make && (cd ../b && pytest)").test.unwrap();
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
