//! Takes a piece of work to the tracker, for the command line and for MCP alike.

pub mod filing;
mod ledger;
mod matching;
pub mod review;
pub mod selection;
pub mod sync;
pub mod tracker;
pub mod updates;

use ckpt_api::{
    Error, FollowUp, Result, WorkNoteReply, WorkNoteRequest, WorkQuery, WorkReply, endpoints,
};

use crate::context::Context;
use crate::follow_ups::tracker::{Destination, Ticket, Tracker};
use crate::integrations::handoff;

/// A piece of work, and its repo's tracker.
pub struct Desk<'a> {
    pub context: &'a Context,
    query: WorkQuery,
    pub work: WorkReply,
    /// None where no tracker is set up.
    pub link: Option<Result<Link>>,
    pub destination: Option<Destination>,
}

/// A tracker that has answered.
pub struct Link {
    to: Destination,
    tracker: Box<dyn Tracker>,
    open: Vec<Ticket>,
}

impl<'a> Desk<'a> {
    /// A tracker's failure is kept in `link`, since much can be done without one.
    pub fn open(context: &'a Context, query: WorkQuery) -> Result<Self> {
        let work = describe(context, &query)?;
        let destination = Destination::of(&context.dirs, &work.repo.root.to_path()?).transpose();
        let link = destination.clone().map(|to| {
            let (tracker, to) = (to.clone()?.connect()?, to?);
            Ok(Link { open: tracker.open_tickets()?, tracker, to })
        });
        Ok(Self { context, query, work, link, destination: destination.and_then(Result::ok) })
    }

    pub fn link(&self) -> Result<&Link> {
        match &self.link {
            Some(link) => link.as_ref().map_err(Error::clone),
            None => Err(Destination::missing(&self.context.dirs)),
        }
    }

    /// Lists tickets in the work's note, which is derived if there is none.
    pub fn note(&self, filed: Vec<FollowUp>) -> Result<WorkNoteReply> {
        note(self.context, &self.query, filed)
    }

    /// The flag that names this very work, whatever is done afterwards.
    pub fn flag(&self) -> String {
        match &self.work.session {
            Some(session) => format!("--session {}", ckpt_api::text::shell_word(session)),
            None => format!("--since {:.8}", self.work.since.id),
        }
    }
}

fn with_caller(query: &WorkQuery) -> WorkQuery {
    WorkQuery { caller: handoff::agent_session(), ..query.clone() }
}

pub fn describe(context: &Context, query: &WorkQuery) -> Result<WorkReply> {
    let place = context.place();
    context
        .daemon
        .call(endpoints::WORK, &context.in_repo(with_caller(query)))
        .with_progress(&place)
        .send()
}

pub fn note(context: &Context, query: &WorkQuery, filed: Vec<FollowUp>) -> Result<WorkNoteReply> {
    let request = WorkNoteRequest { place: context.place(), work: with_caller(query), filed };
    context.daemon.call(endpoints::WORK_NOTE, &request).send()
}

/// A short name for a value, which changes whenever the value does.
fn digest(value: &impl serde::Serialize) -> String {
    blake3::hash(&serde_json::to_vec(value).unwrap_or_default()).to_hex()[..16].into()
}
