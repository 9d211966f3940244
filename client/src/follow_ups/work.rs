//! A piece of work, as the daemon describes it, together with its repo's tracker.

use ckpt_api::endpoints::InRepo;
use ckpt_api::{
    Error, FollowUp, Result, WorkNoteReply, WorkNoteRequest, WorkQuery, WorkReply, endpoints,
};

use super::ledger::Ledger;
use super::tracker::{self, Destination, Ticket, Tracker};
use crate::context::Context;
use crate::integrations::handoff;

pub struct WorkContext<'a> {
    pub context: &'a Context,
    pub(super) query: WorkQuery,
    pub work: WorkReply,
    /// `None` if no tracker is configured.
    pub connection: Option<Result<Connection>>,
    pub destination: Option<Destination>,
}

/// A tracker that could be reached, with its open tickets.
pub struct Connection {
    pub(super) to: Destination,
    pub(super) tracker: Box<dyn Tracker>,
    pub(super) open: Vec<Ticket>,
}

impl<'a> WorkContext<'a> {
    /// Describes the work and connects to the tracker. A failure to connect is stored in
    /// `connection` instead of being returned, because much can be done without a tracker.
    pub fn open(context: &'a Context, query: WorkQuery) -> Result<Self> {
        let work = describe(context, &query)?;
        let destination = Destination::of(&context.dirs, &work.repo.root.to_path()?).transpose();
        let connection = destination.clone().map(|to| {
            let to = to?;
            let tracker = tracker::connect(&to)?;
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

    pub(super) fn ledger(&self) -> Result<Ledger> {
        Ledger::open(&self.context.dirs, &self.work.repo.id)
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
    context.send_with_progress(endpoints::WORK, &InRepo::new(context.place(), with_caller(query)))
}

pub fn note(context: &Context, query: &WorkQuery, filed: Vec<FollowUp>) -> Result<WorkNoteReply> {
    let request = WorkNoteRequest { place: context.place(), work: with_caller(query), filed };
    context.send(endpoints::WORK_NOTE, &request)
}
