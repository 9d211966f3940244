//! Codex CLI.

use std::io::{Read, Seek, SeekFrom};

use ckpt_api::{HookEvent, Outcome};
use serde_json::Value;

use super::{Agent, Heard, claude, ending, heard, text, todos, tool_call};
use crate::integrations::setup::{Entries, Piece, Site, skills};

pub const AGENT: Agent = Agent {
    name: "codex",
    title: "Codex",
    programs: &["codex"],
    claims: |_| false,
    read,
    // Its cap is 2,500 tokens.
    context_bytes: 6000,
    inject: claude::inject,
    pieces,
    afterwards: "Codex skips new hooks until you approve them: run /hooks in it.",
};

/// How much of the transcript's end is searched for a command's status.
const TRANSCRIPT_TAIL: u64 = 2 << 20;

fn read(payload: &Value, _: Option<&str>) -> Option<Heard> {
    let (tool, input) = (payload["tool_name"].as_str().unwrap_or_default(), &payload["tool_input"]);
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
            let exit_code = item["exit_code"].as_i64().and_then(|code| code.try_into().ok());
            HookEvent::AfterTool {
                call,
                outcome: Outcome {
                    exit_code,
                    failed: false,
                    duration_ms: None,
                    output: payload["tool_response"].as_str().and_then(ending),
                },
            }
        }
        _ => claude::lifecycle(payload)?,
    };
    Some(heard(payload, event))
}

/// The payload is the same for a command that failed. Only the transcript has its status.
fn completed_item(payload: &Value) -> Option<Value> {
    let (path, id) = (payload["transcript_path"].as_str()?, payload["tool_use_id"].as_str()?);
    let size = std::fs::metadata(path).ok().filter(|found| found.is_file())?.len();
    let (mut file, mut tail) = (std::fs::File::open(path).ok()?, Vec::new());
    file.seek(SeekFrom::Start(size.saturating_sub(TRANSCRIPT_TAIL)))
        .and_then(|_| file.read_to_end(&mut tail))
        .ok()?;
    let lines = tail
        .rsplit(|&byte| byte == b'\n')
        .filter_map(|line| str::from_utf8(line).ok())
        .filter(|line| line.contains(id));
    let mut events = lines
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .map(|mut line| line["payload"].take());
    events
        .find(|event| event["type"] == "item_completed" && event["item"]["id"] == id)
        .map(|mut event| event["item"].take())
}

fn from_file_url(url: &str) -> Option<String> {
    // As the value of a form field, in which these two would mean something else.
    let field =
        format!("path={}", url.strip_prefix("file://")?.replace('+', "%2B").replace('&', "%26"));
    serde_urlencoded::from_str::<Vec<(String, String)>>(&field).ok()?.pop().map(|(_, path)| path)
}

fn pieces(site: &Site) -> Vec<Piece> {
    let events = [
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PostToolUse",
        "PreCompact",
        "Stop",
        "SessionEnd",
    ];
    // Three seconds is the most that it allows at a session's end.
    let hooks = Entries::hooks(claude::nested(&site.hook_command("codex"), &events, 3));
    let dir = site.dir(".codex", Some("CODEX_HOME"));
    [
        Piece::Json(dir.join("hooks.json"), hooks),
        Piece::TomlServer(dir.join("config.toml"), site.server()),
    ]
    .into_iter()
    .chain(skills(&dir))
    .collect()
}
