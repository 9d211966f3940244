//! Sessions: the events that agents and editors report, and the journal that records them.

use chrono::{DateTime, Utc};

use crate::{Checkpoint, FileChange, Place, RepoRef, TestResult, WirePath};

wire! {
    /// One event from an agent or editor, in a form that is the same for all of them.
    pub struct HookRequest {
        #[serde(flatten)]
        pub place: Place,
        /// Such as `claude` or `nvim`.
        pub agent: String,
        /// Required for every event except `trigger`.
        pub session: Option<String>,
        /// The agent's process. When it dies, the session ends.
        pub pid: Option<u32>,
        /// A guess at the agent's process. It is used once two consecutive events give the same
        /// value.
        pub likely_pid: Option<u32>,
        /// When the sender stops waiting, in milliseconds since 1970. If the capture ends after
        /// this deadline the tool may have started, so it is stored as `auto`, not `pre-*`.
        pub deadline_ms: Option<i64>,
        /// Asks for a `context` in the reply, of at most this many bytes. After `session-start` that
        /// is the current note. After `prompt` it says what was restored since the last one, and
        /// has the note if `session-start` did not ask for it.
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
        /// Adds or updates one to-do, by its id. An empty text or a missing status leaves that
        /// field unchanged.
        Todo { todo: Todo },
        Compact,
        TurnEnd { reply: Option<String> },
        /// The files that have unsaved changes in an editor.
        Buffers { unsaved: Vec<String> },
        /// A person saved this file in an editor, so the change is not that of a running tool call.
        Saved { file: String },
        SessionEnd,
        /// The same as `POST /v1/events`, but with a deadline.
        Trigger { kind: String, message: Option<String> },
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct ToolCall {
        /// Matches a `before-tool` event with its `after-tool` event, if the agent gives ids.
        pub id: Option<String>,
        pub tool: String,
        /// The command line that a shell tool runs.
        pub command: Option<String>,
        /// The directory in which the command runs, if that is not the request's `path`.
        pub dir: Option<String>,
        /// The file that an editing tool writes.
        pub file: Option<String>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct Outcome {
        /// Set only if it is known for certain, so not for a command that was interrupted or is
        /// still running.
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
        /// How many tool calls it made.
        pub steps: u64,
        /// How many of those calls changed files.
        pub editing_steps: u64,
        /// The first 200 files that it changed.
        pub files_changed: Vec<String>,
        pub todos: Vec<Todo>,
        pub unsaved_buffers: Vec<String>,
        /// The checkpoint of the files at the start of the session.
        pub first_checkpoint: Option<String>,
        /// The commit at HEAD at the start of the session.
        pub first_commit: Option<String>,
        /// The turns whose changes a restore, a revert or a rewind has taken back.
        pub turns_taken_back: Vec<u64>,
        /// How many of the journal's last restores the agent has not been told of.
        pub untold_restores: u64,
        /// The conversations that `rewind` has forked from this one.
        pub forks: Vec<SessionFork>,
    }

    pub struct SessionFork {
        /// The new session's id.
        pub session: String,
        /// It has the conversation from before this turn.
        pub turn: u64,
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
        /// For a prompt: the checkpoint of the files when it was sent.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub checkpoint: Option<String>,
        #[serde(flatten)]
        pub what: Happening,
    }

    /// What a journal entry records.
    #[serde(tag = "type", rename_all = "kebab-case")]
    pub enum Happening {
        Prompt { text: String },
        Step(Box<ToolStep>),
        /// What the agent said at the end of a turn.
        Reply { text: String },
        Compact,
        /// A restore, a revert, a rewind or an undo changed the files.
        Restore(Box<RestoreNotice>),
        #[serde(other)]
        Other,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct RestoreNotice {
        /// Such as `reverted turn 2 of session acb439ad`.
        pub description: String,
        pub files_changed: u64,
        /// The first 100 changed files.
        pub changes: Vec<FileChange>,
        /// All the turns of this session that count as taken back afterwards.
        pub turns_taken_back: Vec<u64>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct ToolStep {
        pub tool: String,
        pub command: Option<String>,
        pub file: Option<String>,
        /// The output is stored only if the call failed, and only its last part.
        #[serde(flatten)]
        pub outcome: Outcome,
        pub test: Option<TestResult>,
        /// The checkpoints before and after the call. `before` is null if that hook was missed.
        pub before: Option<String>,
        pub after: Option<String>,
        pub files_changed: u64,
        /// The first 100 changed files.
        pub changes: Vec<FileChange>,
        /// True if another session's tool ran at the same time, so that either may have made the
        /// changes.
        pub overlapped: bool,
        /// The files that a person saved in an editor meanwhile. They are not among `changes`.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub saved_in_editor: Vec<WirePath>,
    }
}

query! {
    #[serde(default)]
    pub struct SessionsQuery {
        /// The default is 20.
        pub limit: Option<u32>,
    }

    pub struct SessionQuery {
        /// A session's id, or the start of it.
        pub session: String,
    }
}

impl Todo {
    pub fn is_open(&self) -> bool {
        !matches!(self.status.as_deref(), Some("completed" | "cancelled" | "deleted"))
    }
}
