//! Prints a note in each of the three formats. Fields that a format lacks follow as extra sections.

use chrono::{DateTime, Local, SecondsFormat, Utc};
use ckpt_api::text::one_line;
use ckpt_api::{GitFacts, Note, NoteFormat};

use super::content::slug;
use super::field::{FIELDS, Field};
use super::markdown::{bullet_list, escape};

pub const STATE_FILE: &str = "STATE.md";
pub const GIT_HEADING: &str = "Git facts (from ckpt)";
/// How each line under that heading starts.
pub const GIT_FACTS: [&str; 2] = ["On ", "Uncommitted: "];
pub const NO_BLOCKER: &str = "No blocker - ready for next action";
pub const NOTHING_UNWRITTEN: &str = "(empty if all flushed)";
/// Starts each line of advice in a draft. Such lines are not read.
pub const HINT: &str = "<!-- ckpt: ";

/// A note being printed. Printing a field takes it out of `unprinted`, so that none is dropped.
struct Page {
    unprinted: Note,
    text: String,
}

pub fn render(note: &Note, format: NoteFormat) -> String {
    let mut page = Page { unprinted: note.clone(), text: String::new() };
    let time = note.time.unwrap_or_default();
    match format {
        NoteFormat::State => page.state(time),
        NoteFormat::Dated => page.dated(time),
        NoteFormat::Library => page.library(time),
    }
    // The library format has six numbered sections of its own.
    let mut numbers = 7..;
    let mut heading = |title: &str| match format {
        NoteFormat::State => format!("# {}", title.to_uppercase()),
        NoteFormat::Dated => format!("## {title}"),
        NoteFormat::Library => format!("## {}. {title}", numbers.next().unwrap_or_default()),
    };
    for (field, _) in FIELDS {
        let body = page.take_body(field);
        if !body.is_empty() {
            page.section(&heading(field.heading()), &body);
        }
    }
    let level = if format == NoteFormat::State { "#" } else { "##" };
    for section in &note.extra {
        page.section(&format!("{level} {}", one_line(&section.heading)), &escape(&section.body));
    }
    if let Some(git) = &note.git {
        page.section(&format!("{level} {GIT_HEADING}"), &git_facts(git));
    }
    page.text.trim_start().into()
}

/// The `state` format with a line of advice under each heading.
pub fn draft(note: &Note) -> String {
    let advice = [
        ("# TASK\n", "one sentence: the goal. Needed."),
        ("# DONE\n", "what is finished and checked."),
        ("# DECISIONS\n", "- chose X because Y"),
        ("# FAILED\n", "- what was tried - why it did not work"),
        ("# NEXT ACTION\n", "the exact step: file and line, or command. Needed."),
    ];
    let mut page = render(&Note { git: None, ..note.clone() }, NoteFormat::State);
    for (heading, advice) in advice {
        page = page.replacen(heading, &format!("{heading}{HINT}{advice} -->\n"), 1);
    }
    page
}

/// A note's file name. `attempt` counts from 1, for when a name is taken.
pub fn file_name(note: &Note, format: NoteFormat, attempt: u32) -> String {
    let time = note.time.unwrap_or_default().with_timezone(&Local);
    let mut topic = slug(note.topic.as_deref().unwrap_or_default());
    if attempt > 1 {
        topic += &format!("-{attempt}");
    }
    match format {
        NoteFormat::State => STATE_FILE.into(),
        NoteFormat::Dated => format!("{}-{topic}.md", time.format("%F-%H%M")),
        NoteFormat::Library => format!("{}-{topic}-checkpoint.md", time.format("%F")),
    }
}

fn git_facts(git: &GitFacts) -> String {
    let uncommitted: Vec<String> = git.uncommitted.iter().map(ToString::to_string).collect();
    let uncommitted =
        if uncommitted.is_empty() { "nothing".into() } else { uncommitted.join(", ") };
    let [on, changed] = GIT_FACTS;
    bullet_list(&[format!("{on}{}", git.head), format!("{changed}{uncommitted}")], false)
}

fn table(columns: [&str; 3], rows: &[String], numbered: bool) -> String {
    let line = |number: &str, cells: &str| {
        if numbered { format!("| {number} | {cells} |") } else { format!("| {cells} |") }
    };
    let mut lines = vec![line("#", &columns.join(" | ")), line("---", "--- | --- | ---")];
    lines.extend(rows.iter().zip(1..).map(|(row, n)| line(&n.to_string(), row)));
    lines.join("\n")
}

impl Page {
    fn take_body(&mut self, field: Field) -> String {
        let items = field.take(&mut self.unprinted);
        match field.columns() {
            _ if items.is_empty() => String::new(),
            _ if field.is_text() => escape(&items.concat()),
            None => bullet_list(&items, field == Field::FurtherActions),
            Some(columns) => table(columns, &items, field == Field::OpenDecisions),
        }
    }

    /// A text field as one line, for the top of the page. If that line would not read back as the
    /// same text, the field stays in `unprinted` and so gets a section too.
    fn take_summary(&mut self, field: Field) -> Option<String> {
        let text = field.text_mut(&mut self.unprinted)?;
        let line = one_line(text.as_deref()?);
        let confuses_title =
            field == Field::Topic && line.contains(['#', ':', '-', '—']) && line != slug(&line);
        text.take_if(|whole| *whole == line && !confuses_title);
        Some(line)
    }

    fn section(&mut self, heading: &str, body: &str) {
        self.text += &format!("\n{heading}\n");
        if !body.is_empty() {
            self.text += &format!("\n{body}\n");
        }
    }

    fn fields(&mut self, sections: &[(&str, Field)]) {
        for (heading, field) in sections {
            let body = self.take_body(*field);
            self.section(heading, &body);
        }
    }

    /// One list of three fields, each item after its field's label. Items of the last field go
    /// without, unless they start with something that reads as a label.
    fn combined_list(&mut self, heading: &str, parts: [(&str, Field); 3]) {
        let mut items = Vec::new();
        for (n, (label, field)) in parts.into_iter().enumerate() {
            let looks_labelled = |item: &str| {
                item.split_once(':').is_some_and(|(first, _)| Field::named(first).is_some())
            };
            let labelled = |item: String| {
                if n < 2 || looks_labelled(&item) { format!("{label}: {item}") } else { item }
            };
            items.extend(field.take(&mut self.unprinted).into_iter().map(labelled));
        }
        self.section(heading, &bullet_list(&items, false));
    }

    fn state(&mut self, time: DateTime<Utc>) {
        let time = time.to_rfc3339_opts(SecondsFormat::Secs, true);
        self.text = format!("---\ncheckpoint_time: {time}\n");
        if let Some(length) = self.take_summary(Field::SessionLength) {
            self.text += &format!("session_duration: {length}\n");
        }
        self.text += "---\n";
        self.unprinted.blocker.get_or_insert(NO_BLOCKER.into());
        self.fields(&[
            ("# TASK", Field::Task),
            ("# DONE", Field::Done),
            ("# DECISIONS", Field::Decisions),
            ("# FAILED", Field::Failed),
            ("# CURRENT BLOCKER", Field::Blocker),
            ("# NEXT ACTION", Field::NextAction),
        ]);
        self.section("# FILES / CONTEXT", "");
        self.fields(&[
            ("## Changed Files", Field::FilesChanged),
            ("## Relevant Context", Field::KeyContext),
            ("## Key Variables/IDs", Field::Ids),
        ]);
    }

    fn dated(&mut self, time: DateTime<Utc>) {
        let topic = self.take_summary(Field::Topic).unwrap_or_default();
        let time = time.with_timezone(&Local).format("%F %H:%M %:z");
        self.text = format!("# Checkpoint: {topic}\n**Time:** {time}\n");
        if let Some(intent) = self.take_summary(Field::Intent) {
            self.text += &format!("**Session intent:** {intent}\n");
        }
        self.fields(&[("## Current task", Field::Task)]);
        let progress =
            [("Status", Field::Status), ("Blocked", Field::Blocker), ("Done", Field::Done)];
        self.combined_list("## Where we are", progress);
        self.fields(&[("## Next step (resume here)", Field::NextAction)]);
        let context = [
            ("Decision", Field::Decisions),
            ("Tried", Field::Failed),
            ("Context", Field::KeyContext),
        ];
        self.combined_list("## Loaded context that matters", context);
        if self.unprinted.files_not_written.is_empty() {
            self.unprinted.files_not_written.push(NOTHING_UNWRITTEN.into());
        }
        let unwritten = "## Files modified this session (NOT YET WRITTEN — flush before resuming)";
        self.fields(&[
            ("## Files modified this session (durable)", Field::FilesChanged),
            (unwritten, Field::FilesNotWritten),
            ("## Open threads", Field::OpenThreads),
        ]);
    }

    fn library(&mut self, time: DateTime<Utc>) {
        let [topic, status, next] = [Field::Topic, Field::Status, Field::NextAction]
            .map(|field| self.take_summary(field).unwrap_or_default());
        self.unprinted.task.take_if(|task| *task == topic);
        let date = time.with_timezone(&Local).format("%F");
        self.text = format!(
            "# {topic} — Session Checkpoint\n\n> **Session Date:** {date}\n> **Status:** {status}\n> **Next Session:** {next}\n\n---\n"
        );
        for (heading, field) in [
            ("## 1. What Was Accomplished", Field::Done),
            ("## 2. What Changed", Field::FilesChanged),
            ("## 3. What's Next", Field::FurtherActions),
            ("## 4. Open Decisions", Field::OpenDecisions),
            ("## 5. Key Context", Field::KeyContext),
            ("## 6. Memory Updates", Field::MemoryUpdates),
        ] {
            let body = self.take_body(field);
            if !body.is_empty() {
                self.section(heading, &body);
            }
        }
    }
}
