//! What an exit status of 0 proves, given the project's files. Real runners are in `scripts/integration`.

use serde_json::{Value, json};

use crate::hooks::bash_call;
use crate::sandbox::{Sandbox, assert_says, wait_for};

/// Whether a passing run of the line is partial. It is null if it earns no label.
fn is_partial(t: &Sandbox, line: &str) -> Value {
    t.sh(&format!("echo {} >a", fastrand::u64(..)));
    t.claude_runs("s", line, "true");
    let newest = t.list().remove(0);
    if newest["kind"] == "tests-passing" { newest["test"]["partial"].clone() } else { Value::Null }
}

#[test]
fn a_run_in_a_directory_is_whole_only_if_the_repo_has_nothing_else_to_test() {
    let t = Sandbox::watched();
    t.sh("mkdir app; touch app/pyproject.toml README.md");
    assert_eq!(is_partial(&t, "cd app && pytest"), false);
    t.sh("mkdir web; touch web/package.json");
    assert_eq!(is_partial(&t, "cd app && pytest"), true);
    t.sh("mkdir tests; touch tests/test_a.py");
    assert_eq!(is_partial(&t, "pytest tests/"), false);
    t.sh("touch app/test_b.py");
    assert_eq!(is_partial(&t, "pytest tests/"), true);
    assert_eq!(t.json("-C app run -- true")["test"]["partial"], true);
}

#[test]
fn cargo_and_go_test_one_package_unless_told_otherwise() {
    let t = Sandbox::watched();
    t.sh("printf '[package]\\n' >Cargo.toml; touch a_test.go");
    assert_eq!([is_partial(&t, "cargo test"), is_partial(&t, "go test")], [false, false]);
    t.sh("printf '[workspace]\\nmembers = [\"x\"]\\n' >>Cargo.toml; mkdir x; touch x/b_test.go");
    assert_eq!([is_partial(&t, "cargo test"), is_partial(&t, "go test")], [true, true]);
    let whole = ["cargo test --workspace", "go test ./..."];
    assert_eq!(whole.map(|line| is_partial(&t, line)), [false, false]);
}

#[test]
fn ignored_failures_earn_no_label_from_an_option_a_file_or_the_environment() {
    let mut t = Sandbox::watched();
    assert_eq!(is_partial(&t, "make test"), false);
    assert_eq!(is_partial(&t, "make -i test"), Value::Null);
    t.sh(r"printf '\357\273\277.IGNORE:\r\n' >Makefile");
    assert_eq!(is_partial(&t, "make test"), Value::Null);
    t.sh("rm Makefile");
    t.env.push(("MAKEFLAGS", "i"));
    assert_eq!(is_partial(&t, "make test"), Value::Null);

    let said = t.sh("ckptctl run -- sh -c 'false || true' 2>&1");
    assert_says(&said, &["nothing is labelled", "drops the exit status"]);
    assert_eq!(t.kinds().iter().filter(|kind| *kind == "tests-passing").count(), 1);
}

#[test]
fn a_failing_status_takes_back_the_label_that_the_same_runs_report_has_earned() {
    let t = Sandbox::watched_with("triggers.settle = '50ms'");
    let mut call = bash_call("./check-everything");
    t.claude("s", "PreToolUse", call.clone());
    t.sh(r"printf '1..1\nok\n' >out.tap");
    wait_for("the report's label", || t.kinds().contains(&"tests-passing".into()));
    call["error"] = json!("Exit code 3");
    t.claude("s", "PostToolUseFailure", call);
    assert!(!t.kinds().contains(&"tests-passing".into()));
    let run = t.repo_status()["last_test"].take();
    assert_eq!([&run["evidence"], &run["exit_code"]], [&json!("hook"), &json!(3)]);
    assert_eq!(t.sql("SELECT run FROM test_runs").len(), 1);
}

#[test]
fn restoring_a_partial_pass_names_the_last_whole_one() {
    let t = Sandbox::watched();
    is_partial(&t, "pytest -k one");
    assert_says(&t.sh("ckptctl restore tests-passing --dry-run 2>&1"), &["No pass of the whole"]);
    is_partial(&t, "pytest");
    let whole = t.json("show tests-passing")["id"].as_str().unwrap()[..8].to_owned();
    is_partial(&t, "pytest -k one");
    let plan = t.sh("echo broken >a; ckptctl restore tests-passing --dry-run 2>&1");
    assert_says(&plan, &["a part of the suite", &format!("`ckptctl restore {whole}`")]);
}
