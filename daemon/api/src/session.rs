//! Sessions: what agents and editors report, and the journal made of it.

use chrono::{DateTime, Utc};

use crate::{Checkpoint, FileChange, Place, RepoRef, TestResult};

wire! {
    /// One thing that happened in an agent or editor, in nobody's dialect.
    pub struct HookRequest {
        #[serde(flatten)]
        pub place: Place,
        /// Such as `claude` or `nvim`.
        pub agent: String,
        /// Needed by every event but `trigger`.
        pub session: Option<String>,
        /// The agent's process. When it dies, the session ends.
        pub pid: Option<u32>,
        /// A guess at the same, which counts once two events agree on it.
        pub likely_pid: Option<u32>,
        /// When the sender stops waiting, in milliseconds since 1970. A capture that
        /// ends later is not known to come before anything, and earns no label.
        pub deadline_ms: Option<i64>,
        /// For the start of a session: reply with the current note, in at most this many bytes.
        pub context_bytes: Option<u32>,
        pub event: HookEvent,
    }

    #[serde(tag = "type", rename_all = "kebab-case")]
    pub enum HookEvent {
        SessionStart,
        Prompt { text: String },
        /// A tool that can write is about to run.
        BeforeTool { call: ToolCall },
        AfterTool { call: ToolCall, #[serde(default)] outcome: Outcome },
        /// The whole to-do list.
        Todos { todos: Vec<Todo> },
        /// One to-do, by its id. Empty text and a missing status stay as they were.
        Todo { todo: Todo },
        Compact,
        TurnEnd { reply: Option<String> },
        /// The files with changes that an editor has not written.
        Buffers { unsaved: Vec<String> },
        SessionEnd,
        /// As `POST /v1/events`, with a deadline.
        Trigger { kind: String, message: Option<String> },
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct ToolCall {
        /// Pairs the events before and after, where the agent has ids.
        pub id: Option<String>,
        pub tool: String,
        /// The line that a shell tool runs.
        pub command: Option<String>,
        /// Where it runs, if not in the request's `path`.
        pub dir: Option<String>,
        /// The file that an editing tool writes.
        pub file: Option<String>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct Outcome {
        /// Only where it is known for sure: not for a command that was cut off or left running.
        pub exit_code: Option<i32>,
        pub failed: bool,
        pub output: Option<String>,
        /// How long it ran, without any wait for permission.
        pub duration_ms: Option<u32>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct Todo {
        pub id: Option<String>,
        pub text: String,
        /// `pending`, `in_progress`, `completed`, `cancelled`, `blocked` or `deleted`.
        pub status: Option<String>,
    }

    #[derive(Default)]
    pub struct HookReply {
        pub checkpoint: Option<Checkpoint>,
        pub context: Option<String>,
    }

    pub struct Session {
        pub id: String,
        pub agent: String,
        pub repo: RepoRef,
        pub started_at: DateTime<Utc>,
        pub last_active_at: DateTime<Utc>,
        pub ended_at: Option<DateTime<Utc>>,
        #[serde(flatten)]
        pub state: SessionState,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct SessionState {
        pub first_prompt: Option<String>,
        pub last_prompt: Option<String>,
        pub last_reply: Option<String>,
        pub prompts: u64,
        /// How many tool calls it made, and how many of them changed files.
        pub steps: u64,
        pub editing_steps: u64,
        /// The first 200 files that it changed.
        pub files_changed: Vec<String>,
        pub todos: Vec<Todo>,
        pub unsaved_buffers: Vec<String>,
        /// The checkpoint of the files that it started from, and where HEAD was then.
        pub first_checkpoint: Option<String>,
        pub first_commit: Option<String>,
    }

    pub struct SessionsReply {
        /// Most recently active first.
        pub sessions: Vec<Session>,
    }

    pub struct JournalReply {
        #[serde(flatten)]
        pub session: Session,
        /// Oldest first.
        pub journal: Vec<JournalEntry>,
    }

    pub struct JournalEntry {
        pub at: DateTime<Utc>,
        #[serde(flatten)]
        pub what: Happening,
    }

    #[serde(tag = "type", rename_all = "kebab-case")]
    pub enum Happening {
        Prompt { text: String },
        Step(Box<ToolStep>),
        /// What the agent said at the end of a turn.
        Reply { text: String },
        Compact,
        #[serde(other)]
        Other,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct ToolStep {
        pub tool: String,
        pub command: Option<String>,
        pub file: Option<String>,
        /// The output is kept only for a failure, and only its end.
        #[serde(flatten)]
        pub outcome: Outcome,
        pub test: Option<TestResult>,
        /// The checkpoints on either side. There is none before if that hook was missed.
        pub before: Option<String>,
        pub after: Option<String>,
        pub files_changed: u64,
        /// The first 100.
        pub changes: Vec<FileChange>,
        /// Another session's tool ran meanwhile, so the changes may be either's.
        pub overlapped: bool,
    }
}

query! {
    #[serde(default)]
    pub struct SessionsQuery {
        /// 20 unless given.
        pub limit: Option<u32>,
    }

    pub struct SessionQuery {
        /// Its id, or the start of it.
        pub session: String,
    }
}

impl Todo {
    pub fn is_open(&self) -> bool {
        !matches!(self.status.as_deref(), Some("completed" | "cancelled" | "deleted"))
    }
}
