//! Connects a piece of work to the repo's issue tracker: files its gaps as tickets, and comments on
//! or closes the tickets that it touched. The command line and the MCP server both use this.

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

use self::tracker::{Destination, Ticket, Tracker};
use crate::context::Context;
use crate::integrations::handoff;

/// A piece of work, and its repo's tracker.
pub struct WorkContext<'a> {
    pub context: &'a Context,
    query: WorkQuery,
    pub work: WorkReply,
    /// `None` if no tracker is configured.
    pub connection: Option<Result<Connection>>,
    pub destination: Option<Destination>,
}

/// A tracker that could be reached, with its open tickets.
pub struct Connection {
    to: Destination,
    tracker: Box<dyn Tracker>,
    open: Vec<Ticket>,
}

impl<'a> WorkContext<'a> {
    /// Describes the work and connects to the tracker. A failure to connect is stored in
    /// `connection` instead of being returned, because much can be done without a tracker.
    pub fn open(context: &'a Context, query: WorkQuery) -> Result<Self> {
        let work = describe(context, &query)?;
        let destination = Destination::of(&context.dirs, &work.repo.root.to_path()?).transpose();
        let connection = destination.clone().map(|to| {
            let to = to?;
            let tracker = to.connect()?;
            Ok(Connection { open: tracker.open_tickets()?, tracker, to })
        });
        Ok(Self { context, query, work, connection, destination: destination.and_then(Result::ok) })
    }

    pub fn connection(&self) -> Result<&Connection> {
        match &self.connection {
            Some(connection) => connection.as_ref().map_err(Error::clone),
            None => Err(Destination::missing(&self.context.dirs)),
        }
    }

    /// Lists tickets in the work's note. If there is no note, one is derived first.
    pub fn note(&self, filed: Vec<FollowUp>) -> Result<WorkNoteReply> {
        note(self.context, &self.query, filed)
    }

    /// The command-line flag that selects this same work later, even after more work is done.
    pub fn selecting_flag(&self) -> String {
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

/// A short hash of a value.
fn digest(value: &impl serde::Serialize) -> String {
    blake3::hash(&serde_json::to_vec(value).unwrap_or_default()).to_hex()[..16].into()
}
