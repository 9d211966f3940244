//! The table of gaps, each checked against the open tickets.

use chrono::{Local, TimeDelta, Utc};
use ckpt_api::redact::outgoing;
use ckpt_api::{Error, Gap, Result, WorkReply};
use serde::Serialize;

use super::ledger::{Kept, Ledger, Shown};
use super::matching::{Match, marker, ticket_for_gap};
use super::{Desk, Link, digest};
use crate::follow_ups::tracker::Ticket;

/// For so long a filed gap counts as tracked although no open ticket is seen. After that, the
/// same gap found again is a new one.
const STILL_FILED: TimeDelta = TimeDelta::days(7);

#[derive(Serialize)]
pub struct Table {
    pub gaps: Vec<Row>,
    /// Changes whenever a row, or where it would be filed, does.
    pub table: String,
    pub session: Option<String>,
    /// The checkpoint that the work began from.
    pub since: String,
    /// Where earlier work of the day is not included: the checkpoint that it began from.
    pub earlier: Option<String>,
    pub files_changed: u64,
    pub tracker: Option<String>,
    /// Why the gaps could not be checked against the tracker.
    pub tracker_error: Option<Error>,
    pub filed: Vec<Filed>,
    /// Why filing stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub gap: Gap,
    pub tracked: Option<Match>,
    /// Where and when it was found.
    pub detected: String,
    /// It is not in this work, but was kept when the tracker failed.
    pub kept: bool,
}

#[derive(Serialize)]
pub struct Filed {
    pub number: u32,
    #[serde(flatten)]
    pub ticket: Ticket,
    /// False if it was there already.
    pub created: bool,
}

impl Row {
    pub fn is_tracked(&self) -> bool {
        self.tracked.as_ref().is_some_and(|found| found.sure)
    }

    pub(super) fn to_kept(&self) -> Kept {
        Kept { gap: self.gap.clone(), detected: self.detected.clone() }
    }
}

impl Table {
    pub fn offered(&self) -> Vec<u32> {
        self.gaps.iter().filter(|row| !row.is_tracked()).map(|row| row.gap.number).collect()
    }
}

/// Only a table that `is_new` may differ from the last by more than the work does: a retry relies on its numbers.
pub fn review(desk: &Desk<'_>, is_new: bool) -> Result<Table> {
    let (work, mut ledger) = (&desk.work, Ledger::open(&desk.context.dirs, &desk.work.repo.id)?);
    let row =
        |gap: &Gap, detected: String, kept| Row { gap: gap.clone(), tracked: None, detected, kept };
    if let Some(to) = desk.destination.as_ref().filter(|_| is_new) {
        let mut kept = std::mem::take(&mut ledger.book.kept);
        kept.retain(|kept| !ledger.sent(to, &marker(&kept.gap)).is_some_and(|sent| sent.is_noted));
        ledger.book.kept = kept;
    }
    let earlier =
        ledger.book.kept.iter().filter(|kept| work.gaps.iter().all(|gap| gap.key != kept.gap.key));
    let mut rows: Vec<Row> = work.gaps.iter().map(|gap| row(gap, detected(work), false)).collect();
    rows.extend(earlier.map(|kept| row(&kept.gap, kept.detected.clone(), true)));
    for (row, number) in rows.iter_mut().zip(1..) {
        row.gap.number = number;
        match &desk.link {
            Some(Ok(link)) => row.tracked = tracking(link, &mut ledger, &row.gap),
            Some(Err(_)) => ledger.keep(row.to_kept()),
            None => {}
        }
    }
    ledger.save()?;
    let tracker = desk.destination.as_ref();
    let shown: Vec<_> =
        rows.iter().map(|Row { gap, .. }| (&gap.key, &gap.title, &gap.signal)).collect();
    Ok(Table {
        table: digest(&(tracker.map(|to| (&to.url, &to.project)), shown)),
        gaps: rows,
        session: work.session.clone(),
        since: work.since.id.clone(),
        earlier: work.earlier.clone(),
        files_changed: work.files_changed,
        tracker: tracker.map(ToString::to_string),
        tracker_error: desk.link.as_ref().and_then(|link| link.as_ref().err().cloned()),
        filed: Vec::new(),
        error: None,
        warnings: work.warnings.clone(),
    })
}

fn tracking(link: &Link, ledger: &mut Ledger, gap: &Gap) -> Option<Match> {
    let (found, marker) = (ticket_for_gap(&link.to, gap, &link.open), marker(gap));
    let own = found.as_ref().filter(|found| found.ticket.body.contains(&marker));
    let Some(sent) = ledger.sent(&link.to, &marker) else { return found };
    sent.outcome = own.map(|own| own.ticket.clone()).or(sent.outcome.take());
    let is_recent = Utc::now() - sent.sending.first_tried < STILL_FILED;
    match sent.outcome.clone() {
        Some(ticket) if own.is_some() || is_recent => return Some(Match { ticket, sure: true }),
        Some(_) => ledger.forget(&link.to, &marker),
        None => {}
    }
    found
}

fn detected(work: &WorkReply) -> String {
    let repo = work.repo.root.path.rsplit('/').next().unwrap_or_default();
    let topic = work.note.as_ref().and_then(|stored| stored.note.topic.as_deref());
    let branch = work.branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
    let (topic, today) = (topic.unwrap_or("work"), Local::now().format("%F"));
    format!(
        "{} {today}, in {repo}{branch}, since checkpoint {:.8}",
        outgoing(topic, 100),
        work.since.id
    )
}

/// Makes this the table that `--file` refers to.
pub fn remember(desk: &Desk<'_>, table: &Table) -> Result<Shown> {
    let mut ledger = Ledger::open(&desk.context.dirs, &desk.work.repo.id)?;
    let shown =
        Shown { table: table.table.clone(), query: desk.query.clone(), offered: table.offered() };
    ledger.book.shown = Some(shown.clone());
    ledger.save().map(|()| shown)
}
