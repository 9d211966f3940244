//! Checkpoints, and the requests that make and read them.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use crate::{FileChange, Kind, Note, Place, RepoState, TestResult, Todo, WirePath};

wire! {
    pub struct Checkpoint {
        pub id: String,
        pub name: String,
        pub kind: Kind,
        pub created_at: DateTime<Utc>,
        pub description: Option<String>,
        pub tags: Vec<String>,
        /// What created it, such as `save`, `event`, `watch`, `settle`, `burst`, `idle` or
        /// `restore`.
        pub created_by: String,
        pub session: Option<String>,
        /// The number of the session's prompt that the agent was working on, counted from 1.
        #[serde(default)]
        pub turn: Option<u64>,
        /// The start of that prompt.
        pub prompt: Option<String>,
        /// The command that the agent had just run, or was about to run.
        pub command: Option<String>,
        /// The checkpoint before this one; null for the oldest.
        pub parent: Option<String>,
        pub pinned: bool,
        pub repo: RepoRef,
        /// The machine that it was pulled from, through the mirror; null if it was saved here.
        #[serde(default)]
        pub machine: Option<String>,
        /// A hash of the files. Two checkpoints have the same `tree` exactly when their files are
        /// equal.
        pub tree: String,
        /// Null in a plain directory, or where git's state could not be read.
        pub git: Option<Head>,
        /// What git did since the checkpoint before, such as `commit: Fix the parser`. It is also
        /// the `description` of an `auto` checkpoint that has no other.
        #[serde(default)]
        pub git_action: Option<String>,
        /// The name of git's operation that was in progress, such as `rebase`.
        #[serde(default)]
        pub git_operation: Option<String>,
        pub test: Option<TestResult>,
        /// How many files it holds.
        pub files: u64,
        /// How many files differ from the parent's.
        pub files_changed: u64,
        /// How many deleted checkpoints lay between the parent and this one. Their changes are
        /// included in this one's.
        #[serde(default)]
        pub merged_steps: u64,
        /// True if the parent was saved in the middle of one command's writes, and this holds more
        /// of them. The two count as one step.
        #[serde(default)]
        pub continues_step: bool,
        /// The first few changes since the parent.
        pub changes: Vec<FileChange>,
        /// Files that kept changing while they were read.
        pub unstable: Vec<WirePath>,
        /// Paths that could not be saved: the first 100, or all of them in the reply to `show`.
        pub skipped: Vec<Skipped>,
        /// The environment variables that `capture.env` lists.
        pub env: BTreeMap<String, String>,
    }

    pub struct RepoRef {
        pub id: String,
        #[serde(flatten)]
        pub root: WirePath,
    }

    #[derive(Default)]
    pub struct Head {
        /// Null when HEAD is detached.
        pub branch: Option<String>,
        /// The commit; null before the first one.
        pub head: Option<String>,
    }

    pub struct Skipped {
        #[serde(flatten)]
        pub path: WirePath,
        pub reason: Reason,
    }

    /// Why a path is left out of a checkpoint, or left alone by a restore.
    #[derive(Copy)]
    #[serde(rename_all = "kebab-case")]
    pub enum Reason {
        TooLarge,
        TooDeep,
        Unreadable,
        SpecialFile,
        Ignored,
        Excluded,
        Cache,
        Worktree,
        GitDirectory,
        OwnDirectory,
        OutsideSparseCheckout,
        Rescued,
        NoteFile,
        NestedRepoAbsent,
        NestedRepoOnOtherBranch,
        HoldsOtherFiles,
        Purged,
        Damaged,
        EditorFile,
        VersionControl,
        OpenForWriting,
        KeepsChanging,
        Unstable,
        PartOfDatabase,
        Mounted,
        SandboxPlaceholder,
        #[serde(other)]
        Other,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct SaveRequest {
        #[serde(flatten)]
        pub place: Place,
        pub name: Option<String>,
        pub message: Option<String>,
        pub tags: Vec<String>,
        pub session: Option<String>,
        /// Walk every file instead of trusting the watcher.
        pub rescan: bool,
        /// The caller's environment variables. Only those listed in `capture.env` are stored.
        pub env: BTreeMap<String, String>,
    }

    pub struct EventRequest {
        #[serde(flatten)]
        pub place: Place,
        /// `pre-refactor`, `tests-passing`, `pre-deploy`, `verified`, `session-end`,
        /// `pre-compact` or `auto`.
        pub kind: String,
        pub message: Option<String>,
        pub session: Option<String>,
        #[serde(default)]
        pub env: BTreeMap<String, String>,
    }

    pub struct Saved {
        #[serde(flatten)]
        pub checkpoint: Checkpoint,
        /// True if an equivalent checkpoint already existed. That one is returned, and none is
        /// created.
        pub duplicate: bool,
        pub warnings: Vec<String>,
    }

    pub struct ListReply {
        pub checkpoints: Vec<Checkpoint>,
        /// The `cursor` of the next page.
        pub next: Option<String>,
    }

    pub struct ShowReply {
        #[serde(flatten)]
        pub checkpoint: Checkpoint,
        /// Every change since the parent.
        pub modified: Vec<FileChange>,
        /// How git's index differed from HEAD.
        pub staged: Vec<FileChange>,
        /// Whether a merge, pick, revert, rebase or `am` was in progress.
        pub merging: bool,
        /// The name of git's operation that was in progress.
        #[serde(default)]
        pub operation: Option<String>,
        pub nested_repos: Vec<NestedRepo>,
        /// Caches and linked worktrees, which are not saved even if git does not ignore them.
        pub left_out: Vec<Skipped>,
        pub note: Option<Note>,
        /// The to-dos of the session that was active when the checkpoint was made.
        pub todos: Vec<Todo>,
    }

    pub struct FileRequest {
        #[serde(flatten)]
        pub place: Place,
        #[serde(rename = "ref")]
        pub reference: String,
        /// Absolute, or relative to the repo's root.
        pub file: WirePath,
        /// Read what git's index held instead of what was on disk.
        #[serde(default)]
        pub staged: bool,
    }

    pub struct NestedRepo {
        #[serde(flatten)]
        pub path: WirePath,
        #[serde(flatten)]
        pub git: Head,
    }

    /// One server-sent event. Its `event:` line repeats `type`. In JSON it also has its `id` and,
    /// unless it is a `lagged` for all repos, its `repo`.
    #[serde(tag = "type", rename_all = "kebab-case")]
    pub enum StreamEvent {
        Checkpoint { checkpoint: Box<Checkpoint> },
        /// A checkpoint was pinned or unpinned, or got a test result.
        Updated { checkpoint: Box<Checkpoint> },
        Restored { repo: RepoRef, checkpoint: String },
        Deleted { checkpoints: Vec<String> },
        /// The reader fell behind and missed events, or a purge rewrote history. The reader should
        /// list the checkpoints again.
        Lagged,
        /// A session began or ended, or its journal or state changed.
        Session { session: String },
        /// A note was written, changed or made current. It is named by its checkpoint.
        Note { note: String },
        /// A test run was recorded or corrected.
        TestRun { passed: bool },
        /// A repo began or ceased to be watched, or was moved or lost.
        Repo { state: RepoState },
        #[serde(other)]
        Other,
    }
}

query! {
    #[serde(default)]
    pub struct ListQuery {
        pub kind: Option<String>,
        pub tag: Option<String>,
        pub session: Option<String>,
        /// The default is 20, and the maximum 1000.
        pub limit: Option<u32>,
        pub cursor: Option<String>,
        pub all_repos: bool,
    }

    pub struct RefQuery {
        /// An id, a name, a kind, `latest`, `REF~N`, `REF^` or `@TIME`.
        #[serde(rename = "ref")]
        pub reference: String,
    }
}

impl Reason {
    /// Whether a restore skips such a path only as a precaution, and restores it when the user
    /// names it.
    pub fn is_restored_if_named(self) -> bool {
        matches!(self, Self::OpenForWriting | Self::KeepsChanging | Self::Unstable)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::TooLarge => "over the size limit",
            Self::TooDeep => "nested too deeply",
            Self::Unreadable => "unreadable",
            Self::SpecialFile => "a socket, device or FIFO",
            Self::Ignored => "ignored",
            Self::Excluded => "excluded by the configuration",
            Self::Cache => "a cache",
            Self::Worktree => "a linked worktree, with a history of its own",
            Self::GitDirectory => "git's own data",
            Self::OwnDirectory => "ckpt's own data",
            Self::OutsideSparseCheckout => "outside the checkpoint's sparse checkout",
            Self::Rescued => "an ignored file, restored only if missing or named",
            Self::NoteFile => "a note, which a restore never deletes",
            Self::NestedRepoAbsent => "a nested repo that the checkpoint does not have",
            Self::NestedRepoOnOtherBranch => "a nested repo that is now on another branch",
            Self::HoldsOtherFiles => {
                "a directory that holds files which are not saved, or are in use"
            }
            Self::Damaged => "lost to damage in the store",
            Self::EditorFile => "an editor's swap, lock or backup file",
            Self::VersionControl => "another version control system's own data",
            Self::OpenForWriting => "open for writing in another process",
            Self::KeepsChanging => "still being written to",
            Self::Unstable => {
                "saved while it was changing or without its log, so the copy may be inconsistent"
            }
            Self::PartOfDatabase => "part of a SQLite database that is left out or left alone",
            Self::SandboxPlaceholder => "empty, and named like a placeholder of an agent's sandbox",
            Self::Mounted => "a mount point, or on a read-only file system",
            Self::Purged => "purged from the history",
            Self::Other => "for a reason that only a newer ckptctl knows",
        }
    }
}

impl std::fmt::Display for Head {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let commit = self.head.as_deref().map(crate::text::short_commit);
        match (self.branch.as_ref().map(crate::text::escape), commit) {
            (Some(branch), Some(commit)) => write!(f, "{branch} at {commit}"),
            (Some(branch), None) => write!(f, "{branch} with no commits"),
            (None, Some(commit)) => write!(f, "a detached HEAD at {commit}"),
            (None, None) => write!(f, "no branch"),
        }
    }
}
