//! `ckptctl note write`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::Command;

use ckpt_api::redact::redact;
use ckpt_api::text::{self, count};
use ckpt_api::{
    Code, Error, IoContext, NoteFormat, NoteQuery, NoteWrite, NoteWritten, Result, endpoints,
};

use super::fields::Fields;
use crate::context::Context;
use crate::files::{read_stdin, read_text};
use crate::integrations::handoff;
use crate::integrations::setup::{Installation, project_around};
use crate::integrations::targets::Target;
use crate::ui::{self, Out, first_line};

/// Above the daemon's limit, so that a note that is too long is refused and never cut short.
const MAX_READ: u64 = 4 << 20;

const HOW_TO_RESTART: &str = r#"=== CHECKPOINT SAVED ===
Location: .ai-session/STATE.md
To continue in a clean session, use /session-init, or run:
  claude "Read .ai-session/STATE.md and continue from NEXT ACTION only. Ignore anything not in the file."
To view it:
  cat .ai-session/STATE.md"#;

#[derive(clap::Args)]
pub struct WriteArgs {
    /// Markdown in any of the three formats, or JSON; - for stdin
    pub file: Option<PathBuf>,
    /// The format of the note's file: state, dated or library
    #[arg(long, value_name = "F", default_value = "state")]
    pub format: NoteFormat,
    /// Store the note even if it has no task, or no clear next action
    #[arg(long)]
    pub force: bool,
    /// The session that it belongs to
    #[arg(long, value_name = "S")]
    pub session: Option<String>,
    #[command(flatten)]
    pub fields: Fields,
}

pub fn run(context: &Context, args: WriteArgs) -> Result<()> {
    let format = args.format;
    let (written, pointer) = store(context, args)?;
    context
        .print(&written, |out, written| show_written(out, written, format, pointer, context.dir()));
    if format == NoteFormat::State && !has_hooks(context) {
        let tip = "Tip: after `ckptctl setup`, each agent session leaves a note by itself.";
        context.print_text(|out| out.line(tip));
    }
    ui::warn_all(&written.warnings);
    Ok(())
}

/// Whether `setup` has connected an agent, git or Vim, for this user or for this project. Asking
/// VS Code would take too long.
fn has_hooks(context: &Context) -> bool {
    let is_set_up = |project| -> Result<bool> {
        let installation = Installation::new(&context.dirs, project)?;
        let removal = |target: Target| target.plan(&installation, context.dir(), false);
        let mut targets =
            Target::all().filter(|target| !matches!(target, Target::Shell(_) | Target::VsCode));
        Ok(targets.any(|target| removal(target).is_ok_and(|plan| !plan.is_empty())))
    };
    [None, Some(project_around(context.dir()))]
        .into_iter()
        .any(|project| is_set_up(project).unwrap_or(false))
}

/// Reads the note from the flags, a file, stdin or an editor, and stores it. Also returns the path
/// of the memory pointer, if one was written.
pub fn store(context: &Context, args: WriteArgs) -> Result<(NoteWritten, Option<PathBuf>)> {
    let WriteArgs { file, format, force, session, fields } = args;
    let session = session.or_else(handoff::agent_session);
    let fields = fields.by_name();
    let has_content = fields.keys().any(|name| name != "topic");
    let (text, draft) = match file.as_deref() {
        Some(file) if file == Path::new("-") => (Some(read_stdin(MAX_READ)?), None),
        Some(file) => (Some(read_text(&context.absolute(file), MAX_READ)?), None),
        None if has_content => (None, None),
        None => from_stdin_or_editor(context, session.clone())?,
    };
    let request = NoteWrite { place: context.place(), text, fields, format, session, force };
    let stored = handoff::write(context, &request)?;
    if let Some(draft) = draft {
        let _ = std::fs::remove_file(draft);
    }
    Ok(stored)
}

/// Returns the note's text, and the draft file if an editor was used.
fn from_stdin_or_editor(
    context: &Context,
    session: Option<String>,
) -> Result<(Option<String>, Option<PathBuf>)> {
    let on_terminal = std::io::stdin().is_terminal();
    let piped = if on_terminal { String::new() } else { read_stdin(MAX_READ)? };
    if !piped.trim().is_empty() {
        return Ok((Some(piped), None));
    }
    let chosen = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.trim().is_empty()));
    let editor = chosen.or(on_terminal.then(|| "vi".into())).ok_or_else(|| {
        let hint = "Give a file, pipe one in, use --task and --next, or set EDITOR.";
        Error::new(Code::BadNote, "there is no note to write", hint)
    })?;
    let draft =
        context.query(endpoints::NOTE_DRAFT, NoteQuery { session, ..Default::default() })?;
    let file = handoff::draft_file(context, "md", &draft.text)?;
    // Run through the shell, as git does, because the variable may hold arguments.
    let status = Command::new("sh")
        .args(["-c", &format!("{editor} \"$1\""), "sh"])
        .arg(&file)
        .status()
        .cannot("run", &editor)?;
    let written = read_text(&file, MAX_READ)?;
    // The draft stays on disk if the editor fails or the note is refused, so secrets are redacted.
    std::fs::write(&file, redact(&written)).cannot("write", &file)?;
    if !status.success() {
        let message = format!("the note was not stored: {editor} ended with {status}");
        let draft = text::shell_word(&file.to_string_lossy());
        let hint = format!("What you saved is kept: `ckptctl note write {draft}`.");
        return Err(Error::new(Code::BadNote, message, hint));
    }
    Ok((Some(written), Some(file)))
}

fn show_written(
    out: &mut Out,
    NoteWritten { stored, .. }: &NoteWritten,
    format: NoteFormat,
    pointer: Option<PathBuf>,
    from: &Path,
) {
    let note = &stored.note;
    let file = stored.file.clone().unwrap_or_default().to_string();
    let in_repo = file.strip_prefix(&format!("{}/", stored.checkpoint.repo.root)).unwrap_or(&file);
    match format {
        NoteFormat::State => {
            let below_root = from.strip_prefix(stored.checkpoint.repo.root.to_string());
            let up = "../".repeat(below_root.map_or(0, |below| below.components().count()));
            out.line(HOW_TO_RESTART.replace(".ai-session/", &format!("{up}.ai-session/")));
        }
        NoteFormat::Dated => out.line(format!(
            "Checkpoint saved → {in_repo}\n\nSaved:\n- Active task: {}\n- Next: {}\n- {} modified durable, {} in-flight\n\n\
             Resume next session by reading the checkpoint file first.",
            first_line(note.title()),
            first_line(note.next_action.as_deref().unwrap_or("not given")),
            count(note.files_changed.len(), "file"),
            note.files_not_written.len(),
        )),
        NoteFormat::Library => {
            let memory = if pointer.is_some() { " Memory updated." } else { "" };
            out.line(format!("Checkpoint written to {file}.{memory} The next session should start by reading that file."));
        }
    }
    let id = out.short_id(&stored.checkpoint.id);
    out.line(format!("The note is kept with checkpoint {id}; `ckptctl resume` prints it."));
}
