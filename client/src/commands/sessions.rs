//! `ckptctl sessions`.

use ckpt_api::text::{count, escape, escape_lines};
use ckpt_api::{
    Happening, JournalReply, Result, Session, SessionQuery, SessionsQuery, SessionsReply, ToolStep,
    endpoints,
};

use crate::context::Context;
use crate::ui::checkpoint::checklist_item;
use crate::ui::table::{self, Row};
use crate::ui::{
    BOLD, CYAN, DIM, GREEN, Out, PLAIN, RED, YELLOW, changes, first_line, short, time,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ckptctl sessions\n  ckptctl sessions acb4")]
pub struct SessionsArgs {
    /// A session's id, or the start of it
    #[arg(value_name = "S")]
    session: Option<String>,
    /// How many [default: 20]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u32>,
}

pub fn run(context: &Context, SessionsArgs { session, limit }: SessionsArgs) -> Result<()> {
    if let Some(session) = session {
        context.page(&context.query(endpoints::SESSION, SessionQuery { session })?, show_journal);
    } else {
        context.page(&context.query(endpoints::SESSIONS, SessionsQuery { limit })?, show_table);
    }
    Ok(())
}

fn show_table(out: &mut Out, reply: &SessionsReply) {
    if reply.sessions.is_empty() {
        return out.line("No sessions. `ckptctl setup` connects your agents and editors.");
    }
    let row = |session: &Session| -> Row {
        vec![
            (YELLOW, escape(short(&session.id))),
            (PLAIN, time::ago(session.last_active_at)),
            (CYAN, escape(&session.agent)),
            if session.ended_at.is_some() { (DIM, "ended".into()) } else { (GREEN, "open".into()) },
            (PLAIN, session.state.editing_steps.to_string()),
        ]
    };
    let titles = ["ID", "ACTIVE", "AGENT", "STATE", "EDITS", "FIRST PROMPT"];
    table::print_fitted(out, &titles, &reply.sessions, row, |session, room| {
        let prompt = session.state.first_prompt.as_deref().unwrap_or_default();
        (PLAIN, table::cut(&first_line(prompt), room))
    });
    out.styled(DIM, "`ckptctl sessions ID` shows a session's journal.");
}

fn show_journal(out: &mut Out, JournalReply { session, journal }: &JournalReply) {
    let end = session.ended_at.map_or("still open".into(), |at| format!("ended {}", time::ago(at)));
    let id = out.paint(YELLOW, escape(&session.id));
    let start = time::exact(session.started_at);
    out.line(format!("{id} {}, started {start}, {end}", escape(&session.agent)));
    // A long journal is cut at its start, so the turns are counted back from the last.
    let prompts = journal.iter().filter(|entry| matches!(entry.what, Happening::Prompt { .. }));
    let mut turn = session.state.prompts.saturating_sub(prompts.count() as u64);
    for entry in journal {
        let at = out.paint(DIM, entry.at.with_timezone(&chrono::Local).format("%T"));
        match &entry.what {
            Happening::Prompt { text } => {
                turn += 1;
                let is_taken_back = session.state.turns_taken_back.contains(&turn);
                out.styled(
                    CYAN,
                    format!("\nTurn {turn}{}", if is_taken_back { " (taken back)" } else { "" }),
                );
                out.line(format!("{at} {}", out.paint(BOLD, indented(&format!("> {text}")))))
            }
            Happening::Step(step) => show_step(out, &at, step),
            Happening::Reply { text } => out.line(format!("{at} replied: {}", first_line(text))),
            Happening::Compact => out.line(format!("{at} compacted its context")),
            Happening::Restore(notice) => {
                out.line(format!("{at} ckpt {}", escape(&notice.description)))
            }
            Happening::Other => {}
        }
    }
    let state = &session.state;
    out.section("\nTo-dos:", &state.todos, usize::MAX, checklist_item);
    out.section("\nUnsaved buffers:", &state.unsaved_buffers, usize::MAX, |_, name| escape(name));
    out.section("\nLast reply:", state.last_reply.as_slice(), 1, |_, reply| {
        escape_lines(reply).replace('\n', "\n  ")
    });
}

fn indented(text: &str) -> String {
    escape_lines(text).replace('\n', "\n           ")
}

fn show_step(out: &mut Out, at: &str, step: &ToolStep) {
    let what = match &step.command {
        Some(command) => format!("$ {}", indented(command)),
        None => escape(format!("{} {}", step.tool, step.file.as_deref().unwrap_or_default())),
    };
    let result = match (&step.test, step.outcome.exit_code, step.outcome.failed) {
        (Some(test), ..) if test.passed => out.paint(GREEN, "  tests passed"),
        (_, Some(code), true) => out.paint(RED, format!("  exit {code}")),
        (_, None, true) => out.paint(RED, "  failed"),
        _ => String::new(),
    };
    out.line(format!("{at} {}{result}", what.trim_end()));
    if let Some(after) = &step.after
        && step.files_changed > 0
    {
        let room = out.width.unwrap_or(200).saturating_sub(40).max(20);
        let changed = changes::summary(&step.changes, step.files_changed, room);
        let shared = if step.overlapped { ", perhaps by another session" } else { "" };
        let files = count(step.files_changed, "file");
        out.line(format!("           {} {files} changed{shared}: {changed}", out.short_id(after)));
    }
}
