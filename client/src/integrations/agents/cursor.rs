//! Cursor.

use ckpt_api::{HookEvent, Outcome};
use serde_json::{Value, json};

use super::{Agent, Heard, ending, field, text, tool_call, unpacked};
use crate::integrations::setup::{Entries, Piece, Site, skills};

pub const AGENT: Agent = Agent {
    name: "cursor",
    title: "Cursor",
    programs: &["cursor", "cursor-agent"],
    claims: |payload| !payload["cursor_version"].is_null(),
    read,
    context_bytes: 9500,
    inject: |context| json!({"additional_context": context}),
    pieces,
    afterwards: "Restart Cursor if it does not pick the hooks up.",
};

fn read(payload: &Value, _: Option<&str>) -> Option<Heard> {
    let call = || {
        tool_call(
            &payload["tool_use_id"],
            payload["tool_name"].as_str()?,
            &unpacked(&payload["tool_input"]),
        )
    };
    // Through Claude Code's settings, the same events may come under that agent's names.
    let event = match payload["hook_event_name"].as_str()?.to_lowercase().as_str() {
        "sessionstart" => HookEvent::SessionStart,
        "beforesubmitprompt" | "userpromptsubmit" => {
            HookEvent::Prompt { text: text(&payload["prompt"])? }
        }
        "pretooluse" => HookEvent::BeforeTool { call: call()? },
        "posttooluse" => {
            let result = unpacked(&payload["tool_output"]);
            let exit_code = result["exitCode"].as_i64().and_then(|code| code.try_into().ok());
            let output = ending(
                &["stdout", "stderr"]
                    .map(|stream| result[stream].as_str().unwrap_or_default())
                    .concat(),
            );
            HookEvent::AfterTool {
                call: call()?,
                outcome: Outcome { exit_code, failed: false, duration_ms: None, output },
            }
        }
        "posttoolusefailure" => {
            let output = payload["error_message"].as_str().and_then(ending);
            HookEvent::AfterTool {
                call: call()?,
                outcome: Outcome { exit_code: None, failed: true, duration_ms: None, output },
            }
        }
        "precompact" => HookEvent::Compact,
        "afteragentresponse" => HookEvent::TurnEnd { reply: text(&payload["text"]) },
        "stop" => HookEvent::TurnEnd { reply: None },
        "sessionend" => HookEvent::SessionEnd,
        _ => return None,
    };
    // A user's hooks run in ~/.cursor, so the process's own directory is no guide.
    let cwd = text(&payload["cwd"])
        .or_else(|| text(&payload["workspace_roots"][0]))
        .or_else(|| std::env::var("CURSOR_PROJECT_DIR").ok())?;
    Some(Heard {
        session: field(payload, &["conversation_id", "session_id"]),
        cwd: Some(cwd),
        event,
    })
}

fn pieces(site: &Site) -> Vec<Piece> {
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
    let hooks =
        events.map(|event| (event, json!({"command": site.hook_command("cursor"), "timeout": 5})));
    let (dir, hooks) =
        (site.dir(".cursor", None), Entries { versioned: true, ..Entries::hooks(hooks.into()) });
    [
        Piece::Json(dir.join("hooks.json"), hooks),
        Piece::Json(dir.join("mcp.json"), Entries::server("mcpServers", site.server())),
    ]
    .into_iter()
    .chain(skills(&dir))
    .collect()
}
