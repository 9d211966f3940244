//! What describes an agent, and readers for the parts that their payloads share.

use ckpt_api::{HookEvent, Outcome, Todo, ToolCall};
use serde_json::Value;

use crate::integrations::setup::{Component, Installation};

/// The most bytes of a prompt or command that are sent to the daemon.
const MAX_TEXT: usize = 128 << 10;

/// Tools that write no file. The last few run other tools, which have hooks of their own.
const READ_ONLY_TOOLS: &[&str] = &[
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
    /// The agent counts as installed if any of these is on `PATH`.
    pub programs: &'static [&'static str],
    /// Whether this agent sent a payload that arrived at `hook claude`. Some agents also run the
    /// hooks in Claude Code's settings.
    pub is_sender: fn(&Value) -> bool,
    /// Parses a payload. The second argument is the event's name, if the hook's command passes one.
    pub parse: fn(&Value, Option<&str>) -> Option<AgentEvent>,
    /// The most bytes of a note that the agent accepts at the start of a session.
    pub context_bytes: u32,
    /// Builds the hook's output that gives the note to the agent at the start of a session. Without
    /// it, the note comes with the first prompt.
    pub context_reply: Option<fn(String) -> Value>,
    /// Whether it may take a hook's empty output for a refusal.
    pub needs_json_output: bool,
    /// The name of the hook event at a prompt, if that hook's output can add to the model's context.
    pub prompt_event: Option<&'static str>,
    pub components: fn(&Installation) -> Vec<Component>,
    /// What to tell the user after setup.
    pub after_setup: &'static str,
}

pub struct AgentEvent {
    pub session: Option<String>,
    pub cwd: Option<String>,
    /// The file in which the agent keeps the conversation.
    pub transcript: Option<String>,
    pub event: HookEvent,
}

pub fn text(value: &Value) -> Option<String> {
    let text = value.as_str().filter(|text| !text.is_empty())?;
    Some(text[..text.floor_char_boundary(MAX_TEXT)].to_owned())
}

/// The end of an output, which is where a failure shows.
pub fn output_tail(output: &str) -> Option<String> {
    let start = output.ceil_char_boundary(output.len().saturating_sub(MAX_TEXT / 8));
    (!output.is_empty()).then(|| output[start..].to_owned())
}

/// The first of these fields that has text.
pub fn first_text(object: &Value, names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| text(&object[name]))
}

/// Parses a value that is a string of JSON, since some agents send objects that way.
pub fn decode_if_string(value: &Value) -> Value {
    value.as_str().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_else(|| value.clone())
}

/// Returns `None` for a read-only tool.
pub fn tool_call(id: &Value, tool: &str, input: &Value) -> Option<ToolCall> {
    let name = tool.to_lowercase();
    let is_shell = matches!(name.as_str(), "bash" | "shell" | "run_shell_command" | "exec_command");
    (!READ_ONLY_TOOLS.contains(&name.as_str())).then(|| ToolCall {
        id: text(id),
        tool: tool.into(),
        command: first_text(input, &["command", "cmd"]).filter(|_| is_shell),
        dir: first_text(input, &["dir_path", "workdir", "working_directory", "cwd"])
            .filter(|_| is_shell),
        file: first_text(input, &["file_path", "notebook_path", "filePath", "path"])
            .filter(|_| !is_shell),
    })
}

/// The outcome of a command that printed `output` and exited with `code`.
pub fn exited(code: &Value, output: Option<&str>) -> Outcome {
    let exit_code = code.as_i64().and_then(|code| code.try_into().ok());
    Outcome { exit_code, output: output.and_then(output_tail), ..Outcome::default() }
}

/// The outcome of a tool call that failed with this error message.
pub fn failure(error: &Value) -> Outcome {
    Outcome { failed: true, output: error.as_str().and_then(output_tail), ..Outcome::default() }
}

pub fn todos(list: &Value) -> Option<HookEvent> {
    let todo = |item: &Value| {
        let content = first_text(item, &["content", "step", "description"])?;
        Some(Todo { id: None, text: content, status: text(&item["status"]) })
    };
    Some(HookEvent::Todos { todos: list.as_array()?.iter().filter_map(todo).collect() })
}

/// Adds the session and the directory to an event, from the fields that Claude Code uses for them.
pub fn agent_event(payload: &Value, event: HookEvent) -> AgentEvent {
    let session = first_text(payload, &["session_id", "sessionId"]);
    let transcript = text(&payload["transcript_path"]);
    AgentEvent { session, cwd: text(&payload["cwd"]), transcript, event }
}
