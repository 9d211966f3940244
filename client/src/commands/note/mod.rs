//! `ckptctl note`.

pub mod fields;
pub mod write;

use ckpt_api::text::escape_lines;
use ckpt_api::{NoteFormat, NoteQuery, NotesReply, Result, endpoints};

use crate::context::Context;
use crate::ui::{self, Out, notes, table};

#[derive(clap::Subcommand)]
pub enum NoteAction {
    /// Write a note for the next session, with a checkpoint of the files
    #[command(
        after_help = "With no file or fields, it opens $EDITOR on a draft.\n\nExamples:\n  ckptctl note write\n  ckptctl note write NOTE.md --format dated\n  ckptctl note write --task 'Fix the lock test' --next 'Retry in src/db.rs:40'"
    )]
    Write(Box<write::WriteArgs>),
    /// Print a note
    Show {
        /// A checkpoint that has a note [default: the current note]
        #[arg(value_name = "REF")]
        reference: Option<String>,
        /// The format: state, dated or library
        #[arg(long, value_name = "F", default_value = "state")]
        format: NoteFormat,
    },
    /// List notes, newest first
    List {
        /// Only those of this session
        #[arg(long, value_name = "S")]
        session: Option<String>,
        /// How many [default: 20]
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<u32>,
    },
}

pub fn run(context: &Context, action: NoteAction) -> Result<()> {
    match action {
        NoteAction::Write(args) => return write::run(context, *args),
        NoteAction::Show { reference, format } => {
            let query = NoteQuery { reference, format, ..NoteQuery::default() };
            let shown = context.query(endpoints::NOTE_SHOW, query)?;
            context.page(&shown, |out, shown| {
                if shown.stored.derived {
                    ui::warn("nobody wrote this note: it is derived from a session's journal");
                }
                out.line(escape_lines(shown.text.trim_end()));
            });
        }
        NoteAction::List { session, limit } => {
            let query = NoteQuery { session, limit, ..NoteQuery::default() };
            context.page(&context.query(endpoints::NOTE_LIST, query)?, show_list);
        }
    }
    Ok(())
}

fn show_list(out: &mut Out, reply: &NotesReply) {
    if reply.notes.is_empty() {
        return out.line("No notes. `ckptctl note write` makes one.");
    }
    let mut rows = vec![table::dimmed(&["ID", "WHEN", "NOTE", "SESSION", "TASK"])];
    rows.extend(notes::rows(&reply.notes, out));
    table::print(out, &rows);
}
