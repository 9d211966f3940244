//! Which work `gaps` looks at, and `wrap-up` without a tracker.

use serde_json::json;

use crate::git_state::git_supports;
use crate::sandbox::{Sandbox, assert_says, strings};

/// A script that adds a skipped test in a file of its own.
pub fn add_skipped_test(name: &str) -> String {
    format!("printf '#[ignore] // TODO mend\\nfn test_{name}() {{}}\\n' >>{name}.rs")
}

/// The file or commit of each gap.
fn gaps(t: &Sandbox, flags: &str) -> Vec<String> {
    let signals = strings(&t.json(&format!("gaps {flags}"))["gaps"], "signal");
    signals.iter().map(|signal| signal.split(':').next().unwrap().into()).collect()
}

#[test]
fn all_ten_categories_are_found_and_no_secret_is_shown() {
    for format in ["", "--ref-format=reftable"].into_iter().filter(|flags| git_supports(flags)) {
        let t = Sandbox::empty();
        t.sh(&format!("git init -q {format}"));
        t.sh(r#"mkdir migrations; touch migrations/001_a.sql; echo 'region = "us-east-1"' >main.tf; echo '*.bak' >.gitignore
            echo 'tls==1.0 # hard pin' >requirements.txt; git add .; git commit -qm one; ckptctl watch
            git checkout -qb side; echo 'CREATE TABLE b (x int);' >migrations/001_b.sql; git add .; git commit -qm side
            git checkout -q main; git merge -q --no-ff side -m 'Merge side'
            echo "token = 'ghp_$(printf 'a1B2%.0s' 1 2 3 4 5 6 7 8 9)'" >key.py; git add .; git commit -qm 'fix(db): after the merge'
            rm key.py; cp main.tf main.tf.bak; echo 'region = "eu-west-1"' >main.tf; echo 'tls==2.0 # hard pin' >requirements.txt
            echo 'retry() # pre-existing, not introduced here' >db.py
            ckptctl note write --task Move --next 'Edit db.py:1' --thread 'Smoke test pending after the apply'"#);
        t.sh(&add_skipped_test("lock"));
        let reply = t.json("gaps");
        assert_eq!(
            strings(&reply["gaps"], "category").join(" "),
            "skipped-test migration-collision hot-fix spec-not-updated config-changed deferred-validation \
             papered-over-bug leftover-file secret-near-miss hard-pin-changed"
        );
        let first = &reply["gaps"][0];
        assert_eq!(
            (&first["number"], &first["signal"]),
            (&json!(1), &json!("lock.rs:1: #[ignore] // TODO mend"))
        );
        assert_eq!(
            (&first["title"], &first["labels"]),
            (&json!("Unskip test_lock in lock.rs"), &json!(["follow-up", "test-cleanup"]))
        );
        assert!(
            reply["gaps"]
                .as_array()
                .unwrap()
                .iter()
                .all(|gap| gap["action"].is_string() != gap["question"].is_string())
        );
        let shown = t.sh("ckptctl gaps");
        assert_says(
            &shown,
            &[
                "Gap detection — 10 items",
                "a GitHub token (not shown) in key.py:1",
                "No tracker is set up",
            ],
        );
        assert!(!format!("{shown}{reply}").contains("a1B2"));
    }
}

#[test]
fn without_a_session_it_looks_back_to_the_session_end_before_this_work() {
    let t = Sandbox::new();
    t.sh(&format!("{}; ckptctl watch; {}", add_skipped_test("old"), add_skipped_test("monday")));
    assert_eq!(gaps(&t, ""), ["monday.rs"]);
    t.sh("ckptctl event session-end; git add .; git commit -qm all");
    assert_eq!(gaps(&t, ""), ["monday.rs"]);
    t.sh(&format!(
        "{}; git mv old.rs moved.rs; echo more >>moved.rs; ckptctl event session-end",
        add_skipped_test("tuesday")
    ));
    assert_eq!(gaps(&t, ""), ["tuesday.rs"]);
    assert_eq!(gaps(&t, "--since session-end~2"), ["monday.rs", "tuesday.rs"]);
    assert_eq!(gaps(&t, "--since @2001-01-01"), ["monday.rs", "tuesday.rs"]);
}

#[test]
fn a_sessions_gaps_come_only_from_its_own_edits_and_messages() {
    let t = Sandbox::watched();
    t.sh(&add_skipped_test("before"));
    t.claude("one", "SessionStart", json!({}));
    t.claude_runs("two", "edit", &add_skipped_test("theirs"));
    t.claude_runs("one", "edit", &add_skipped_test("ours"));
    t.claude_runs("one", "git commit", "echo 'gitleaks: leaks found: 1'; false");
    t.claude(
        "one",
        "Stop",
        json!({"last_assistant_message": "Done. The rollout is blocked on operator approval."}),
    );
    t.claude_prompt("one", "Now fix the pre-existing failure");
    t.claude("one", "Stop", json!({"last_assistant_message": "Done."}));
    let own = ["ours.rs", "the agent's reply", "the journal"];
    assert_eq!(gaps(&t, ""), own);
    assert_eq!(gaps(&t, "--session tw"), ["theirs.rs"]);
    assert_says(&t.sh("CLAUDE_CODE_SESSION_ID=two ckptctl gaps"), &["theirs.rs", "1 item"]);
    t.claude("two", "SessionEnd", json!({}));
    t.claude("one", "SessionEnd", json!({}));
    assert_eq!(gaps(&t, ""), own);
    t.sh(&add_skipped_test("after"));
    assert_eq!(
        (gaps(&t, ""), gaps(&t, "--session one")),
        (vec!["after.rs".into()], own.map(String::from).into())
    );
    assert_says(&t.fails("ckptctl gaps --session three"), &["no session"]);
}

#[test]
fn what_a_checkout_or_a_pull_brings_in_is_not_a_gap() {
    let t = Sandbox::new();
    t.sh(&format!("git checkout -qb old; {}; touch x.bak; git add .; git commit -qm old; git checkout -q main; ckptctl watch", add_skipped_test("old")));
    t.sh(&format!("git clone -q . ../other; cd ../other; {}; git add .; git -c user.email=ann@example.com commit -qm 'Smoke test pending'", add_skipped_test("pulled")));
    t.sh("git checkout -q old");
    assert_eq!(gaps(&t, ""), [""; 0]);
    t.sh(&format!(
        "git pull -q --no-rebase --no-edit ../other main; {}; git add .; git commit -qm own",
        add_skipped_test("own")
    ));
    assert_eq!(gaps(&t, ""), ["own.rs"]);
}

#[test]
fn wrap_up_does_all_but_the_tracker_steps_without_one() {
    let t = Sandbox::watched();
    t.sh(&format!("{}; git add .; git commit -qm 'Skip it'", add_skipped_test("lock")));
    assert_says(&t.sh("ckptctl wrap-up --dry-run"), &["There is none yet", "Unskip test_lock"]);
    assert_says(
        &t.sh("ckptctl wrap-up"),
        &["Nobody wrote one", "Unskip test_lock", "No tracker is set up"],
    );
    assert_says(&t.sh("ckptctl resume"), &["Skip it", "lock.rs"]);
    let editor = r#"EDITOR="sed -i -e '/^# TASK/a Mend locks' -e '/^# NEXT/a Edit lock.rs:1'" ckptctl wrap-up"#;
    assert_says(
        &t.on_terminal(editor, "\n"),
        &["in your editor?", "Next: Edit lock.rs:1", ".ai-session/STATE.md"],
    );
    assert_eq!(t.json("wrap-up")["note"]["note"]["task"], "Mend locks");
    for command in
        ["gaps --file 1", "tracker sync", "tracker comment --yes", "tracker close 1 --yes"]
    {
        assert_says(&t.fails(&format!("ckptctl {command}")), &["no tracker is set up"]);
    }
}

#[test]
fn an_agents_skip_and_its_todo_are_gaps_even_when_they_are_apart() {
    let t = Sandbox::watched();
    t.claude_prompt("s", "Make it pass");
    t.sh("echo '# TODO: my own reminder' >mine.py");
    t.claude_runs("s", "edit", r"printf '@pytest.mark.skip\ndef test_size():\n    pass\n' >test_size.py; echo '# TODO: handle GiB' >size.py");
    let gaps = t.json("gaps")["gaps"].take();
    assert_eq!(strings(&gaps, "category"), ["skipped-test", "todo"]);
    assert_says(&gaps.to_string(), &["Unskip test_size", "TODO: handle GiB in size.py"]);
}
