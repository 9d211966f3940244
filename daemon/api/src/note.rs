//! Handoff notes, and picking work up again.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use crate::{Checkpoint, FileChange, Head, Place, TestRun, Todo, WirePath};

wire! {
    /// What the next session needs to know. Each format is a way to print or read this.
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
        /// Filled in by the daemon, whatever the note says.
        pub git: Option<GitFacts>,
        /// Whatever else the note had.
        pub extra: Vec<Section>,
    }

    pub struct Explained {
        /// All of it, as it was written.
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
        /// Made from the session's journal. Nobody wrote it.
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
        /// Laid over the text: a text field is replaced, and a list is added to.
        pub fields: BTreeMap<String, Vec<String>>,
        pub format: NoteFormat,
        pub session: Option<String>,
        /// Store it although it has no task or no clear next action.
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
        /// In the format that was asked for.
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
        /// What was observed in a session after this note was written, if there was one.
        pub later: Option<StoredNote>,
        pub drift: Drift,
        /// The newest note of each other thread of the last week.
        pub others: Vec<StoredNote>,
        /// All of it for a reader, the next action first.
        pub text: String,
    }

    /// What has changed since a note.
    pub struct Drift {
        /// Where HEAD is now.
        pub git: Option<Head>,
        /// The newest 10 commits made since, each as its id and subject.
        pub commits: Vec<String>,
        pub files_changed: u64,
        /// The first 100. Note files and test reports are left out.
        pub files: Vec<FileChange>,
        /// The last test run of these very files.
        pub tests: Option<TestRun>,
        pub last_green: Option<Checkpoint>,
    }
}

query! {
    #[serde(default)]
    pub struct NoteQuery {
        /// A checkpoint that has a note; the current note unless given.
        #[serde(rename = "ref")]
        pub reference: Option<String>,
        #[cfg_attr(feature = "openapi", param(inline))]
        pub format: NoteFormat,
        pub session: Option<String>,
        /// For a list: 20 unless given.
        pub limit: Option<u32>,
    }
}

impl Note {
    /// A few words that tell it from other notes.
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
