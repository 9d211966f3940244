//! What differs between the agents whose conversations can be forked.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use serde_json::Value;

/// Each keeps a session in one file, with a JSON object on each line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Claude,
    Codex,
    Gemini,
}

/// The file in which Gemini CLI notes the project that one of its directories is for.
pub const GEMINI_PROJECT_MARKER: &str = ".project_root";

impl Format {
    pub fn of(agent: &str) -> Option<Self> {
        match agent {
            "claude" => Some(Self::Claude),
            "codex" => Some(Self::Codex),
            "gemini" => Some(Self::Gemini),
            _ => None,
        }
    }

    pub fn resume_command(self, session: &str) -> String {
        match self {
            Self::Claude => format!("claude --resume {session}"),
            Self::Codex => format!("codex resume {session}"),
            Self::Gemini => format!("gemini --resume {session}"),
        }
    }

    /// Whether a line holds something that the model said.
    pub fn is_reply(self, line: &Value) -> bool {
        match self {
            Self::Claude => line["type"] == "assistant",
            Self::Codex => line["payload"]["role"] == "assistant",
            Self::Gemini => line["type"] == "gemini",
        }
    }

    /// Mends what would keep the agent from resuming the whole conversation.
    pub fn make_resumable(self, text: Vec<u8>) -> Vec<u8> {
        if self != Self::Gemini {
            return text;
        }
        // Gemini CLI puts a hook's context in front of the first prompt, and on resume drops each
        // message that starts that way.
        const KEY: &str = r#""text":""#;
        let mut parts = text.split_str(r#""text":"<hook_context>"#);
        let mut mended = parts.next().unwrap_or_default().to_vec();
        for part in parts {
            let line = part.lines().next().unwrap_or_default();
            mended.extend(KEY.as_bytes());
            match line.split_once_str(r"</hook_context>\n\n") {
                Some((_, prompt)) => mended.extend(&part[line.len() - prompt.len()..]),
                None => mended.extend([b"<hook_context>", part].concat()),
            }
        }
        mended
    }

    /// The name of a fork's file. None if the original is not named after its session.
    pub fn fork_name(self, original: &Path, old_id: &str, new_id: &str) -> Option<String> {
        let name = original.file_name()?.to_str()?;
        let (old, new) = match self {
            Self::Claude => return Some(format!("{new_id}.jsonl")),
            Self::Codex => (old_id, new_id),
            Self::Gemini => (old_id.get(..8)?, new_id.get(..8)?),
        };
        name.contains(old).then(|| name.replace(old, new))
    }

    /// A place for sessions in the agent's own directory, such as `~/.claude`, to pass to [`Self::sessions_dir`].
    pub fn any_sessions_dir(self, agent_dir: &Path) -> PathBuf {
        match self {
            Self::Claude => agent_dir.join("projects/any"),
            Self::Codex => {
                agent_dir.join(chrono::Local::now().format("sessions/%Y/%m/%d").to_string())
            }
            Self::Gemini => agent_dir.join("tmp/any/chats"),
        }
    }

    /// Where the agent looks for the sessions that ran in `dir`. `known` is that place for another
    /// directory.
    pub fn sessions_dir(self, known: &Path, dir: &Path) -> PathBuf {
        let slug = dir.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        match self {
            Self::Claude => known.with_file_name(slug),
            Self::Codex => known.into(),
            Self::Gemini => {
                let project = known.parent().unwrap_or(known);
                project.with_file_name(slug.trim_matches('-').to_lowercase()).join("chats")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn geminis_prompts_lose_the_context_in_front_of_them() {
        let alone = r#"{"text":"<hook_context>only</hook_context>"}"#;
        let text =
            format!("{alone}\n{}\n", r#"{"text":"<hook_context>note</hook_context>\n\nFix it"}"#);
        let mended = Format::Gemini.make_resumable(text.into());
        assert_eq!(mended.as_bstr(), &format!("{alone}\n{{\"text\":\"Fix it\"}}\n"));
    }
}
