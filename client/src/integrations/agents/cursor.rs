//! Cursor.

use ckpt_api::HookEvent;
use serde_json::{Value, json};

use super::common::{
    Agent, AgentEvent, decode_if_string, exited, failure, first_text, text, tool_call,
};
use crate::integrations::setup::{Component, Installation, JsonEntries, with_skills};

pub const AGENT: Agent = Agent {
    name: "cursor",
    title: "Cursor",
    programs: &["cursor", "cursor-agent"],
    is_sender: |payload| !payload["cursor_version"].is_null(),
    parse,
    context_bytes: 9500,
    context_reply: Some(|context| json!({"additional_context": context})),
    needs_json_output: true,
    prompt_event: None,
    components,
    after_setup: "Restart Cursor if it does not pick the hooks up.",
};

fn parse(payload: &Value, _: Option<&str>) -> Option<AgentEvent> {
    let input = decode_if_string(&payload["tool_input"]);
    let call = || tool_call(&payload["tool_use_id"], payload["tool_name"].as_str()?, &input);
    // Events that come through Claude Code's settings may have Claude Code's names.
    let event = match payload["hook_event_name"].as_str()?.to_lowercase().as_str() {
        "sessionstart" => HookEvent::SessionStart,
        "beforesubmitprompt" | "userpromptsubmit" => {
            HookEvent::Prompt { text: text(&payload["prompt"])? }
        }
        "pretooluse" => HookEvent::BeforeTool { call: call()? },
        "posttooluse" => {
            let result = decode_if_string(&payload["tool_output"]);
            let streams =
                ["stdout", "stderr"].map(|name| result[name].as_str().unwrap_or_default());
            let outcome = exited(&result["exitCode"], Some(&streams.concat()));
            HookEvent::AfterTool { call: call()?, outcome }
        }
        "posttoolusefailure" => {
            HookEvent::AfterTool { call: call()?, outcome: failure(&payload["error_message"]) }
        }
        "precompact" => HookEvent::Compact,
        "afteragentresponse" => HookEvent::TurnEnd { reply: text(&payload["text"]) },
        "stop" => HookEvent::TurnEnd { reply: None },
        "sessionend" => HookEvent::SessionEnd,
        _ => return None,
    };
    // Cursor runs a user's hooks in ~/.cursor, so the current directory is not the project.
    let cwd = text(&payload["cwd"])
        .or_else(|| text(&payload["workspace_roots"][0]))
        .or_else(|| std::env::var("CURSOR_PROJECT_DIR").ok())?;
    let session = first_text(payload, &["conversation_id", "session_id"]);
    Some(AgentEvent { transcript: None, session, cwd: Some(cwd), event })
}

fn components(installation: &Installation) -> Vec<Component> {
    let events = [
        "sessionStart",
        "beforeSubmitPrompt",
        "preToolUse",
        "postToolUse",
        "postToolUseFailure",
        "preCompact",
        "afterAgentResponse",
        "stop",
        "sessionEnd",
    ];
    let command = installation.hook_command_or("cursor", "echo '{}'");
    let hook = json!({"command": command, "timeout": 5});
    let hooks = events.map(|event| (event, hook.clone()));
    let hooks = JsonEntries { versioned: true, ..JsonEntries::hooks(hooks.into()) };
    let server = JsonEntries::server("mcpServers", installation.mcp_server());
    let dir = installation.agent_dir(".cursor", None);
    let hooks = Component::Json(dir.join("hooks.json"), hooks);
    with_skills(&dir, vec![hooks, Component::Json(dir.join("mcp.json"), server)])
}
