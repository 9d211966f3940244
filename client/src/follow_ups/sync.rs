//! The tickets that a piece of work touched, and the work that matches none.

use ckpt_api::redact::outgoing;
use ckpt_api::text::{count, one_line, short_commit};
use ckpt_api::{Commit, Note, WorkReply};
use serde::Serialize;

use super::matching::{references, references_in_branch, similar_ticket};
use super::tracker::Ticket;
use super::work::Connection;

#[derive(Default, Serialize)]
pub struct SyncReport {
    pub tracker: String,
    pub touched: Vec<Touched>,
    /// Tickets that the work refers to, but that are closed, unknown or pull requests.
    pub not_open: Vec<String>,
    pub orphaned: Vec<Orphan>,
}

#[derive(Serialize)]
pub struct Touched {
    #[serde(flatten)]
    pub ticket: Ticket,
    /// Where it is named: the branch, commits, the note.
    pub named_by: Vec<String>,
    /// What was done for it.
    pub work: Vec<String>,
}

#[derive(Serialize)]
pub struct Orphan {
    pub work: String,
    /// An open ticket with a similar title.
    pub perhaps: Option<Ticket>,
}

/// Assigns each item of the work to the tickets that it refers to. An item that refers to none goes
/// to the branch's ticket, or else to the ticket in the note's task.
pub fn sync(connection: &Connection, work: &WorkReply) -> SyncReport {
    let to = &connection.to;
    let mut sync = SyncReport { tracker: to.to_string(), ..SyncReport::default() };
    let note = work.note.as_ref().filter(|stored| !stored.derived).map(|stored| &stored.note);
    let task =
        work.note.as_ref().and_then(|stored| stored.note.task.as_deref()).unwrap_or_default();
    let of_branch = references_in_branch(to, work.branch.as_deref().unwrap_or_default());
    let of_branch = sync.add_references(connection, of_branch, "the branch");
    let of_task = sync.add_references(connection, references(to, task), "the note");
    let of_note = references(to, &note.map(worked_on).unwrap_or_default());
    sync.add_references(connection, of_note, "the note");
    let default_tickets = if of_branch.is_empty() { of_task } else { of_branch };

    for Item { summary, text, source } in items(work, note) {
        let own = references(to, &text);
        let tickets = if own.is_empty() {
            default_tickets.clone()
        } else {
            sync.add_references(connection, own, &source)
        };
        for touched in &mut sync.touched {
            if tickets.contains(&touched.ticket.ticket) {
                touched.work.push(summary.clone());
            }
        }
        if tickets.is_empty() && default_tickets.is_empty() {
            let perhaps = similar_ticket(&summary, &connection.open).cloned();
            sync.orphaned.push(Orphan { perhaps, work: summary });
        }
    }
    for merge in work.commits.iter().filter(|commit| commit.merge).map(commit_item) {
        sync.add_references(connection, references(to, &merge.text), &merge.source);
    }
    sync
}

/// One thing that was done.
#[derive(Default)]
struct Item {
    summary: String,
    /// The text that is searched for references to tickets.
    text: String,
    /// Where it comes from, as listed in `named_by`.
    source: String,
}

fn commit_item(commit: &Commit) -> Item {
    let id = short_commit(&commit.id);
    Item {
        summary: format!("{} ({id})", commit.subject),
        text: format!("{}\n{}", commit.subject, commit.body),
        source: format!("commit {id}"),
    }
}

/// The commits and what else the note lists as done. Without either, the changed files.
fn items(work: &WorkReply, note: Option<&Note>) -> Vec<Item> {
    let mut items: Vec<_> =
        work.commits.iter().filter(|commit| !commit.merge).map(commit_item).collect();
    for done in note.iter().flat_map(|note| &note.done) {
        if work.commits.iter().all(|commit| !commit.subject.eq_ignore_ascii_case(done)) {
            let summary = outgoing(&one_line(done), 1000);
            items.push(Item { summary, text: done.clone(), source: "the note".into() });
        }
    }
    if items.is_empty() && work.files_changed > 0 {
        let paths: Vec<&str> =
            work.files.iter().take(5).map(|file| file.path.path.as_str()).collect();
        let more = if work.files_changed > 5 { ", ..." } else { "" };
        let files = count(work.files_changed, "file");
        let summary = format!("Changes to {files}: {}{more}", paths.join(", "));
        items.push(Item { summary, ..Item::default() });
    }
    items
}

/// The parts of a note that describe past work. A ticket in the next actions is not yet touched.
fn worked_on(note: &Note) -> String {
    let mut texts: Vec<&String> =
        [&note.topic, &note.status, &note.blocker].into_iter().flatten().collect();
    texts.extend(note.ids.iter().chain(&note.done).chain(&note.key_context));
    texts.extend(note.decisions.iter().chain(&note.failed).map(|item| &item.text));
    texts.into_iter().cloned().collect::<Vec<_>>().join("\n")
}

impl SyncReport {
    /// Records that `source` refers to these tickets, and returns those that are open.
    fn add_references(
        &mut self,
        connection: &Connection,
        mut named: Vec<String>,
        source: &str,
    ) -> Vec<String> {
        named.retain(|id| {
            let Some(ticket) = connection.open.iter().find(|ticket| ticket.ticket == *id) else {
                if !self.not_open.contains(id) {
                    self.not_open.push(id.clone());
                }
                return false;
            };
            match self.touched.iter_mut().find(|touched| touched.ticket == *ticket) {
                Some(known) if known.named_by.iter().any(|known| known == source) => {}
                Some(known) => known.named_by.push(source.into()),
                None => self.touched.push(Touched {
                    ticket: ticket.clone(),
                    named_by: vec![source.into()],
                    work: Vec::new(),
                }),
            }
            true
        });
        named
    }
}
