//! Reads a note from Markdown in any of the three formats, from JSON, or from named fields.

use std::collections::BTreeMap;

use chrono::{DateTime, Local, NaiveDate, NaiveDateTime, Utc};
use ckpt_api::{Code, Note, Section, Todo, text};
use serde_json::Value;

use super::field::{FIELDS, Field, checklist_item, plain, row};
use super::markdown;
use super::render::{GIT_FACTS, GIT_HEADING, HINT, NO_BLOCKER, NOTHING_UNWRITTEN};
use crate::error::{Error, Result};

/// The heading of what came before any heading, or under a name that no field has.
const OTHER: &str = "Other";

pub fn read(text: &str) -> Result<Note> {
    let text = text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace('\0', "");
    let mut note = Note::default();
    if text.trim_start().starts_with('{') {
        let json = serde_json::from_str(&text).map_err(|cause| {
            Error::new(Code::BadNote, format!("the note is not valid JSON: {cause}"), "Mend it.")
        })?;
        read_json(&mut note, &json)?;
    } else {
        read_markdown(&mut note, &text);
    }
    if note.next_action.is_none() && !note.further_actions.is_empty() {
        note.next_action = Some(note.further_actions.remove(0));
    }
    Ok(note)
}

/// A text field is replaced, and a list is added to.
pub fn apply_fields(note: &mut Note, fields: &BTreeMap<String, Vec<String>>) -> Result<()> {
    for (name, items) in fields.iter().filter(|(_, items)| !items.is_empty()) {
        let field = Field::named(name).ok_or_else(|| {
            let nearest = text::nearest(name, FIELDS.iter().map(|(field, _)| field.heading()))
                .unwrap_or_default();
            Error::new(
                Code::BadRequest,
                format!("a note has no field `{name}`"),
                format!("Did you mean `{nearest}`?"),
            )
        })?;
        field.text_in(note).map(Option::take);
        items.iter().for_each(|item| field.add(note, item));
    }
    Ok(())
}

fn read_markdown(note: &mut Note, text: &str) {
    let text: String = unfenced(text)
        .lines()
        .filter(|line| !line.starts_with(HINT))
        .flat_map(|line| [line, "\n"])
        .collect();
    let front = text
        .trim_start()
        .strip_prefix("---\n")
        .and_then(|rest| rest.split_once("\n---\n"))
        .filter(|(front, _)| !front.trim_start().starts_with('#'));
    let (front_matter, text) = front.unwrap_or(("", &text));
    let (mut summary, mut is_library) = (Note::default(), false);
    read_facts(&mut summary, front_matter);
    let is_subheading = |section: &str, heading: &str| {
        Field::named(section).is_some() && Field::named(heading).is_none() && heading != GIT_HEADING
    };
    for (heading, body) in markdown::sections_with(text, is_subheading) {
        if let Some(field) = Field::named(&heading) {
            read_section(note, field, &plain(&heading), body);
        } else if let Some(topic) = topic_in(&heading).or(heading.is_empty().then_some("")) {
            is_library |= plain(&heading).ends_with("sessioncheckpoint");
            Field::Topic.add(&mut summary, topic);
            read_facts(&mut summary, body);
        } else if heading == GIT_HEADING {
            // It ends the file, so a line that someone appends lands here.
            let mut added = markdown::items(body);
            added.retain(|item| !GIT_FACTS.iter().any(|start| item.starts_with(start)));
            added.iter().for_each(|item| Field::KeyContext.add(note, item));
        } else {
            note.extra.push(Section { heading, body: markdown::unguarded(body) });
        }
    }
    // A line at the top is short for the section of the same name, if there is one.
    for (field, _) in FIELDS {
        if field.text_in(note).is_none_or(|text| text.is_none()) {
            field.take(&mut summary).iter().for_each(|item| field.add(note, item));
        }
    }
    note.time = note.time.or(summary.time);
    note.extra.splice(..0, summary.extra);
    if is_library {
        // That format has no task, and lists what is next under one heading.
        note.task = note.task.take().or(note.topic.clone());
    }
}

/// A note that was copied out of a chat comes with the fence around it.
fn unfenced(text: &str) -> &str {
    let inner =
        text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    inner
        .filter(|(language, _)| matches!(language.trim(), "" | "md" | "markdown"))
        .map_or(text, |(_, inner)| inner)
}

/// The topic in `Checkpoint: TOPIC` or `TOPIC — Session Checkpoint`.
fn topic_in(heading: &str) -> Option<&str> {
    const LIBRARY: &str = "session checkpoint";
    let dated = heading
        .split_once(':')
        .filter(|(word, _)| plain(word) == "checkpoint")
        .map(|(_, topic)| topic);
    let library =
        heading.split_at_checked(heading.len().checked_sub(LIBRARY.len()).unwrap_or(heading.len()));
    dated.or(library
        .filter(|(_, end)| end.eq_ignore_ascii_case(LIBRARY))
        .map(|(topic, _)| topic.trim_end().trim_end_matches(['—', '–', '-'])))
}

/// Reads lines such as `**Status:** red` or `session_duration: 45m`.
fn read_facts(note: &mut Note, lines: &str) {
    let mut other = Vec::new();
    for line in lines.lines().filter(|line| !line.trim().trim_matches(['-', '>']).is_empty()) {
        let (name, value) = line.split_once(':').unwrap_or_default();
        let value = value.strip_prefix("**").unwrap_or(value).trim();
        let time =
            matches!(plain(name).as_str(), "time" | "checkpointtime" | "sessiondate" | "date")
                .then(|| time(value))
                .flatten();
        match (Field::named(name), time) {
            (Some(field), _) if field.is_text() || !value.is_empty() => field.add(note, value),
            (_, Some(time)) => note.time = Some(time),
            _ => other.push(line),
        }
    }
    if !other.is_empty() {
        note.extra.push(Section { heading: OTHER.into(), body: other.join("\n") });
    }
}

fn time(text: &str) -> Option<DateTime<Utc>> {
    let text = text.trim_matches(['"', '\'']).replace(" UTC", " +00:00");
    let zoned = DateTime::parse_from_rfc3339(&text)
        .or_else(|_| DateTime::parse_from_str(&text, "%F %H:%M %:z"));
    zoned.ok().map(|time| time.to_utc()).or_else(|| {
        // A zone's abbreviation is ambiguous, and is most likely this machine's.
        let local =
            NaiveDateTime::parse_and_remainder(&text, "%F %H:%M").map(|(time, _)| time).ok();
        let local =
            local.or_else(|| NaiveDate::parse_from_str(&text, "%F").ok()?.and_hms_opt(0, 0, 0))?;
        local.and_local_timezone(Local).earliest().map(|time| time.to_utc())
    })
}

fn read_section(note: &mut Note, field: Field, heading: &str, body: &str) {
    let items = match field {
        _ if field.is_text() => vec![markdown::unguarded(body)],
        _ if field.columns().is_some() => under_subheadings(body, markdown::rows),
        _ => under_subheadings(body, markdown::items),
    };
    // Two of the dated format's sections each hold several fields, told apart by a first word.
    let shared: &[Field] = match heading {
        "whereweare" => &[Field::Status, Field::Blocker, Field::Done],
        "loadedcontextthatmatters" => &[Field::Decisions, Field::Failed, Field::KeyContext],
        _ => &[],
    };
    for item in
        items.iter().filter(|item| ![NO_BLOCKER, NOTHING_UNWRITTEN].contains(&item.as_str()))
    {
        let labelled = item.split_once(':').and_then(|(word, rest)| {
            Some((Field::named(word).filter(|field| shared.contains(field))?, rest))
        });
        let (field, item) = labelled.map_or((field, item.as_str()), |(field, rest)| {
            (field, rest.strip_prefix("**").unwrap_or(rest))
        });
        field.add(note, item);
    }
}

/// A list's items, each after the subheading that it stands under.
fn under_subheadings(body: &str, items_of: fn(&str) -> Vec<String>) -> Vec<String> {
    let items = |(heading, part): (String, &str)| match items_of(part) {
        items if heading.is_empty() => items,
        items if items.is_empty() => vec![heading],
        items => items.iter().map(|item| format!("{heading} — {item}")).collect(),
    };
    markdown::sections(body).into_iter().flat_map(items).collect()
}

fn read_json(note: &mut Note, json: &Value) -> Result<()> {
    // What `note show --json` prints will do too, and so will a draft that was kept.
    let object = json["note"].as_object().or(json.as_object()).cloned().unwrap_or_default();
    if let Some(text) = object.get("text").and_then(Value::as_str) {
        *note = read(text)?;
    }
    for (name, value) in object
        .iter()
        .filter(|(name, value)| !value.is_null() && !matches!(name.as_str(), "text" | "git"))
    {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        match (Field::named(name), name.as_str()) {
            (Some(field), _) => {
                field.text_in(note).map(Option::take);
                // The library's tool takes each list as one string.
                let joined = value.as_str().filter(|_| !field.is_text());
                let items = joined.map_or_else(
                    || items.iter().map(|item| json_item(field, item)).collect(),
                    |all| all.split(';').map(String::from).collect::<Vec<_>>(),
                );
                items.iter().for_each(|item| field.add(note, item));
            }
            (_, "time") => note.time = value.as_str().and_then(time),
            (_, "extra")
                if let Ok(sections) = serde_json::from_value::<Vec<Section>>(value.clone()) =>
            {
                note.extra.extend(sections)
            }
            _ => note.extra.push(Section {
                heading: name.clone(),
                body: items.iter().map(words).collect::<Vec<_>>().join("\n"),
            }),
        }
    }
    if object.contains_key("next_session") {
        note.task = note.task.take().or(note.topic.clone());
    }
    Ok(())
}

fn words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(words).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| format!("{name}: {}", words(value)))
            .collect::<Vec<_>>()
            .join(", "),
        other => other.to_string(),
    }
}

/// One item of a list. Keys that have no place of their own follow its text.
fn json_item(field: Field, item: &Value) -> String {
    let Some(mut keys) = item.as_object().cloned() else { return words(item) };
    keys.retain(|_, value| !words(value).is_empty());
    let mut take = |names: &[&str]| {
        names.iter().find_map(|name| keys.remove(*name)).as_ref().map(words).unwrap_or_default()
    };
    let (text, second, third) = match field {
        Field::OpenDecisions => (take(&["question"]), take(&["options"]), take(&["impact"])),
        Field::MemoryUpdates => (take(&["file"]), take(&["type"]), take(&["content"])),
        Field::Todos => (take(&["text", "content"]), take(&["status"]), take(&["id"])),
        Field::Decisions | Field::Failed => (
            take(&["text", "decision", "choice", "approach", "what"]),
            take(&["reason", "cause", "why"]),
            String::new(),
        ),
        _ => return words(item),
    };
    let rest = words(&keys.into());
    let with_rest = |text: String| match (text.is_empty(), rest.is_empty()) {
        (false, false) => format!("{text} — {rest}"),
        _ => text + &rest,
    };
    match field {
        Field::OpenDecisions | Field::MemoryUpdates => row([&text, &second, &with_rest(third)]),
        Field::Todos => checklist_item(&Todo {
            id: None,
            text: with_rest(text),
            status: Some(second).filter(|status| !status.is_empty()),
        }),
        _ if text.contains(&second) => with_rest(text),
        _ => with_rest(format!("{text} — {second}")),
    }
}
