//! `purge --text`.

use serde_json::json;

use crate::hooks::bash_call;
use crate::sandbox::{Sandbox, assert_says, strings};

const SECRET: &str = "plain-looking-value";

#[test]
fn the_text_leaves_every_record_of_every_repo_and_is_never_printed() {
    let t = Sandbox::watched_with("capture.env = ['STAGE']");
    t.claude_prompt("s", &format!("use {SECRET} here"));
    t.claude_todo("s", &format!("rotate {SECRET}"));
    t.claude_runs("s", &format!("deploy {SECRET}"), &format!("echo 2 >a; echo {SECRET}; false"));
    t.claude("s", "SessionEnd", json!({}));
    t.sh(&format!(
        "STAGE={SECRET} ckptctl save 'for {SECRET}' -m 'of {SECRET}' --tag {SECRET}
        ckptctl run -- true {SECRET}
        ckptctl note write --task 'Drop {SECRET}' --next 'Edit a:1'
        ckptctl note write --task 'Refused {SECRET}' || true
        mkdir ../other; cd ../other; touch f; save -m {SECRET}"
    ));
    let ids = strings(&t.list().into(), "id");

    let plan = t.json(&format!("purge --text {SECRET} --dry-run"));
    assert_says(
        &strings(&plan["erased"], "kind").join(","),
        &[
            "checkpoint,",
            "checkpoint name",
            "journal",
            "note,",
            "session",
            "test run",
            "draft",
            "log",
        ],
    );
    assert_says(&t.fails(&format!("ckptctl purge --text {SECRET}")), &["consent"]);
    assert!(t.store_has(SECRET));

    let said = t.sh(&format!("echo {SECRET} | ckptctl purge --text - --yes"));
    assert!(!said.contains(SECRET) && !plan.to_string().contains(SECRET));
    assert_says(&said, &["STATE.md", "Edit or delete"]);
    assert!(!t.store_has(SECRET));
    assert_eq!(strings(&t.list().into(), "id"), ids);
    assert_says(
        &t.sh("ckptctl sessions s; ckptctl note show; ckptctl check"),
        &["use [redacted] here", "deploy [redacted]", "Drop [redacted]"],
    );
}

#[test]
fn an_open_session_does_not_write_the_text_back() {
    let t = Sandbox::watched();
    t.claude_prompt("s", &format!("use {SECRET}"));
    let call = bash_call(&format!("serve {SECRET}"));
    t.claude("s", "PreToolUse", call);
    let purge = format!("ckptctl purge --text {SECRET} --yes");
    t.claude_runs("s", &purge, &purge);
    t.sh("echo 2 >a; ckptctl event auto");
    t.claude("s", "SessionEnd", json!({}));
    assert_says(&t.sh("ckptctl sessions s"), &["purge --text [redacted] --yes"]);
    t.sh("ckptctl daemon stop");
    assert!(!t.store_has(SECRET));
}

#[test]
fn a_text_that_was_escaped_or_truncated_is_erased_too() {
    let t = Sandbox::watched();
    let text = r#"first-half"\second-half"#;
    // A checkpoint keeps the first 500 bytes of a prompt.
    t.claude_prompt("s", &format!("{} {text}", "x".repeat(485)));
    t.claude_runs("s", "edit", "echo 2 >a");
    assert!(t.json("show latest")["prompt"].as_str().unwrap().ends_with("\\se…"));
    t.sh(&format!("ckptctl purge --text '{text}' --yes"));
    assert!(!t.store_has("first-half"));
}

#[test]
fn the_files_that_hold_it_are_named_with_the_commands_that_purge_them() {
    let t = Sandbox::new();
    t.sh(&format!(
        "mkdir d; echo {SECRET} >d/key; save; mv d e; save
        (head -c 1500K /dev/urandom; echo {SECRET}) >big; echo x{SECRET} >'to stage'; git add 'to stage'
        rm 'to stage'; save; git reset -q; rm -r e big; save"
    ));
    let reply = t.json(&format!("purge --text {SECRET} --yes"));
    assert_eq!(strings(&reply["files"], "path"), ["big", "e/key", "to stage", "d/key"]);
    for command in strings(&reply["files"], "command") {
        t.sh(&format!("{command} --yes"));
    }
    assert_says(&t.sh(&format!("ckptctl purge --text {SECRET} --yes")), &["gone from the store"]);
    assert!(!t.store_has(SECRET));
}

#[test]
fn a_plan_that_has_changed_is_refused() {
    let t = Sandbox::new();
    t.sh(&format!("save A -m {SECRET}"));
    let plan = t.json(&format!("purge --text {SECRET} --dry-run"));
    t.sh(&format!("save B -m 'more {SECRET}'"));
    let request = json!({"text": SECRET, "approved": plan["id"]});
    let (_, reply) = t.http("POST /v1/purge/text", &request.to_string());
    assert_eq!(reply["error"]["code"], "plan-changed");
    assert_eq!(t.json("show A")["description"], SECRET);
}

#[test]
fn an_empty_text_is_refused() {
    let t = Sandbox::watched();
    assert_says(&t.fails("ckptctl purge --text '' --yes"), &["empty"]);
    assert_says(&t.fails("echo | ckptctl purge --text - --yes"), &["empty"]);
}
