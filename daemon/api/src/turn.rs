//! Turns, and rewinding to one. A turn is one prompt and all that the agent did for it.

use chrono::{DateTime, Utc};

use crate::{Checkpoint, Consent, FileChange, Place, RestorePlan, WirePath};

wire! {
    /// A turn's number, counted from 1, or the word `last`.
    #[serde(untagged)]
    pub enum TurnRef {
        Number(u64),
        Word(String),
    }

    pub struct TurnsReply {
        pub session: String,
        pub agent: String,
        /// Oldest first.
        pub turns: Vec<Turn>,
    }

    pub struct Turn {
        pub number: u64,
        pub prompt: String,
        /// What the agent said at the end.
        pub reply: Option<String>,
        pub started_at: DateTime<Utc>,
        /// The checkpoint of the files when the prompt was sent. It may have been pruned.
        pub before: Option<String>,
        /// The checkpoint after the last tool call.
        pub after: Option<String>,
        /// The paths that changed during its tool calls, up to 100 for each call.
        pub changes: Vec<FileChange>,
        /// True if a restore, a revert or a rewind has taken its changes back.
        pub taken_back: bool,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct RewindRequest {
        #[serde(flatten)]
        pub place: Place,
        #[serde(flatten)]
        pub consent: Consent,
        /// The default is the newest agent session.
        pub session: Option<String>,
        /// The default is the last.
        pub turn: Option<TurnRef>,
        pub code_only: bool,
        pub conversation_only: bool,
        /// Proceed despite conflicts, and write git's conflict markers into text files.
        pub markers: bool,
        /// Leave the repo's files alone, and put those from before the prompt into a new git
        /// worktree in this directory.
        pub worktree: Option<WirePath>,
    }

    pub struct RewindReply {
        /// False for a dry run, and when there was nothing to do.
        pub applied: bool,
        /// The plan's id.
        pub id: String,
        pub session: String,
        pub agent: String,
        /// The number of the prompt to go back before.
        pub turn: u64,
        /// That prompt and the later ones of the session.
        pub prompts: Vec<String>,
        /// What happens to the files. Null with `conversation_only`.
        pub plan: Option<RestorePlan>,
        /// The safety checkpoint, which holds everything that was overwritten or deleted.
        pub safety: Option<Checkpoint>,
        /// Null in a dry run, and if the conversation is not rewound.
        pub resume: Option<Resume>,
        /// Why the conversation is not rewound. Null if it is, or with `code_only`.
        pub conversation_problem: Option<String>,
        /// Whether the conversation is forked, or in a dry run would be.
        pub forks_conversation: bool,
    }

    /// How to go on with a forked conversation.
    pub struct Resume {
        pub agent: String,
        /// The id that the agent itself takes.
        pub session: String,
        /// A shell command.
        pub command: String,
    }
}

query! {
    #[serde(default)]
    pub struct TurnsQuery {
        /// A session's id, or the start of it. The default is the newest agent session.
        pub session: Option<String>,
    }
}

impl From<&str> for TurnRef {
    fn from(text: &str) -> Self {
        text.trim().parse().map_or_else(|_| Self::Word(text.into()), Self::Number)
    }
}
