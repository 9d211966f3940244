//! The MCP server, driven with raw JSON-RPC. `scripts/test-integrations` uses the official client.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says};

pub struct Mcp(Child);

impl Mcp {
    pub fn new(t: &Sandbox) -> Self {
        let server =
            t.command("ckptctl").arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut mcp = Self(server.unwrap());
        let client = json!({"name": "test", "version": "1"});
        mcp.request(
            "initialize",
            json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": client}),
        );
        mcp.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        mcp
    }

    fn send(&mut self, message: Value) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(
            json!({"jsonrpc": "2.0", "id": fastrand::u32(..), "method": method, "params": params}),
        );
        let line = BufReader::new(self.0.stdout.as_mut().unwrap()).lines().next();
        serde_json::from_str::<Value>(&line.unwrap().unwrap()).unwrap()["result"].take()
    }

    pub fn call(&mut self, name: &str, arguments: Value) -> String {
        let result = self.request("tools/call", json!({"name": name, "arguments": arguments}));
        let failed = if result["isError"] == false { "" } else { "failed: " };
        format!("{failed}{}", result["content"][0]["text"].as_str().unwrap_or_default())
    }

    pub fn json(&mut self, name: &str, arguments: Value) -> Value {
        let text = self.call(name, arguments);
        serde_json::from_str(&text).expect(&text)
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        assert!(self.0.wait().unwrap().success() || std::thread::panicking());
    }
}

#[test]
fn nothing_reaches_a_tracker_without_the_users_choice() {
    let (t, tracker) = crate::trackers::with_gaps("linear");
    let ticket = tracker.open("Locking", "");
    t.sh("git checkout -qb ck-1");
    let mut mcp = Mcp::new(&t);
    let table = mcp.json("gaps_list", json!({}))["table"].take();
    for arguments in [json!({"table": table}), json!({"table": "guess", "selection": "yes"})] {
        assert_says(&mcp.call("gaps_file", arguments), &["failed: "]);
    }
    assert_eq!(mcp.json("gaps_file", json!({"table": table, "selection": ""}))["filed"], json!([]));
    assert_eq!(
        mcp.json("gaps_file", json!({"table": table, "selection": "2"}))["filed"][0]["ticket"],
        "CK-2"
    );
    assert_eq!(tracker.titles(), ["Locking", "Unskip test_three in three.rs"]);

    assert_eq!(mcp.json("tracker_sync", json!({}))["touched"][0]["ticket"], ticket);
    let confirm = mcp.json("tracker_comment", json!({}))["confirm"].take();
    assert!(tracker.state().issues[0].comments.is_empty());
    mcp.json("tracker_comment", json!({"confirm": confirm}));
    assert_eq!(tracker.state().issues[0].comments.len(), 1);
    assert_says(
        &mcp.call("tracker_close", json!({"tickets": [ticket]})),
        &["failed: nothing was closed"],
    );
    t.sh("ckptctl event verified");
    let confirm = mcp.json("tracker_close", json!({"tickets": [ticket]}))["confirm"].take();
    mcp.json("tracker_close", json!({"tickets": [ticket], "confirm": confirm}));
    assert!(tracker.state().issues[0].closed.is_some());
}

#[test]
fn a_restore_needs_its_plan_confirmed() {
    let t = Sandbox::new();
    let mut mcp = Mcp::new(&t);
    let tools = mcp.request("tools/list", json!({}));
    let tools = tools["tools"].as_array().unwrap();
    let destructive = tools.iter().filter(|tool| tool["annotations"]["destructiveHint"] == true);
    assert_eq!(
        destructive.map(|tool| &tool["name"]).collect::<Vec<_>>(),
        ["checkpoint_restore", "checkpoint_revert", "tracker_close"]
    );
    mcp.call("checkpoint_save", json!({"name": "A"}));
    t.sh("echo 2 >a");
    assert_says(
        &(mcp.call("checkpoint_list", json!({}))
            + &mcp.call("checkpoint_diff", json!({"ref": "A"}))),
        &[r#""name":"A""#, "-a\n+2"],
    );
    let plan = mcp.json("checkpoint_restore", json!({"ref": "A"}));
    assert_says(
        &mcp.call("checkpoint_restore", json!({"ref": "A", "confirm": "yes"})),
        &["failed: "],
    );
    assert_eq!(t.read("a"), "2");
    mcp.call("checkpoint_restore", json!({"ref": plan["ref"], "confirm": plan["confirm"]}));
    assert_eq!(t.read("a"), "a");
}

#[test]
fn a_recovery_needs_its_plan_confirmed() {
    let t = Sandbox::new();
    t.sh("git branch topic; save; git branch -qD topic");
    let mut mcp = Mcp::new(&t);
    let plan = mcp.json("checkpoint_recover", json!({}));
    assert_eq!(
        (&plan["lost"][0]["name"], t.sh("git branch -l topic")),
        (&json!("topic"), "".into())
    );
    mcp.call("checkpoint_recover", json!({"confirm": plan["confirm"]}));
    assert_eq!(t.sh("git branch -l topic"), "  topic\n");
}

#[test]
fn note_write_takes_the_fields_of_a_library_note() {
    let t = Sandbox::watched();
    let mut mcp = Mcp::new(&t);
    assert_says(
        &mcp.call(
            "note_write",
            json!({"topic": "locks", "status": "red", "next_session": "keep going"}),
        ),
        &["failed: ", "vague"],
    );
    let note = json!({"topic": "locks", "status": "red", "next_session": "Edit a:1", "accomplished": "WAL; retry", "open_decisions": "Wait?|5 s, 30 s|slow"});
    let written = mcp.json("note_write", note);
    assert_says(&mcp.call("note_list", json!({})), &[r#""status":"red""#]);
    assert_says(
        &mcp.call("note_read", json!({"path": written["path"]})),
        &["- WAL\n- retry", "| 1 | Wait? | 5 s, 30 s | slow |"],
    );
    assert!(mcp.call("resume", json!({})).starts_with("Next action: Edit a:1"));
}
