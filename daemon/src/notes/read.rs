//! Reads a note from Markdown in any of the three formats, from JSON, or from named fields.

use std::collections::BTreeMap;

use chrono::{DateTime, Local, NaiveDate, NaiveDateTime, Utc};
use ckpt_api::{Code, Note, Section, Todo, text};
use serde::Deserialize;
use serde_json::Value;

use super::field::{FIELDS, Field, checklist_item, normalize, row};
use super::markdown;
use super::render::{GIT_FACTS, GIT_HEADING, HINT, NO_BLOCKER, NOTHING_UNWRITTEN};
use crate::error::{Error, Result};

/// The heading given to lines at the top of a note that belong to no field.
const OTHER: &str = "Other";

pub fn read(text: &str) -> Result<Note> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let text = text.replace('\r', "\n").replace('\0', "");
    let mut note = Note::default();
    if text.trim_start().starts_with('{') {
        let json = serde_json::from_str(&text).map_err(|cause| {
            let message = format!("the note is not valid JSON: {cause}");
            Error::new(Code::BadNote, message, "Correct it, or write the note as Markdown.")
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

/// Sets fields by name, as from `--task`. It replaces a text, and appends to a list.
pub fn apply_fields(note: &mut Note, fields: &BTreeMap<String, Vec<String>>) -> Result<()> {
    for (name, items) in fields.iter().filter(|(_, items)| !items.is_empty()) {
        let Some(field) = Field::named(name) else {
            let headings = FIELDS.iter().map(|(field, _)| field.heading());
            let hint =
                format!("Did you mean `{}`?", text::nearest(name, headings).unwrap_or_default());
            let message = format!("a note has no field `{name}`");
            return Err(Error::new(Code::BadRequest, message, hint));
        };
        set_field(note, field, items);
    }
    Ok(())
}

fn set_field(note: &mut Note, field: Field, items: &[String]) {
    if let Some(text) = field.text_mut(note) {
        *text = None;
    }
    items.iter().for_each(|item| field.add(note, item));
}

fn read_markdown(note: &mut Note, text: &str) {
    let lines = without_fence(text).lines().filter(|line| !line.starts_with(HINT));
    let text: String = lines.flat_map(|line| [line, "\n"]).collect();
    let front = text
        .trim_start()
        .strip_prefix("---\n")
        .and_then(|rest| rest.split_once("\n---\n"))
        .filter(|(front, _)| !front.trim_start().starts_with('#'));
    let (front_matter, text) = front.unwrap_or(("", &text));
    let mut summary = Note::default();
    let mut is_library = false;
    read_summary(&mut summary, front_matter);
    let is_subheading = |section: &str, heading: &str| {
        Field::named(section).is_some() && Field::named(heading).is_none() && heading != GIT_HEADING
    };
    for (heading, body) in markdown::sections_with(text, is_subheading) {
        if let Some(field) = Field::named(&heading) {
            read_section(note, field, &normalize(&heading), body);
        } else if let Some(topic) = topic_in(&heading).or(heading.is_empty().then_some("")) {
            is_library |= normalize(&heading).ends_with("sessioncheckpoint");
            Field::Topic.add(&mut summary, topic);
            read_summary(&mut summary, body);
        } else if heading == GIT_HEADING {
            // This section ends the file, so a line that someone appends is found here.
            let mut added = markdown::items(body);
            added.retain(|item| !GIT_FACTS.iter().any(|start| item.starts_with(start)));
            added.iter().for_each(|item| Field::KeyContext.add(note, item));
        } else {
            note.extra.push(Section { heading, body: markdown::unescape(body) });
        }
    }
    // A line at the top only summarises a text that also has a section, so the section wins.
    for (field, _) in FIELDS {
        if field.text_mut(note).is_none_or(|text| text.is_none()) {
            field.take(&mut summary).iter().for_each(|item| field.add(note, item));
        }
    }
    note.time = note.time.or(summary.time);
    note.extra.splice(..0, summary.extra);
    if is_library {
        // That format has no task, so its topic serves as one.
        note.task = note.task.take().or(note.topic.clone());
    }
}

/// A note that was copied out of a chat comes with the fence around it.
fn without_fence(text: &str) -> &str {
    let inner =
        text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    inner
        .filter(|(language, _)| matches!(language.trim(), "" | "md" | "markdown"))
        .map_or(text, |(_, inner)| inner)
}

/// The topic in `Checkpoint: TOPIC` or `TOPIC — Session Checkpoint`.
fn topic_in(heading: &str) -> Option<&str> {
    const LIBRARY: &str = "session checkpoint";
    if let Some((word, topic)) = heading.split_once(':')
        && normalize(word) == "checkpoint"
    {
        return Some(topic);
    }
    let (topic, end) = heading.split_at_checked(heading.len().checked_sub(LIBRARY.len())?)?;
    end.eq_ignore_ascii_case(LIBRARY).then(|| topic.trim_end().trim_end_matches(['—', '–', '-']))
}

/// Reads lines such as `**Status:** red` or `session_duration: 45m`.
fn read_summary(note: &mut Note, lines: &str) {
    let mut other = Vec::new();
    for line in lines.lines().filter(|line| !line.trim().trim_matches(['-', '>']).is_empty()) {
        let (name, value) = line.split_once(':').unwrap_or_default();
        let value = value.strip_prefix("**").unwrap_or(value).trim();
        let is_time =
            ["time", "checkpointtime", "sessiondate", "date"].contains(&&*normalize(name));
        match (Field::named(name), parse_time(value)) {
            (Some(field), _) if field.is_text() || !value.is_empty() => field.add(note, value),
            (_, Some(time)) if is_time => note.time = Some(time),
            _ => other.push(line),
        }
    }
    if !other.is_empty() {
        note.extra.push(Section { heading: OTHER.into(), body: other.join("\n") });
    }
}

fn parse_time(text: &str) -> Option<DateTime<Utc>> {
    let text = text.trim_matches(['"', '\'']).replace(" UTC", " +00:00");
    let zoned = DateTime::parse_from_rfc3339(&text);
    if let Ok(time) = zoned.or_else(|_| DateTime::parse_from_str(&text, "%F %H:%M %:z")) {
        return Some(time.to_utc());
    }
    // A zone's abbreviation is ambiguous. It is most likely this machine's zone.
    let local = match NaiveDateTime::parse_and_remainder(&text, "%F %H:%M") {
        Ok((time, _)) => time,
        Err(_) => NaiveDate::parse_from_str(&text, "%F").ok()?.and_hms_opt(0, 0, 0)?,
    };
    local.and_local_timezone(Local).earliest().map(|time| time.to_utc())
}

fn read_section(note: &mut Note, field: Field, heading: &str, body: &str) {
    let items = match field {
        _ if field.is_text() => vec![markdown::unescape(body)],
        _ if field.columns().is_some() => under_subheadings(body, markdown::rows),
        _ => under_subheadings(body, markdown::items),
    };
    // Two of the dated format's sections each hold several fields, told apart by a label.
    let combined: &[Field] = match heading {
        "whereweare" => &[Field::Status, Field::Blocker, Field::Done],
        "loadedcontextthatmatters" => &[Field::Decisions, Field::Failed, Field::KeyContext],
        _ => &[],
    };
    let placeholders = [NO_BLOCKER, NOTHING_UNWRITTEN];
    for item in items.iter().filter(|item| !placeholders.contains(&item.as_str())) {
        if let Some((label, rest)) = item.split_once(':')
            && let Some(labelled) = Field::named(label).filter(|field| combined.contains(field))
        {
            labelled.add(note, rest.strip_prefix("**").unwrap_or(rest));
        } else {
            field.add(note, item);
        }
    }
}

/// A list's items, each prefixed with the subheading that it is under.
fn under_subheadings(body: &str, items_of: fn(&str) -> Vec<String>) -> Vec<String> {
    let items = |(heading, part): (String, &str)| match items_of(part) {
        items if heading.is_empty() => items,
        items if items.is_empty() => vec![heading],
        items => items.iter().map(|item| format!("{heading} — {item}")).collect(),
    };
    markdown::sections(body).into_iter().flat_map(items).collect()
}

fn read_json(note: &mut Note, json: &Value) -> Result<()> {
    // This also reads the output of `note show --json`, and a saved draft, which has `text`.
    let object = json["note"].as_object().or(json.as_object()).cloned().unwrap_or_default();
    if let Some(text) = object.get("text").and_then(Value::as_str) {
        *note = read(text)?;
    }
    for (name, value) in &object {
        if value.is_null() || name == "text" || name == "git" {
            continue;
        }
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        if let Some(field) = Field::named(name) {
            let items: Vec<String> = match value.as_str() {
                // The library format's own tool takes each list as one string.
                Some(list) if !field.is_text() => list.split(';').map(String::from).collect(),
                _ => items.iter().map(|item| json_item(field, item)).collect(),
            };
            set_field(note, field, &items);
        } else if name == "time" {
            note.time = value.as_str().and_then(parse_time);
        } else if name == "extra"
            && let Ok(sections) = Vec::<Section>::deserialize(value)
        {
            note.extra.extend(sections);
        } else {
            let body = items.iter().map(json_to_text).collect::<Vec<_>>().join("\n");
            note.extra.push(Section { heading: name.clone(), body });
        }
    }
    // Only the library format has this key, and it has no task.
    if object.contains_key("next_session") {
        note.task = note.task.take().or(note.topic.clone());
    }
    Ok(())
}

fn json_to_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(json_to_text).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => {
            let pairs =
                fields.iter().map(|(name, value)| format!("{name}: {}", json_to_text(value)));
            pairs.collect::<Vec<_>>().join(", ")
        }
        other => other.to_string(),
    }
}

/// One item of a list. Unknown keys are appended to its text.
fn json_item(field: Field, item: &Value) -> String {
    let Some(mut keys) = item.as_object().cloned() else { return json_to_text(item) };
    keys.retain(|_, value| !json_to_text(value).is_empty());
    let mut take = |names: &[&str]| {
        json_to_text(&names.iter().find_map(|name| keys.remove(*name)).unwrap_or_default())
    };
    let (text, second, third) = match field {
        Field::OpenDecisions => (take(&["question"]), take(&["options"]), take(&["impact"])),
        Field::MemoryUpdates => (take(&["file"]), take(&["type"]), take(&["content"])),
        Field::Todos => (take(&["text", "content"]), take(&["status"]), take(&["id"])),
        Field::Decisions | Field::Failed => {
            let text = take(&["text", "decision", "choice", "approach", "what"]);
            (text, take(&["reason", "cause", "why"]), String::new())
        }
        _ => return json_to_text(item),
    };
    let rest = json_to_text(&keys.into());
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
