//! Handoff notes, and resuming work from them.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use crate::{Checkpoint, FileChange, Head, Place, TestRun, Todo, WirePath};

wire! {
    /// What the next session needs to know. Every `NoteFormat` is read into this, and printed from
    /// it.
    #[derive(Default)]
    #[serde(default)]
    pub struct Note {
        pub topic: Option<String>,
        /// Such as implement, debug, design or review.
        pub intent: Option<String>,
        pub task: Option<String>,
        pub status: Option<String>,
        pub done: Vec<String>,
        pub decisions: Vec<Explained>,
        /// Approaches that did not work.
        pub failed: Vec<Explained>,
        pub blocker: Option<String>,
        pub next_action: Option<String>,
        pub further_actions: Vec<String>,
        pub open_decisions: Vec<OpenDecision>,
        pub key_context: Vec<String>,
        pub ids: Vec<String>,
        pub files_changed: Vec<String>,
        pub files_not_written: Vec<String>,
        pub open_threads: Vec<String>,
        pub memory_updates: Vec<MemoryUpdate>,
        pub todos: Vec<Todo>,
        pub time: Option<DateTime<Utc>>,
        pub session_length: Option<String>,
        /// Set by the daemon, which ignores any value in the note's text.
        pub git: Option<GitFacts>,
        /// The sections that match no other field.
        pub extra: Vec<Section>,
    }

    /// A decision or a failed approach, with its reason.
    pub struct Explained {
        /// The whole item as it was written, including the reason.
        pub text: String,
        /// The part that gives the reason or cause.
        pub reason: Option<String>,
    }

    pub struct OpenDecision {
        pub question: String,
        pub options: String,
        pub impact: String,
    }

    pub struct MemoryUpdate {
        pub file: String,
        #[serde(rename = "type")]
        pub kind: String,
        pub content: String,
    }

    pub struct GitFacts {
        #[serde(flatten)]
        pub head: Head,
        /// The first 50 paths that `git status` would list.
        pub uncommitted: Vec<WirePath>,
    }

    pub struct Section {
        pub heading: String,
        pub body: String,
    }

    #[derive(Copy, Default)]
    #[serde(rename_all = "kebab-case")]
    pub enum NoteFormat {
        /// `.ai-session/STATE.md`
        #[default]
        State,
        /// `context/checkpoints/YYYY-MM-DD-HHMM-<topic>.md`
        Dated,
        /// `<reading room>/checkpoints/YYYY-MM-DD-<topic>-checkpoint.md`
        Library,
    }

    pub struct StoredNote {
        pub note: Note,
        pub checkpoint: Checkpoint,
        /// True if the note was generated from the session's journal, and not written by anyone.
        pub derived: bool,
        /// The file that it was written to or imported from.
        pub file: Option<WirePath>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct NoteWrite {
        #[serde(flatten)]
        pub place: Place,
        /// Markdown in any of the three formats, or JSON.
        pub text: Option<String>,
        /// Values to apply on top of `text`. They replace a text field, and are appended to a list
        /// field.
        pub fields: BTreeMap<String, Vec<String>>,
        pub format: NoteFormat,
        pub session: Option<String>,
        /// Store the note even if it has no task or no clear next action.
        pub force: bool,
    }

    pub struct NoteWritten {
        #[serde(flatten)]
        pub stored: StoredNote,
        pub warnings: Vec<String>,
    }

    pub struct NoteShown {
        #[serde(flatten)]
        pub stored: StoredNote,
        /// The note in the requested format.
        pub text: String,
    }

    pub struct NoteDraft {
        pub text: String,
    }

    pub struct NotesReply {
        /// Newest first.
        pub notes: Vec<StoredNote>,
    }

    pub struct ResumeReply {
        #[serde(flatten)]
        pub stored: StoredNote,
        /// A derived note of the session that came after this note, if there was one.
        pub later: Option<StoredNote>,
        /// Work by hand that came after these notes, if it was on another day or another branch.
        #[serde(default)]
        pub later_work: Option<LaterWork>,
        pub drift: Drift,
        /// The newest note of each other thread of work in the last week.
        pub others: Vec<StoredNote>,
        /// This reply as readable text, starting with the next action.
        pub text: String,
    }

    pub struct LaterWork {
        /// The id of its last checkpoint.
        pub checkpoint: String,
        pub ended_at: DateTime<Utc>,
        pub branch: Option<String>,
        /// The first 30 files, starting with those that were changed last.
        pub files: Vec<FileChange>,
    }

    /// What has changed since a note.
    pub struct Drift {
        /// Where HEAD is now.
        pub git: Option<Head>,
        /// The newest 10 commits since the note, each as its id and subject.
        pub commits: Vec<String>,
        pub files_changed: u64,
        /// The first 100 changed files, without note files and test reports.
        pub files: Vec<FileChange>,
        /// The last test run of exactly the current files.
        pub tests: Option<TestRun>,
        pub last_green: Option<Checkpoint>,
    }
}

query! {
    #[serde(default)]
    pub struct NoteQuery {
        /// A REF of a checkpoint that has a note. The default is the current note.
        #[serde(rename = "ref")]
        pub reference: Option<String>,
        #[cfg_attr(feature = "openapi", param(inline))]
        pub format: NoteFormat,
        pub session: Option<String>,
        /// The most notes to list. The default is 20.
        pub limit: Option<u32>,
    }
}

impl Note {
    /// A short title: the first line of the task, or else of the topic.
    pub fn title(&self) -> &str {
        self.task
            .as_deref()
            .or(self.topic.as_deref())
            .and_then(|text| text.lines().next())
            .unwrap_or("(no task)")
    }
}

impl std::str::FromStr for NoteFormat {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_lowercase().as_str() {
            "state" => Ok(Self::State),
            "dated" => Ok(Self::Dated),
            "library" => Ok(Self::Library),
            _ => Err("the formats are state, dated and library"),
        }
    }
}
