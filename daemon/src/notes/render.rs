//! Prints a note in each of the three formats. What a format has no place for follows in extra sections.

use chrono::{DateTime, Local, SecondsFormat, Utc};
use ckpt_api::text::one_line;
use ckpt_api::{GitFacts, Note, NoteFormat};

use super::content::slug;
use super::field::{FIELDS, Field};
use super::markdown::{guarded, list};

pub const STATE_FILE: &str = "STATE.md";
pub const GIT_HEADING: &str = "Git facts (from ckpt)";
/// How each line under that heading starts.
pub const GIT_FACTS: [&str; 2] = ["On ", "Uncommitted: "];
pub const NO_BLOCKER: &str = "No blocker - ready for next action";
pub const NOTHING_UNWRITTEN: &str = "(empty if all flushed)";
/// Starts each line of advice in a draft. Such lines are not read.
pub const HINT: &str = "<!-- ckpt: ";

/// A note being printed. Each field is taken out as it is, so what is left over is plain to see.
struct Page {
    rest: Note,
    text: String,
}

pub fn render(note: &Note, format: NoteFormat) -> String {
    let mut page = Page { rest: note.clone(), text: String::new() };
    let time = note.time.unwrap_or_default();
    match format {
        NoteFormat::State => page.state(time),
        NoteFormat::Dated => page.dated(time),
        NoteFormat::Library => page.library(time),
    }
    let mut numbers = 7..;
    let mut heading = |title: &str| match format {
        NoteFormat::State => format!("# {}", title.to_uppercase()),
        NoteFormat::Dated => format!("## {title}"),
        NoteFormat::Library => format!("## {}. {title}", numbers.next().unwrap_or_default()),
    };
    for (field, _) in FIELDS {
        let body = page.body(field);
        if !body.is_empty() {
            page.section(&heading(field.heading()), &body);
        }
    }
    let level = if format == NoteFormat::State { "#" } else { "##" };
    for section in &note.extra {
        page.section(&format!("{level} {}", one_line(&section.heading)), &guarded(&section.body));
    }
    if let Some(git) = &note.git {
        page.section(&format!("{level} {GIT_HEADING}"), &git_facts(git));
    }
    page.text.trim_start().into()
}

/// The `state` format with a word of advice under each heading.
pub fn draft(note: &Note) -> String {
    let advice = [
        ("# TASK\n", "one sentence: the goal. Needed."),
        ("# DONE\n", "what is finished and checked."),
        ("# DECISIONS\n", "- chose X because Y"),
        ("# FAILED\n", "- what was tried - why it did not work"),
        ("# NEXT ACTION\n", "the exact step: file and line, or command. Needed."),
    ];
    let page = render(&Note { git: None, ..note.clone() }, NoteFormat::State);
    advice.iter().fold(page, |page, (heading, advice)| {
        page.replacen(heading, &format!("{heading}{HINT}{advice} -->\n"), 1)
    })
}

/// A note's file name. `attempt` counts from 1, for when a name is taken.
pub fn file_name(note: &Note, format: NoteFormat, attempt: u32) -> String {
    let (time, mut topic) = (
        note.time.unwrap_or_default().with_timezone(&Local),
        slug(note.topic.as_deref().unwrap_or_default()),
    );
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
    list(&[format!("{on}{}", git.head), format!("{changed}{uncommitted}")], false)
}

impl Page {
    fn body(&mut self, field: Field) -> String {
        let items = field.take(&mut self.rest);
        match field.columns() {
            _ if items.is_empty() => String::new(),
            _ if field.is_text() => guarded(&items.concat()),
            None => list(&items, field == Field::FurtherActions),
            Some(columns) => {
                let cell = |text: &str| {
                    if field == Field::OpenDecisions { format!("| {text} ") } else { String::new() }
                };
                let rows: String = items
                    .iter()
                    .enumerate()
                    .map(|(n, row)| format!("\n{}| {row} |", cell(&(n + 1).to_string())))
                    .collect();
                format!(
                    "{}| {} |\n{}| --- | --- | --- |{rows}",
                    cell("#"),
                    columns.join(" | "),
                    cell("---")
                )
            }
        }
    }

    /// A text field for a line at the top. One that does not fit a line also keeps its section.
    fn short(&mut self, field: Field) -> Option<String> {
        let text = field.text_in(&mut self.rest)?;
        let short = one_line(text.as_deref()?);
        text.take_if(|whole| {
            *whole == short
                && !(field == Field::Topic
                    && short.contains(['#', ':', '-', '—'])
                    && short != slug(&short))
        });
        Some(short)
    }

    fn section(&mut self, heading: &str, body: &str) {
        self.text += &format!(
            "\n{heading}\n{}",
            if body.is_empty() { String::new() } else { format!("\n{body}\n") }
        );
    }

    fn fields(&mut self, sections: &[(&str, Field)]) {
        for (heading, field) in sections {
            let body = self.body(*field);
            self.section(heading, &body);
        }
    }

    /// One list of several fields, each item after the word that says whose it is. The last needs none.
    fn shared(&mut self, heading: &str, parts: [(&str, Field); 3]) {
        let mut items = Vec::new();
        for (n, (word, field)) in parts.into_iter().enumerate() {
            let looks_labelled = |item: &str| {
                item.split_once(':').is_some_and(|(first, _)| Field::named(first).is_some())
            };
            let labelled = |item: String| {
                if n < 2 || looks_labelled(&item) { format!("{word}: {item}") } else { item }
            };
            items.extend(field.take(&mut self.rest).into_iter().map(labelled));
        }
        self.section(heading, &list(&items, false));
    }

    fn state(&mut self, time: DateTime<Utc>) {
        let duration = self
            .short(Field::SessionLength)
            .map(|length| format!("session_duration: {length}\n"))
            .unwrap_or_default();
        self.text = format!(
            "---\ncheckpoint_time: {}\n{duration}---\n",
            time.to_rfc3339_opts(SecondsFormat::Secs, true)
        );
        self.rest.blocker.get_or_insert(NO_BLOCKER.into());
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
        let topic = self.short(Field::Topic).unwrap_or_default();
        let intent = self
            .short(Field::Intent)
            .map(|intent| format!("**Session intent:** {intent}\n"))
            .unwrap_or_default();
        self.text = format!(
            "# Checkpoint: {topic}\n**Time:** {}\n{intent}",
            time.with_timezone(&Local).format("%F %H:%M %:z")
        );
        self.fields(&[("## Current task", Field::Task)]);
        self.shared(
            "## Where we are",
            [("Status", Field::Status), ("Blocked", Field::Blocker), ("Done", Field::Done)],
        );
        self.fields(&[("## Next step (resume here)", Field::NextAction)]);
        self.shared(
            "## Loaded context that matters",
            [
                ("Decision", Field::Decisions),
                ("Tried", Field::Failed),
                ("Context", Field::KeyContext),
            ],
        );
        if self.rest.files_not_written.is_empty() {
            self.rest.files_not_written.push(NOTHING_UNWRITTEN.into());
        }
        self.fields(&[
            ("## Files modified this session (durable)", Field::FilesChanged),
            (
                "## Files modified this session (NOT YET WRITTEN — flush before resuming)",
                Field::FilesNotWritten,
            ),
            ("## Open threads", Field::OpenThreads),
        ]);
    }

    fn library(&mut self, time: DateTime<Utc>) {
        let [topic, status, next] = [Field::Topic, Field::Status, Field::NextAction]
            .map(|field| self.short(field).unwrap_or_default());
        self.rest.task.take_if(|task| *task == topic);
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
            let body = self.body(field);
            if !body.is_empty() {
                self.section(heading, &body);
            }
        }
    }
}
