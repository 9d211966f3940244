//! Test reports on disk.

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, wait_for};

fn watched(settings: &str) -> Sandbox {
    let t = Sandbox::new();
    t.configure(&format!("triggers.settle = '50ms'\n{settings}"));
    t.sh("printf 'target\\nbuild\\ntest-results\\nTestResults\\nctrf\\nout\\n' >.gitignore; ckptctl watch");
    t
}

/// A JUnit report of a run that starts now.
fn junit(cases: &str) -> String {
    format!(
        r#"<testsuite timestamp="{}" time="0">{cases}</testsuite>"#,
        Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true)
    )
}

const GREEN: &str = r#"<testcase name="opens"/>"#;
const RED: &str = r#"<testcase name="locks"><failure/></testcase>"#;

fn write(t: &Sandbox, path: &str, report: &str) {
    t.sh(&format!("mkdir -p $(dirname {path}); cat >{path} <<'END'\n{report}\nEND"));
}

fn runs(t: &Sandbox) -> Vec<Value> {
    t.sql("SELECT run FROM test_runs ORDER BY seq")
        .iter()
        .map(|run| serde_json::from_str(run).unwrap())
        .collect()
}

/// The number of `tests-passing` checkpoints.
fn labels(t: &Sandbox) -> usize {
    t.kinds().iter().filter(|kind| *kind == "tests-passing").count()
}

/// Edits a file, and waits until any timestamp from now on is later than that edit.
fn edit(t: &Sandbox, text: &str) {
    t.sh(&format!("echo {text} >a"));
    wait_for("the edit to settle", || t.attempt("ckptctl cat latest a").1.trim() == text);
}

#[test]
fn reports_are_found_in_ignored_directories_that_come_and_go() {
    let t = watched("triggers.test_markers = ['out/*/r.txt']");
    let now = || Utc::now().timestamp_millis();
    let reports: [(&str, &dyn Fn() -> String); 9] = [
        ("junit.xml", &|| junit(GREEN)),
        ("target/nextest/ci/junit.xml", &|| junit(GREEN)),
        ("target/nextest/ci/junit.xml", &|| junit(GREEN)),
        ("api/target/surefire-reports/TEST-a.xml", &|| junit(GREEN)),
        ("build/test-results/test/TEST-a.xml", &|| junit(GREEN)),
        ("test-results/.last-run.json", &|| r#"{"status": "passed", "failedTests": []}"#.into()),
        ("TestResults/x.trx", &|| {
            r#"<TestRun><ResultSummary outcome="Completed"><Counters executed="1"/></ResultSummary></TestRun>"#.into()
        }),
        ("ctrf/r.json", &|| {
            json!({"results": {"summary": {"start": now()}, "tests": [{"status": "passed"}]}})
                .to_string()
        }),
        ("out/x/r.txt", &|| "1..1\nok".into()),
    ];
    for (n, (path, report)) in reports.into_iter().enumerate() {
        t.sh("rm -rf target");
        edit(&t, &n.to_string());
        write(&t, path, &report());
        wait_for(path, || labels(&t) == n + 1);
        let test = t.json("show tests-passing")["test"].clone();
        assert_eq!(
            [&test["evidence"], &test["reports"]],
            [&json!("marker"), &json!([{"path": path}])]
        );
        assert_eq!(t.sh("ckptctl cat tests-passing a").trim(), n.to_string());
    }
}

#[test]
fn reports_of_real_runners_are_read() {
    let fixtures = [
        (include_str!("../fixtures/reports/pytest.xml"), "test_app::test_red"),
        (include_str!("../fixtures/reports/nextest.xml"), "app::red"),
        (include_str!("../fixtures/reports/vitest.xml"), "app.test.js::red"),
    ];
    let t = watched("");
    for (n, (report, failing)) in fixtures.into_iter().enumerate() {
        write(&t, "junit.xml", &report.replace("timestamp=", "captured="));
        wait_for(failing, || runs(&t).len() == n + 1);
        assert_eq!(
            [&runs(&t)[n]["failing"], &runs(&t)[n]["tests"]],
            [&json!([failing]), &json!(2)]
        );
    }
    assert_eq!(labels(&t), 0);
}

#[test]
fn any_makefile_can_write_our_own_marker() {
    for watcher in ["auto", "walk", "poll"] {
        let t = watched(&format!("capture.watcher = '{watcher}'\ncapture.poll_interval = '50ms'"));
        t.sh("touch .ckpt-test; echo locks >.ckpt-test; mv .ckpt-test .ckpt-test.failed");
        wait_for("the red run", || t.repo_status()["last_test"]["failing"] == json!(["locks"]));
        edit(&t, "mended");
        t.sh("touch .ckpt-test; ckptctl status; ckptctl status; mv .ckpt-test .ckpt-test.passed");
        wait_for("the green run", || labels(&t) == 1);
    }
}

#[test]
fn a_run_during_which_files_changed_is_recorded_without_a_label() {
    let t = watched("");
    t.sh("mkdir d; touch d/f; save");
    for (n, change) in
        ["echo 2 >a", "rm b", "mv d e", "cp a ../a; echo 3 >a; cp ../a a"].into_iter().enumerate()
    {
        let (report, began) = (junit(GREEN), std::time::Instant::now());
        wait_for("a clock tick", || began.elapsed().as_millis() > 30);
        t.sh(change);
        write(&t, "junit.xml", &report);
        wait_for(change, || runs(&t).len() == n + 1);
        assert!(runs(&t)[n]["passed"] == true && runs(&t)[n]["tree"].is_null(), "{change}");
    }
    assert_eq!(labels(&t), 0);

    let report = junit(GREEN);
    t.sh("mkdir -p __pycache__ .pytest_cache/v; touch __pycache__/a.pyc .coverage; echo {} >.pytest_cache/v/lastfailed");
    write(&t, "junit.xml", &report);
    wait_for("a run with files of its own", || labels(&t) == 1);
}

#[test]
fn empty_torn_stale_restored_and_checked_out_reports_count_for_nothing() {
    let t = Sandbox::new();
    write(&t, "committed.tap", "1..1\nok");
    t.sh("git add .; git commit -qm report; echo '1..1' >kept.tap; echo ok >>kept.tap; save A; rm *.tap; save; restore A -- kept.tap; git checkout -q .");
    t.sh("touch .ckpt-test.passed");
    let green = junit(GREEN);
    write(&t, "empty-junit.xml", "");
    write(&t, "torn-junit.xml", &green[..green.len() - 5]);
    write(&t, "no-tests-junit.xml", &junit(""));
    write(&t, "interrupted-junit.xml", &junit(&format!("{GREEN}<testcase/>")));
    // A daemon that stops first reads the pending reports and records their run.
    t.sh("mkdir -p .pytest_cache/v/cache; echo {} >.pytest_cache/v/cache/lastfailed; ckptctl daemon restart; ckptctl watch");
    write(
        &t,
        "old-junit.xml",
        &format!(r#"<testsuite timestamp="2020-01-01T00:00:00">{GREEN}</testsuite>"#),
    );
    t.sh("printf '1..1\\nok\\n' >../copied.tap; touch -t 202001010000 ../copied.tap; cp -p ../copied.tap .; ckptctl daemon restart");
    assert_eq!((runs(&t), labels(&t)), (vec![], 0));
}

#[test]
fn the_files_of_one_run_count_once_and_a_late_failure_takes_the_label_back() {
    let t = watched("");
    let class = |name: &str, cases: &str| {
        write(&t, &format!("target/surefire-reports/TEST-{name}.xml"), &junit(cases))
    };
    class("a", GREEN);
    wait_for("the first file", || labels(&t) == 1);
    class("b", GREEN);
    wait_for("the second file", || runs(&t)[0]["tests"] == 2);
    assert_eq!((runs(&t).len(), labels(&t)), (1, 1));

    edit(&t, "2");
    class("a", GREEN);
    wait_for("the next run", || labels(&t) == 2);
    assert_eq!(
        t.json("show tests-passing")["test"]["partial"],
        true,
        "it has fewer tests than the last whole run"
    );
    class("b", RED);
    wait_for("the label to go", || labels(&t) == 1 && runs(&t)[1]["failing"] == json!(["locks"]));
    assert_eq!(t.sh("ckptctl cat tests-passing a"), "a\n");
}

#[test]
fn an_edit_between_two_classes_does_not_split_their_run() {
    let t = watched("");
    write(&t, "target/surefire-reports/TEST-a.xml", &junit(RED));
    wait_for("the first class", || runs(&t).len() == 1);
    edit(&t, "broken");
    write(&t, "target/surefire-reports/TEST-b.xml", &junit(GREEN));
    wait_for("the second class", || runs(&t)[0]["tests"] == 2);
    assert_eq!((runs(&t).len(), labels(&t)), (1, 0));
}
