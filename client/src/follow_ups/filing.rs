//! Files the gaps that the user chose as tickets, never twice, and lists them in the note.

use ckpt_api::{Code, Error, FollowUp, Result, endpoints};

use super::ledger::Ledger;
pub use super::ledger::ShownTable;
use super::matching::marker;
use super::review::{Filed, Row, Table};
use super::selection::Selection;
use super::tracker::{Block, Destination, Document, NewTicket, Ticket};
use super::work::{Connection, WorkContext};
use crate::context::Context;

pub fn last_shown(context: &Context) -> Result<ShownTable> {
    let status = context.send(endpoints::STATUS, &context.place())?;
    let ledger = status.repo.map(|repo| Ledger::open(&context.dirs, &repo.repo.id)).transpose()?;
    ledger.and_then(|ledger| ledger.records.shown).ok_or_else(|| {
        let message = "no table of gaps has been shown for this repo; nothing was filed";
        Error::new(Code::NotConfirmed, message, "Run `ckptctl gaps`, and choose from its numbers.")
    })
}

/// Files the gaps selected from the table `shown`. An error that stops filing part-way is stored in
/// `table.error`.
pub fn file(
    cx: &WorkContext<'_>,
    table: &mut Table,
    shown: &ShownTable,
    selection: &Selection,
) -> Result<()> {
    if cx.connection.is_none() {
        return Err(Destination::missing(&cx.context.dirs));
    }
    if shown.table != table.table {
        let message = "the gaps have changed since the table was shown; nothing was filed";
        let hint = "Run `ckptctl gaps` to see the new table, and choose again.";
        return Err(Error::new(Code::PlanChanged, message, hint));
    }
    let chosen = selection.resolve(table.gaps.len(), &shown.offered)?;
    let mut ledger = cx.ledger()?;
    let rows = || table.gaps.iter().filter(|row| chosen.contains(&row.gap.number));
    rows().for_each(|row| ledger.keep(row.to_kept()));
    ledger.save()?;
    for row in rows() {
        // If the user chose a gap that was shown as tracked, they disagree with the match. It is
        // then filed anyway, unless the matching ticket was filed for this very gap.
        let existing = row.tracked.as_ref().filter(|found| {
            found.sure
                && (shown.offered.contains(&row.gap.number)
                    || found.ticket.body.contains(&marker(&row.gap)))
        });
        let outcome = match existing {
            Some(found) => Ok((found.ticket.clone(), false)),
            None => cx
                .connection()
                .and_then(|connection| create(connection, &mut ledger, row, &mut table.warnings)),
        };
        match outcome {
            Ok((ticket, created)) => {
                table.filed.push(Filed { number: row.gap.number, ticket, created })
            }
            Err(mut error) => {
                let left: Vec<_> = chosen[table.filed.len()..].iter().map(u32::to_string).collect();
                error.hint += &format!(
                    " Nothing is lost: the gaps are kept, and `ckptctl gaps --file {}` files none of them twice.",
                    left.join(",")
                );
                table.error = Some(error);
                break;
            }
        }
    }
    // Each gap is now filed or declined.
    if table.error.is_none() {
        ledger.records.kept.clear();
    }
    ledger.save()?;
    drop(ledger);
    list_in_note(cx, table)
}

fn create(
    connection: &Connection,
    ledger: &mut Ledger,
    row: &Row,
    warnings: &mut Vec<String>,
) -> Result<(Ticket, bool)> {
    let gap = &row.gap;
    let marker = marker(gap);
    let mut blocks = vec![
        Block::Text(format!("{}.", gap.symptom)),
        Block::Fact("Detected during", row.detected.clone()),
        Block::Heading("Source signal"),
        Block::Code(gap.signal.clone()),
    ];
    for (heading, text) in [("Action", &gap.action), ("Open question", &gap.question)] {
        if let Some(text) = text {
            blocks.extend([Block::Heading(heading), Block::Text(text.clone())]);
        }
    }
    let body = Document(blocks).marked(&marker);
    ledger.send_once(
        &connection.to,
        &marker,
        |write_id| connection.tracker.find_created(write_id),
        |write_id| {
            let new = NewTicket { title: &gap.title, body, labels: &gap.labels, write_id };
            let (ticket, warning) = connection.tracker.create(&new)?;
            warnings.extend(warning);
            Ok(ticket)
        },
    )
}

/// Lists in the note each gap of the table that was filed but is not yet in a note. That includes
/// gaps that were filed just before a crash.
pub fn list_in_note(cx: &WorkContext<'_>, table: &mut Table) -> Result<()> {
    let Some(to) = &cx.destination else { return Ok(()) };
    let mut ledger = cx.ledger()?;
    let mut filed = Vec::new();
    for Row { gap, .. } in &table.gaps {
        if let Some(sent) = ledger.sent(to, &marker(gap)).filter(|sent| !sent.is_noted)
            && let Some(ticket) = sent.outcome.clone()
        {
            sent.is_noted = true;
            let Ticket { ticket, url, .. } = ticket;
            filed.push(FollowUp { ticket, title: gap.title.clone(), url });
        }
    }
    if filed.is_empty() {
        return Ok(());
    }
    match cx.note(filed) {
        Ok(reply) => {
            table.warnings.extend(reply.warnings);
            ledger.save()?;
        }
        Err(error) => table.warnings.push(format!(
            "the note does not list the tickets yet: {error}. `ckptctl gaps` tries again."
        )),
    }
    Ok(())
}
