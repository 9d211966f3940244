//! opencode. It has no command hooks, so a plugin of ours passes its events on.

use ckpt_api::{HookEvent, Outcome};
use serde_json::{Value, json};

use super::{Agent, Heard, ending, heard, text, todos, tool_call};
use crate::integrations::setup::{Entries, Piece, Site, skills};

pub const AGENT: Agent = Agent {
    name: "opencode",
    title: "opencode",
    programs: &["opencode"],
    claims: |_| false,
    read,
    context_bytes: 9500,
    inject: |context| json!({"context": context}),
    pieces,
    afterwards: "Restart opencode to load the plugin.",
};

fn read(payload: &Value, _: Option<&str>) -> Option<Heard> {
    let tool = payload["tool"].as_str().filter(|tool| *tool != "todowrite");
    let call = || tool_call(&payload["callID"], tool?, &payload["args"]);
    let event = match payload["type"].as_str()? {
        "session.created" => HookEvent::SessionStart,
        "chat.message" => HookEvent::Prompt { text: text(&payload["text"])? },
        "tool.execute.before" => HookEvent::BeforeTool { call: call()? },
        "tool.execute.after" => {
            let exit_code = payload["exit"].as_i64().and_then(|code| code.try_into().ok());
            HookEvent::AfterTool {
                call: call()?,
                outcome: Outcome {
                    exit_code,
                    failed: false,
                    duration_ms: None,
                    output: payload["output"].as_str().and_then(ending),
                },
            }
        }
        "todo.updated" => todos(&payload["todos"])?,
        "session.compacting" => HookEvent::Compact,
        "session.idle" => HookEvent::TurnEnd { reply: text(&payload["text"]) },
        "session.deleted" | "dispose" => HookEvent::SessionEnd,
        _ => return None,
    };
    Some(heard(payload, event))
}

fn pieces(site: &Site) -> Vec<Piece> {
    let dir = site
        .project
        .as_ref()
        .map_or_else(|| site.config_home().join("opencode"), |project| project.join(".opencode"));
    let plugin = Piece::Plugin(
        dir.join("plugins/ckpt.js"),
        site.fill_in(include_str!("../../../plugins/opencode.js")),
    );
    let usual = site.server();
    let server =
        json!({"type": "local", "command": [usual["command"], "mcp"], "environment": usual["env"]});
    let settings = site.project.as_ref().unwrap_or(&dir).join("opencode.json");
    [plugin, Piece::Json(settings, Entries { comments: true, ..Entries::server("mcp", server) })]
        .into_iter()
        .chain(skills(&dir))
        .collect()
}
