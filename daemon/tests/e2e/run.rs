//! `ckptctl run`.

use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal};
use serde_json::json;

use crate::sandbox::{Sandbox, assert_says, wait_for};

#[test]
fn the_tree_from_before_a_green_run_is_labelled_and_a_red_one_is_recorded() {
    let t = Sandbox::new();
    assert_eq!(t.attempt("echo in | ckptctl run -- sh -c 'cat; exit 7'").0, 7);
    assert_says(&t.sh("ckptctl list; ckptctl status"), &["[tests failed]", "exit 7'` failed"]);
    assert_eq!(t.kinds(), ["auto"]);

    let (status, output, said) = t.attempt("echo 2 >a; echo in | ckptctl run -- sh -c 'cat; echo 3 >a; mkdir __pycache__; touch __pycache__/x'");
    assert_eq!((status, output.as_str()), (0, "in\n"));
    assert_says(&said, &["passed", "changed during the run"]);
    let test = t.json("show tests-passing")["test"].clone();
    assert_eq!(
        [&test["evidence"], &test["partial"], &test["changed_during_run"]],
        [&json!("run"), &json!(false), &json!([{"path": "a"}])]
    );
    assert_eq!(t.sh("ckptctl cat tests-passing a; ckptctl cat latest a"), "2\n3\n");
}

#[test]
fn verify_gives_the_verified_label() {
    let t = Sandbox::new();
    assert_eq!(t.json("run --verify -- echo noise")["checkpoint"]["kind"], "verified");
}

#[test]
fn a_missing_program_exits_with_127() {
    assert_eq!(Sandbox::watched().attempt("ckptctl run -- no-such-program").0, 127);
}

#[test]
fn a_runs_report_is_part_of_that_run() {
    let t = Sandbox::new();
    t.configure("triggers.settle = '20ms'");
    t.sh(r#"ckptctl run -- sh -c "printf '1..1\nok 1\n' >out.tap"; ckptctl run -- sh -c "echo 2 >a; ckptctl save; printf '1..1\nnot ok 1 - locks\n' >out.tap"
            ckptctl daemon restart"#);
    assert_eq!(t.json("list --kind tests-passing")["checkpoints"].as_array().unwrap().len(), 1);
    assert_eq!(t.sql("SELECT run ->> 'evidence' FROM test_runs"), ["run", "run"]);
    let last = t.repo_status()["last_test"].clone();
    assert_eq!(
        [&last["evidence"], &last["passed"], &last["failing"]],
        [&json!("run"), &json!(false), &json!(["locks"])]
    );
}

#[test]
fn the_tests_run_whatever_becomes_of_the_daemon() {
    let t = Sandbox::new();
    t.sh("ckptctl run -- ckptctl daemon stop; ckptctl show tests-passing; ckptctl daemon stop; echo junk >$CKPT_HOME/ckpt.db; rm $CKPT_HOME/ckpt.db-*");
    let (status, output, said) = t.attempt("ckptctl run -- sh -c 'echo ran; exit 3'");
    assert_eq!((status, output.as_str()), (3, "ran\n"));
    assert_says(&said, &["will not be recorded"]);
}

#[test]
fn a_signal_reaches_the_command_and_such_a_run_never_passes() {
    for (on_signal, expected) in [("-", (None, Some(15))), ("'exit 0'", (Some(0), None))] {
        let t = Sandbox::new();
        let script = format!(
            "exec ckptctl run -- sh -c \"trap {on_signal} TERM; touch ../started; while :; do sleep 0.05; done\" 2>/dev/null"
        );
        let mut run = t.script(&script).spawn().unwrap();
        wait_for("the command", || t.has("../started"));
        rustix::process::kill_process(Pid::from_child(&run), Signal::TERM).unwrap();
        assert_eq!(run.wait().map(|status| (status.code(), status.signal())).unwrap(), expected);
        assert_eq!(
            (t.kinds(), &t.repo_status()["last_test"]["passed"]),
            (vec!["auto".into()], &json!(false))
        );
    }
}
