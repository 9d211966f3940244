//! Handoff notes: reading, printing, judging and deriving them. Values in, values out.

pub mod brief;
pub mod current_tree;
mod derive;
mod drift;
mod field;
pub mod filed;
pub mod files;
mod follow_ups;
pub mod gates;
mod markdown;
mod read;
pub mod requests;
mod save;
pub mod threads;
mod write;

pub use derive::{carry_over, derive};
pub use read::{lay_over, read};
pub use save::after_commit;
pub use write::{draft, file_name, render};

/// The note with its obvious secrets taken out.
pub fn redacted(mut note: ckpt_api::Note) -> ckpt_api::Note {
    for (field, _) in field::FIELDS {
        field
            .take(&mut note)
            .iter()
            .for_each(|item| field.add(&mut note, &ckpt_api::redact::redact(item)));
    }
    for section in &mut note.extra {
        section.body = ckpt_api::redact::redact(&section.body);
    }
    note
}

/// All that a note says, each item with its heading.
pub fn statements(note: &ckpt_api::Note) -> Vec<(String, String)> {
    let mut rest = note.clone();
    let fields = field::FIELDS.iter().flat_map(|(field, _)| {
        field.take(&mut rest).into_iter().map(|item| (field.heading().to_owned(), item))
    });
    let extra = note.extra.iter().filter(|section| !filed::is_heading(&section.heading));
    fields.chain(extra.map(|section| (section.heading.clone(), section.body.clone()))).collect()
}

/// A topic as it goes into a file's or a checkpoint's name.
pub fn slug(text: &str) -> String {
    let lower = text.to_lowercase();
    let words: Vec<&str> = lower
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .take(8)
        .collect();
    let joined = words.join("-");
    let slug = joined[..joined.floor_char_boundary(80)].trim_end_matches('-');
    if slug.is_empty() { "note".into() } else { slug.into() }
}

#[cfg(test)]
mod tests;
