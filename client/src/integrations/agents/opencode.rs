//! opencode. It cannot run commands as hooks, so ckpt installs a plugin that forwards its events.

use ckpt_api::HookEvent;
use serde_json::{Value, json};

use super::common::{Agent, AgentEvent, agent_event, exited, text, todos, tool_call};
use crate::integrations::setup::{Component, Installation, JsonEntries, with_skills};

pub const AGENT: Agent = Agent {
    name: "opencode",
    title: "opencode",
    programs: &["opencode"],
    is_sender: |_| false,
    parse,
    context_bytes: 9500,
    context_reply: Some(|context| json!({"context": context})),
    needs_json_output: false,
    prompt_event: None,
    components,
    after_setup: "Restart opencode to load the plugin.",
};

fn parse(payload: &Value, _: Option<&str>) -> Option<AgentEvent> {
    let tool = payload["tool"].as_str().filter(|tool| *tool != "todowrite");
    let call = || tool_call(&payload["callID"], tool?, &payload["args"]);
    let event = match payload["type"].as_str()? {
        "session.created" => HookEvent::SessionStart,
        "chat.message" => HookEvent::Prompt { text: text(&payload["text"])? },
        "tool.execute.before" => HookEvent::BeforeTool { call: call()? },
        "tool.execute.after" => {
            let outcome = exited(&payload["exit"], payload["output"].as_str());
            HookEvent::AfterTool { call: call()?, outcome }
        }
        "todo.updated" => todos(&payload["todos"])?,
        "session.compacting" => HookEvent::Compact,
        "session.idle" => HookEvent::TurnEnd { reply: text(&payload["text"]) },
        "session.deleted" | "dispose" => HookEvent::SessionEnd,
        _ => return None,
    };
    Some(agent_event(payload, event))
}

fn components(installation: &Installation) -> Vec<Component> {
    let dir = match &installation.project {
        Some(project) => project.join(".opencode"),
        None => installation.config_home().join("opencode"),
    };
    let plugin = Component::Plugin(
        dir.join("plugins/ckpt.js"),
        installation.with_paths(include_str!("../../../plugins/opencode.js")),
    );
    let usual = installation.mcp_server();
    let server =
        json!({"type": "local", "command": [usual["command"], "mcp"], "environment": usual["env"]});
    let settings = installation.project.as_ref().unwrap_or(&dir).join("opencode.json");
    let entries = JsonEntries { comments: true, ..JsonEntries::server("mcp", server) };
    with_skills(&dir, vec![plugin, Component::Json(settings, entries)])
}
