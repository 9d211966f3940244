//! Files the gaps that the user chose, each once, and lists them in the note.

use ckpt_api::{Code, Error, FollowUp, Result, endpoints};

use super::ledger::Ledger;
pub use super::ledger::Shown;
use super::matching::marker;
use super::review::{Filed, Row, Table};
use super::selection::Selection;
use super::{Desk, Link};
use crate::context::Context;
use crate::follow_ups::tracker::{Block, Document, NewTicket};

pub fn last_shown(context: &Context) -> Result<Shown> {
    let status = context.daemon.call(endpoints::STATUS, &context.place()).send()?;
    let ledger = status.repo.map(|repo| Ledger::open(&context.dirs, &repo.repo.id)).transpose()?;
    ledger.and_then(|ledger| ledger.book.shown).ok_or_else(|| {
        let message = "no table of gaps has been shown for this repo; nothing was filed";
        Error::new(Code::NotConfirmed, message, "Run `ckptctl gaps`, and choose from its numbers.")
    })
}

/// Acts on the answer to the table `shown`. What stops it part-way is left in `table.error`.
pub fn file(
    desk: &Desk<'_>,
    table: &mut Table,
    shown: &Shown,
    selection: &Selection,
) -> Result<()> {
    if desk.link.is_none() {
        desk.link()?;
    }
    if shown.table != table.table {
        return Err(Error::new(
            Code::PlanChanged,
            "the gaps have changed since the table was shown; nothing was filed",
            "Run `ckptctl gaps` to see the new table, and choose again.",
        ));
    }
    let chosen = selection.among(table.gaps.len(), &shown.offered)?;
    let mut ledger = Ledger::open(&desk.context.dirs, &desk.work.repo.id)?;
    let rows = || table.gaps.iter().filter(|row| chosen.contains(&row.gap.number));
    rows().for_each(|row| ledger.keep(row.to_kept()));
    ledger.save()?;
    for row in rows() {
        // Whoever picks a gap that was shown as tracked knows better than the match.
        let existing = row.tracked.as_ref().filter(|found| {
            found.sure
                && (shown.offered.contains(&row.gap.number)
                    || found.ticket.body.contains(&marker(&row.gap)))
        });
        let outcome = match existing {
            Some(found) => Ok((found.ticket.clone(), false)),
            None => {
                desk.link().and_then(|link| create(link, &mut ledger, row, &mut table.warnings))
            }
        };
        match outcome {
            Ok((ticket, created)) => {
                table.filed.push(Filed { number: row.gap.number, ticket, created })
            }
            Err(error) => {
                let left = chosen[table.filed.len()..]
                    .iter()
                    .map(u32::to_string)
                    .collect::<Vec<_>>()
                    .join(",");
                let hint = format!(
                    "{} Nothing is lost: the gaps are kept, and `ckptctl gaps --file {left}` files none of them twice.",
                    error.hint
                );
                table.error = Some(Error { hint, ..error });
                break;
            }
        }
    }
    // Each gap is now filed or declined.
    if table.error.is_none() {
        ledger.book.kept.clear();
    }
    ledger.save()?;
    drop(ledger);
    list_in_note(desk, table)
}

fn create(
    link: &Link,
    ledger: &mut Ledger,
    row: &Row,
    warnings: &mut Vec<String>,
) -> Result<(crate::follow_ups::tracker::Ticket, bool)> {
    let (gap, marker) = (&row.gap, marker(&row.gap));
    let mut blocks = vec![
        Block::Text(format!("{}.", gap.symptom)),
        Block::Fact("Detected during", row.detected.clone()),
        Block::Heading("Source signal"),
        Block::Code(gap.signal.clone()),
    ];
    for (heading, text) in [("Action", &gap.action), ("Open question", &gap.question)] {
        blocks.extend(
            text.iter().flat_map(|text| [Block::Heading(heading), Block::Text(text.clone())]),
        );
    }
    let body = Document(blocks).marked(&marker);
    ledger.once(
        &link.to,
        &marker,
        |send| link.tracker.find_created(send),
        |send| {
            let (ticket, warning) = link.tracker.create(&NewTicket {
                title: &gap.title,
                body,
                labels: &gap.labels,
                send,
            })?;
            warnings.extend(warning);
            Ok(ticket)
        },
    )
}

/// Lists in the note each of the table's gaps that was filed and is in no note yet, as after a crash.
pub fn list_in_note(desk: &Desk<'_>, table: &mut Table) -> Result<()> {
    let Some(to) = &desk.destination else { return Ok(()) };
    let (mut ledger, mut filed) =
        (Ledger::open(&desk.context.dirs, &desk.work.repo.id)?, Vec::new());
    for Row { gap, .. } in &table.gaps {
        if let Some(sent) = ledger.sent(to, &marker(gap)).filter(|sent| !sent.is_noted)
            && let Some(ticket) = sent.outcome.clone()
        {
            sent.is_noted = true;
            filed.push(FollowUp {
                ticket: ticket.ticket,
                title: gap.title.clone(),
                url: ticket.url,
            });
        }
    }
    if !filed.is_empty() {
        match desk.note(filed) {
            Ok(reply) => table.warnings.extend(reply.warnings),
            Err(error) => {
                table.warnings.push(format!(
                    "the note does not list the tickets yet: {error}. `ckptctl gaps` tries again."
                ));
                return Ok(());
            }
        }
        ledger.save()?;
    }
    Ok(())
}
