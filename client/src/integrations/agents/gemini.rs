//! Gemini CLI.

use ckpt_api::{HookEvent, Outcome};
use serde_json::Value;

use super::{Agent, Heard, claude, ending, heard, text, todos, tool_call};
use crate::integrations::setup::{Entries, Piece, Site, dir_from_env, skills};

pub const AGENT: Agent = Agent {
    name: "gemini",
    title: "Gemini CLI",
    programs: &["gemini"],
    claims: |_| false,
    read,
    context_bytes: 9500,
    inject: claude::inject,
    pieces,
    afterwards: "It takes effect in sessions that start from now on.",
};

fn read(payload: &Value, _: Option<&str>) -> Option<Heard> {
    let (tool, input) = (payload["tool_name"].as_str().unwrap_or_default(), &payload["tool_input"]);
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
        // It sends `auto` before every request, and only then looks whether to compress.
        ("PreCompress", _) if payload["trigger"] == "manual" => HookEvent::Compact,
        _ => claude::lifecycle(payload)?,
    };
    Some(heard(payload, event))
}

fn without_hook_context(prompt: &str) -> &str {
    let after =
        prompt.strip_prefix("<hook_context>").and_then(|rest| rest.split_once("</hook_context>"));
    after.map_or(prompt, |(_, own)| own.trim_start())
}

/// A shell's result ends with lines about how it ended. Success is the lack of most of them.
fn outcome(response: &Value, in_background: bool) -> Outcome {
    let content = response["llmContent"].as_str().unwrap_or_default();
    let content = content
        .trim_start_matches("<untrusted_context>")
        .trim_end_matches("</untrusted_context>")
        .trim();
    let is_fact = |line: &&str| {
        ["Process Group PGID: ", "Background PIDs: ", "Signal: ", "Exit Code: "]
            .iter()
            .any(|fact| line.starts_with(fact))
    };
    let facts: Vec<&str> = content.lines().rev().take_while(is_fact).collect();
    let fact = |name| facts.iter().find_map(|line| line.strip_prefix(name));
    let failed = !response["error"].is_null() || fact("Signal: ").is_some();
    let ran_to_its_end =
        content.starts_with("Output:") && fact("Process Group PGID: ").is_some() && !in_background;
    let exit_code = fact("Exit Code: ").map_or((!failed).then_some(0), |code| code.parse().ok());
    Outcome {
        exit_code: exit_code.filter(|_| ran_to_its_end),
        failed,
        duration_ms: None,
        output: response["returnDisplay"].as_str().and_then(ending),
    }
}

fn pieces(site: &Site) -> Vec<Piece> {
    let events = [
        "SessionStart",
        "BeforeAgent",
        "BeforeTool",
        "AfterTool",
        "PreCompress",
        "AfterAgent",
        "SessionEnd",
    ];
    let home = site
        .project
        .clone()
        .or_else(|| dir_from_env("GEMINI_CLI_HOME"))
        .unwrap_or_else(|| site.home.clone());
    // Its timeouts are in milliseconds.
    let hooks = claude::nested(&site.hook_command("gemini"), &events, 5000);
    let (dir, entries) = (
        home.join(".gemini"),
        Entries { hooks, comments: true, ..Entries::server("mcpServers", site.server()) },
    );
    [Piece::Json(dir.join("settings.json"), entries)].into_iter().chain(skills(&dir)).collect()
}
