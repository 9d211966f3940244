//! Which changes were a session's own.

use ckpt_core::model::{Order, RelPath};

/// One of the session's tool calls.
pub struct Call {
    /// The checkpoints on either side. Where the hook before it was missed, there is only the second.
    pub before: Option<Order>,
    pub after: Order,
    /// The one file that it edits, unless it is a command, which may change any.
    pub file: Option<RelPath>,
    pub overlapped: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Author {
    Session,
    Other,
    /// It may or may not be the session's. The text says why that is unknown.
    Unknown(&'static str),
}

/// Judges the change to `path` in the checkpoint at `at`. `is_labelled` says that the checkpoint
/// names the session.
pub fn author(calls: &[Call], at: Order, is_labelled: bool, path: &RelPath) -> Author {
    let covers = |call: &&Call| {
        call.before
            .map_or(is_labelled && at == call.after, |before| before < at && at <= call.after)
    };
    let during: Vec<&Call> = calls.iter().filter(covers).collect();
    let claims = |call: &&Call| {
        call.file.as_ref().map_or(call.before.is_some(), |file| file.is_within(path))
    };
    if during.iter().any(|call| call.overlapped) {
        Author::Unknown("another session's tool call ran at the same time")
    } else if during.iter().any(claims) {
        Author::Session
    } else if during.iter().any(|call| call.before.is_none()) {
        Author::Unknown("the start of the tool call was not reported")
    } else if !during.is_empty() {
        Author::Unknown("it changed during a tool call that edited another file")
    } else if is_labelled {
        Author::Unknown("it changed during a tool call whose end was not reported")
    } else {
        Author::Other
    }
}
