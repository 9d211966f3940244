//! Sends a note to the daemon, for the command line and for MCP alike.

use std::path::PathBuf;
use std::time::Duration;

use ckpt_api::redact::redact;
use ckpt_api::{Error, IoContext, NoteWrite, NoteWritten, Result, endpoints, text};

use crate::context::Context;
use crate::integrations::memory;

const DRAFTS_KEPT: Duration = Duration::from_secs(30 * 24 * 3600);

/// Set for the commands that an agent runs.
const SESSION_VARIABLES: [&str; 3] =
    ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "GEMINI_SESSION_ID"];

pub fn own_session() -> Option<String> {
    SESSION_VARIABLES.iter().find_map(|name| std::env::var(name).ok().filter(|id| !id.is_empty()))
}

/// Also returns the memory pointer, if one was written. A note that is not stored is kept as a draft.
pub fn write(context: &Context, request: &NoteWrite) -> Result<(NoteWritten, Option<PathBuf>)> {
    let sent =
        context.daemon.call(endpoints::NOTE_WRITE, request).with_progress(&request.place).send();
    let mut written = sent.map_err(|error| match keep_draft(context, request) {
        Ok(draft) => {
            let again =
                format!("ckptctl note write {}", text::shell_word(&draft.to_string_lossy()));
            Error {
                hint: format!(
                    "{} Your text is kept: mend it there, then run `{again}`.",
                    error.hint
                ),
                ..error
            }
        }
        Err(_) => error,
    })?;
    let pointer = context
        .user_config()
        .notes
        .memory_pointer
        .then(|| memory::point_to(&written.stored, request.format));
    let pointer = pointer.transpose().unwrap_or_else(|error| {
        written
            .warnings
            .push(error.within("the note is stored, but its memory pointer is not").message);
        None
    });
    Ok((written, pointer.flatten()))
}

/// A private file with a name of its own.
pub fn draft_file(context: &Context, extension: &str, content: &str) -> Result<PathBuf> {
    let dir = context.dirs.state.join("drafts");
    ckpt_api::create_private_dir(&context.dirs.state)
        .and_then(|()| ckpt_api::create_private_dir(&dir))?;
    let is_stale = |file: &std::fs::DirEntry| {
        file.metadata()
            .and_then(|found| found.modified())
            .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > DRAFTS_KEPT))
    };
    for stale in dir.read_dir().into_iter().flatten().flatten().filter(is_stale) {
        let _ = std::fs::remove_file(stale.path());
    }
    let file = dir.join(format!(
        "{}-{}.{extension}",
        chrono::Local::now().format("%F-%H%M%S%.3f"),
        std::process::id()
    ));
    std::fs::write(&file, content).cannot("write", &file).map(|()| file)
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
