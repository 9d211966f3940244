//! Operations on all the text of a note.

use ckpt_api::Note;
use ckpt_api::redact::redact;

use super::field::FIELDS;
use super::filed;

/// The note with its obvious secrets taken out.
pub fn redacted(mut note: Note) -> Note {
    for (field, _) in FIELDS {
        for item in field.take(&mut note) {
            field.add(&mut note, &redact(&item));
        }
    }
    for section in &mut note.extra {
        section.body = redact(&section.body);
    }
    note
}

/// Each item of a note as `(heading, text)`, except for the filed tickets.
pub fn statements(mut note: Note) -> Vec<(String, String)> {
    let mut all = Vec::new();
    for (field, _) in FIELDS {
        all.extend(field.take(&mut note).into_iter().map(|item| (field.heading().into(), item)));
    }
    note.extra.retain(|section| !filed::is_heading(&section.heading));
    all.extend(note.extra.into_iter().map(|section| (section.heading, section.body)));
    all
}

/// The words of a text, in lower case and without punctuation.
pub fn words(text: &str) -> Vec<String> {
    let lower = text.to_lowercase();
    let words = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(String::from).collect()
}

/// Shortens a topic for use in the name of a file or a checkpoint.
pub fn slug(text: &str) -> String {
    let joined = words(text).into_iter().take(8).collect::<Vec<_>>().join("-");
    let slug = joined[..joined.floor_char_boundary(80)].trim_end_matches('-');
    if slug.is_empty() { "note".into() } else { slug.into() }
}
