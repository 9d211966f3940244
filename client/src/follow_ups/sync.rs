//! The tickets that a piece of work touched, and the work that matches none.

use ckpt_api::redact::outgoing;
use ckpt_api::text::{count, one_line, short_commit};
use ckpt_api::{Commit, Note, WorkReply};
use serde::Serialize;

use super::Link;
use super::matching::{references, references_in_branch, ticket_like};
use crate::follow_ups::tracker::Ticket;

#[derive(Default, Serialize)]
pub struct Sync {
    pub tracker: String,
    pub touched: Vec<Touched>,
    /// Named by the work, but closed, a pull request or unknown.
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
    /// An open ticket with a title like it.
    pub perhaps: Option<Ticket>,
}

/// Work that names no ticket belongs to that of the branch, or else to that of the note's task.
pub fn sync(link: &Link, work: &WorkReply) -> Sync {
    let (to, mut sync) = (&link.to, Sync { tracker: link.to.to_string(), ..Sync::default() });
    let note = work.note.as_ref().filter(|stored| !stored.derived).map(|stored| &stored.note);
    let task =
        work.note.as_ref().and_then(|stored| stored.note.task.as_deref()).unwrap_or_default();
    let of_branch = references_in_branch(to, work.branch.as_deref().unwrap_or_default());
    let of_branch = sync.touch(link, of_branch, "the branch");
    let of_task = sync.touch(link, references(to, task), "the note");
    sync.touch(link, references(to, &note.map(worked_on).unwrap_or_default()), "the note");
    let home = if of_branch.is_empty() { of_task } else { of_branch };

    let of_commit = |commit: &Commit| {
        let id = short_commit(&commit.id);
        (
            format!("{} ({id})", commit.subject),
            format!("{}\n{}", commit.subject, commit.body),
            format!("commit {id}"),
        )
    };
    let mut items: Vec<_> =
        work.commits.iter().filter(|commit| !commit.merge).map(of_commit).collect();
    let done = note.iter().flat_map(|note| &note.done);
    let uncommitted = done.filter(|done| {
        work.commits.iter().all(|commit| !commit.subject.eq_ignore_ascii_case(done))
    });
    items.extend(
        uncommitted.map(|done| (outgoing(&one_line(done), 1000), done.clone(), "the note".into())),
    );
    if items.is_empty() && work.files_changed > 0 {
        let paths: Vec<&str> =
            work.files.iter().take(5).map(|file| file.path.path.as_str()).collect();
        let more = if work.files_changed > 5 { ", ..." } else { "" };
        items.push((
            format!("Changes to {}: {}{more}", count(work.files_changed, "file"), paths.join(", ")),
            String::new(),
            String::new(),
        ));
    }
    for (item, text, source) in items {
        let own = references(to, &text);

        let tickets = if own.is_empty() { home.clone() } else { sync.touch(link, own, &source) };
        for touched in
            sync.touched.iter_mut().filter(|touched| tickets.contains(&touched.ticket.ticket))
        {
            touched.work.push(item.clone());
        }
        if tickets.is_empty() && home.is_empty() {
            sync.orphaned
                .push(Orphan { perhaps: ticket_like(&item, &link.open).cloned(), work: item });
        }
    }
    for merge in work.commits.iter().filter(|commit| commit.merge) {
        let (_, text, source) = of_commit(merge);
        sync.touch(link, references(to, &text), &source);
    }
    sync
}

/// The parts of a note that are about what was worked on. A ticket that is only next is not touched.
fn worked_on(note: &Note) -> String {
    let texts = note
        .topic
        .iter()
        .chain(&note.status)
        .chain(&note.blocker)
        .chain(&note.ids)
        .chain(&note.done)
        .chain(&note.key_context);
    let reasons = note.decisions.iter().chain(&note.failed).map(|item| &item.text);
    texts.chain(reasons).cloned().collect::<Vec<_>>().join("\n")
}

impl Sync {
    /// Notes where tickets are named, and returns the open ones.
    fn touch(&mut self, link: &Link, mut named: Vec<String>, source: &str) -> Vec<String> {
        named.retain(|id| {
            let Some(ticket) = link.open.iter().find(|ticket| ticket.ticket == *id) else {
                self.not_open.extend((!self.not_open.contains(id)).then(|| id.clone()));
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
