//! GitHub Copilot CLI.

use ckpt_api::{HookEvent, Outcome, regex};
use serde_json::{Value, json};

use super::claude;
use super::common::{
    Agent, AgentEvent, agent_event, decode_if_string, exited, failure, first_text, text, tool_call,
};
use crate::integrations::setup::{Component, Installation, JsonEntries, with_skills};

pub const AGENT: Agent = Agent {
    name: "copilot",
    title: "Copilot CLI",
    programs: &["copilot"],
    is_sender: |payload| !payload["timestamp"].is_null() && payload["cursor_version"].is_null(),
    parse,
    context_bytes: 9500,
    context_reply: Some(|context| json!({"additionalContext": context})),
    needs_json_output: false,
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
        "posttooluse" => HookEvent::AfterTool { call: call()?, outcome: outcome(payload) },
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

/// A shell command's status is in the last line of the text for the model. A command that is still
/// running has another line there.
fn outcome(payload: &Value) -> Outcome {
    let texts = [
        &payload["toolResult"]["textResultForLlm"],
        &payload["tool_result"]["text_result_for_llm"],
    ];
    let result = texts.into_iter().find_map(Value::as_str).unwrap_or_default().trim_end();
    let status = regex!(r"<shellId: \S+ completed with exit code (\d+)>$").captures(result);
    let code = status.and_then(|status| status[1].parse::<i32>().ok());
    exited(&code.into(), Some(result))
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
    let server = match &installation.project {
        Some(project) => claude::project_server(installation, project),
        None => {
            let mut server = installation.mcp_server();
            server["type"] = json!("local");
            server["tools"] = json!(["*"]);
            Component::Json(dir.join("mcp-config.json"), JsonEntries::server("mcpServers", server))
        }
    };
    let components = vec![Component::Json(dir.join("hooks/ckpt.json"), hooks), server];
    with_skills(&dir, components)
}
