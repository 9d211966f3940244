//! GitHub Copilot CLI. It reports no exit status, so its test commands earn no label by themselves.

use ckpt_api::{HookEvent, Outcome};
use serde_json::{Value, json};

use super::{Agent, Heard, ending, field, heard, text, tool_call, unpacked};
use crate::integrations::setup::{Entries, Piece, Site, skills};

pub const AGENT: Agent = Agent {
    name: "copilot",
    title: "Copilot CLI",
    programs: &["copilot"],
    claims: |payload| !payload["timestamp"].is_null() && payload["cursor_version"].is_null(),
    read,
    context_bytes: 9500,
    inject: |context| json!({"additionalContext": context}),
    pieces,
    afterwards: "It takes effect in sessions that start from now on.",
};

/// Its own payloads do not name their event. Those through Claude Code's settings do, in that dialect.
fn read(payload: &Value, event: Option<&str>) -> Option<Heard> {
    let input = unpacked(payload.get("toolArgs").unwrap_or(&payload["tool_input"]));
    let call = || tool_call(&Value::Null, &field(payload, &["toolName", "tool_name"])?, &input);
    let event = match event.or(payload["hook_event_name"].as_str())?.to_lowercase().as_str() {
        "sessionstart" => HookEvent::SessionStart,
        "userpromptsubmitted" | "userpromptsubmit" => {
            HookEvent::Prompt { text: text(&payload["prompt"])? }
        }
        "pretooluse" => HookEvent::BeforeTool { call: call()? },
        "posttooluse" => HookEvent::AfterTool { call: call()?, outcome: Outcome::default() },
        "posttoolusefailure" => {
            let output = payload["error"].as_str().and_then(ending);
            HookEvent::AfterTool {
                call: call()?,
                outcome: Outcome { exit_code: None, failed: true, duration_ms: None, output },
            }
        }
        "precompact" => HookEvent::Compact,
        "agentstop" | "stop" => HookEvent::TurnEnd { reply: None },
        "sessionend" => HookEvent::SessionEnd,
        _ => return None,
    };
    Some(heard(payload, event))
}

fn pieces(site: &Site) -> Vec<Piece> {
    let events = [
        "sessionStart",
        "userPromptSubmitted",
        "preToolUse",
        "postToolUse",
        "postToolUseFailure",
        "preCompact",
        "agentStop",
        "sessionEnd",
    ];
    let hook = |event| json!({"type": "command", "bash": site.hook_command(&format!("copilot --event {event}")), "timeoutSec": 5});
    let dir = site.project.as_ref().map_or_else(
        || site.dir(".copilot", Some("COPILOT_HOME")),
        |project| project.join(".github"),
    );
    let hooks = Entries {
        versioned: true,
        ..Entries::hooks(events.map(|event| (event, hook(event))).into())
    };
    let mut server = site.server();
    (server["type"], server["tools"]) = (json!("local"), json!(["*"]));
    // No file of servers for one project is known for it.
    let server = site
        .project
        .is_none()
        .then(|| Piece::Json(dir.join("mcp-config.json"), Entries::server("mcpServers", server)));
    [Piece::Json(dir.join("hooks/ckpt.json"), hooks)]
        .into_iter()
        .chain(server)
        .chain(skills(&dir))
        .collect()
}
