//! The text that tells the next session about a note, and about what has changed since.
//!
//! It only states facts, because an agent treats an order in a hook's output as an attack.

use chrono::{DateTime, Local, Utc};
use ckpt_api::text::count;
use ckpt_api::{Drift, LaterWork, Note, ResumeReply, StoredNote, TestResult};

use super::field::{FIELDS, Field};
use super::markdown::bullet_list;

/// No part is cut shorter than this. If the text is still too long, its end is dropped.
const MIN_PART_BYTES: usize = 200;
const LEADING_FIELDS: [Field; 5] =
    [Field::NextAction, Field::Task, Field::Status, Field::Blocker, Field::Failed];

/// Completes the sentence "The tests ...".
pub fn test_outcome(test: &TestResult) -> String {
    let mut text = test.command.as_ref().map_or(String::new(), |line| format!("(`{line}`) "));
    text += if test.passed { "passed" } else { "failed" };
    if let Some(remark) = test.partial_remark() {
        text += &format!(", {remark}");
    }
    if !test.failing.is_empty() {
        text += &format!(": {}", test.failing.join(", "));
    }
    text
}

/// The most important part comes first. If the text is over `max_bytes`, the longest parts are cut.
pub fn brief(resume: &ResumeReply, max_bytes: usize) -> String {
    let mut note = resume.stored.note.clone();
    let mut parts =
        Vec::from_iter(resume.later_work.as_ref().map(|work| later_work(work, &resume.stored)));
    parts.extend(take_fields(&mut note, &LEADING_FIELDS));
    parts.push(format!("This is from {}.", origin(&resume.stored)));
    parts.push(drift(&resume.stored, &resume.drift));
    if let Some(later) = &resume.later {
        let observed = all_fields(later.note.clone()).join("\n").replace('\n', "\n  ");
        parts.push(format!("Later, from {}:\n  {observed}", origin(later)));
    }
    parts.extend(all_fields(note));
    if !resume.others.is_empty() {
        let line =
            |other: &StoredNote| format!("{:.8}: {}", other.checkpoint.id, other.note.title());
        let others = bullet_list(&resume.others.iter().map(line).collect::<Vec<_>>(), false);
        parts.push(format!("Other recent threads, each shown by `ckptctl resume ID`:\n{others}"));
    }
    let id = &resume.stored.checkpoint.id;
    fit(&parts, max_bytes, &format!("\n\n(Cut short. `ckptctl resume {id:.8}` prints all of it.)"))
}

fn later_work(work: &LaterWork, stored: &StoredNote) -> String {
    let on = |branch: Option<&String>| branch.map(|name| format!(" on {name}")).unwrap_or_default();
    let files: Vec<String> = work.files.iter().map(|file| file.path.to_string()).collect();
    format!(
        "The last work was done by hand{}, until {} (checkpoint {:.8}), and has no note. It changed {}.\n\nThe note below is from earlier work{}.",
        on(work.branch.as_ref()),
        work.ended_at.with_timezone(&Local).format("%A %F %H:%M"),
        work.checkpoint,
        files.join(", "),
        on(stored.checkpoint.git.as_ref().and_then(|git| git.branch.as_ref())),
    )
}

fn all_fields(mut note: Note) -> Vec<String> {
    let mut parts = take_fields(&mut note, &FIELDS.map(|(field, _)| field));
    parts.extend(note.extra.iter().map(|extra| format!("{}:\n{}", extra.heading, extra.body)));
    parts
}

/// Takes these fields out of the note, and prints each that has something to say.
fn take_fields(note: &mut Note, fields: &[Field]) -> Vec<String> {
    let part = |field: &Field| match field.take(note) {
        items if items.is_empty() || matches!(field, Field::Topic | Field::SessionLength) => None,
        items if field.is_text() => Some(format!("{}: {}", field.heading(), items.concat())),
        items => Some(format!("{}:\n{}", field.heading(), bullet_list(&items, false))),
    };
    fields.iter().filter_map(part).collect()
}

fn origin(stored: &StoredNote) -> String {
    let what = if stored.derived {
        "a note that ckpt derived from a session's journal"
    } else {
        "a handoff note written"
    };
    let time = local_time(stored.note.time.unwrap_or(stored.checkpoint.created_at));
    format!("{what} at {time}, kept with checkpoint {:.8}", stored.checkpoint.id)
}

fn local_time(time: DateTime<Utc>) -> String {
    time.with_timezone(&Local).format("%F %H:%M").to_string()
}

fn drift(stored: &StoredNote, drift: &Drift) -> String {
    let mut facts = Vec::new();
    match (&stored.checkpoint.git, &drift.git) {
        (Some(then), Some(now)) if then == now => facts.push(format!("Git is still on {now}.")),
        (Some(then), Some(now)) => facts.push(format!("Git was on {then}, and is now on {now}.")),
        _ => {}
    }
    if !drift.commits.is_empty() {
        facts.push(format!("New commits: {}", drift.commits.join("; ")));
    }
    facts.push(match &drift.tests {
        Some(run) => format!("On the current files, the tests {}.", test_outcome(&run.result)),
        None => "No test run is known for the current files.".into(),
    });
    if let Some(green) = &drift.last_green {
        let time = local_time(green.created_at);
        facts.push(format!("The last green checkpoint is {:.8}, from {time}.", green.id));
    }
    let files = drift.files.iter().map(|file| format!("{} {}", file.status.letter(), file.path));
    facts.push(match drift.files_changed {
        0 => "No file has changed.".into(),
        n => format!("{} changed: {}", count(n, "file"), files.collect::<Vec<_>>().join(", ")),
    });
    format!("Since that note:\n{}", bullet_list(&facts, false))
}

/// Joins the parts. If they do not fit, it lowers a limit on each part until they and `notice` do.
fn fit(parts: &[String], max_bytes: usize, notice: &str) -> String {
    let whole = parts.join("\n\n");
    if whole.len() <= max_bytes {
        return whole;
    }
    let join = |limit| parts.iter().map(|part| cut(part, limit)).collect::<Vec<_>>().join("\n\n");
    let room = max_bytes.saturating_sub(notice.len());
    let mut limit = room;
    while join(limit).len() > room {
        limit = limit * 3 / 4;
        if limit < MIN_PART_BYTES {
            return cut(&join(MIN_PART_BYTES), room) + notice;
        }
    }
    join(limit) + notice
}

fn cut(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes.saturating_sub('…'.len_utf8()))])
}
