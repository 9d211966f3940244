//! `bisect`.

use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::hooks::bash_call;
use crate::sandbox::{Sandbox, assert_says, wait_for};

const TEST: &str = "sh -c '! grep -q BUG n'";

/// A passing checkpoint and then eight steps, of which the fifth breaks the test.
fn with_a_bug() -> Sandbox {
    let t = Sandbox::new();
    t.sh("echo deps >.gitignore; touch n deps; ckptctl event tests-passing
        for i in 1 2 3 4 BUG 6 7 8; do echo $i >>n; touch f$i; ckptctl event auto; done");
    t
}

/// Starts a bisect in place, and returns once its command is running on an earlier state.
fn start_blocked_bisect(t: &Sandbox) -> Child {
    let script = "exec ckptctl bisect --in-place -- sh -c 'test -e f8 && exit 1; touch ../running litter; while test -e ../running; do sleep 0.05; done'";
    let client = t.script(script).stderr(Stdio::null()).spawn().unwrap();
    wait_for("the command", || t.has("litter"));
    client
}

#[test]
fn a_bisect_fails_if_one_end_lacks_the_current_directory() {
    let t = Sandbox::new();
    t.sh("save good; mkdir new; touch new/file; echo BUG >n");
    let bisect = |flags| t.fails(&format!("cd new; ckptctl bisect --good good {flags} -- false"));
    assert_says(&bisect(""), &["has no", "repo/new", "both ends have"]);
    assert_says(&bisect("--in-place"), &["both ends have", "enter it again"]);
    assert!(t.has("new/file"));
}

#[test]
fn the_edit_that_broke_the_tests_is_found_and_reverted_alone() {
    let t = Sandbox::watched();
    t.sh(&format!("touch n; ckptctl run -- {TEST}"));
    for step in 1..=40 {
        let line = if step == 13 { "BUG".into() } else { step.to_string() };
        t.claude_prompt("s", &format!("Add line {step}"));
        t.claude_runs("s", &format!("echo {line} >>n"), &format!("echo {line} >>n"));
    }
    let stamps = t.sh("ls -il --full-time");
    assert_says(
        &t.sh(&format!("ckptctl bisect -- {TEST}")),
        &["Prompt:  Add line 13", "Command: echo BUG >>n", "\n+BUG\n", "ckptctl revert"],
    );
    let found = t.json(&format!("bisect -- {TEST}"));
    assert!(found["runs"].as_array().unwrap().len() <= 8 && t.sh("ls -il --full-time") == stamps);
    t.sh(&format!("ckptctl revert {} --yes; {TEST}", found["first_bad"]["id"]));
    assert_eq!(t.read("n").lines().count(), 39);
}

#[test]
fn a_bisect_stops_if_an_end_gives_the_wrong_result() {
    let t = with_a_bug();
    for (command, said) in [
        ("true", "does not fail at the bad end"),
        ("sh -c 'cat deps && ! grep BUG n'", "No such file"),
        ("sh -c 'exit 200'", "exited with 200"),
        ("no-such-program", "cannot run"),
    ] {
        assert_says(&t.fails(&format!("ckptctl bisect -- {command}")), &[said]);
    }
}

#[test]
fn exit_status_125_skips_a_state() {
    let t = with_a_bug();
    let skipping = |last: &str| {
        t.attempt(&format!(
            "ckptctl bisect -- sh -c 'test $(tail -1 n) = {last} && exit 125; ! grep -q BUG n'"
        ))
    };
    assert_says(&skipping("2").1, &["+BUG"]);
    let (status, said, _) = skipping("4");
    assert_says(&format!("{status}{said}"), &["1\nSome states were skipped", "A  f4", "A  fBUG"]);
}

#[test]
fn a_bisect_needs_a_good_end_that_differs_from_the_bad_one() {
    let t = with_a_bug();
    assert_says(&t.fails("ckptctl bisect --good latest -- false"), &["same files"]);
    assert_says(&Sandbox::watched().fails("ckptctl bisect -- false"), &["--good"]);
}

#[test]
fn the_scratch_directory_keeps_build_output_and_rewrites_only_changed_files() {
    let t = with_a_bug();
    let command = "echo run >>build; echo $(wc -l <build) $(stat -c %i%y a) $(cat b) >>$HOME/seen; echo spoilt >b; ! grep -q BUG n";
    t.sh(&format!(
        "mkdir ../tmp; TMPDIR=$PWD/../tmp ckptctl bisect -- sh -c '{command}'; rmdir ../tmp"
    ));
    assert_eq!(t.sh("cut -d' ' -f1 ~/seen | tail -1; cut -d' ' -f2- ~/seen | uniq | grep -c ' b$'; cut -d' ' -f5 ~/seen | uniq"), "5\n1\nb\n");
}

#[test]
fn in_place_it_has_the_ignored_files_and_leaves_no_trace() {
    let t = with_a_bug();
    t.sh("echo 2 >a; save; echo 3 >a; restore manual; git add f1");
    let (files, history, index) = (t.files(), t.list(), t.sh("git ls-files -s"));
    for _ in 0..2 {
        let found = t.json("bisect --in-place -- sh -c 'cat deps && ! grep -q BUG n'");
        assert_eq!(found["first_bad"]["changes"][0]["path"], "fBUG");
    }
    assert_eq!((t.files(), t.list(), t.sh("git ls-files -s")), (files, history, index));
    assert_eq!(t.sh("undo >/dev/null; cat a"), "3\n");
}

#[test]
fn in_place_it_puts_the_tree_back_whatever_ends_it() {
    for end in ["interrupt", "client", "daemon"] {
        let t = with_a_bug();
        let files = t.files();
        let mut client = start_blocked_bisect(&t);
        assert_says(&t.fails("restore latest~2"), &["a bisect is using"]);
        match end {
            "interrupt" => kill_process(Pid::from_child(&client), Signal::INT).unwrap(),
            "client" => client.kill().unwrap(),
            _ => {
                t.end_daemon(t.pid(), Signal::KILL);
                t.sh("rm ../running");
            }
        }
        assert!(!client.wait().unwrap().success());
        t.sh("rm -f ../running");
        // `why` waits for the repo's lock, so it returns only after the tree has been put back.
        wait_for("the tree", || {
            t.has("f8") && !t.has("litter") && t.attempt("ckptctl why a").0 == 0
        });
        assert_eq!((t.files(), &t.repo_status()["problems"]), (files, &json!([])), "{end}");
        assert_eq!(t.sh("ckptctl diff"), "");
        t.fails("undo");
    }
}

#[test]
fn the_range_is_not_pruned_during_a_bisect() {
    let t = with_a_bug();
    let prune = format!(
        "echo retention.max_auto = 1 >>$CKPT_HOME/config.toml; ckptctl -C {} prune --yes; sed -i /max_auto/d $CKPT_HOME/config.toml",
        t.repo.display()
    );
    let found = t.json(&format!("bisect -- sh -c '{prune}; ! grep -q BUG n'"));
    assert_eq!((&found["first_bad"]["files_changed"], t.list().len()), (&json!(2), 9));
    t.sh(&prune);
    assert!(t.list().len() < 9);
}

#[test]
fn in_place_it_names_and_removes_files_written_during_the_bisect() {
    let t = with_a_bug();
    assert_says(
        &t.sh("ckptctl bisect --in-place -- sh -c 'touch report; ! grep -q BUG n' 2>&1"),
        &["written meanwhile", " report\n", "+BUG"],
    );
    assert!(!t.has("report"));
}

#[test]
fn in_place_it_fails_if_the_daemon_restarts_during_a_run() {
    let t = with_a_bug();
    let restarts = "ckptctl bisect --in-place -- sh -c 'test -e f1 || ckptctl daemon restart; ! grep -q BUG n'";
    assert_says(&t.fails(restarts), &["the daemon restarted"]);
}

#[test]
fn in_place_keeps_every_version_that_was_written_meanwhile_even_during_a_tool_call() {
    let t = Sandbox::watched();
    t.sh("save good; for n in 1 2 3; do echo $n >a; ckptctl event auto; done");
    let call = bash_call("ckptctl bisect");
    t.claude("s1", "PreToolUse", call);
    let command = "for v in 1 2; do echo $(cat a).$v >mine; ckptctl event auto; done; grep -q a a";
    assert_says(
        &t.sh(&format!("ckptctl bisect --in-place --good good -- sh -c '{command}' 2>&1")),
        &["mine"],
    );
    assert_eq!([t.read("a"), t.read("mine")], ["3", "1.2"], "a new file stays for the agent");
    let versions = t.every_version("mine");
    for written in ["a.1", "a.2", "3.1", "3.2", "1.1", "1.2"] {
        assert!(versions.contains(&written.into()), "{written} is not in {versions:?}");
    }
}

#[test]
fn in_place_it_leaves_a_file_that_was_opened_meanwhile_and_says_so() {
    let t = Sandbox::watched();
    t.sh("save good; for n in 1 2; do echo $n >a; echo $n >b; ckptctl event auto; done");
    let pid = std::process::id();
    let states =
        t.post("bisect/start", json!({"pid": pid, "good": "good"})).unwrap()["states"].take();
    let step =
        |n: usize| t.post("bisect/step", json!({"pid": pid, "checkpoint": states[n]})).unwrap();
    step(0);
    let _app = std::fs::File::options().append(true).open(t.repo.join("a")).unwrap();
    step(1);
    let ended = t.post("bisect/end", json!({"pid": pid})).unwrap();
    assert_eq!([t.read("a"), t.read("b")], ["a", "2"]);
    assert_says(
        &ended["warnings"].to_string(),
        &["a was not put in place", "a is not put back", "-- a`"],
    );
}

#[test]
fn files_that_a_bisect_or_a_restore_deleted_return_with_their_links() {
    let t = Sandbox::watched();
    t.sh("save good; echo 1 >a; save; echo new >one; ln one two; save");
    for there_and_back in
        ["ckptctl bisect --in-place --good good -- test ! -e one", "restore good; undo"]
    {
        t.sh(&format!("{there_and_back}; test one -ef two"));
    }
}

#[test]
fn after_a_crash_the_work_tree_returns_even_if_the_checkpoint_of_its_start_is_gone() {
    let t = Sandbox::watched();
    t.sh("echo good >a; save good; echo start >a");
    let pid = std::process::id();
    let states =
        t.post("bisect/start", json!({"pid": pid, "good": "good"})).unwrap()["states"].take();
    t.post("bisect/step", json!({"pid": pid, "checkpoint": states[0]})).unwrap();
    t.end_daemon(t.pid(), Signal::KILL);
    t.sh(&format!("ckptctl delete {} --yes", states[1]));
    t.post("bisect/end", json!({"pid": pid})).unwrap();
    assert_eq!(t.read("a"), "start");
}

/// Leaves a bisect with the older of two states in the work tree. Only the newer one has `work`.
fn paused_at_the_older_state() -> Sandbox {
    let t = Sandbox::watched();
    t.sh("save good; echo precious >work; save");
    let pid = std::process::id();
    let states =
        t.post("bisect/start", json!({"pid": pid, "good": "good"})).unwrap()["states"].take();
    t.post("bisect/step", json!({"pid": pid, "checkpoint": states[0]})).unwrap();
    assert!(!t.has("work"));
    t
}

#[test]
fn history_cannot_be_forgotten_until_the_work_tree_is_back() {
    let t = paused_at_the_older_state();
    assert_says(&t.fails("ckptctl unwatch --forget --yes"), &["a bisect is using"]);
    assert_eq!(t.repo_status()["state"], "watched");

    t.end_daemon(t.pid(), Signal::KILL);
    assert_says(&t.fails("ckptctl unwatch --forget --yes"), &["a bisect is using"]);
    assert_says(&t.sh("ckptctl status"), &["a bisect was interrupted", "ckptctl undo"]);

    t.sh("undo; ckptctl unwatch --forget --yes");
    assert_eq!(t.read("work"), "precious");
}

#[test]
fn a_checkpoint_that_is_asked_for_during_a_bisect_stays_but_is_nobodys_edit() {
    let t = paused_at_the_older_state();
    assert_says(&t.sh("echo mine >new; ckptctl save meanwhile 2>&1"), &["an older state"]);
    t.sh("ckptctl event session-end");
    let ended = t.post("bisect/end", json!({"pid": std::process::id()})).unwrap();

    assert_eq!(ended["written"][0]["path"], "new");
    assert_eq!(t.sh("ckptctl cat meanwhile new; cat work"), "mine\nprecious\n");
    assert_eq!(t.json("log work")["versions"].as_array().unwrap().len(), 1);
}
