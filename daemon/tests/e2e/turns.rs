//! Turns and ranges in `list`, `diff`, `revert` and the MCP tools, and who is credited with a change.

use serde_json::json;

use crate::hooks::bash_call;
use crate::mcp::Mcp;
use crate::rewind::SESSION;
use crate::sandbox::{Sandbox, assert_says, strings};

#[test]
fn diff_and_revert_take_one_turn_and_nobody_elses_edits() {
    let t = Sandbox::watched();
    t.sh("seq 30 >n");
    t.turn(SESSION, "first", "sed -i s/^1$/one/ n");
    t.turn(SESSION, "second", "sed -i s/^10$/ten/ n");
    t.sh("sed -i s/^20$/mine/ n");
    t.claude_runs(SESSION, "more", "sed -i s/^30$/thirty/ n; mv b c");
    t.turn(SESSION, "third", "echo 3 >a");

    let added =
        |arguments: &str| t.sh(&format!("ckptctl diff {arguments} | grep '^+[^+]' | xargs"));
    assert_eq!(added("--turn 2"), "+ten +thirty\n");
    assert_eq!(added("--turn last"), "+3\n");
    assert_eq!(added("--session acb4 -- n"), "+one +ten +thirty\n");
    assert_says(&t.sh("ckptctl diff --turn 2 --name-status"), &["R\tb\tc"]);

    assert_says(&t.sh("ckptctl revert --turn 2 --yes"), &["turn 2 of session acb439ad", "second"]);
    assert_eq!(
        t.sh("echo $(sed -n '1p;10p;20p;30p' n) $(cat a) $(ls)"),
        "one 10 mine 30 3 a b n\n"
    );
    assert_says(&t.fails("ckptctl diff --turn 9"), &["has no turn 9"]);
    assert_says(&t.fails("ckptctl diff acb439ad"), &["id of a session", "diff --session acb439ad"]);
}

#[test]
fn a_range_is_the_steps_after_its_start() {
    let t = Sandbox::new();
    t.sh("save A; touch one; save; touch two; save B; touch three; save A..C");
    assert_eq!(t.sh("ckptctl diff A..B --name-status"), "A\tone\nA\ttwo\n");
    assert_eq!(t.sh("ckptctl diff A..C --name-status"), "", "a name wins over a range");
    assert_says(&t.fails("ckptctl revert B..A --yes"), &["name the older one first"]);
    t.on_terminal("ckptctl revert A..B", "y\n");
    assert_eq!(t.sh("echo $(ls)"), "a b three\n");
}

#[test]
fn list_has_a_heading_for_each_turn_and_fits_80_columns() {
    let t = Sandbox::watched();
    let long =
        "Add a ByteSize type that parses 10MB and 2GiB, and use it everywhere in the configuration";
    for (n, prompt) in [long, "second", "third", "fourth"].into_iter().enumerate() {
        t.turn(SESSION, prompt, &format!("echo {n} >test_bytesize_{n}.py"));
        for step in 0..4 {
            t.claude_runs(SESSION, "make", &format!("echo {n}{step} >a"));
        }
    }
    let list = t.screen("ckptctl list");
    assert!(list.lines().all(|line| line.chars().count() <= 80), "{list}");
    assert_says(&list.replace('\n', " "), &[&format!("Turn 1 of claude acb439ad: {long}")]);
    assert_says(
        &list,
        &["Turn 2 of claude acb439ad: second", "Turn 3", "Turn 4", "+test_bytesize_0.py"],
    );
    assert_eq!(list.matches("main").count(), 1, "{list}");
}

#[test]
fn list_filters_by_time_and_branch_and_a_day_names_its_end() {
    let t = Sandbox::new();
    t.sh("save old");
    t.move_clock(1);
    t.sh("git checkout -qb side; save new");
    let names = |arguments: &str| {
        strings(&t.json(&format!("list --kind manual {arguments}"))["checkpoints"], "name")
    };
    assert_eq!(names("--since 2h"), ["new"]);
    assert_eq!(names("--since yesterday"), ["new", "old"]);
    assert_eq!(names("--branch main"), ["old"]);
    assert_eq!(t.json("show @yesterday")["name"], "old");
    assert_says(&t.fails("ckptctl list --since soon"), &["`soon` is not a time"]);
}

#[test]
fn a_file_saved_in_an_editor_during_a_tool_call_is_the_persons() {
    let t = Sandbox::watched();
    t.claude_prompt(SESSION, "test it");
    t.claude(SESSION, "PreToolUse", bash_call("pytest"));
    t.sh("echo mine >mine; echo theirs >theirs");
    let event = json!({"type": "saved", "file": t.repo.join("mine")});
    t.post("hooks", json!({"agent": "vim", "session": "vim-1", "event": event})).unwrap();
    t.claude(SESSION, "PostToolUse", bash_call("pytest"));

    let log = t.sh("ckptctl log mine");
    assert!(log.contains("by you") && !log.contains("test it"), "{log}");
    assert_eq!(t.json("blame mine")["lines"][0]["agent"], json!(null));
    t.sh("ckptctl revert --session acb4 --yes");
    assert!(t.has("mine") && !t.has("theirs"));
}

#[test]
fn of_two_agents_at_once_each_gets_the_files_that_its_command_names() {
    let t = Sandbox::watched();
    let calls = [("one", "echo 1 >a"), ("two", "echo 2 >b")];
    for (session, command) in calls {
        t.claude_prompt(session, session);
        t.claude(session, "PreToolUse", bash_call(command));
    }
    t.sh("echo 1 >a; echo 2 >b");
    for (session, command) in calls {
        t.claude(session, "PostToolUse", bash_call(command));
    }
    assert_eq!(t.json("blame b")["lines"][0]["prompt"], "two");
    t.sh("ckptctl revert --session two --yes");
    assert_eq!([t.read("a"), t.read("b")], ["1", "b"]);
}

#[test]
fn an_agent_finds_its_own_lost_work_over_mcp() {
    let t = Sandbox::watched();
    t.turn(SESSION, "first", "echo retry_limit >>a; echo x >scratch");
    t.turn(SESSION, "second", "echo other >a; rm scratch");
    let mut mcp = Mcp::new(&t);
    let found = mcp.json("checkpoint_search", json!({"text": "retry_limit"}))["matches"][0].take();
    assert_eq!((&found["path"], &found["present"]), (&json!("a"), &json!(false)));
    let blamed = mcp.json("checkpoint_blame", json!({"path": "a", "ref": found["last"]}));
    assert_eq!(blamed["ranges"][1]["prompt"], "first");
    assert_eq!(strings(&mcp.json("checkpoint_deleted", json!({}))["files"], "path"), ["scratch"]);
    assert_eq!(
        strings(&mcp.json("checkpoint_turns", json!({}))["turns"], "prompt"),
        ["second", "first"]
    );
    assert_says(&mcp.call("checkpoint_diff", json!({"turn": "last"})), &["-retry_limit"]);
    let plan = mcp.json("checkpoint_revert", json!({"turn": 2}));
    mcp.json("checkpoint_revert", json!({"turn": 2, "confirm": plan["confirm"]}));
    assert_eq!(t.read("a"), "a\nretry_limit");
}
