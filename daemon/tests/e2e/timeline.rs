//! What an editor asks for: the history as a tree, and a review of some of its changes.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn turn(t: &Sandbox, session: &str, prompt: &str, script: &str) {
    t.claude_prompt(session, prompt);
    t.claude_runs(session, "./edit", script);
    t.claude(session, "Stop", json!({}));
}

#[test]
fn the_timeline_is_grouped_by_session_and_prompt() {
    let t = Sandbox::watched();
    turn(&t, "s", "One", "echo 1 >a");
    t.sh("echo mine >b; save");
    turn(&t, "s", "Two", "echo 2 >a");
    turn(&t, "other", "Three", "echo 3 >c");
    t.sh("ckptctl revert --session s --turn 2 --yes");
    let get = |query| t.http(&format!("GET /v1/timeline?path={}{query}", t.repo.display()), "").1;

    let outline = |section: &Value| {
        let groups = section["groups"].as_array().unwrap().iter();
        json!([section["session"], Vec::from_iter(groups.map(|group| &group["prompt"]))])
    };
    let sections = get("")["sections"].take();
    assert_eq!(
        Value::from_iter(sections.as_array().unwrap().iter().map(outline)),
        json!([[null, [null]], ["other", ["Three"]], ["s", ["Two", null, "One"]], [null, [null]]])
    );
    assert_eq!(sections[2]["agent"], "claude");
    assert_eq!(sections[2]["groups"][0]["taken_back"], true);
    assert_eq!([&get("")["has_more"], &get("&limit=2")["has_more"]], [false, true]);
}

#[test]
fn a_review_has_each_file_without_the_changes_that_are_not_kept() {
    let t = Sandbox::watched();
    t.sh("seq 20 >a; echo K=1 >.env; echo .env >.gitignore");
    turn(
        &t,
        "s",
        "Edit",
        "sed -i '2s/$/x/; 10d' a; echo agent >b; echo K=2 >.env; printf '\\0' >bin",
    );
    t.sh("sed -i '$s/$/mine/' a; echo mine >b");
    let review = |kept: Value| {
        let request = json!({"session": "s", "dry_run": true, "review": {"kept": kept}});
        t.post("revert", request).unwrap()["plan"].take()
    };
    let file = |plan: &Value, path: &str| {
        plan["review"].as_array().unwrap().iter().find(|it| it["path"] == path).cloned().unwrap()
    };

    let plan = review(json!([]));
    assert!(!plan.to_string().contains("K=1"), "a rescued file's text is withheld");
    assert_eq!(plan["revert"]["conflicts"][0]["path"], "b");
    assert_eq!(file(&plan, "bin")["text"], Value::Null);
    let a = file(&plan, "a");
    assert_eq!(a["text"], t.sh("seq 20 | sed '$s/$/mine/'"));
    assert_eq!([&a["hunks"][1]["lines_before"], &a["hunks"][1]["lines"]], [9, 0]);

    let rest = file(&review(json!([a["hunks"][0]["id"]])), "a");
    assert_eq!(rest["text"], t.sh("seq 20 | sed '2s/$/x/; $s/$/mine/'"));
    assert_eq!(rest["hunks"], json!([a["hunks"][1]]));
    assert!(t.post("revert", json!({"session": "s", "review": {}})).is_err());
}

#[test]
fn a_review_tells_a_mode_from_the_first_line_and_shows_only_utf8() {
    let t = Sandbox::watched();
    t.sh(r"seq 9 >run; printf 'caf\351\n' >latin");
    turn(&t, "s", "Edit", "sed -i 1d run; chmod +x run; echo more >>latin");
    let request = json!({"session": "s", "dry_run": true, "review": {}});
    let files = t.post("revert", request).unwrap()["plan"]["review"].take();
    assert_eq!([&files[0]["path"], &files[0]["text"]], [&json!("latin"), &Value::Null]);
    assert_eq!([&files[1]["hunks"][0]["is_mode"], &files[1]["hunks"][1]["is_mode"]], [true, false]);
}
