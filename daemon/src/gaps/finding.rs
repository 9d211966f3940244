//! What a rule reports.

use ckpt_api::redact::outgoing;
use ckpt_api::text::{escape, one_line};
use ckpt_core::model::RelPath;

pub const MAX_QUOTE: usize = 200;

pub struct Finding {
    pub at: Location,
    /// The text at that location, or a description of it.
    pub quote: String,
    pub symptom: String,
    pub title: String,
    pub next: NextStep,
    pub keywords: Vec<String>,
    /// Tells it from the rule's other findings, and does not change when lines around it do.
    pub identity: String,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    File(RelPath),
    /// Counted from 0.
    Line(RelPath, usize),
    Commit(String),
    /// A part of the note or the journal.
    Statement(String),
}

pub enum NextStep {
    Action(String),
    Question(String),
}

/// Makes somebody's text into one redacted line that is safe to show and to file.
pub fn quoted(text: &str, max_bytes: usize) -> String {
    escape(outgoing(&one_line(text), max_bytes))
}
