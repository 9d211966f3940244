//! Sends a note to the daemon. The command line and the MCP server both use this.

use std::path::PathBuf;
use std::time::Duration;

use ckpt_api::redact::redact;
use ckpt_api::{IoContext, NoteWrite, NoteWritten, Result, endpoints, text};

use crate::context::Context;
use crate::integrations::memory_pointer;

const MAX_DRAFT_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

/// The variables in which agents give their session's id to the commands that they run.
const SESSION_VARIABLES: [&str; 4] =
    ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "GEMINI_SESSION_ID", "COPILOT_AGENT_SESSION_ID"];

/// The session of the agent that started this process, if an agent did.
pub fn agent_session() -> Option<String> {
    SESSION_VARIABLES.iter().find_map(|name| std::env::var(name).ok().filter(|id| !id.is_empty()))
}

/// Stores a note. Also returns the path of the memory pointer, if one was written. If the note
/// cannot be stored, its text is kept in a draft file.
pub fn write(context: &Context, request: &NoteWrite) -> Result<(NoteWritten, Option<PathBuf>)> {
    let sent = context.send_with_progress(endpoints::NOTE_WRITE, request);
    let mut written = sent.map_err(|mut error| {
        if let Ok(draft) = keep_draft(context, request) {
            let draft = text::shell_word(&draft.to_string_lossy());
            error.hint += &format!(
                " Your text is kept as a draft: fix it, then run `ckptctl note write {draft}`."
            );
        }
        error
    })?;
    let mut pointer = None;
    if context.user_config().notes.memory_pointer {
        match memory_pointer::write(&written.stored, request.format) {
            Ok(path) => pointer = path,
            Err(error) => {
                let warning = format!("the note is stored, but its memory pointer is not: {error}");
                written.warnings.push(warning);
            }
        }
    }
    Ok((written, pointer))
}

/// Writes a new draft file in a private directory, and deletes old drafts.
pub fn draft_file(context: &Context, extension: &str, content: &str) -> Result<PathBuf> {
    let dir = context.dirs.state.join("drafts");
    ckpt_api::create_private_dir(&context.dirs.state)?;
    ckpt_api::create_private_dir(&dir)?;
    let is_stale = |file: &std::fs::DirEntry| {
        file.metadata()
            .and_then(|metadata| metadata.modified())
            .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > MAX_DRAFT_AGE))
    };
    for stale in dir.read_dir().into_iter().flatten().flatten().filter(is_stale) {
        let _ = std::fs::remove_file(stale.path());
    }
    let time = chrono::Local::now().format("%F-%H%M%S%.3f");
    let file = dir.join(format!("{time}-{}.{extension}", std::process::id()));
    std::fs::write(&file, content).cannot("write", &file)?;
    Ok(file)
}

fn keep_draft(context: &Context, request: &NoteWrite) -> Result<PathBuf> {
    if request.fields.is_empty() {
        return draft_file(context, "md", &redact(request.text.as_deref().unwrap_or_default()));
    }
    let mut draft = serde_json::Value::Null;
    for (name, items) in &request.fields {
        draft[name] = items.iter().map(|item| redact(item)).collect();
    }
    draft["text"] = request.text.as_deref().map(redact).into();
    draft_file(context, "json", &format!("{draft:#}\n"))
}
