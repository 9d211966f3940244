//! Progress comments on tickets, and closing them with evidence.

use std::collections::BTreeSet;

use ckpt_api::redact::outgoing;
use ckpt_api::{Checkpoint, Code, Consent, Error, Result, WorkReply};
use serde::Serialize;

use super::ledger::{Ledger, digest};
use super::matching::references;
use super::sync::sync;
use super::tracker::{Block, Document, Provider, Ticket};
use super::work::{Connection, WorkContext};

/// Keeps a comment well under the 32,767 characters that Jira takes.
const MAX_ITEMS: usize = 30;
const MAX_ITEM: usize = 500;
const EVIDENCE: &str = "Evidence";
const MAX_MESSAGE: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Comment,
    Close,
}

#[derive(Serialize)]
pub struct Updates {
    pub applied: bool,
    /// The plan's id. It changes whenever what would be sent changes.
    pub id: String,
    pub tracker: String,
    pub updates: Vec<Update>,
}

#[derive(Serialize)]
pub struct Update {
    #[serde(flatten)]
    pub ticket: Ticket,
    pub comment: String,
    pub close: bool,
    /// True if everything in the comment was posted before, so that it is not posted again.
    pub already_posted: bool,
    #[serde(skip)]
    body: Document,
}

impl Update {
    /// Whether anything needs to be sent to the tracker.
    pub fn is_due(&self) -> bool {
        self.close || !self.already_posted
    }
}

/// Plans a comment on each ticket in `named`, or else on each ticket that the work touched. Sends
/// the comments if `consent` allows it.
pub fn update(
    cx: &WorkContext<'_>,
    purpose: Purpose,
    named: &[String],
    message: Option<&str>,
    consent: &Consent,
) -> Result<Updates> {
    let close = purpose == Purpose::Close;
    if close && cx.connection.is_some() && cx.work.evidence.is_none() {
        let message = "nothing was closed: no `verified` or full `tests-passing` checkpoint matches the files as they are now";
        let hint = "A report on disk is not enough. Run the whole suite with `ckptctl run -- COMMAND`, then try again.";
        return Err(Error::new(Code::NoEvidence, message, hint));
    }
    if message.is_some_and(|message| message.len() > MAX_MESSAGE) {
        return Err(Error::new(Code::Limit, "the message is over 10,000 bytes", "Shorten it."));
    }
    let with_retry_hint = |mut error: Error| {
        if cx.connection.is_some() {
            error.hint += &format!(
                " Nothing is lost: add `{}` to get this same work later. No comment is posted twice.",
                cx.selecting_flag()
            );
        }
        error
    };
    let connection = cx.connection().map_err(with_retry_hint)?;
    let touched = sync(connection, &cx.work).touched;
    let mut tickets: Vec<Ticket> =
        named.iter().map(|word| open_ticket(connection, word)).collect::<Result<_>>()?;
    if named.is_empty() && !close {
        tickets = touched.iter().map(|touched| touched.ticket.clone()).collect();
    }
    let mut ledger = cx.ledger()?;
    let mut updates: Vec<Update> = Vec::new();
    for ticket in tickets {
        let entry = touched.iter().find(|touched| touched.ticket == ticket);
        let done = entry.map(|entry| entry.work.as_slice()).unwrap_or_default();
        let mut body = comment(&cx.work, purpose, done, message);
        let mut has_nothing_new = false;
        if !close
            && message.is_none()
            && let Some(posted) = ledger.records.posted.get(&posted_key(connection, &ticket))
        {
            match without_posted(&body, posted) {
                Some(remainder) => body = remainder,
                None => has_nothing_new = true,
            }
        }
        let mut update =
            Update { ticket, comment: body.plain(), close, already_posted: false, body };
        let sent = ledger.sent(&connection.to, &marker(&update));
        update.already_posted = has_nothing_new || sent.is_some_and(|sent| sent.outcome.is_some());
        if updates.iter().all(|other| other.ticket != update.ticket) {
            updates.push(update);
        }
    }
    let id =
        digest(&(connection.to.to_string(), close, updates.iter().map(marker).collect::<Vec<_>>()));
    let applied = consent.allows(&id)?;
    for update in updates.iter_mut().filter(|update| applied && update.is_due()) {
        send(connection, &mut ledger, update).map_err(|error| {
            with_retry_hint(error.within(format_args!("stopped at {}", update.ticket.ticket)))
        })?;
    }
    Ok(Updates { applied, id, tracker: connection.to.to_string(), updates })
}

fn posted_key(connection: &Connection, ticket: &Ticket) -> String {
    format!("{} {}", connection.to, ticket.ticket)
}

/// A digest of each statement about progress that a block makes.
fn statements(block: &Block) -> Vec<String> {
    match block {
        Block::List(items) => items.iter().map(digest).collect(),
        Block::Fact(label, text) if *label != EVIDENCE => vec![digest(&(label, text))],
        _ => Vec::new(),
    }
}

/// Removes the statements that earlier comments made. Returns `None` if no statement is left.
fn without_posted(comment: &Document, posted: &BTreeSet<String>) -> Option<Document> {
    let mut blocks = comment.0.clone();
    blocks.retain_mut(|block| match block {
        Block::List(items) => {
            items.retain(|item| !posted.contains(&digest(item)));
            !items.is_empty()
        }
        other => statements(other).iter().all(|statement| !posted.contains(statement)),
    });
    blocks.iter().any(|block| !statements(block).is_empty()).then_some(Document(blocks))
}

fn marker(update: &Update) -> String {
    format!("ckpt-progress-{}", digest(&(&update.ticket.ticket, &update.comment)))
}

fn send(connection: &Connection, ledger: &mut Ledger, update: &mut Update) -> Result<()> {
    let ticket = &update.ticket;
    let marker = marker(update);
    let body = update.body.clone().marked(&marker);
    let tracker = &connection.tracker;
    let (_, is_new) = ledger.send_once(
        &connection.to,
        &marker,
        |write_id| Ok(tracker.has_comment(&ticket.ticket, write_id)?.then(|| ticket.clone())),
        |write_id| tracker.comment(&ticket.ticket, &body, write_id).map(|()| ticket.clone()),
    )?;
    update.already_posted = !is_new;
    let posted = ledger.records.posted.entry(posted_key(connection, ticket)).or_default();
    posted.extend(update.body.0.iter().flat_map(statements));
    ledger.save()?;
    if update.close { tracker.close(&ticket.ticket) } else { Ok(()) }
}

/// Finds an open ticket by `12`, `#12`, `ck-7` or its URL.
fn open_ticket(connection: &Connection, word: &str) -> Result<Ticket> {
    let to = &connection.to;
    let prefix =
        if to.provider == Provider::GitHub { "#".into() } else { format!("{}-", to.project) };
    let id = references(to, word).pop().unwrap_or_else(|| prefix + word.trim());
    connection.open.iter().find(|ticket| ticket.ticket == id).cloned().ok_or_else(|| {
        let message = format!("`{word}` is not an open ticket of {to}; nothing was sent");
        let hint = "`ckptctl tracker sync` lists the open tickets that this work touched.";
        Error::new(Code::Tracker, message, hint)
    })
}

fn comment(work: &WorkReply, purpose: Purpose, done: &[String], message: Option<&str>) -> Document {
    let short = |text: &str| outgoing(text, MAX_ITEM);
    let branch = work.branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
    let opening =
        format!("{}{branch}.", if purpose == Purpose::Close { "Finished" } else { "Progress" });
    let mut blocks = vec![Block::Text(message.map_or(opening, |text| outgoing(text, MAX_MESSAGE)))];
    if message.is_none() && !done.is_empty() {
        let mut items: Vec<_> = done.iter().take(MAX_ITEMS).map(|item| short(item)).collect();
        if done.len() > MAX_ITEMS {
            items.push(format!("and {} more", done.len() - MAX_ITEMS));
        }
        blocks.push(Block::List(items));
    }
    // A derived note quotes prompts and replies, which were not written for a tracker.
    if message.is_none()
        && purpose == Purpose::Comment
        && let Some(stored) = &work.note
        && !stored.derived
    {
        let note = &stored.note;
        let facts =
            [("Status", &note.status), ("Blocker", &note.blocker), ("Next", &note.next_action)];
        for (label, text) in facts {
            blocks.extend(text.as_ref().map(|text| Block::Fact(label, short(text))));
        }
    }
    if message.is_none() || purpose == Purpose::Close {
        blocks.extend(work.evidence.iter().map(|passing| Block::Fact(EVIDENCE, evidence(passing))));
    }
    Document(blocks)
}

fn evidence(passing: &Checkpoint) -> String {
    let command = passing.test.as_ref().and_then(|test| test.command.as_ref());
    // Only the command can hold a secret. The rest would be mistaken for one after the word "pass".
    let what = command.map_or("The tests".into(), |command| outgoing(command, MAX_ITEM));
    let time = passing.created_at.format("%F %H:%M UTC");
    format!("{what} passed on these files ({} checkpoint {:.8}, {time})", passing.kind, passing.id)
}
