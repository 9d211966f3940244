//! `ckptctl resume`.

use std::io::IsTerminal;

use ckpt_api::endpoints::InRepo;
use ckpt_api::text::escape_lines;
use ckpt_api::{Code, Error, NoteQuery, Result, ResumeReply, endpoints};

use crate::context::Context;
use crate::integrations::handoff;
use crate::ui::{self, Out, PLAIN, notes, table};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ckptctl resume\n  ckptctl resume 9f3a")]
pub struct ResumeArgs {
    /// A checkpoint that has a note [default: the current note]
    #[arg(value_name = "REF")]
    reference: Option<String>,
}

pub fn run(context: &Context, ResumeArgs { reference }: ResumeArgs) -> Result<()> {
    let fetch = |reference| {
        let query =
            NoteQuery { reference, session: handoff::agent_session(), ..NoteQuery::default() };
        context.send_with_progress(endpoints::RESUME, &InRepo::new(context.place(), query))
    };
    let mut reply = fetch(reference)?;
    if !context.json
        && !reply.others.is_empty()
        && std::io::stdin().is_terminal()
        && std::io::stdout().is_terminal()
        && let Some(other) = choose(&reply)?
    {
        reply = fetch(Some(other))?;
    }
    context.page(&reply, |out, reply| out.line(escape_lines(&reply.text)));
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
