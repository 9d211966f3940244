//! A summary of a session or a range of work, and the gaps that it left for follow-up.

use crate::{Checkpoint, FileChange, Place, RepoRef, StoredNote, WirePath};

/// The heading in a note under which filed tickets are listed.
pub const FILED_HEADING: &str = "Gap follow-ups filed";

wire! {
    pub struct WorkReply {
        pub repo: RepoRef,
        /// Null if the work does not belong to a single session.
        pub session: Option<String>,
        /// The checkpoint that the work started from.
        pub since: Checkpoint,
        /// If other work came before this within the last 16 hours, the id of the checkpoint that
        /// the earlier work started from.
        pub earlier: Option<String>,
        pub branch: Option<String>,
        pub files_changed: u64,
        /// The first 100 changed files, without note files and test reports.
        pub files: Vec<FileChange>,
        /// The commits made during the work, oldest first.
        pub commits: Vec<Commit>,
        /// The note that was written for the work, or else one derived from what was observed.
        pub note: Option<StoredNote>,
        /// A checkpoint of the current files that is `verified`, or `tests-passing` for the whole
        /// suite. Null if a later test run of the same files failed.
        pub evidence: Option<Checkpoint>,
        pub gaps: Vec<Gap>,
        pub warnings: Vec<String>,
    }

    pub struct Commit {
        pub id: String,
        pub subject: String,
        pub body: String,
        pub merge: bool,
    }

    /// Work that was noticed but not finished. Secrets are redacted from every field.
    #[derive(Default)]
    #[serde(default)]
    pub struct Gap {
        /// The position in the list, starting at 1.
        pub number: u32,
        /// Such as `skipped-test`.
        pub category: String,
        pub symptom: String,
        /// The title for a ticket about the gap.
        pub title: String,
        /// What was seen, and where.
        pub signal: String,
        pub file: Option<WirePath>,
        pub line: Option<u64>,
        pub commit: Option<String>,
        pub labels: Vec<String>,
        /// What to do about it. A gap has either an `action` or a `question`.
        pub action: Option<String>,
        pub question: Option<String>,
        /// Identifies the gap. It stays the same even if the gap's line moves.
        pub key: String,
        /// Names that a ticket about it would mention.
        pub keywords: Vec<String>,
        /// Word prefixes that are likely in a ticket about this category of gap.
        pub themes: Vec<String>,
    }

    pub struct FollowUp {
        pub ticket: String,
        pub title: String,
        pub url: String,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct WorkNoteRequest {
        #[serde(flatten)]
        pub place: Place,
        #[serde(flatten)]
        pub work: WorkQuery,
        /// Tickets to list in the note. Those that it already lists are skipped.
        pub filed: Vec<FollowUp>,
    }

    pub struct WorkNoteReply {
        #[serde(flatten)]
        pub stored: StoredNote,
        pub warnings: Vec<String>,
    }
}

query! {
    /// Selects the work. Without `session` or `since`, it is the active session, or else the latest
    /// range of work.
    #[serde(default)]
    pub struct WorkQuery {
        /// A session's id, or the start of it.
        pub session: Option<String>,
        /// A REF. Selects all work since that checkpoint, whoever did it.
        pub since: Option<String>,
        /// The session that sends the request. It is selected by default if it has worked in this
        /// repo.
        pub caller: Option<String>,
    }
}
