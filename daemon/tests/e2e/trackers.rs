//! Filing, commenting and closing, against each of the three services.

use serde_json::json;

use crate::fake_tracker::{FakeTracker, Fault, PROVIDERS};
use crate::gaps::add_skipped_test;
use crate::sandbox::{Sandbox, assert_says, strings, wait_for};

const NOTE: &str = "--task 'Mend locks' --next 'Edit a:1'";

/// A repo whose work has left the gaps `one`, `three` and `two`, in that order.
pub fn with_gaps(provider: &'static str) -> (Sandbox, FakeTracker) {
    let mut t = Sandbox::watched();
    let tracker = FakeTracker::new(&mut t, provider);
    t.sh(&["one", "two", "three"].map(add_skipped_test).join(";"));
    (t, tracker)
}

#[test]
fn wrap_up_goes_from_the_note_to_filed_tickets_listed_in_it() {
    for provider in PROVIDERS {
        let (t, tracker) = with_gaps(provider);
        let ticket = tracker.open("Locking", "");
        tracker.open("Speed up the parser", "");
        t.sh(&format!("git add one.rs; git commit -qm 'Lock, for {ticket} (ask @ann)'; git add .; git commit -qm 'Make the parser speed up'"));
        let said = t.on_terminal(&format!("ckptctl wrap-up {NOTE}"), "y\n9\n1, 3\n");
        assert_says(
            &said,
            &[
                "Comment on 1 ticket",
                "Work that matches no open ticket:\n  Make the parser",
                "perhaps",
                "3 untracked items",
                "File these 3 tickets",
                "no gap 9",
                "1 ticket updated. 2 follow-ups filed",
            ],
        );
        assert_eq!(
            tracker.titles()[2..],
            ["Unskip test_one in one.rs", "Unskip test_two in two.rs"]
        );
        let issues = tracker.state().issues.clone();
        assert_says(
            &issues[0].comments[0].to_string(),
            &["Lock, for", "Edit a:1", if provider == "jira" { "@ann" } else { "`@ann)`" }],
        );
        assert_says(
            &issues[2].body.to_string(),
            &["Detected during", "mend-locks 20", "one.rs:1: #[ignore] // TODO mend", "Action"],
        );
        assert_eq!(issues[2].labels, ["follow-up", "test-cleanup"]);
        let listed = ["Gap follow-ups filed", "3: Unskip test_one", "4: Unskip test_two"];
        for text in [t.read(".ai-session/STATE.md"), t.sh("ckptctl resume")] {
            assert_says(&text, &listed);
        }
        assert_eq!(t.json("note list")["notes"].as_array().unwrap().len(), 1);

        // Again, nothing is posted or filed twice, an empty answer is no, and a new note keeps the list.
        let again = t.on_terminal(&format!("ckptctl wrap-up {NOTE}"), "\n");
        assert_says(
            &again,
            &[
                "has this comment already",
                "1 untracked item",
                "Tracked already",
                "Nothing was filed",
            ],
        );
        assert_says(&t.read(".ai-session/STATE.md"), &listed);
        t.sh("ckptctl wrap-up --yes");
        let issues = &tracker.state().issues;
        assert_eq!((issues.len(), issues[0].comments.len()), (4, 1));
    }
}

#[test]
fn gaps_are_matched_against_every_page_of_open_tickets() {
    for provider in PROVIDERS {
        let (t, tracker) = with_gaps(provider);
        let sure = tracker.open("Flaky test", "test_one is skipped for now");
        let unsure = tracker.open("Tidy up", "two.rs is too long");
        tracker.open("Unskip test_three in three.rs", "");
        match provider {
            "github" => tracker.state().issues[2].is_pull_request = true,
            _ => tracker.state().issues[2].closed = Some("done".into()),
        }
        (0..4).for_each(|_| drop(tracker.open("Other", "")));
        let gaps = t.json("gaps")["gaps"].take();
        let tracked = |n: usize| json!([gaps[n]["tracked"]["ticket"], gaps[n]["tracked"]["sure"]]);
        assert_eq!(
            [tracked(0), tracked(1), tracked(2)],
            [json!([sure, true]), json!([null, null]), json!([unsure, false])]
        );
        assert_says(
            &t.sh("ckptctl gaps"),
            &["2 untracked items", &format!("Perhaps tracked by {unsure}"), "Nothing was filed"],
        );
        assert_eq!(t.json("gaps --file all")["filed"].as_array().unwrap().len(), 2);
        assert_says(&t.sh("ckptctl note show"), &["Gap follow-ups filed", "Unskip test_three"]);
    }
}

#[test]
fn numbers_refer_to_the_table_last_shown() {
    let (t, tracker) = with_gaps("github");
    assert_says(&t.fails("ckptctl gaps --file 1"), &["no table"]);
    t.sh(&format!("ckptctl gaps; {}", add_skipped_test("new")));
    for choice in ["1", "1", "all"] {
        assert_says(&t.fails(&format!("ckptctl gaps --file {choice}")), &["have changed"]);
    }
    t.sh("ckptctl gaps");
    assert_says(&t.fails("ckptctl gaps --file 1,5"), &["no gap 5"]);
    assert_says(&t.fails("ckptctl gaps --file first"), &["not a choice"]);
    assert!(tracker.titles().is_empty());
    tracker.state().drops_labels = true;
    assert_says(&t.sh("ckptctl gaps --file 1 2>&1"), &["Filed gap 1 as #1", "dropped the labels"]);
    assert_says(&t.sh("ckptctl gaps --file 1,2"), &["Already filed gap 1", "Filed gap 2 as #2"]);
}

#[test]
fn a_retry_after_a_time_out_or_a_crash_files_nothing_twice() {
    for provider in PROVIDERS {
        let (t, tracker) = with_gaps(provider);
        let ticket = tracker.open("Locking", "");
        t.sh("ckptctl gaps");
        let crash = |command: &str, at: &'static str| {
            tracker.state().faults.push((at, Fault::Silence));
            let mut client = t.script(&format!("exec ckptctl {command}")).spawn().unwrap();
            wait_for("the request", || tracker.state().faults.is_empty());
            client.kill().and_then(|()| client.wait()).unwrap();
        };
        let creating = tracker.creating();
        crash("gaps --file 1,2", creating);
        // Not even if somebody has closed it meanwhile.
        tracker.state().issues[1].closed = Some("done".into());
        t.sh("ckptctl gaps --file 1,2");
        let comment = format!("tracker comment '{ticket}' -m Hello --yes");
        crash(&comment, "Hello");
        assert_says(&t.sh(&format!("ckptctl {comment}")), &["has this comment already"]);

        tracker.configure(&t, "3s");
        tracker.state().faults.push((creating, Fault::Silence));
        assert_says(
            &t.fails("ckptctl gaps --file all"),
            &["is not answering", "Nothing is lost", "--file 3"],
        );
        tracker.configure(&t, "60s");
        t.sh("ckptctl gaps --file all");
        assert_eq!(
            (tracker.titles().len(), tracker.state().issues[0].comments.len()),
            (4, 1),
            "{provider}"
        );
        assert_eq!(t.sh("ckptctl note show").matches("Unskip").count(), 3);
    }
}

#[test]
fn rate_limits_are_waited_out_or_reported() {
    for provider in PROVIDERS {
        let (t, tracker) = with_gaps(provider);
        let creating = tracker.creating();
        tracker.state().faults.extend([
            ("", Fault::Limit(0)),
            (creating, Fault::Limit(0)),
            (creating, Fault::Limit(1790)),
        ]);
        assert_eq!(t.json("gaps")["tracker_error"], json!(null));
        assert_says(&t.fails("ckptctl gaps --file 1"), &["rate limit", "Try again in 30 minutes"]);
        tracker.state().faults.push((creating, Fault::Refusal));
        assert_says(&t.fails("ckptctl gaps --file 1"), &["refused", "no way"]);
        t.sh("ckptctl gaps --file 1");
        assert_eq!(tracker.titles().len(), 1);
    }
}

#[test]
fn a_tracker_that_is_down_or_refuses_the_token_loses_nothing() {
    for provider in PROVIDERS {
        let (t, tracker) = with_gaps(provider);
        let expired = "GITHUB_TOKEN=stale JIRA_API_TOKEN=stale LINEAR_API_KEY=stale ckptctl gaps";
        assert_says(&t.sh(expired), &["does not accept the token", "Unskip test_one"]);
        assert_says(&t.sh(&expired.replace("stale", "")), &["is not set"]);
        tracker.state().is_down = true;
        let (status, output, errors) = t.attempt(&format!("ckptctl wrap-up --yes {NOTE}"));
        assert_says(
            &format!("{status} {output}{errors}"),
            &["1 Note", "Unskip test_one", "not answering", "Nothing is lost"],
        );

        tracker.state().is_down = false;
        t.sh(&format!("ckptctl event session-end; {}", add_skipped_test("next")));
        assert_says(
            &t.sh("ckptctl gaps"),
            &["4 untracked items", "from work 20", "Earlier work of the day"],
        );
        // A filing that fails half-way declines nothing, and the retry that it names has the same numbers.
        tracker.state().faults.push(("test_three", Fault::Refusal));
        assert_says(&t.fails("ckptctl gaps --file 2,3"), &["--file 3`"]);
        t.sh("ckptctl gaps --file 3");
        assert_eq!(
            tracker.titles(),
            ["Unskip test_one in one.rs", "Unskip test_three in three.rs"]
        );
        assert_eq!(strings(&t.json("gaps")["gaps"], "title"), ["Unskip test_next in next.rs"]);
    }
}

#[test]
fn sync_finds_tickets_in_the_branch_the_commits_and_the_note() {
    let (t, tracker) = with_gaps("jira");
    (0..4).for_each(|_| drop(tracker.open("Other", "")));
    t.sh("git add .; git commit -qm 'Do it' -m 'For CK-2, like CK-99 and XY-3'; git commit -qm Stray --allow-empty");
    assert_eq!(strings(&t.json("tracker sync")["orphaned"], "work").len(), 1);
    t.sh("git checkout -qb ck-1-locks; ckptctl note write --task Locks --done 'Reviewed CK-3' --next 'Start CK-4 in a:1'");
    let sync = t.json("tracker sync");
    assert_eq!(strings(&sync["touched"], "ticket"), ["CK-1", "CK-3", "CK-2"]);
    assert_eq!((&sync["not_open"], &sync["orphaned"]), (&json!(["CK-99"]), &json!([])));
    assert_says(&t.fails("ckptctl tracker comment"), &["consent"]);
    assert!(tracker.state().issues.iter().all(|issue| issue.comments.is_empty()));
}

#[test]
fn closing_a_ticket_needs_a_full_passing_run_of_the_current_files() {
    for provider in PROVIDERS {
        let (t, tracker) = with_gaps(provider);
        tracker.open("Locking", "");
        t.sh("printf '#!/bin/sh\\ntest ! -e ../red' >../bin/pytest; chmod +x ../bin/pytest");
        let refused = [
            "true",
            "ckptctl run -- pytest -k lock",
            "touch .ckpt-test; ckptctl status; mv .ckpt-test .ckpt-test.passed; ckptctl daemon restart",
            "ckptctl run -- pytest; echo 2 >a",
            "ckptctl run -- pytest; touch ../red; fails ckptctl run -- pytest",
        ];
        for before in refused {
            assert_says(
                &t.fails(&format!("{before}; ckptctl tracker close 1 --yes")),
                &["nothing was closed"],
            );
        }
        t.sh(&format!("rm ../red; ckptctl run -- pytest; ckptctl note write {NOTE} --format dated; ckptctl tracker close 1 --dry-run"));
        assert_says(&t.fails("ckptctl tracker close 1 7 --yes"), &["`7` is not an open ticket"]);
        assert_eq!(tracker.state().issues[0].closed, None);
        t.sh("ckptctl tracker close 1 --yes");
        let issue = tracker.state().issues[0].clone();
        assert_eq!(issue.closed.as_deref(), Some("completed"));
        assert_says(&issue.comments[0].to_string(), &["pytest passed on these files"]);
    }
}

#[test]
fn a_pass_that_was_asserted_is_quoted_with_its_checkpoint() {
    let (t, tracker) = with_gaps("github");
    t.sh("ckptctl gaps; ckptctl gaps --file 1");
    let id = t.json("event tests-passing")["id"].as_str().unwrap()[..8].to_owned();
    t.sh("ckptctl tracker close 1 --yes");
    assert_says(&tracker.state().issues[0].comments[0].to_string(), &[&format!("checkpoint {id}")]);
}

#[test]
fn a_repo_can_name_a_project_but_no_url() {
    let (t, tracker) = with_gaps("github");
    let mut elsewhere = Sandbox::empty();
    let other = FakeTracker::new(&mut elsewhere, "github");
    t.sh(&format!(
        "grep -v triggers {}/config.toml | sed s,o/r,o/old, >.ckpt.toml",
        elsewhere.ckpt_home.display()
    ));
    let reply = t.json("gaps");
    assert_eq!(
        (&reply["tracker"], &reply["tracker_error"]),
        (&json!("o/old on GitHub"), &json!(null))
    );
    let asked = tracker.state().requests.len();
    t.configure("");
    assert_eq!(t.json("gaps")["tracker"], json!(null));
    assert_eq!((tracker.state().requests.len(), other.state().requests.len()), (asked, 0));
    t.sh("echo \"tracker.project = 'o/r/../x?y'\" >.ckpt.toml");
    tracker.configure(&t, "60s");
    assert_says(&t.fails("ckptctl tracker sync"), &["does not name a project"]);
}

#[test]
fn a_comment_says_only_what_is_new_and_no_secret() {
    let (t, tracker) = with_gaps("github");
    tracker.open("Locking", "");
    t.sh("git commit -qm 'Part one of #1' --allow-empty; ckptctl wrap-up -y; git commit -qm 'Part two of #1' --allow-empty; ckptctl wrap-up -y
        ckptctl run -- true; ckptctl wrap-up -y; ckptctl tracker comment 1 -y -m 'The password is Hunter2-Xk9q'");
    let comments: Vec<String> =
        tracker.state().issues[0].comments.iter().map(ToString::to_string).collect();
    assert_eq!((comments.len(), comments.concat().matches("Part one").count()), (3, 1));
    assert!(comments[1].contains("Part two") && !comments[2].contains("Hunter2"));
}

#[test]
fn a_bare_mention_is_no_sure_match_and_a_kept_gap_outlasts_a_change_of_branch() {
    let (t, tracker) = with_gaps("github");
    tracker.open("Locking", "");
    t.sh("sed -i 's/TODO/TODO(#1)/' one.rs; sed -i 's/mend/broken by #1/' three.rs; git checkout -qb side; git add .; git commit -qm skips");
    let gaps = t.json("gaps")["gaps"].take();
    assert_eq!([0, 1].map(|n| &gaps[n]["tracked"]["sure"]), [true, false]);
    tracker.state().is_down = true;
    t.sh("ckptctl gaps; git checkout -q main");
    tracker.state().is_down = false;
    assert_says(&t.sh("ckptctl gaps 2>&1"), &["2 untracked items", "the commits made on side"]);
}
