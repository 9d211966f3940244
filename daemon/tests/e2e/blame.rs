//! `blame`.

use serde_json::json;

use crate::rewind::SESSION;
use crate::sandbox::{Sandbox, assert_says};

/// The prompt behind each line, `you` for an edit by hand, and `?` for what is older than the history.
fn origins(t: &Sandbox, arguments: &str) -> String {
    let lines = t.json(&format!("blame {arguments}"))["lines"].take();
    let origins = lines.as_array().unwrap().iter().map(|line| match line["prompt"].as_str() {
        Some(prompt) => prompt,
        None if line["checkpoint"].is_null() => "?",
        None => "you",
    });
    origins.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_line_keeps_its_prompt_through_renames_commits_and_restores() {
    let t = Sandbox::watched();
    t.turn(SESSION, "first", "echo written in the first turn >>a");
    t.sh("echo by hand >>a; git commit -qam work");
    t.turn(SESSION, "second", "mv a c; echo second >>c");
    assert_eq!(origins(&t, "c"), "? first you second");
    let line = t.json("blame c -L 2,2")["lines"][0].take();
    let expected = [json!(2), json!("claude"), json!(SESSION), json!(1)];
    assert_eq!(["line", "agent", "session", "turn"].map(|field| line[field].clone()), expected);

    t.turn(SESSION, "third", "sed -i /first/d c");
    t.turn(SESSION, "fourth", "echo fourth >>c");
    t.sh("ckptctl revert --turn 3 --yes");
    assert_eq!(origins(&t, "c"), "? first you second fourth");
    t.sh("rm c; save; restore -- c; git add -A; git stash -q; save; git stash pop -q");
    assert_eq!(origins(&t, "c"), "? first you second fourth");
    assert_says(
        &t.sh("ckptctl blame c"),
        &["by claude, session acb439ad, turn 1", "> first", "The file was a then"],
    );
}

#[test]
fn it_reads_an_older_version_and_edits_that_have_not_settled() {
    let t = Sandbox::watched();
    t.turn(SESSION, "first", "echo one >a");
    t.sh("save A; printf 'one\\r\\ntwo' >a");
    assert_eq!((origins(&t, "a"), origins(&t, "a --at A")), ("first you".into(), "first".into()));
}

#[test]
fn a_line_from_steps_that_pruning_merged_is_marked_as_doubtful() {
    let t = Sandbox::new();
    t.sh("save; echo 1 >>a; save one; echo 2 >>a; save two; ckptctl delete one --yes");
    assert_says(&t.json("blame a -L 2")["lines"][0]["doubt"].to_string(), &["one of 2 steps"]);
}

#[test]
fn what_cannot_be_blamed_gets_a_reason() {
    let t = Sandbox::new();
    t.sh(r"mkdir d; printf '\1\2\0\0\0' >d/binary; save");
    for (arguments, reason) in [
        ("d", "a directory"),
        ("d/binary", "not text"),
        ("typo", "does not hold"),
        ("a -L 5,9", "fewer than 5 lines"),
        ("a -L 3,1", "not a range"),
    ] {
        assert_says(&t.fails(&format!("ckptctl blame {arguments}")), &[reason]);
    }
}
