//! The MCP server, spoken to by hand. `scripts/test-integrations` uses the official client.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says};

#[test]
fn a_restore_needs_its_plan_confirmed_and_notes_take_the_librarys_arguments() {
    let t = Sandbox::new();
    let mut server = t
        .command("ckptctl")
        .arg("mcp")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut output) =
        (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut ask = |method: &str, params: Value| {
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "id": fastrand::u32(..), "method": method, "params": params})
        )
        .unwrap();
        if method == "initialize" {
            writeln!(input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
                .unwrap();
        }
        serde_json::from_str::<Value>(&output.next().unwrap().unwrap()).unwrap()["result"].take()
    };
    ask(
        "initialize",
        json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}),
    );
    let tools = ask("tools/list", json!({}));
    let destructive = tools["tools"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|tool| tool["annotations"]["destructiveHint"] == true);
    assert_eq!(destructive.map(|tool| &tool["name"]).collect::<Vec<_>>(), ["checkpoint_restore"]);
    let mut call = |name: &str, arguments| {
        let result = ask("tools/call", json!({"name": name, "arguments": arguments}));
        format!(
            "{}{}",
            if result["isError"] == true { "failed: " } else { "" },
            result["content"][0]["text"].as_str().unwrap()
        )
    };

    call("checkpoint_save", json!({"name": "A"}));
    t.sh("echo 2 >a");
    assert_says(
        &(call("checkpoint_list", json!({})) + &call("checkpoint_diff", json!({"ref": "A"}))),
        &[r#""name":"A""#, "-a\n+2"],
    );
    let plan: Value =
        serde_json::from_str(&call("checkpoint_restore", json!({"ref": "A"}))).unwrap();
    assert_says(&call("checkpoint_restore", json!({"ref": "A", "confirm": "yes"})), &["failed: "]);
    assert_eq!(t.read("a"), "2");
    call("checkpoint_restore", json!({"ref": plan["ref"], "confirm": plan["confirm"]}));
    assert_eq!(t.read("a"), "a");

    assert_says(
        &call(
            "note_write",
            json!({"topic": "locks", "status": "red", "next_session": "keep going"}),
        ),
        &["failed: ", "vague"],
    );
    let note = json!({"topic": "locks", "status": "red", "next_session": "Edit a:1", "accomplished": "WAL; retry", "open_decisions": "Wait?|5 s, 30 s|slow"});
    let written: Value = serde_json::from_str(&call("note_write", note)).unwrap();
    assert_says(&call("note_list", json!({})), &[r#""status":"red""#]);
    assert_says(
        &call("note_read", json!({"path": written["path"]})),
        &["- WAL\n- retry", "| 1 | Wait? | 5 s, 30 s | slow |"],
    );
    assert!(call("resume", json!({})).starts_with("Next action: Edit a:1"));
    drop(input);
    assert!(server.wait().unwrap().success());
}
