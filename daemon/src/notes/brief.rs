//! Words a note and its drift for whoever picks the work up.
//!
//! It is all worded as facts: an agent takes orders in a hook's output for an attack.

use chrono::{DateTime, Local, Utc};
use ckpt_api::{Drift, Note, ResumeReply, StoredNote, TestResult};

use super::field::{FIELDS, Field};
use super::markdown::list;

/// The least that a part is cut down to before the parts after it are dropped.
const SHORTEST_PART: usize = 200;

pub fn outcome(test: &TestResult) -> String {
    let command =
        test.command.as_ref().map(|command| format!("(`{command}`) ")).unwrap_or_default();
    let failing = if test.failing.is_empty() {
        String::new()
    } else {
        format!(": {}", test.failing.join(", "))
    };
    format!(
        "{command}{}{}{failing}",
        if test.passed { "passed" } else { "failed" },
        if test.partial { ", on a part of the suite" } else { "" }
    )
}

/// The most important comes first. Over `max_bytes`, the longest parts are cut.
pub fn brief(resume: &ResumeReply, max_bytes: usize) -> String {
    let mut note = resume.stored.note.clone();
    let mut parts = fields(
        &mut note,
        &[Field::NextAction, Field::Task, Field::Status, Field::Blocker, Field::Failed],
    );
    parts.push(format!("This is from {}.", origin(&resume.stored)));
    parts.push(drift(&resume.stored, &resume.drift));
    if let Some(later) = &resume.later {
        let observed = the_rest(&mut later.note.clone()).join("\n");
        parts.push(format!("Later, from {}:\n  {}", origin(later), observed.replace('\n', "\n  ")));
    }
    parts.extend(the_rest(&mut note));
    let others: Vec<String> = resume
        .others
        .iter()
        .map(|other| format!("{:.8}: {}", other.checkpoint.id, other.note.title()))
        .collect();
    parts.extend((!others.is_empty()).then(|| {
        format!(
            "Other recent threads, each shown by `ckptctl resume ID`:\n{}",
            list(&others, false)
        )
    }));
    fit(
        &parts,
        max_bytes,
        &format!(
            "\n\n(Cut short. `ckptctl resume {:.8}` prints all of it.)",
            resume.stored.checkpoint.id
        ),
    )
}

fn the_rest(note: &mut Note) -> Vec<String> {
    let mut parts = fields(note, &FIELDS.map(|(field, _)| field));
    parts
        .extend(note.extra.iter().map(|section| format!("{}:\n{}", section.heading, section.body)));
    parts
}

fn fields(note: &mut Note, which: &[Field]) -> Vec<String> {
    let part = |field: &Field| match field.take(note) {
        items if items.is_empty() || matches!(field, Field::Topic | Field::SessionLength) => None,
        items if field.is_text() => Some(format!("{}: {}", field.heading(), items.concat())),
        items => Some(format!("{}:\n{}", field.heading(), list(&items, false))),
    };
    which.iter().filter_map(part).collect()
}

fn origin(stored: &StoredNote) -> String {
    let what = if stored.derived {
        "a note that ckpt derived from a session's journal"
    } else {
        "a handoff note written"
    };
    let time = local_minute(stored.note.time.unwrap_or(stored.checkpoint.created_at));
    format!("{what} at {time}, kept with checkpoint {:.8}", stored.checkpoint.id)
}

fn local_minute(time: DateTime<Utc>) -> String {
    time.with_timezone(&Local).format("%F %H:%M").to_string()
}

fn drift(stored: &StoredNote, drift: &Drift) -> String {
    let mut facts = Vec::new();
    match (&stored.checkpoint.git, &drift.git) {
        (Some(then), Some(now)) if then == now => facts.push(format!("Git is still on {now}.")),
        (Some(then), Some(now)) => facts.push(format!("Git was on {then}, and is now on {now}.")),
        _ => {}
    }
    facts.extend(
        (!drift.commits.is_empty()).then(|| format!("New commits: {}", drift.commits.join("; "))),
    );
    facts.push(match &drift.tests {
        Some(run) => format!("On these very files, the tests {}.", outcome(&run.result)),
        None => "No test run is known for these very files.".into(),
    });
    facts.extend(drift.last_green.iter().map(|green| {
        format!(
            "The last green checkpoint is {:.8}, of {}.",
            green.id,
            local_minute(green.created_at)
        )
    }));
    let files: Vec<String> = drift
        .files
        .iter()
        .map(|change| format!("{} {}", change.status.letter(), change.path))
        .collect();
    facts.push(match drift.files_changed {
        0 => "No file has changed.".into(),
        n => format!("{} changed: {}", ckpt_api::text::count(n, "file"), files.join(", ")),
    });
    format!("Since that note:\n{}", list(&facts, false))
}

fn fit(parts: &[String], max_bytes: usize, notice: &str) -> String {
    let cut = |text: &str, max: usize| {
        if text.len() <= max {
            text.into()
        } else {
            format!("{}…", &text[..text.floor_char_boundary(max.saturating_sub(3))])
        }
    };
    let joined =
        |each: usize| parts.iter().map(|part| cut(part, each)).collect::<Vec<_>>().join("\n\n");
    if joined(usize::MAX).len() <= max_bytes {
        return joined(usize::MAX);
    }
    let room = max_bytes.saturating_sub(notice.len());
    let mut sizes = std::iter::successors(Some(room), |each| {
        Some(each * 3 / 4).filter(|&each| each >= SHORTEST_PART)
    });
    let text = sizes.find_map(|each| Some(joined(each)).filter(|text| text.len() <= room));
    text.unwrap_or_else(|| cut(&joined(SHORTEST_PART), room)) + notice
}
