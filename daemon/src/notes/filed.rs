//! The tickets that a note lists as filed.

use ckpt_api::text::one_line;
use ckpt_api::{FILED_HEADING, FollowUp, Note, Section};

use super::field::normalize;
use super::markdown::{bullet_list, items, sections};

/// How many of a repo's newest notes are searched for one that lists tickets, or has a file.
pub const NOTES_SEARCHED: u32 = 20;

pub fn is_heading(heading: &str) -> bool {
    normalize(heading) == normalize(FILED_HEADING)
}

pub fn item(filed: &FollowUp) -> String {
    let text = format!("{}: {} ({})", filed.ticket, filed.title, filed.url);
    one_line(&ckpt_api::redact::redact(&text))
}

pub fn listed(note: &Note) -> Vec<String> {
    let ours = note.extra.iter().filter(|section| is_heading(&section.heading));
    ours.flat_map(|section| items(&section.body)).collect()
}

/// Adds the items that the note lacks, and returns them.
pub fn add(note: &mut Note, mut new: Vec<String>) -> Vec<String> {
    let known = listed(note);
    let ticket = |item: &str| item.split(':').next().map(String::from);
    new.retain(|item| known.iter().all(|other| ticket(other) != ticket(item)));
    if !new.is_empty() {
        note.extra.retain(|section| !is_heading(&section.heading));
        let body = bullet_list(&[known, new.clone()].concat(), false);
        note.extra.push(Section { heading: FILED_HEADING.into(), body });
    }
    new
}

/// Adds items to the text of a note's file, and leaves the rest as its writer left it.
pub fn add_to_text(text: &str, new: &[String]) -> String {
    let parts = sections(text);
    let body = parts.iter().find(|(heading, _)| is_heading(heading)).map(|(_, body)| *body);
    let (end, gap) = match body {
        Some(body) => (body.as_ptr().addr() - text.as_ptr().addr() + body.len(), "\n".into()),
        None => (text.len(), format!("\n\n## {FILED_HEADING}\n\n")),
    };
    let (before, after) = (text[..end].trim_end(), &text[end..]);
    let blank_line = if after.is_empty() { "" } else { "\n" };
    let addition = format!("{gap}{}\n{blank_line}", bullet_list(new, false));
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    format!("{before}{}{after}", addition.replace('\n', newline))
}
