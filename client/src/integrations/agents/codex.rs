//! Codex CLI.

use ckpt_api::HookEvent;
use serde_json::Value;

use super::claude;
use super::common::{Agent, AgentEvent, agent_event, exited, text, todos, tool_call};
use crate::files;
use crate::integrations::setup::{Component, Installation, JsonEntries, with_skills};

pub const AGENT: Agent = Agent {
    name: "codex",
    title: "Codex",
    programs: &["codex"],
    is_sender: |_| false,
    parse,
    // Codex allows 2,500 tokens.
    context_bytes: 6000,
    context_reply: Some(claude::context_reply),
    needs_json_output: false,
    prompt_event: Some("UserPromptSubmit"),
    components,
    after_setup: "Codex skips new hooks until you approve them: run /hooks in it.",
};

/// How much of the transcript's end is searched for a command's status.
const TRANSCRIPT_TAIL: u64 = 2 << 20;

fn parse(payload: &Value, _: Option<&str>) -> Option<AgentEvent> {
    let tool = payload["tool_name"].as_str().unwrap_or_default();
    let input = &payload["tool_input"];
    let call = || tool_call(&payload["tool_use_id"], tool, input);
    let event = match (payload["hook_event_name"].as_str()?, tool) {
        ("PostToolUse", "update_plan") => todos(&input["plan"])?,
        (_, "update_plan") => return None,
        ("PreToolUse", _) => HookEvent::BeforeTool { call: call()? },
        ("PostToolUse", _) => {
            let mut call = call()?;
            let item =
                call.command.as_ref().and_then(|_| completed_item(payload)).unwrap_or_default();
            call.dir = call.dir.or(text(&item["cwd"]).and_then(|url| from_file_url(&url)));
            let outcome = exited(&item["exit_code"], payload["tool_response"].as_str());
            HookEvent::AfterTool { call, outcome }
        }
        _ => claude::session_event(payload)?,
    };
    Some(agent_event(payload, event))
}

/// Finds the finished command in Codex's transcript. The payload has no exit status, and is the
/// same whether or not the command failed.
fn completed_item(payload: &Value) -> Option<Value> {
    let path = payload["transcript_path"].as_str()?;
    let id = payload["tool_use_id"].as_str()?;
    // Opening anything but a regular file could block.
    if !std::path::Path::new(path).is_file() {
        return None;
    }
    let tail = files::read_tail(std::fs::File::open(path).ok()?, TRANSCRIPT_TAIL).ok()?;
    let lines = tail.rsplit(|&byte| byte == b'\n').filter_map(|line| str::from_utf8(line).ok());
    for line in lines.filter(|line| line.contains(id)) {
        let entry: Value = serde_json::from_str(line).unwrap_or_default();
        let event = &entry["payload"];
        if event["type"] == "item_completed" && event["item"]["id"] == id {
            return Some(event["item"].clone());
        }
    }
    None
}

fn from_file_url(url: &str) -> Option<String> {
    // Percent-decode it as a form field. `+` and `&` are special in a form, so escape them first.
    let field =
        format!("path={}", url.strip_prefix("file://")?.replace('+', "%2B").replace('&', "%26"));
    serde_urlencoded::from_str::<Vec<(String, String)>>(&field).ok()?.pop().map(|(_, path)| path)
}

fn components(installation: &Installation) -> Vec<Component> {
    let mut events = claude::EVENTS.to_vec();
    events.retain(|event| *event != "PostToolUseFailure");
    // Codex allows a hook at most three seconds at the end of a session.
    let hooks =
        JsonEntries::hooks(claude::hook_entries(&installation.hook_command("codex"), &events, 3));
    let dir = installation.agent_dir(".codex", Some("CODEX_HOME"));
    let server = Component::TomlServer(dir.join("config.toml"), installation.mcp_server());
    with_skills(&dir, vec![Component::Json(dir.join("hooks.json"), hooks), server])
}
