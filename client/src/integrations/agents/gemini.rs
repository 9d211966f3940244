//! Gemini CLI.

use ckpt_api::{HookEvent, Outcome};
use serde_json::Value;

use super::claude;
use super::common::{Agent, AgentEvent, agent_event, output_tail, text, todos, tool_call};
use crate::integrations::setup::{Component, Installation, JsonEntries, dir_from_env, with_skills};

pub const AGENT: Agent = Agent {
    name: "gemini",
    title: "Gemini CLI",
    programs: &["gemini"],
    is_sender: |_| false,
    parse,
    context_bytes: 9500,
    // Gemini would put it in front of the first prompt, and drop both when the session is resumed.
    context_reply: None,
    needs_json_output: false,
    prompt_event: Some("BeforeAgent"),
    components,
    after_setup: "It takes effect in sessions that start from now on.",
};

fn parse(payload: &Value, _: Option<&str>) -> Option<AgentEvent> {
    let tool = payload["tool_name"].as_str().unwrap_or_default();
    let input = &payload["tool_input"];
    let call = || tool_call(&Value::Null, tool, input);
    let event = match (payload["hook_event_name"].as_str()?, tool) {
        ("AfterTool", "write_todos") => todos(&input["todos"])?,
        (_, "write_todos") => return None,
        ("BeforeTool", _) => HookEvent::BeforeTool { call: call()? },
        ("AfterTool", _) => HookEvent::AfterTool {
            call: call()?,
            outcome: outcome(&payload["tool_response"], input["is_background"] == true),
        },
        ("BeforeAgent", _) => HookEvent::Prompt {
            text: text(&without_hook_context(payload["prompt"].as_str()?).into())?,
        },
        ("AfterAgent", _) => HookEvent::TurnEnd { reply: text(&payload["prompt_response"]) },
        // Gemini sends this with `auto` before every request, whether or not it then compresses.
        ("PreCompress", _) if payload["trigger"] == "manual" => HookEvent::Compact,
        _ => claude::session_event(payload)?,
    };
    Some(agent_event(payload, event))
}

fn without_hook_context(prompt: &str) -> &str {
    let after =
        prompt.strip_prefix("<hook_context>").and_then(|rest| rest.split_once("</hook_context>"));
    after.map_or(prompt, |(_, own)| own.trim_start())
}

/// Parses the status lines at the end of a shell command's result. A command that succeeded has no
/// `Exit Code` or `Signal` line.
fn outcome(response: &Value, in_background: bool) -> Outcome {
    let content = response["llmContent"].as_str().unwrap_or_default();
    let content = content
        .trim_start_matches("<untrusted_context>")
        .trim_end_matches("</untrusted_context>")
        .trim();
    let is_status_line = |line: &&str| {
        ["Process Group PGID: ", "Background PIDs: ", "Signal: ", "Exit Code: "]
            .iter()
            .any(|label| line.starts_with(label))
    };
    let status_lines: Vec<&str> = content.lines().rev().take_while(is_status_line).collect();
    let status = |name| status_lines.iter().find_map(|line| line.strip_prefix(name));
    let failed = !response["error"].is_null() || status("Signal: ").is_some();
    let finished = content.starts_with("Output:")
        && status("Process Group PGID: ").is_some()
        && !in_background;
    let exit_code = match status("Exit Code: ") {
        _ if !finished => None,
        Some(code) => code.parse().ok(),
        None => (!failed).then_some(0),
    };
    let output = response["returnDisplay"].as_str().and_then(output_tail);
    Outcome { exit_code, failed, output, duration_ms: None }
}

fn components(installation: &Installation) -> Vec<Component> {
    let events = [
        "SessionStart",
        "BeforeAgent",
        "BeforeTool",
        "AfterTool",
        "PreCompress",
        "AfterAgent",
        "SessionEnd",
    ];
    let home = installation.project.clone().or_else(|| dir_from_env("GEMINI_CLI_HOME"));
    // Its timeouts are in milliseconds.
    let hooks = claude::hook_entries(&installation.hook_command("gemini"), &events, 5000);
    let server = JsonEntries::server("mcpServers", installation.mcp_server());
    let entries = JsonEntries { hooks, comments: true, ..server };
    let dir = home.as_ref().unwrap_or(&installation.home).join(".gemini");
    with_skills(&dir, vec![Component::Json(dir.join("settings.json"), entries)])
}
