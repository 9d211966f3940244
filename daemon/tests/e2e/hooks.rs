//! Agents' hooks: payloads captured from the real programs, and made-up ones for the rest.

use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says, strings, wait_for};

impl Sandbox {
    /// Runs a hook, which must exit with 0 and print no error. Returns its output.
    #[track_caller]
    pub fn hook_raw(&self, arguments: &str, payload: &[u8]) -> String {
        let mut command = self.command("ckptctl");
        command.arg("hook").args(arguments.split_whitespace());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut hook = command.spawn().unwrap();
        let _ = hook.stdin.take().unwrap().write_all(payload);
        let output = hook.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(0), &b""[..]));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Sends one of Claude Code's events.
    #[track_caller]
    pub fn claude(&self, session: &str, event: &str, mut payload: Value) -> String {
        payload["session_id"] = json!(session);
        payload["cwd"] = json!(self.repo);
        payload["hook_event_name"] = json!(event);
        self.hook_raw("claude", payload.to_string().as_bytes())
    }

    /// Sends the hooks around a shell command. They name `command`, but `effect` is the script that
    /// runs between them and gives the exit status.
    pub fn claude_runs(&self, session: &str, command: &str, effect: &str) {
        let mut call = json!({"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": fastrand::u32(..).to_string()});
        self.claude(session, "PreToolUse", call.clone());
        let (status, output, _) = self.attempt(effect);
        call["error"] = json!(format!("Exit code {status}\n{output}"));
        self.claude(session, if status == 0 { "PostToolUse" } else { "PostToolUseFailure" }, call);
    }

    pub fn claude_prompt(&self, session: &str, prompt: &str) {
        self.claude(session, "UserPromptSubmit", json!({"prompt": prompt}));
    }

    /// Sets the session's to-do list to one pending item.
    pub fn claude_todo(&self, session: &str, text: &str) {
        let input = json!({"todos": [{"content": text, "status": "pending"}]});
        self.claude(session, "PostToolUse", json!({"tool_name": "TodoWrite", "tool_input": input}));
    }

    fn journal(&self, session: &str) -> Vec<Value> {
        self.json(&format!("sessions {session}"))["journal"].as_array().unwrap().clone()
    }
}

/// The payload of a call to Claude Code's shell tool.
pub fn bash_call(command: &str) -> Value {
    json!({"tool_name":  "Bash", "tool_input": {"command": command}})
}

#[test]
fn captured_sessions_of_three_agents_give_the_same_journal() {
    let captured = [
        ("claude", include_str!("../fixtures/payloads/claude.jsonl")),
        ("codex", include_str!("../fixtures/payloads/codex.jsonl")),
        ("gemini", include_str!("../fixtures/payloads/gemini.jsonl")),
    ];
    for (agent, payloads) in captured {
        let t = Sandbox::watched();
        let here = |text: &str| text.replace("/home/dev/project", t.repo.to_str().unwrap());
        std::fs::write(
            t.top.join("rollout"),
            here(include_str!("../fixtures/payloads/codex-rollout.jsonl")),
        )
        .unwrap();
        for line in payloads.lines() {
            let mut payload: Value = serde_json::from_str(&here(line)).unwrap();
            payload["transcript_path"] = json!(t.top.join("rollout"));
            if ["PostToolUse", "AfterTool"].iter().any(|event| payload["hook_event_name"] == *event)
                && !t.has("notes.txt")
            {
                t.sh("echo hello >notes.txt");
            }
            assert_eq!(t.hook_raw(agent, payload.to_string().as_bytes()), "");
        }

        let session = &t.json("sessions")["sessions"][0];
        assert!(
            session["agent"] == agent
                && session["last_reply"] == "Done."
                && session["ended_at"].is_string(),
            "{session}"
        );
        let id = &session["id"].as_str().unwrap()[..8];
        let journal = t.journal(id);
        assert_eq!(
            strings(&journal.clone().into(), "type"),
            ["prompt", "step", "step", "step", "reply"],
            "{agent}"
        );
        assert_eq!(journal[0]["text"], "Add a note and run the checks.");
        assert_eq!(journal[1]["changes"], json!([{"path": "notes.txt", "status": "added"}]));
        assert_eq!(
            [&journal[2]["command"], &journal[2]["exit_code"], &journal[3]["exit_code"]],
            [&json!("cat notes.txt"), &json!(0), &json!(3)]
        );
        assert_says(journal[3]["output"].as_str().unwrap(), &["oops"]);
        assert_eq!(t.kinds(), ["session-end", "auto", "auto"]);
        assert_says(
            &t.sh(&format!("ckptctl list --session {id}; ckptctl sessions {id}")),
            &["Turn 1 of ", ": Add a note and run the checks.\n", "  +notes.txt", "exit 3"],
        );
    }
}

#[test]
fn what_a_sweeping_command_destroys_is_in_pre_refactor() {
    let t = Sandbox::watched();
    t.claude_runs("s", "echo \"rm -rf\" >draft", "echo precious >draft");
    assert_eq!(t.kinds(), ["auto", "auto"]);
    t.claude_runs("s", "cd . && git clean -fd", "git clean -fd");
    t.claude_runs("s", "git push", ":");
    t.claude("s", "PreCompact", json!({"trigger": "auto"}));
    assert_eq!(t.kinds(), ["pre-compact", "pre-deploy", "auto", "pre-refactor", "auto", "auto"]);
    assert_says(&t.sh("ckptctl list"), &["cd . && git clean -fd: -draft"]);
    t.sh("restore pre-refactor");
    assert_eq!(t.read("draft"), "precious");
}

#[test]
fn a_test_command_gives_a_label_only_if_its_exit_status_proves_a_pass() {
    let t = Sandbox::watched();
    t.sh(
        "git init -q ../other; git worktree add -q w; echo vendor >.git/info/exclude; mkdir vendor",
    );
    for (command, effect) in [
        ("cargo test | tail", ":"),
        ("pytest || true", ":"),
        ("cd ../other && pytest", ":"),
        ("cd w && pytest", ":"),
        ("cd vendor && pytest", ":"),
        ("echo 1 >a && pytest", "echo 1 >a"),
        ("./fix && pytest", "echo 2 >a"),
        ("git stash && pytest && git stash pop", "git stash; git stash pop"),
        ("pytest", "exit 1"),
    ] {
        t.claude_runs("s", command, effect);
    }
    let call = json!({"tool_name": "Bash", "tool_input": {"command": "pytest"}, "tool_response": {"backgroundTaskId": "b1"}});
    t.claude("s", "PreToolUse", call.clone());
    t.claude("s", "PostToolUse", call);
    assert!(!t.kinds().contains(&"tests-passing".into()));
    assert_eq!(
        [&t.repo_status()["last_test"]["passed"], &t.repo_status()["last_test"]["exit_code"]],
        [&json!(false), &json!(1)]
    );

    t.claude_runs("s", "CI=1 cargo test db::", "echo during >b");
    let test = t.json("show tests-passing")["test"].clone();
    assert_eq!(
        [&test["evidence"], &test["partial"], &test["changed_during_run"]],
        [&json!("hook"), &json!(true), &json!([{"path": "b"}])]
    );
    assert_eq!(t.sh("ckptctl cat tests-passing b; ckptctl cat latest b"), "b\nduring\n");
}

#[test]
fn a_turn_is_one_burst_and_the_next_prompt_starts_another() {
    let t = Sandbox::watched();
    t.claude_prompt("s", "one");
    t.claude_runs("s", "gen", "touch $(seq 6)");
    t.claude_prompt("s", "two");
    let before = t.files();
    t.claude_runs("s", "gen", "touch $(seq 7 12)");
    assert!(!t.kinds().contains(&"pre-refactor".into()));
    t.claude_runs("s", "gen", "touch $(seq 13 18)");
    assert_eq!(t.files_of("pre-refactor"), before);
}

#[test]
fn each_session_is_credited_with_its_own_edits_alone() {
    let t = Sandbox::watched();
    t.sh("echo mine >user");
    t.claude_runs("one", "edit", "echo 1 >a");
    let call = json!({"tool_name": "Edit", "tool_input": {"file_path": t.repo.join("b")}});
    t.claude("two", "PreToolUse", call.clone());
    t.claude_runs("one", "edit", "echo 2 >b");
    t.claude("two", "PostToolUse", call);
    let (one, two) = (t.journal("one"), t.journal("two"));
    assert_eq!(
        (strings(&one[0]["changes"], "path"), &one[0]["overlapped"]),
        (vec!["a".into()], &json!(false))
    );
    assert!(one[1]["overlapped"] == true && two[0]["overlapped"] == true && two[0]["file"] == "b");
    assert!(t.json("show latest~2")["session"].is_null());
}

#[test]
fn cursor_and_copilot_events_are_recorded_once_even_if_claudes_hooks_run_too() {
    let t = Sandbox::watched();
    let cursor = |event: &str| {
        let payload = json!({"conversation_id": "c", "cursor_version": "3.0.0", "workspace_roots": [t.repo], "user_email": "x@example.com",
            "hook_event_name": event, "prompt": "go", "tool_name": "Shell", "tool_use_id": "x", "tool_input": {"command": "go test ./..."},
            "tool_output": r#"{"exitCode": 0, "stdout": "ok"}"#});
        ["cursor", "claude"].map(|hook| t.hook_raw(hook, payload.to_string().as_bytes()))
    };
    for event in ["beforeSubmitPrompt", "preToolUse", "postToolUse", "sessionEnd"] {
        assert_eq!(cursor(event), ["{}\n", "{}\n"], "Cursor may take no output for a refusal");
    }
    assert_eq!(
        (t.journal("c").len(), t.kinds()),
        (2, ["session-end", "tests-passing", "auto"].map(String::from).into())
    );

    for (own, claudes) in [
        ("userPromptSubmitted", "UserPromptSubmit"),
        ("preToolUse", "PreToolUse"),
        ("postToolUse", "PostToolUse"),
    ] {
        let payload = json!({"sessionId": "k", "timestamp": 1, "cwd": t.repo, "prompt": "go", "toolName": "bash",
            "toolArgs": r#"{"command": "rm -rf x; npm test"}"#, "toolResult": {"resultType": "success"}});
        t.hook_raw(&format!("copilot --event {own}"), payload.to_string().as_bytes());
        t.claude("k", claudes, json!({"timestamp": "2026-12-01T09:00:00Z", "prompt": "go", "tool_name": "Bash", "tool_input": {"command": "rm -rf x; npm test"}}));
    }
    assert_eq!(
        (t.journal("k").len(), &t.kinds()[..2]),
        (2, &["pre-refactor".to_owned(), "session-end".into()][..])
    );
    assert_eq!(strings(&t.json("sessions")["sessions"], "agent"), ["copilot", "cursor"]);
}

#[test]
fn to_dos_are_kept_and_secrets_are_not() {
    let t = Sandbox::watched();
    let tool = |name: &str, input, response| {
        t.claude(
            "s",
            "PostToolUse",
            json!({"tool_name": name, "tool_input": input, "tool_response": response}),
        )
    };
    t.claude_prompt("s", "log in with password: hunter2x");
    tool("TaskCreate", json!({"subject": "Add index"}), json!({"task": {"id": "1"}}));
    tool("TaskCreate", json!({"subject": "Use TOKEN=hunter2x"}), json!({"task": {"id": "2"}}));
    tool("TaskUpdate", json!({"taskId": "1", "status": "completed"}), json!({"success": true}));
    t.claude_runs("s", "API_KEY=hunter2x ./call", "echo 2 >a; echo secret=hunter2x; exit 1");
    t.claude("s", "Stop", json!({"last_assistant_message": "It was passwd=hunter2x"}));
    t.sh("ckptctl run -- env TOKEN=hunter2x true");
    assert_says(
        &t.sh("ckptctl sessions s"),
        &["[x] Add index", "[ ] Use TOKEN=[redacted]", "$ API_KEY=[redacted] ./call"],
    );
    t.sh("ckptctl daemon stop; ! grep -r hunter2x $CKPT_HOME");
}

#[test]
fn whatever_it_is_given_a_hook_exits_with_0_and_says_nothing() {
    let t = Sandbox::new();
    for (arguments, payload) in [
        ("", ""),
        ("nobody", "{}"),
        ("claude --what", "{"),
        ("codex", "[1]"),
        ("gemini", r#"{"hook_event_name": 7}"#),
    ] {
        assert_eq!(t.hook_raw(arguments, payload.as_bytes()), "");
    }
}

#[test]
fn a_hook_exits_even_if_its_input_never_ends() {
    let t = Sandbox::new();
    let mut never_ending =
        t.command("ckptctl").args(["hook", "claude"]).stdin(Stdio::piped()).spawn().unwrap();
    let _open = never_ending.stdin.take();
    assert!(never_ending.wait().unwrap().success());
}

#[test]
fn a_hook_that_finds_no_daemon_is_silent_and_doctor_reports_it() {
    let t = Sandbox::new();
    let start = json!({"session_id": "s", "cwd": t.repo, "hook_event_name": "SessionStart"});
    t.sh("mv ../bin/ckptd ../away");
    let hook = format!("echo '{start}' | PATH=/usr/bin:/bin ../bin/ckptctl hook claude 2>&1");
    assert_eq!(t.sh(&hook), "");
    t.sh("mv ../away ../bin/ckptd");
    let (status, report, _) = t.attempt("ckptctl doctor");
    assert!(
        status == 1 && report.contains("one was missed") && report.contains("cannot find ckptd"),
        "{report}"
    );
}

#[test]
fn a_hook_does_not_start_watching_the_home_directory() {
    let t = Sandbox::new();
    t.sh("git init -q ~; mkdir ~/x");
    let start =
        json!({"session_id": "s", "cwd": t.top.join("home/x"), "hook_event_name": "SessionStart"});
    t.hook_raw("claude", start.to_string().as_bytes());
    assert_eq!(t.json("status")["repos"], json!([]));
}

#[test]
fn a_payload_that_is_huge_or_cut_mid_character_still_gets_its_checkpoint() {
    let t = Sandbox::watched();
    let payload = |content: &str| {
        format!(
            r#"{{"session_id": "s", "hook_event_name": "PostToolUse", "tool_name": "Write", "tool_input": {{"content": "{content}"}}}}"#
        )
    };
    for (n, content) in [r"\ud83d".to_owned(), "x".repeat(33 << 20)].iter().enumerate() {
        t.sh(&format!("echo {n} >a"));
        t.hook_raw("claude", payload(content).as_bytes());
        wait_for("the checkpoint", || t.sh("ckptctl cat latest a").trim() == n.to_string());
    }
}

#[test]
fn a_frozen_daemon_delays_nothing_and_gives_no_false_label() {
    let t = Sandbox::watched();
    let pid = t.pid();
    rustix::process::kill_process(pid, Signal::STOP).unwrap();
    t.claude("s", "PreToolUse", bash_call("rm -rf a"));
    let tests = t.attempt("rm a; ckptctl run -- echo ran");
    rustix::process::kill_process(pid, Signal::CONT).unwrap();
    assert_eq!((tests.0, tests.1.as_str()), (0, "ran\n"));
    wait_for("the miss", || t.repo_status()["missed_hooks"] == 1);
    assert_eq!(t.kinds(), ["auto", "auto"]);
}

#[test]
fn a_session_end_is_spooled_while_the_daemon_cannot_start() {
    let t = Sandbox::watched();
    t.claude_runs("spooled", "edit", "echo 2 >a");
    t.sh("ckptctl daemon stop; mv ../bin/ckptd ../away; printf '#!/bin/sh\\nexit 1' >../bin/ckptd; chmod +x ../bin/ckptd");
    t.claude("spooled", "SessionEnd", json!({}));
    t.sh("mv ../away ../bin/ckptd");
    wait_for("the spooled end", || t.json("sessions spooled")["ended_at"].is_string());
}

#[test]
fn a_session_ends_when_its_agent_dies() {
    let t = Sandbox::watched();
    let mut agent = t.command("cat").stdin(Stdio::piped()).spawn().unwrap();
    let start = json!({"path": t.repo, "agent": "editor", "session": "dying", "pid": agent.id(), "event": {"type": "session-start"}});
    assert_eq!(t.http("POST /v1/hooks", &start.to_string()).0, 200);
    t.sh("echo 3 >a");
    assert!(agent.wait().unwrap().success());
    wait_for("the agent's death", || t.kinds().contains(&"session-end".into()));
    assert_eq!(t.json("show session-end")["session"], "dying");
    assert_eq!(t.sh("ckptctl cat session-end a"), "3\n");
}

#[test]
fn a_journal_is_deleted_with_its_sessions_last_checkpoint() {
    let t = Sandbox::watched();
    for session in ["old", "new"] {
        t.claude_runs(session, "edit", &format!("echo {session} >a"));
        t.claude(session, "SessionEnd", json!({}));
    }
    t.move_clock(8);
    t.sh("ckptctl prune --yes");
    assert_eq!(strings(&t.json("sessions")["sessions"], "id"), ["new"]);
    assert_eq!(t.sql("SELECT session FROM journal"), ["new"]);
}

#[test]
fn a_test_run_gets_no_label_if_a_file_changed_during_the_permission_prompt() {
    let t = Sandbox::watched();
    let call = json!({"tool_name": "Bash", "tool_input": {"command": "pytest"}, "duration_ms": 10});
    t.claude("s", "PreToolUse", call.clone());
    let asked = std::time::Instant::now();
    wait_for("the user", || {
        t.sh("echo mended >a").is_empty() && asked.elapsed().as_millis() > 1100
    });
    t.claude("s", "PostToolUse", call);
    assert_eq!(
        (t.kinds(), &t.repo_status()["last_test"]["passed"]),
        (vec!["auto".into(); 2], &json!(true))
    );
}

#[test]
fn a_sweeping_command_is_checkpointed_in_the_repo_that_it_sweeps() {
    let t = Sandbox::watched();
    t.sh("git init -q ../other; ckptctl watch ../other");
    t.claude_runs("s", "git -C ../other clean -fd", ":");
    t.sh("ckptctl -C ../other show pre-refactor; ! ckptctl show pre-refactor");
    t.claude_runs("s", "git clean -fd && cd ../other", ":");
    assert_eq!(t.kinds()[0], "pre-refactor");
}

#[test]
fn an_editors_event_that_its_last_one_has_overtaken_leaves_the_session_ended() {
    let t = Sandbox::watched();
    for event in [
        json!({"type": "session-start"}),
        json!({"type": "session-end"}),
        json!({"type": "buffers", "unsaved": ["a"]}),
    ] {
        t.post("hooks", json!({"agent": "vim", "session": "v", "event": event})).unwrap();
    }
    let session = t.json("sessions")["sessions"][0].take();
    assert!(session["ended_at"].is_string() && session["unsaved_buffers"] == json!(["a"]));
}

#[test]
fn hooks_that_reach_a_new_repo_at_once_are_all_recorded() {
    let t = Sandbox::new();
    t.sh("ckptctl daemon start");
    std::thread::scope(|scope| {
        for n in 0..8 {
            let request =
                json!({"agent": "x", "session": n.to_string(), "event": {"type": "session-start"}});
            scope.spawn(|| t.post("hooks", request).unwrap());
        }
    });
    assert_eq!(t.json("sessions")["sessions"].as_array().unwrap().len(), 8);
}
