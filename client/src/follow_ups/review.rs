//! The table of gaps, each checked against the open tickets.

use chrono::{Local, TimeDelta, Utc};
use ckpt_api::redact::outgoing;
use ckpt_api::{Error, Gap, Result, WorkReply};
use serde::Serialize;

use super::ledger::{KeptGap, Ledger, ShownTable, digest};
use super::matching::{Match, marker, ticket_for_gap};
use super::tracker::Ticket;
use super::work::{Connection, WorkContext};

/// For this long after it was filed, a gap counts as tracked even if its ticket is not open. After
/// that, finding the same gap again counts as a new gap.
const TRACKED_AFTER_FILING: TimeDelta = TimeDelta::days(7);

#[derive(Serialize)]
pub struct Table {
    pub gaps: Vec<Row>,
    /// The table's id. It changes whenever a row or the destination changes.
    pub table: String,
    pub session: Option<String>,
    /// The checkpoint that the work began from.
    pub since: String,
    /// If earlier work of the day is not included, the checkpoint that it began from.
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
    /// True if the gap is from earlier work, and was kept because the tracker failed.
    pub kept: bool,
}

#[derive(Serialize)]
pub struct Filed {
    pub number: u32,
    #[serde(flatten)]
    pub ticket: Ticket,
    /// False if the ticket already existed.
    pub created: bool,
}

impl Row {
    pub fn is_tracked(&self) -> bool {
        self.tracked.as_ref().is_some_and(|found| found.sure)
    }

    pub(super) fn to_kept(&self) -> KeptGap {
        KeptGap { gap: self.gap.clone(), detected: self.detected.clone() }
    }
}

impl Table {
    pub fn offered(&self) -> Vec<u32> {
        self.gaps.iter().filter(|row| !row.is_tracked()).map(|row| row.gap.number).collect()
    }
}

/// Builds the table. Kept gaps that have since been filed are dropped only if `is_new`, because a
/// retry relies on the numbers of the table that was shown.
pub fn review(cx: &WorkContext<'_>, is_new: bool) -> Result<Table> {
    let work = &cx.work;
    let mut ledger = cx.ledger()?;
    let row =
        |gap: &Gap, detected: String, kept| Row { gap: gap.clone(), tracked: None, detected, kept };
    if is_new && let Some(to) = &cx.destination {
        let mut kept = std::mem::take(&mut ledger.records.kept);
        kept.retain(|kept| !ledger.sent(to, &marker(&kept.gap)).is_some_and(|sent| sent.is_noted));
        ledger.records.kept = kept;
    }
    let mut rows: Vec<Row> = work.gaps.iter().map(|gap| row(gap, detected(work), false)).collect();
    for kept in &ledger.records.kept {
        if work.gaps.iter().all(|gap| gap.key != kept.gap.key) {
            rows.push(row(&kept.gap, kept.detected.clone(), true));
        }
    }
    for (row, number) in rows.iter_mut().zip(1..) {
        row.gap.number = number;
        match &cx.connection {
            Some(Ok(connection)) => {
                row.tracked = tracking_ticket(connection, &mut ledger, &row.gap)
            }
            Some(Err(_)) => ledger.keep(row.to_kept()),
            None => {}
        }
    }
    ledger.save()?;
    let tracker = cx.destination.as_ref();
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
        tracker_error: cx.connection.as_ref().and_then(|tried| tried.as_ref().err().cloned()),
        filed: Vec::new(),
        error: None,
        warnings: work.warnings.clone(),
    })
}

/// The ticket that tracks a gap. It also updates the ledger's record of filing that gap.
fn tracking_ticket(connection: &Connection, ledger: &mut Ledger, gap: &Gap) -> Option<Match> {
    let found = ticket_for_gap(&connection.to, gap, &connection.open);
    let marker = marker(gap);
    let own = found.as_ref().filter(|found| found.ticket.body.contains(&marker));
    let Some(sent) = ledger.sent(&connection.to, &marker) else { return found };
    if let Some(own) = own {
        sent.outcome = Some(own.ticket.clone());
    }
    let is_recent = Utc::now() - sent.write_id.first_tried < TRACKED_AFTER_FILING;
    match sent.outcome.clone() {
        Some(ticket) if own.is_some() || is_recent => return Some(Match { ticket, sure: true }),
        Some(_) => ledger.forget(&connection.to, &marker),
        None => {}
    }
    found
}

fn detected(work: &WorkReply) -> String {
    let repo = work.repo.root.path.rsplit('/').next().unwrap_or_default();
    let topic = work.note.as_ref().and_then(|stored| stored.note.topic.as_deref());
    let branch = work.branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
    let today = Local::now().format("%F");
    let topic = outgoing(topic.unwrap_or("work"), 100);
    format!("{topic} {today}, in {repo}{branch}, since checkpoint {:.8}", work.since.id)
}

/// Makes this the table that `--file` refers to.
pub fn remember(cx: &WorkContext<'_>, table: &Table) -> Result<ShownTable> {
    let mut ledger = cx.ledger()?;
    let offered = table.offered();
    let shown = ShownTable { table: table.table.clone(), query: cx.query.clone(), offered };
    ledger.records.shown = Some(shown.clone());
    ledger.save()?;
    Ok(shown)
}
