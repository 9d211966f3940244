//! Claude Code. Several other agents copy its event names and its settings format.

use std::path::Path;

use ckpt_api::{HookEvent, Outcome, Todo};
use serde_json::{Value, json};

use super::common::{Agent, AgentEvent, agent_event, failure, text, todos, tool_call};
use crate::integrations::setup::{Component, Installation, JsonEntries, dir_from_env, with_skills};

pub const AGENT: Agent = Agent {
    name: "claude",
    title: "Claude Code",
    programs: &["claude"],
    is_sender: |_| false,
    parse,
    context_bytes: 9500,
    context_reply: Some(context_reply),
    needs_json_output: false,
    prompt_event: Some("UserPromptSubmit"),
    components,
    after_setup: "It takes effect in sessions that start from now on.",
};

pub(super) const EVENTS: [&str; 8] = [
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "PreCompact",
    "Stop",
    "SessionEnd",
];

/// If one of these is set in the response, the command may not have exited with 0, although Claude
/// Code reports success.
const NOT_FINISHED: [&str; 5] = [
    "backgroundTaskId",
    "timedOutAfterMs",
    "backgroundedByUser",
    "interrupted",
    "returnCodeInterpretation",
];

fn parse(payload: &Value, _: Option<&str>) -> Option<AgentEvent> {
    let tool = payload["tool_name"].as_str().unwrap_or_default();
    let input = &payload["tool_input"];
    let response = &payload["tool_response"];
    let call = || tool_call(&payload["tool_use_id"], tool, input);
    let todo = |id: &Value, status| HookEvent::Todo {
        todo: Todo { id: text(id), text: text(&input["subject"]).unwrap_or_default(), status },
    };
    let duration_ms = payload["duration_ms"].as_f64().map(|millis| millis as u32);
    let event = match (payload["hook_event_name"].as_str()?, tool) {
        ("PostToolUse", "TodoWrite") => todos(&input["todos"])?,
        ("PostToolUse", "TaskCreate") => todo(&response["task"]["id"], Some("pending".into())),
        ("PostToolUse", "TaskUpdate") if response["success"] != false => {
            todo(&input["taskId"], text(&input["status"]))
        }
        (_, "TodoWrite" | "TaskCreate" | "TaskUpdate") => return None,
        ("PreToolUse", _) => HookEvent::BeforeTool { call: call()? },
        ("PostToolUse", _) => {
            let is_set = |value: &Value| !matches!(value, Value::Null | Value::Bool(false));
            let finished = tool == "Bash"
                && !is_set(&input["run_in_background"])
                && !NOT_FINISHED.iter().any(|flag| is_set(&response[flag]));
            let exit_code = finished.then_some(0);
            let outcome = Outcome { exit_code, duration_ms, ..Outcome::default() };
            HookEvent::AfterTool { call: call()?, outcome }
        }
        ("PostToolUseFailure", _) => {
            let error = payload["error"].as_str().unwrap_or_default();
            let code = error
                .strip_prefix("Exit code ")
                .and_then(|rest| rest.split_whitespace().next()?.parse().ok());
            let exit_code = code.filter(|&code| code != 0 && payload["is_interrupt"] != true);
            let outcome = Outcome { exit_code, duration_ms, ..failure(&payload["error"]) };
            HookEvent::AfterTool { call: call()?, outcome }
        }
        _ => session_event(payload)?,
    };
    Some(agent_event(payload, event))
}

/// The events that have nothing to do with a tool.
pub(super) fn session_event(payload: &Value) -> Option<HookEvent> {
    Some(match payload["hook_event_name"].as_str()? {
        "SessionStart" => HookEvent::SessionStart,
        // Prompts from other sources come from timers and background tasks, not from a person.
        "UserPromptSubmit" if matches!(payload["source"].as_str(), None | Some("user" | "sdk")) => {
            HookEvent::Prompt { text: text(&payload["prompt"])? }
        }
        "PreCompact" => HookEvent::Compact,
        "Stop" => HookEvent::TurnEnd { reply: text(&payload["last_assistant_message"]) },
        "SessionEnd" => HookEvent::SessionEnd,
        _ => return None,
    })
}

pub(super) fn context_reply(context: String) -> Value {
    context_at("SessionStart", context)
}

/// A hook's output that adds to the model's context.
pub fn context_at(event: &str, context: String) -> Value {
    json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": context}})
}

/// One hook entry for each event, in Claude Code's settings format.
pub(super) fn hook_entries(
    command: &str,
    events: &[&'static str],
    timeout: u32,
) -> Vec<(&'static str, Value)> {
    let entry = json!({"hooks": [{"type": "command", "command": command, "timeout": timeout}]});
    events.iter().map(|&event| (event, entry.clone())).collect()
}

fn components(installation: &Installation) -> Vec<Component> {
    // The command contains this machine's paths, so in a project it goes into the settings file
    // that is not committed.
    let name = if installation.project.is_some() { "settings.local.json" } else { "settings.json" };
    let dir = installation.agent_dir(".claude", Some("CLAUDE_CONFIG_DIR"));
    let server = match &installation.project {
        Some(project) => project_server(installation, project),
        None => {
            let dir =
                dir_from_env("CLAUDE_CONFIG_DIR").unwrap_or_else(|| installation.home.clone());
            let entries = JsonEntries::server("mcpServers", installation.mcp_server());
            Component::Json(dir.join(".claude.json"), entries)
        }
    };
    let hooks = JsonEntries::hooks(hook_entries(&installation.hook_command("claude"), &EVENTS, 5));
    with_skills(&dir, vec![Component::Json(dir.join(name), hooks), server])
}

/// The entry in a project's `.mcp.json`, which Copilot CLI reads too.
pub(super) fn project_server(installation: &Installation, project: &Path) -> Component {
    let entries = JsonEntries::server("mcpServers", installation.mcp_server());
    Component::Json(project.join(".mcp.json"), entries)
}
