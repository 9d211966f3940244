//! Coding agents. Each is one file that reads its hook payloads and says where its hooks go.

mod claude;
mod codex;
mod copilot;
mod cursor;
mod gemini;
mod opencode;

use ckpt_api::{HookEvent, Todo, ToolCall};
use serde_json::Value;

use crate::integrations::setup::{Piece, Site};

pub const ALL: [&Agent; 6] = [
    &claude::AGENT,
    &codex::AGENT,
    &gemini::AGENT,
    &cursor::AGENT,
    &copilot::AGENT,
    &opencode::AGENT,
];

/// How much of a prompt, command or output is sent on.
const MAX_TEXT: usize = 128 << 10;

/// Tools that write no file. The last few run other tools, which have hooks of their own.
const ONLY_READ: &[&str] = &[
    "read",
    "view",
    "grep",
    "glob",
    "ls",
    "list",
    "webfetch",
    "websearch",
    "web_fetch",
    "web_search",
    "google_web_search",
    "read_file",
    "read_many_files",
    "list_directory",
    "search_file_content",
    "grep_search",
    "view_image",
    "askuserquestion",
    "ask_user",
    "toolsearch",
    "enterplanmode",
    "exitplanmode",
    "todoread",
    "tasklist",
    "taskget",
    "report_intent",
    "skill",
    "task",
    "agent",
    "spawn_agent",
];

pub struct Agent {
    pub name: &'static str,
    pub title: &'static str,
    /// Any of these on `PATH` shows that it is installed.
    pub programs: &'static [&'static str],
    /// Whether a payload that came through Claude Code's settings, which some agents also obey, is its own.
    pub claims: fn(&Value) -> bool,
    /// Reads a payload. The second argument is the event's name, where the hook's command gives it.
    pub read: fn(&Value, Option<&str>) -> Option<Heard>,
    /// How much of a note it takes at a session's start, and the reply that hands it over.
    pub context_bytes: u32,
    pub inject: fn(String) -> Value,
    pub pieces: fn(&Site) -> Vec<Piece>,
    /// What is left for the user to do after setup.
    pub afterwards: &'static str,
}

pub struct Heard {
    pub session: Option<String>,
    pub cwd: Option<String>,
    pub event: HookEvent,
}

pub fn named(name: &str) -> Option<&'static Agent> {
    ALL.into_iter().find(|agent| agent.name.eq_ignore_ascii_case(name))
}

/// The agent that really sent a payload to `hook NAME`.
pub fn sender(name: &str, payload: &Value) -> Option<&'static Agent> {
    let borrower =
        ALL.into_iter().find(|agent| name == claude::AGENT.name && (agent.claims)(payload));
    borrower.or_else(|| named(name))
}

fn text(value: &Value) -> Option<String> {
    value
        .as_str()
        .filter(|text| !text.is_empty())
        .map(|text| text[..text.floor_char_boundary(MAX_TEXT)].to_owned())
}

/// The end of an output, which is where a failure shows.
fn ending(output: &str) -> Option<String> {
    (!output.is_empty()).then(|| {
        output[output.ceil_char_boundary(output.len().saturating_sub(MAX_TEXT / 8))..].to_owned()
    })
}

/// The first of these fields that has text.
fn field(object: &Value, names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| text(&object[name]))
}

/// Some agents send an object as a string of JSON.
fn unpacked(value: &Value) -> Value {
    value.as_str().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_else(|| value.clone())
}

/// None for a tool that cannot write.
fn tool_call(id: &Value, tool: &str, input: &Value) -> Option<ToolCall> {
    let name = tool.to_lowercase();
    let is_shell = matches!(name.as_str(), "bash" | "shell" | "run_shell_command" | "exec_command");
    (!ONLY_READ.contains(&name.as_str())).then(|| ToolCall {
        id: text(id),
        tool: tool.into(),
        command: field(input, &["command", "cmd"]).filter(|_| is_shell),
        dir: field(input, &["dir_path", "workdir", "working_directory", "cwd"])
            .filter(|_| is_shell),
        file: field(input, &["file_path", "notebook_path", "filePath", "path"])
            .filter(|_| !is_shell),
    })
}

fn todos(list: &Value) -> Option<HookEvent> {
    let todo = |item: &Value| {
        Some(Todo {
            id: None,
            text: field(item, &["content", "step", "description"])?,
            status: text(&item["status"]),
        })
    };
    Some(HookEvent::Todos { todos: list.as_array()?.iter().filter_map(todo).collect() })
}

/// The session and directory, where they are named as Claude Code names them.
fn heard(payload: &Value, event: HookEvent) -> Heard {
    Heard {
        session: field(payload, &["session_id", "sessionId"]),
        cwd: text(&payload["cwd"]),
        event,
    }
}
