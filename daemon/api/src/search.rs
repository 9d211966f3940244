//! Finding things in the history: lines, their authors, deleted files, and what takes space.

use chrono::{DateTime, Utc};

use crate::{Place, RepoRef, WirePath};

wire! {
    #[derive(Default)]
    #[serde(default)]
    pub struct SearchRequest {
        #[serde(flatten)]
        pub place: Place,
        pub text: String,
        pub ignore_case: bool,
        /// Read `text` as a regular expression.
        pub regex: bool,
        /// A time, such as `2h` or `yesterday`. Only the files that have changed since are searched.
        pub since: Option<String>,
        /// Search only these. Each is absolute, or relative to the repo's root. A rescued file is
        /// searched only if it is named here.
        pub paths: Vec<WirePath>,
        /// The most matches. The default is 10,000, and the maximum 100,000.
        pub limit: Option<u32>,
    }

    /// One line of the reply to a search. The last one is `done` or `failed`.
    #[serde(tag = "type", rename_all = "kebab-case")]
    pub enum SearchEvent {
        /// Lines that are gone now come first.
        Match(SearchMatch),
        /// How many versions of files have been searched.
        Progress { done: u64, total: u64 },
        Done(SearchEnd),
        Failed { error: crate::Error },
        #[serde(other)]
        Other,
    }

    pub struct SearchMatch {
        #[serde(flatten)]
        pub path: WirePath,
        /// The line's number in the checkpoint `last`.
        pub line: u64,
        /// The line, or the part of a long line that is around the match.
        pub text: String,
        /// The ids of the oldest and the newest checkpoint in which this file has the line. It
        /// may have had another name in `first`.
        pub first: String,
        pub last: String,
        /// When `last` was made.
        pub last_at: DateTime<Utc>,
        /// The branch that `last` is from, if that is not the current one.
        pub other_branch: Option<String>,
        /// Whether the file has the line now.
        pub present: bool,
    }

    #[derive(Default)]
    pub struct SearchEnd {
        /// True if there are more matches than the limit.
        pub truncated: bool,
        pub warnings: Vec<String>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct BlameRequest {
        #[serde(flatten)]
        pub place: Place,
        /// Absolute, or relative to the repo's root.
        pub file: WirePath,
        /// A REF. The default is the current files.
        pub at: Option<String>,
        /// The lines to report, counted from 1. The default is all of them.
        pub first_line: Option<u64>,
        pub last_line: Option<u64>,
    }

    pub struct BlameReply {
        pub lines: Vec<BlameLine>,
    }

    /// A line and its origin. A field is null where that is not known.
    #[derive(Default)]
    pub struct BlameLine {
        pub line: u64,
        pub text: String,
        /// The checkpoint that first had the line. Null if the line is older than the history.
        pub checkpoint: Option<String>,
        pub created_at: Option<DateTime<Utc>>,
        pub agent: Option<String>,
        pub session: Option<String>,
        pub turn: Option<u64>,
        pub prompt: Option<String>,
        /// Set if someone else, or another prompt, may have written the line, and says why.
        pub doubt: Option<String>,
        /// The file's path at that checkpoint, if it has been renamed since.
        pub former_path: Option<WirePath>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct DeletedRequest {
        #[serde(flatten)]
        pub place: Place,
        /// Look only here. Each is absolute, or relative to the repo's root.
        pub paths: Vec<WirePath>,
        /// The default is all of them.
        pub limit: Option<u32>,
    }

    pub struct DeletedReply {
        /// The one that was deleted last comes first.
        pub files: Vec<DeletedFile>,
    }

    pub struct DeletedFile {
        #[serde(flatten)]
        pub path: WirePath,
        /// The id of the last checkpoint that holds it.
        pub last: String,
        /// When the checkpoint after that one was made.
        pub deleted_at: DateTime<Utc>,
        pub bytes: u64,
    }

    /// What takes the store's space. Sizes are those after compression. Content that several paths
    /// or repos share counts once, for the first that has it.
    #[derive(Default)]
    pub struct DiskReply {
        /// This repo's 100 largest paths, each with all its versions. `.git` is the saved commits.
        pub disk: Vec<PathUsage>,
        /// This repo's 20 largest directories at the top level, each with all that is in it.
        pub disk_by_directory: Vec<PathUsage>,
        /// Largest first.
        pub disk_by_repo: Vec<RepoUsage>,
    }

    pub struct PathUsage {
        #[serde(flatten)]
        pub path: WirePath,
        pub bytes: u64,
    }

    pub struct RepoUsage {
        pub repo: RepoRef,
        pub bytes: u64,
        /// How much of that is agents' transcripts.
        pub transcript_bytes: u64,
    }
}
