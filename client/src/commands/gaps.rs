//! `ckptctl gaps`.

use std::process::ExitCode;

use ckpt_api::text::{count, escape};
use ckpt_api::{Result, WorkQuery};

use super::shared::work::{WorkArgs, scope};
use crate::context::Context;
use crate::follow_ups::filing::{self, ShownTable};
use crate::follow_ups::review::{self, Filed, Row, Table};
use crate::follow_ups::selection::Selection;
use crate::follow_ups::work::WorkContext;
use crate::ui::{self, BOLD, CYAN, DIM, GREEN, Out, YELLOW, short};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ckptctl gaps\n  ckptctl gaps --file 1,3")]
pub struct GapsArgs {
    /// File tickets for these gaps of the last table shown: all, 1,3 or none
    #[arg(long, value_name = "GAPS")]
    file: Option<String>,
    #[command(flatten)]
    work: WorkArgs,
}

/// An answer that was given as `--file`, and the table that it is about.
pub struct Answer {
    shown: ShownTable,
    selection: Selection,
}

pub fn run(context: &Context, args: GapsArgs) -> Result<ExitCode> {
    let (query, answer) = read_arguments(context, args)?;
    let may_ask = !context.json && ui::can_ask();
    let table = review_and_file(&WorkContext::open(context, query)?, answer, may_ask)?;
    context.print(&table, |_, _| {});
    Ok(if table.error.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// `--file` applies to the same work as the last table shown, unless the flags select other work.
pub fn read_arguments(context: &Context, args: GapsArgs) -> Result<(WorkQuery, Option<Answer>)> {
    let query = WorkQuery::from(args.work);
    let Some(choice) = args.file else { return Ok((query, None)) };
    let selection = Selection::parse(&choice)?;
    let shown = filing::last_shown(context)?;
    let query = if query == WorkQuery::default() { shown.query.clone() } else { query };
    Ok((query, Some(Answer { shown, selection })))
}

/// Shows the table and asks, unless there is an answer already; then files what was chosen.
pub fn review_and_file(
    cx: &WorkContext<'_>,
    mut answer: Option<Answer>,
    may_ask: bool,
) -> Result<Table> {
    let mut table = review::review(cx, answer.is_none())?;
    if answer.is_none() {
        let shown = review::remember(cx, &table)?;
        filing::list_in_note(cx, &mut table)?;
        let can_file = cx.connection().is_ok() && !shown.offered.is_empty();
        cx.context.print_text(|out| show(out, cx, &table, may_ask));
        answer = (may_ask && can_file).then(|| Answer { shown, selection: ask(&table) });
    }
    if let Some(Answer { shown, selection }) = answer {
        filing::file(cx, &mut table, &shown, &selection)?;
        cx.context.print_text(|out| show_filed(out, &table));
    }
    ui::warn_all(&table.warnings);
    table.error.iter().for_each(ui::report);
    Ok(table)
}

fn ask(table: &Table) -> Selection {
    let offered = table.offered();
    let to = table.tracker.as_deref().unwrap_or_default();
    let these = match offered.len() {
        1 => "this ticket".into(),
        many => format!("these {many} tickets"),
    };
    loop {
        let answer =
            ui::prompt(&format!("File {these} in {to}? (yes / cherry-pick: 1,3,5 / no) [no]"));
        match Selection::parse(&answer)
            .and_then(|choice| choice.resolve(table.gaps.len(), &offered).map(|_| choice))
        {
            Ok(selection) => return selection,
            Err(error) => ui::warn(&error.message),
        }
    }
}

fn show(out: &mut Out, cx: &WorkContext<'_>, table: &Table, will_ask: bool) {
    let (tracked, untracked): (Vec<&Row>, Vec<&Row>) =
        table.gaps.iter().partition(|row| row.is_tracked());
    let noun = if cx.connection().is_ok() { "untracked item" } else { "item" };
    out.styled(BOLD, format!("Gap detection — {}", count(untracked.len(), noun)));
    out.styled(DIM, format!("In {}.", scope(&cx.work)));
    if let Some(earlier) = &cx.work.earlier {
        let flag = format!("--since {}", short(earlier));
        let advice = format!("Earlier work of the day is not included. `{flag}` covers all of it.");
        out.styled(YELLOW, advice);
    }
    for Row { gap, tracked, detected, kept } in &untracked {
        let labels = out.paint(DIM, format!("[{}]", gap.labels.join(", ")));
        let number = out.paint(YELLOW, format!("{:>2}", gap.number));
        out.line(format!("\n{number} {}  {labels}", escape(&gap.symptom)));
        let fact = |out: &mut Out, label: &str, text: &str| {
            out.line(format!("   {} {}", out.paint(DIM, format!("{label:<7}")), escape(text)))
        };
        fact(out, "Signal", &gap.signal);
        fact(out, "Ticket", &gap.title);
        gap.action.iter().for_each(|action| fact(out, "Action", action));
        gap.question.iter().for_each(|question| fact(out, "Open", question));
        if *kept {
            fact(out, "Kept", &format!("from {detected}"));
        }
        if let Some(found) = tracked {
            out.styled(CYAN, escape(format!("   Perhaps tracked by {}", found.ticket)));
        }
    }
    out.section("\nTracked already:", &tracked, usize::MAX, |_, row| {
        let ticket = row.tracked.as_ref().map(|found| found.ticket.to_string()).unwrap_or_default();
        format!("{} {}\n    by {}", row.gap.number, escape(&row.gap.signal), escape(ticket))
    });
    match (&table.tracker_error, &table.tracker) {
        (Some(error), _) => out.line(format!(
            "\nThe open tickets could not be checked: {}. {}\nNothing is lost: the gaps are kept, and `ckptctl gaps` shows them until you answer.",
            escape(&error.message),
            escape(&error.hint)
        )),
        _ if untracked.is_empty() => {}
        (None, None) => out.line("\nNo tracker is set up, so nothing is filed. `ckptctl config` shows the [tracker] settings."),
        (None, Some(_)) if will_ask => out.line(""),
        (None, Some(to)) => out.line(format!("\nNothing was filed. `ckptctl gaps --file all` or `--file 1,3` files them in {to}.")),
    }
}

fn show_filed(out: &mut Out, table: &Table) {
    for Filed { number, ticket, created } in &table.filed {
        let verb = if *created { "Filed" } else { "Already filed" };
        let id = out.paint(GREEN, escape(&ticket.ticket));
        let title = escape(&ticket.title);
        out.line(format!("{verb} gap {number} as {id}: {title}  {}", escape(&ticket.url)));
    }
    if table.filed.is_empty() && table.error.is_none() {
        out.line("Nothing was filed.");
    }
}
