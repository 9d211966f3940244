//! `ckptctl resume`.

use std::io::IsTerminal;

use ckpt_api::endpoints::InRepo;
use ckpt_api::text::escape_lines;
use ckpt_api::{Code, Error, NoteQuery, Result, ResumeReply, endpoints};

use super::mirror::status::{newer_work, show_newer_work};
use crate::context::Context;
use crate::integrations::handoff;
use crate::mirror::projects::NewerWork;
use crate::ui::{self, Out, PLAIN, notes, table};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ckptctl resume\n  ckptctl resume 9f3a")]
pub struct ResumeArgs {
    /// A checkpoint that has a note [default: the current note]
    #[arg(value_name = "REF")]
    reference: Option<String>,
}

#[derive(serde::Serialize)]
struct Reply {
    #[serde(flatten)]
    note: Option<ResumeReply>,
    /// What other machines have pushed to the mirror.
    newer_work: Vec<NewerWork>,
}

pub fn run(context: &Context, ResumeArgs { reference }: ResumeArgs) -> Result<()> {
    let fetch = |reference| {
        let query =
            NoteQuery { reference, session: handoff::agent_session(), ..NoteQuery::default() };
        context.send_with_progress(endpoints::RESUME, &InRepo::new(context.place(), query))
    };
    let newer_work = if reference.is_none() { newer_work(context) } else { Vec::new() };
    context.print_text(|out| {
        show_newer_work(out, &newer_work, false);
        if !newer_work.is_empty() {
            out.line("");
        }
    });
    let mut reply = match fetch(reference) {
        // There is something to resume from after all.
        Err(error) if error.code == Code::NoNote && !newer_work.is_empty() => {
            context.print(&Reply { note: None, newer_work }, |out, _| {
                out.line("There is no note here yet.")
            });
            return Ok(());
        }
        reply => reply?,
    };
    if !context.json
        && !reply.others.is_empty()
        && std::io::stdin().is_terminal()
        && std::io::stdout().is_terminal()
        && let Some(other) = choose(&reply)?
    {
        reply = fetch(Some(other))?;
    }
    let text = escape_lines(&reply.text);
    context.page(&Reply { note: Some(reply), newer_work }, |out, _| out.line(text));
    Ok(())
}

/// Asks which of the recent notes to resume from. Returns `None` for the one already fetched.
fn choose(reply: &ResumeReply) -> Result<Option<String>> {
    let choices = [std::slice::from_ref(&reply.stored), &reply.others].concat();
    let mut rows = notes::rows(&choices, &Out::stdout());
    for (row, number) in rows.iter_mut().zip(1..) {
        row.insert(0, (PLAIN, format!("{number}")));
    }
    table::print(&mut Out::stdout(), &rows);
    let answer = ui::prompt("Which thread? [1]");
    if answer.is_empty() || answer == "1" {
        return Ok(None);
    }
    let Some(chosen) = answer.parse::<usize>().ok().and_then(|n| choices.get(n.checked_sub(1)?))
    else {
        let message = format!("`{answer}` is not in the list");
        return Err(Error::new(Code::BadRequest, message, "Answer with a number from the list."));
    };
    Ok(Some(chosen.checkpoint.id.clone()))
}
