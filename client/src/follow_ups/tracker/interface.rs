//! What every tracker can do.

use chrono::{DateTime, Utc};
use ckpt_api::{Code, Error, Result, regex};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::document::Document;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    /// As people write it: `#12` or `CK-7`.
    pub ticket: String,
    pub title: String,
    pub url: String,
    #[serde(skip)]
    pub body: String,
}

/// The id and the title.
impl std::fmt::Display for Ticket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.ticket, self.title)
    }
}

pub struct NewTicket<'a> {
    pub title: &'a str,
    pub body: Document,
    pub labels: &'a [String],
    pub write_id: &'a WriteId,
}

/// Identifies a ticket or a comment that is being sent, so that it can be found if the reply is
/// lost.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteId {
    /// A unique word in its body.
    pub marker: String,
    /// For a service that lets its caller choose the id.
    pub uuid: String,
    pub first_tried: DateTime<Utc>,
}

/// An issue tracker. A write that fails with [`Code::Timeout`] may still have happened.
pub trait Tracker {
    fn open_tickets(&self) -> Result<Vec<Ticket>>;
    /// Also returns a warning if the ticket differs from the request, as when labels were dropped.
    fn create(&self, new: &NewTicket<'_>) -> Result<(Ticket, Option<String>)>;
    fn comment(&self, ticket: &str, body: &Document, write_id: &WriteId) -> Result<()>;
    fn close(&self, ticket: &str) -> Result<()>;
    /// Finds the ticket, open or closed, that an earlier `create` made.
    fn find_created(&self, write_id: &WriteId) -> Result<Option<Ticket>>;
    fn has_comment(&self, ticket: &str, write_id: &WriteId) -> Result<bool>;
}

/// Chooses the state with which to close a ticket: `wanted`, or else the likeliest by its name.
pub fn done_state<'a>(
    states: impl Iterator<Item = (&'a str, &'a Value)>,
    wanted: &str,
    ticket: &str,
) -> Result<&'a Value> {
    let states: Vec<_> = states.collect();
    let named = |name: &str| states.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    let not_done = regex!(r"(?i)won.?t|cancel|reject|duplicate|declin|invalid|abandon");
    let chosen = match wanted {
        "" => ["done", "completed", "resolved", "closed"]
            .into_iter()
            .find_map(named)
            .or(states.iter().find(|(name, _)| !not_done.is_match(name))),
        wanted => named(wanted),
    };
    chosen.map(|(_, id)| *id).ok_or_else(|| {
        let names: Vec<_> = states.iter().map(|(name, _)| *name).collect();
        let names = if names.is_empty() { "none".into() } else { names.join(", ") };
        let message = format!(
            "{ticket} has no suitable state to close it with; the available states are: {names}"
        );
        let hint = "Set `done_state` under [tracker], or close it in the tracker.";
        Error::new(Code::Tracker, message, hint)
    })
}
