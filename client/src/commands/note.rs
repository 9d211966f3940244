//! `note` and `resume`.

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use ckpt_api::redact::redact;
use ckpt_api::text::{self, count, escape, escape_lines};
use ckpt_api::{
    Code, Error, IoContext, NoteFormat, NoteQuery, NoteWrite, NoteWritten, NotesReply, Result,
    ResumeReply, StoredNote, endpoints,
};

use crate::cli::{self, NoteAction};
use crate::context::Context;
use crate::integrations::handoff;
use crate::ui::table::{self, Row};
use crate::ui::{self, DIM, Out, PLAIN, YELLOW, first_line, short, time};

/// More than the daemon takes, so that it is the daemon that refuses.
const MAX_READ: u64 = 4 << 20;

const RESTART: &str = r#"=== CHECKPOINT SAVED ===

Location: .ai-session/STATE.md

To continue in a clean session, run:

  claude "Read .ai-session/STATE.md and continue from NEXT ACTION only. Ignore anything not in the file."

Or use:

  /session-init

To view checkpoint:

  cat .ai-session/STATE.md

Tip: hooks can checkpoint for you. `ckptctl setup git` does before each push, and `ckptctl setup`
has each agent's session leave a note and start from the last one."#;

pub fn note(context: &Context, action: NoteAction) -> Result<()> {
    match action {
        NoteAction::Write(args) => return write(context, *args),
        NoteAction::Show { reference, format } => {
            let shown = context
                .daemon
                .call(
                    endpoints::NOTE_SHOW,
                    &context.in_repo(NoteQuery { reference, format, ..NoteQuery::default() }),
                )
                .send()?;
            context.page(&shown, |out, shown| {
                if shown.stored.derived {
                    ui::warn("nobody wrote this note: it is derived from a session's journal");
                }
                out.line(escape_lines(shown.text.trim_end()));
            });
        }
        NoteAction::List { session, limit } => context.page(
            &context
                .daemon
                .call(
                    endpoints::NOTE_LIST,
                    &context.in_repo(NoteQuery { session, limit, ..NoteQuery::default() }),
                )
                .send()?,
            show_list,
        ),
    }
    Ok(())
}

fn write(context: &Context, args: cli::NoteWrite) -> Result<()> {
    let format = args.format;
    let (written, pointer) = store(context, args)?;
    context
        .print(&written, |out, written| show_written(out, written, format, pointer, context.dir()));
    written.warnings.iter().for_each(|warning| ui::warn(warning));
    Ok(())
}

/// Gets the note from wherever the arguments say, and stores it. Also returns the memory pointer.
pub(super) fn store(
    context: &Context,
    args: cli::NoteWrite,
) -> Result<(NoteWritten, Option<PathBuf>)> {
    let (session, fields) = (args.session.or_else(handoff::own_session), args.fields.by_name());
    let has_substance = fields.keys().any(|name| name != "topic");
    let (text, draft) = match args.file.as_deref() {
        Some(file) if file == Path::new("-") => (Some(read(std::io::stdin(), file)?), None),
        Some(file) => (Some(read_file(&context.absolute(file))?), None),
        None if has_substance => (None, None),
        None => from_stdin_or_editor(context, session.clone())?,
    };
    let request = NoteWrite {
        place: context.place(),
        text,
        fields,
        format: args.format,
        session,
        force: args.force,
    };
    // If it is refused, it is kept under another name, with its flags.
    handoff::write(context, &request).inspect(|_| drop(draft.map(std::fs::remove_file)))
}

fn read(source: impl Read, name: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(MAX_READ).read_to_end(&mut bytes).cannot("read", name)?;
    Ok(text::decode(&bytes))
}

fn read_file(file: &Path) -> Result<String> {
    read(std::fs::File::open(file).cannot("read", file)?, file)
}

fn from_stdin_or_editor(
    context: &Context,
    session: Option<String>,
) -> Result<(Option<String>, Option<PathBuf>)> {
    let on_terminal = std::io::stdin().is_terminal();
    let piped = if on_terminal { String::new() } else { read(std::io::stdin(), Path::new("-"))? };
    if !piped.trim().is_empty() {
        return Ok((Some(piped), None));
    }
    let chosen = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.trim().is_empty()));
    let editor = chosen.or(on_terminal.then(|| "vi".into())).ok_or_else(|| {
        Error::new(
            Code::BadNote,
            "there is no note to write",
            "Give a file, pipe one in, use --task and --next, or set EDITOR.",
        )
    })?;
    let draft = context
        .daemon
        .call(
            endpoints::NOTE_DRAFT,
            &context.in_repo(NoteQuery { session, ..NoteQuery::default() }),
        )
        .send()?;
    let file = handoff::draft_file(context, "md", &draft.text)?;
    // As git does, through the shell: the variable may hold arguments.
    let status = Command::new("sh")
        .args(["-c", &format!("{editor} \"$1\""), "sh"])
        .arg(&file)
        .status()
        .cannot("run", &editor)?;
    let written = read_file(&file)?;
    // The file stays if the editor fails or the note is refused.
    std::fs::write(&file, redact(&written)).cannot("write", &file)?;
    if !status.success() {
        let hint = format!(
            "What you saved is kept: `ckptctl note write {}`.",
            text::shell_word(&file.to_string_lossy())
        );
        return Err(Error::new(
            Code::BadNote,
            format!("the note was not stored: {editor} ended with {status}"),
            hint,
        ));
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
    let (note, file) = (&stored.note, stored.file.clone().unwrap_or_default().to_string());
    let in_repo = file.strip_prefix(&format!("{}/", stored.checkpoint.repo.root)).unwrap_or(&file);
    match format {
        NoteFormat::State => {
            let below_root = from.strip_prefix(stored.checkpoint.repo.root.to_string());
            let up = "../".repeat(below_root.map_or(0, |below| below.components().count()));
            out.line(RESTART.replace(".ai-session/", &format!("{up}.ai-session/")));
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
    out.line(format!(
        "\nThe note is kept with checkpoint {}; `ckptctl resume` prints it.",
        out.paint(YELLOW, short(&stored.checkpoint.id))
    ));
}

fn rows(notes: &[&StoredNote], out: &Out) -> Vec<Row> {
    let row = |stored: &&StoredNote| -> Row {
        let checkpoint = &stored.checkpoint;
        let session = escape(short(checkpoint.session.as_deref().unwrap_or("-")));
        vec![
            (YELLOW, short(&checkpoint.id).into()),
            (PLAIN, time::ago(checkpoint.created_at)),
            (DIM, if stored.derived { "derived" } else { "written" }.into()),
            (DIM, session),
        ]
    };
    let mut rows: Vec<Row> = notes.iter().map(row).collect();
    let room = table::room_after(out, &rows).map_or(200, |room| room.saturating_sub(4));
    for (row, StoredNote { note, .. }) in rows.iter_mut().zip(notes) {
        let status = note
            .status
            .as_deref()
            .map(|status| format!(" ({})", first_line(status)))
            .unwrap_or_default();
        row.push((PLAIN, table::cut(&(first_line(note.title()) + &status), room)));
    }
    rows
}

fn show_list(out: &mut Out, reply: &NotesReply) {
    if reply.notes.is_empty() {
        return out.line("No notes. `ckptctl note write` makes one.");
    }
    let header: Row =
        ["ID", "WHEN", "NOTE", "SESSION", "TASK"].map(|title| (DIM, title.into())).into();
    table::print(out, &[vec![header], rows(&reply.notes.iter().collect::<Vec<_>>(), out)].concat());
}

pub fn resume(context: &Context, reference: Option<String>) -> Result<()> {
    let ask = |reference| {
        let query =
            NoteQuery { reference, session: handoff::own_session(), ..NoteQuery::default() };
        context
            .daemon
            .call(endpoints::RESUME, &context.in_repo(query))
            .with_progress(&context.place())
            .send()
    };
    let mut reply = ask(reference)?;
    if !context.json
        && !reply.others.is_empty()
        && std::io::stdin().is_terminal()
        && std::io::stdout().is_terminal()
        && let Some(other) = choose(&reply)?
    {
        reply = ask(Some(other))?;
    }
    context.page(&reply, |out, reply| out.line(escape_lines(&reply.text)));
    Ok(())
}

/// Offers the recent threads. None stands for the first.
fn choose(reply: &ResumeReply) -> Result<Option<String>> {
    let (mut out, threads) =
        (Out::stdout(), std::iter::once(&reply.stored).chain(&reply.others).collect::<Vec<_>>());
    let numbered = rows(&threads, &out)
        .into_iter()
        .enumerate()
        .map(|(n, row)| [vec![(PLAIN, (n + 1).to_string())], row].concat());
    let numbered: Vec<Row> = numbered.collect();
    table::print(&mut out, &numbered);
    drop(out);
    match ui::prompt("Which thread? [1]").as_str() {
        "" | "1" => Ok(None),
        number => match number.parse::<usize>().ok().and_then(|n| threads.get(n.checked_sub(1)?)) {
            Some(thread) => Ok(Some(thread.checkpoint.id.clone())),
            None => Err(Error::new(
                Code::BadRequest,
                format!("`{number}` is none of those"),
                "Answer with a number from the list.",
            )),
        },
    }
}
