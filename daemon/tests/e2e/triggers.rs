//! Checkpoints that nobody asked for, and those that an event asks for.

use crate::sandbox::{Sandbox, wait_for};

#[test]
fn edits_that_settle_are_saved_and_an_unchanged_tree_is_not() {
    for watcher in ["auto", "walk"] {
        let t = Sandbox::new();
        t.configure(&format!("triggers.settle = '20ms'\ncapture.watcher = '{watcher}'"));
        t.sh("echo '*.log' >.gitignore; ckptctl watch; touch a x.log; git status; echo 2 >../b; mv ../b b");
        wait_for("an auto checkpoint", || t.attempt("ckptctl cat latest b").1 == "2\n");
        t.sh("ckptctl daemon restart; ckptctl watch");
        assert_eq!(t.kinds(), ["auto", "auto"]);
    }
}

#[test]
fn a_writer_that_never_pauses_still_gets_checkpoints() {
    let t = Sandbox::watched_with("triggers.settle = '200ms'\ntriggers.settle_max = '300ms'");
    wait_for("two checkpoints", || t.sh("echo more >>a").is_empty() && t.list().len() > 2);
}

#[test]
fn a_burst_labels_the_state_before_it_as_pre_refactor_once() {
    let t = Sandbox::watched();
    let before = t.files();
    t.sh("touch 1 2 3 4 5 6; save; touch 7 8 9; save");
    assert_eq!(t.kinds(), ["manual", "manual", "auto"]);
    t.sh("touch 10; git add .; git commit -qm ten; save; for n in $(seq 11 30); do touch $n; done; save last");
    assert_eq!(t.kinds(), ["manual", "manual", "manual", "manual", "pre-refactor", "auto"]);
    assert_eq!(t.files_of("pre-refactor"), before);
    assert_eq!(t.json("show latest")["name"], "last");
}

#[test]
fn a_checkout_or_a_restore_is_no_burst() {
    let t = Sandbox::new();
    t.sh("git checkout -qb many; touch $(seq 20); git add .; git commit -qm many; save A; git checkout -q main; save; restore A --force; undo; save");
    assert!(!t.kinds().contains(&"pre-refactor".into()), "{:?}", t.kinds());
}

#[test]
fn idleness_after_edits_ends_the_session() {
    let t = Sandbox::new();
    t.configure("triggers.settle = '20ms'\ntriggers.session_idle = '100ms'");
    t.sh("ckptctl watch; echo 2 >a");
    wait_for("the session's end", || t.attempt("ckptctl cat session-end a").1 == "2\n");
    assert_eq!(t.json("show session-end")["created_by"], "idle");
}

#[test]
fn each_event_makes_its_kind_and_only_an_exact_repeat_is_a_duplicate() {
    let t = Sandbox::new();
    for kind in ["pre-refactor", "tests-passing", "pre-deploy", "verified", "session-end"] {
        let made = t.json(&format!("event {kind}"));
        assert!(
            made["kind"] == kind
                && made["name"].as_str().unwrap().starts_with(&format!("{kind}-20"))
        );
        assert_eq!(
            made["test"]["evidence"] == "asserted",
            ["tests-passing", "verified"].contains(&kind)
        );
        let (status, again) = t.http(
            "POST /v1/events",
            &serde_json::json!({"path": t.repo.join("a"), "kind": kind}).to_string(),
        );
        assert_eq!((status, &again["id"], &again["duplicate"]), (200, &made["id"], &true.into()));
    }
    t.sh("e() { ckptctl event pre-deploy \"$@\"; }; e -m v2; e -m v2 --session s; echo 2 >a; e -m v2 --session s; git add a; e -m v2 --session s");
    let names: std::collections::HashSet<_> =
        t.list().iter().map(|made| made["name"].to_string()).collect();
    assert_eq!(names.len(), 9);
}

#[test]
fn an_event_is_handled_even_if_its_sender_disconnects() {
    let t = Sandbox::watched();
    for n in 0..10 {
        t.sh(&format!("echo {n} >a"));
        drop(t.send(
            "POST /v1/events",
            &serde_json::json!({"path": t.repo, "kind": "session-end"}).to_string(),
        ));
        wait_for("the checkpoint", || t.attempt("ckptctl cat session-end a").1 == format!("{n}\n"));
    }
}

#[test]
fn a_file_that_stops_being_ignored_gets_its_edits_saved() {
    let t = Sandbox::new();
    t.configure("triggers.settle = '20ms'");
    t.sh("echo '*.log' >.gitignore; ckptctl watch; echo 1 >x.log; ckptctl diff; git add -f x.log; echo precious >x.log");
    wait_for("the edit", || t.attempt("ckptctl cat latest x.log").1 == "precious\n");
}
