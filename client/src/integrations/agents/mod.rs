//! Coding agents. Each has one file, which parses its hook payloads and lists what setup installs.

mod claude;
mod codex;
mod common;
mod copilot;
mod cursor;
mod gemini;
mod opencode;

pub use claude::context_at;
pub use common::{Agent, AgentEvent};
use serde_json::Value;

pub const ALL: [&Agent; 6] = [
    &claude::AGENT,
    &codex::AGENT,
    &gemini::AGENT,
    &cursor::AGENT,
    &copilot::AGENT,
    &opencode::AGENT,
];

pub fn named(name: &str) -> Option<&'static Agent> {
    ALL.into_iter().find(|agent| agent.name.eq_ignore_ascii_case(name))
}

/// The agent that really sent a payload to `hook NAME`.
pub fn sender(name: &str, payload: &Value) -> Option<&'static Agent> {
    let other =
        ALL.into_iter().find(|agent| name == claude::AGENT.name && (agent.is_sender)(payload));
    other.or_else(|| named(name))
}
