//! Claude Code. Its event names and settings are the model for several others.

use ckpt_api::{HookEvent, Outcome, Todo};
use serde_json::{Value, json};

use super::{Agent, Heard, ending, heard, text, todos, tool_call};
use crate::integrations::setup::{Entries, Piece, Site, dir_from_env, skills};

pub const AGENT: Agent = Agent {
    name: "claude",
    title: "Claude Code",
    programs: &["claude"],
    claims: |_| false,
    read,
    context_bytes: 9500,
    inject,
    pieces,
    afterwards: "It takes effect in sessions that start from now on.",
};

/// With any of these in its response, a command that "succeeded" has not exited with 0.
const NOT_FINISHED: [&str; 5] = [
    "backgroundTaskId",
    "timedOutAfterMs",
    "backgroundedByUser",
    "interrupted",
    "returnCodeInterpretation",
];

fn read(payload: &Value, _: Option<&str>) -> Option<Heard> {
    let (tool, input, response) = (
        payload["tool_name"].as_str().unwrap_or_default(),
        &payload["tool_input"],
        &payload["tool_response"],
    );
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
            HookEvent::AfterTool {
                call: call()?,
                outcome: Outcome {
                    exit_code: finished.then_some(0),
                    duration_ms,
                    ..Outcome::default()
                },
            }
        }
        ("PostToolUseFailure", _) => {
            let error = payload["error"].as_str().unwrap_or_default();
            let code = error
                .strip_prefix("Exit code ")
                .and_then(|rest| rest.split_whitespace().next()?.parse().ok());
            let exit_code = code.filter(|&code| code != 0 && payload["is_interrupt"] != true);
            HookEvent::AfterTool {
                call: call()?,
                outcome: Outcome { exit_code, failed: true, duration_ms, output: ending(error) },
            }
        }
        _ => lifecycle(payload)?,
    };
    Some(heard(payload, event))
}

/// The events that have nothing to do with a tool.
pub(super) fn lifecycle(payload: &Value) -> Option<HookEvent> {
    Some(match payload["hook_event_name"].as_str()? {
        "SessionStart" => HookEvent::SessionStart,
        // The other sources are timers and background tasks, and no person's words.
        "UserPromptSubmit" if matches!(payload["source"].as_str(), None | Some("user" | "sdk")) => {
            HookEvent::Prompt { text: text(&payload["prompt"])? }
        }
        "PreCompact" => HookEvent::Compact,
        "Stop" => HookEvent::TurnEnd { reply: text(&payload["last_assistant_message"]) },
        "SessionEnd" => HookEvent::SessionEnd,
        _ => return None,
    })
}

pub(super) fn inject(context: String) -> Value {
    json!({"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": context}})
}

/// Hooks in Claude Code's nesting.
pub(super) fn nested(
    command: &str,
    events: &[&'static str],
    timeout: u32,
) -> Vec<(&'static str, Value)> {
    events
        .iter()
        .map(|&event| {
            (event, json!({"hooks": [{"type": "command", "command": command, "timeout": timeout}]}))
        })
        .collect()
}

fn pieces(site: &Site) -> Vec<Piece> {
    let events = [
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PostToolUse",
        "PostToolUseFailure",
        "PreCompact",
        "Stop",
        "SessionEnd",
    ];
    // The command has this machine's paths in it, so in a project it goes in the file that is not shared.
    let name = if site.project.is_some() { "settings.local.json" } else { "settings.json" };
    let dir = site.dir(".claude", Some("CLAUDE_CONFIG_DIR"));
    let for_user = || {
        dir_from_env("CLAUDE_CONFIG_DIR").unwrap_or_else(|| site.home.clone()).join(".claude.json")
    };
    let servers = site.project.as_ref().map_or_else(for_user, |project| project.join(".mcp.json"));
    let hooks = Entries::hooks(nested(&site.hook_command("claude"), &events, 5));
    [
        Piece::Json(dir.join(name), hooks),
        Piece::Json(servers, Entries::server("mcpServers", site.server())),
    ]
    .into_iter()
    .chain(skills(&dir))
    .collect()
}
