//! Progress comments on tickets, and closing them with evidence.

use std::collections::BTreeSet;

use ckpt_api::redact::outgoing;
use ckpt_api::{Checkpoint, Code, Consent, Error, Result, WorkReply};
use serde::Serialize;

use super::ledger::Ledger;
use super::matching::references;
use super::sync::sync;
use super::{Desk, Link, digest};
use crate::follow_ups::tracker::{Block, Document, Provider, Ticket};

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
    /// Changes whenever what would be sent does.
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
    /// All that it says has been posted before, and is not posted again.
    pub already_posted: bool,
    #[serde(skip)]
    body: Document,
}

/// Plans, and if allowed sends, a comment on each of `named`, or else on each ticket that was touched.
pub fn update(
    desk: &Desk<'_>,
    purpose: Purpose,
    named: &[String],
    message: Option<&str>,
    consent: &Consent,
) -> Result<Updates> {
    let close = purpose == Purpose::Close;
    if close && desk.link.is_some() && desk.work.evidence.is_none() {
        return Err(Error::new(
            Code::NoEvidence,
            "nothing was closed: no `verified` or full `tests-passing` checkpoint vouches for the files as they are now",
            "Run the whole suite with `ckptctl run -- COMMAND`, then try again.",
        ));
    }
    if message.is_some_and(|message| message.len() > MAX_MESSAGE) {
        return Err(Error::new(Code::Limit, "the message is over 10,000 bytes", "Shorten it."));
    }
    let kept = |error: Error| {
        let hint = format!(
            "{} Nothing is lost: add `{}` to get this same work later. No comment is posted twice.",
            error.hint,
            desk.flag()
        );
        if desk.link.is_some() { Error { hint, ..error } } else { error }
    };
    let link = desk.link().map_err(kept)?;
    let touched = sync(link, &desk.work).touched;
    let mut tickets: Vec<Ticket> =
        named.iter().map(|word| open_ticket(link, word)).collect::<Result<_>>()?;
    if named.is_empty() && !close {
        tickets = touched.iter().map(|touched| touched.ticket.clone()).collect();
    }
    let mut ledger = Ledger::open(&desk.context.dirs, &desk.work.repo.id)?;
    let mut updates: Vec<Update> = Vec::new();
    for ticket in tickets {
        let done = touched
            .iter()
            .find(|touched| touched.ticket == ticket)
            .map(|touched| touched.work.as_slice());
        let said =
            ledger.book.said.get(&said_key(link, &ticket)).filter(|_| !close && message.is_none());
        let whole = comment(&desk.work, purpose, done.unwrap_or_default(), message);
        let news = said.map(|said| only_news(&whole, said));
        let (is_old, body) = (matches!(news, Some(None)), news.flatten().unwrap_or(whole));
        let mut update =
            Update { ticket, comment: body.plain(), close, already_posted: false, body };
        update.already_posted = is_old
            || ledger.sent(&link.to, &marker(&update)).is_some_and(|sent| sent.outcome.is_some());
        if updates.iter().all(|other| other.ticket != update.ticket) {
            updates.push(update);
        }
    }
    let id = digest(&(link.to.to_string(), close, updates.iter().map(marker).collect::<Vec<_>>()));
    let applied = consent.allows(&id)?;
    for update in updates.iter_mut().filter(|update| applied && (close || !update.already_posted)) {
        send(link, &mut ledger, update).map_err(|error| {
            kept(error.within(format_args!("stopped at {}", update.ticket.ticket)))
        })?;
    }
    Ok(Updates { applied, id, tracker: link.to.to_string(), updates })
}

fn said_key(link: &Link, ticket: &Ticket) -> String {
    format!("{} {}", link.to, ticket.ticket)
}

/// A name for each thing that a part of a comment says of the progress.
fn statements(block: &Block) -> Vec<String> {
    match block {
        Block::List(items) => items.iter().map(digest).collect(),
        Block::Fact(label, text) if *label != EVIDENCE => vec![digest(&(label, text))],
        _ => Vec::new(),
    }
}

/// A comment without what earlier ones have said. None if that is all of it.
fn only_news(comment: &Document, said: &BTreeSet<String>) -> Option<Document> {
    let mut blocks = comment.0.clone();
    blocks.retain_mut(|block| match block {
        Block::List(items) => {
            items.retain(|item| !said.contains(&digest(item)));
            !items.is_empty()
        }
        other => statements(other).iter().all(|statement| !said.contains(statement)),
    });
    blocks.iter().any(|block| !statements(block).is_empty()).then_some(Document(blocks))
}

fn marker(update: &Update) -> String {
    format!("ckpt-progress-{}", digest(&(&update.ticket.ticket, &update.comment)))
}

fn send(link: &Link, ledger: &mut Ledger, update: &mut Update) -> Result<()> {
    let (ticket, marker) = (&update.ticket, marker(update));
    let body = update.body.clone().marked(&marker);
    let (_, is_new) = ledger.once(
        &link.to,
        &marker,
        |send| Ok(link.tracker.has_comment(&ticket.ticket, send)?.then(|| ticket.clone())),
        |send| link.tracker.comment(&ticket.ticket, &body, send).map(|()| ticket.clone()),
    )?;
    update.already_posted = !is_new;
    ledger
        .book
        .said
        .entry(said_key(link, ticket))
        .or_default()
        .extend(update.body.0.iter().flat_map(statements));
    ledger.save()?;
    if update.close { link.tracker.close(&ticket.ticket) } else { Ok(()) }
}

/// Takes `12`, `#12`, `ck-7` or a ticket's URL.
fn open_ticket(link: &Link, word: &str) -> Result<Ticket> {
    let prefix = if link.to.provider == Provider::GitHub {
        "#".into()
    } else {
        format!("{}-", link.to.project)
    };
    let id = references(&link.to, word).pop().unwrap_or_else(|| prefix + word.trim());
    link.open.iter().find(|ticket| ticket.ticket == id).cloned().ok_or_else(|| {
        let message = format!("`{word}` is not an open ticket of {}; nothing was sent", link.to);
        Error::new(
            Code::Tracker,
            message,
            "`ckptctl tracker sync` lists the open tickets that this work touched.",
        )
    })
}

fn comment(work: &WorkReply, purpose: Purpose, done: &[String], message: Option<&str>) -> Document {
    let short = |text: &str| outgoing(text, MAX_ITEM);
    let branch = work.branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
    let opening =
        format!("{}{branch}.", if purpose == Purpose::Close { "Finished" } else { "Progress" });
    let mut blocks = vec![Block::Text(message.map_or(opening, |text| outgoing(text, MAX_MESSAGE)))];
    if message.is_none() && !done.is_empty() {
        let more = done
            .len()
            .checked_sub(MAX_ITEMS)
            .filter(|&more| more > 0)
            .map(|more| format!("and {more} more"));
        blocks.push(Block::List(
            done.iter().take(MAX_ITEMS).map(|item| short(item)).chain(more).collect(),
        ));
    }
    // A derived note quotes prompts and replies, which were not written for a tracker.
    let note = work
        .note
        .as_ref()
        .filter(|stored| !stored.derived && message.is_none() && purpose == Purpose::Comment);
    if let Some(note) = note.map(|stored| &stored.note) {
        let facts =
            [("Status", &note.status), ("Blocker", &note.blocker), ("Next", &note.next_action)];
        blocks.extend(
            facts
                .into_iter()
                .filter_map(|(label, text)| Some(Block::Fact(label, short(text.as_ref()?)))),
        );
    }
    if message.is_none() || purpose == Purpose::Close {
        blocks.extend(
            work.evidence.iter().map(|green| Block::Fact(EVIDENCE, short(&evidence(green)))),
        );
    }
    Document(blocks)
}

fn evidence(green: &Checkpoint) -> String {
    let command = green.test.as_ref().and_then(|test| test.command.as_ref());
    let how = command.map_or("a pass was reported".into(), |command| format!("{command} passed"));
    format!(
        "{how} on these files ({} checkpoint {:.8}, {})",
        green.kind,
        green.id,
        green.created_at.format("%F %H:%M UTC")
    )
}
