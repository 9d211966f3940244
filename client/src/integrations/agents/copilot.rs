//! GitHub Copilot CLI. It reports no exit status, so its hooks cannot tell that tests passed.

use ckpt_api::{HookEvent, Outcome};
use serde_json::{Value, json};

use super::common::{
    Agent, AgentEvent, agent_event, decode_if_string, failure, first_text, text, tool_call,
};
use crate::integrations::setup::{Component, Installation, JsonEntries, with_skills};

pub const AGENT: Agent = Agent {
    name: "copilot",
    title: "Copilot CLI",
    programs: &["copilot"],
    is_sender: |payload| !payload["timestamp"].is_null() && payload["cursor_version"].is_null(),
    parse,
    context_bytes: 9500,
    context_reply: |context| json!({"additionalContext": context}),
    prompt_event: None,
    components,
    after_setup: "It takes effect in sessions that start from now on.",
};

/// Copilot's own payloads do not name their event, so the hook's command passes it. Payloads that
/// come through Claude Code's settings do, and use Claude Code's field names.
fn parse(payload: &Value, event: Option<&str>) -> Option<AgentEvent> {
    let input = decode_if_string(payload.get("toolArgs").unwrap_or(&payload["tool_input"]));
    let call =
        || tool_call(&Value::Null, &first_text(payload, &["toolName", "tool_name"])?, &input);
    let event = match event.or(payload["hook_event_name"].as_str())?.to_lowercase().as_str() {
        "sessionstart" => HookEvent::SessionStart,
        "userpromptsubmitted" | "userpromptsubmit" => {
            HookEvent::Prompt { text: text(&payload["prompt"])? }
        }
        "pretooluse" => HookEvent::BeforeTool { call: call()? },
        "posttooluse" => HookEvent::AfterTool { call: call()?, outcome: Outcome::default() },
        "posttoolusefailure" => {
            HookEvent::AfterTool { call: call()?, outcome: failure(&payload["error"]) }
        }
        "precompact" => HookEvent::Compact,
        "agentstop" | "stop" => HookEvent::TurnEnd { reply: None },
        "sessionend" => HookEvent::SessionEnd,
        _ => return None,
    };
    Some(agent_event(payload, event))
}

fn components(installation: &Installation) -> Vec<Component> {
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
    let hook = |event| {
        let command = installation.hook_command(&format!("copilot --event {event}"));
        (event, json!({"type": "command", "bash": command, "timeoutSec": 5}))
    };
    let dir = match &installation.project {
        Some(project) => project.join(".github"),
        None => installation.agent_dir(".copilot", Some("COPILOT_HOME")),
    };
    let hooks = JsonEntries { versioned: true, ..JsonEntries::hooks(events.map(hook).into()) };
    let mut components = vec![Component::Json(dir.join("hooks/ckpt.json"), hooks)];
    // Copilot has no known way to configure an MCP server for one project.
    if installation.project.is_none() {
        let mut server = installation.mcp_server();
        server["type"] = json!("local");
        server["tools"] = json!(["*"]);
        let entries = JsonEntries::server("mcpServers", server);
        components.push(Component::Json(dir.join("mcp-config.json"), entries));
    }
    with_skills(&dir, components)
}
