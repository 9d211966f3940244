//! `ckptctl resume`.

use std::io::IsTerminal;

use ckpt_api::text::escape_lines;
use ckpt_api::{Code, Error, NoteQuery, Result, ResumeReply, endpoints};

use crate::context::Context;
use crate::integrations::handoff;
use crate::ui::notes::rows;
use crate::ui::table::{self, Row};
use crate::ui::{self, Out, PLAIN};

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
        let query = context.in_repo(query);
        context.daemon.call(endpoints::RESUME, &query).with_progress(&query.place).send()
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
    let mut out = Out::stdout();
    let threads: Vec<_> = std::iter::once(&reply.stored).chain(&reply.others).collect();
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
                format!("`{number}` is not in the list"),
                "Answer with a number from the list.",
            )),
        },
    }
}
