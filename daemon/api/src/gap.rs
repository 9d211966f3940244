//! What a session or a stretch of work did, and the follow-ups that it left.

use crate::{Checkpoint, FileChange, Place, RepoRef, StoredNote, WirePath};

/// The heading in a note under which filed tickets are listed.
pub const FILED_HEADING: &str = "Gap follow-ups filed";

wire! {
    pub struct WorkReply {
        pub repo: RepoRef,
        /// Null for a stretch of work that was no one session's.
        pub session: Option<String>,
        /// The state that the work started from.
        pub since: Checkpoint,
        /// Where other work of the last 16 hours came before this: the checkpoint that it began from.
        pub earlier: Option<String>,
        pub branch: Option<String>,
        pub files_changed: u64,
        /// The first 100. Note files and test reports are left out.
        pub files: Vec<FileChange>,
        /// The commits that it made, oldest first.
        pub commits: Vec<Commit>,
        /// Its note: a written one, or else a derived one.
        pub note: Option<StoredNote>,
        /// A `verified` or full `tests-passing` checkpoint of the files as they are now, unless
        /// a later run of them failed.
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

    /// Work that was noticed and not finished. No field holds a secret.
    #[derive(Default)]
    #[serde(default)]
    pub struct Gap {
        /// From 1.
        pub number: u32,
        /// Such as `skipped-test`.
        pub category: String,
        pub symptom: String,
        /// For its ticket.
        pub title: String,
        /// What was seen, and where.
        pub signal: String,
        pub file: Option<WirePath>,
        pub line: Option<u64>,
        pub commit: Option<String>,
        pub labels: Vec<String>,
        /// It has one of these two.
        pub action: Option<String>,
        pub question: Option<String>,
        /// The same for as long as the gap is, even if its line moves.
        pub key: String,
        /// Names that a ticket about it would mention.
        pub keywords: Vec<String>,
        /// Starts of words that a ticket about its category would have.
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
        /// Tickets to list in the note. One that is there already is passed over.
        pub filed: Vec<FollowUp>,
    }

    pub struct WorkNoteReply {
        #[serde(flatten)]
        pub stored: StoredNote,
        pub warnings: Vec<String>,
    }
}

query! {
    /// With neither field: the session at work, or else the latest stretch of work.
    #[serde(default)]
    pub struct WorkQuery {
        /// A session's id, or the start of it.
        pub session: Option<String>,
        /// A REF: everything since then, whoever did it.
        pub since: Option<String>,
        /// The session that is asking. It counts if it has worked in this repo.
        pub caller: Option<String>,
    }
}
