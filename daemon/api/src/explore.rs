//! The versions of a path, and bisecting, exporting, purging and reverting.

use crate::{Checkpoint, Consent, FileDiff, NestedRepo, Place, RepoRef, WirePath};

wire! {
    #[derive(Default)]
    #[serde(default)]
    pub struct LogRequest {
        #[serde(flatten)]
        pub place: Place,
        /// A file or a directory: absolute, or relative to the repo's root. The default is the
        /// whole repo.
        pub file: WirePath,
        pub patch: bool,
        /// The default is 100, and the maximum 1000. A page has fewer versions if their patches are
        /// long.
        pub limit: Option<u32>,
        pub cursor: Option<String>,
    }

    pub struct LogReply {
        /// Newest first.
        pub versions: Vec<Version>,
        /// The `cursor` of the next page.
        pub next: Option<String>,
    }

    pub struct Version {
        /// The first checkpoint that contains this version.
        pub checkpoint: Checkpoint,
        /// The agent whose tool call made the change. Null if it was made outside any tool call.
        pub agent: Option<String>,
        /// That agent's session, and the turn and the prompt that the call was for. They can differ
        /// from the checkpoint's own where two agents worked at once.
        #[serde(default)]
        pub session: Option<String>,
        #[serde(default)]
        pub turn: Option<u64>,
        #[serde(default)]
        pub prompt: Option<String>,
        /// Set if someone other than that agent may have made the change, and says why.
        pub doubt: Option<String>,
        pub files_changed: u64,
        /// The first 100 changed files.
        pub files: Vec<FileDiff>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct BisectStart {
        #[serde(flatten)]
        pub place: Place,
        /// The process that runs the bisect. The bisect ends when that process exits.
        pub pid: u32,
        /// A REF. The default is the last `tests-passing` or `verified` checkpoint.
        pub good: Option<String>,
        /// A REF. The default is the current files.
        pub bad: Option<String>,
        /// A new or empty directory in which each state is checked out. The default is the work
        /// tree.
        pub scratch: Option<WirePath>,
    }

    pub struct BisectRange {
        pub repo: RepoRef,
        /// One checkpoint id for each distinct state of the files, from the good state to the bad
        /// one. It is that of the first checkpoint with the state.
        pub states: Vec<String>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct BisectStep {
        #[serde(flatten)]
        pub place: Place,
        pub pid: u32,
        /// The id of the checkpoint to check out.
        pub checkpoint: String,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct BisectEnd {
        #[serde(flatten)]
        pub place: Place,
        pub pid: u32,
    }

    #[derive(Default)]
    pub struct BisectEnded {
        /// False if the daemon restarted during the bisect. The restart may have changed the files
        /// while the test command was running.
        pub was_under_way: bool,
        /// The files that were written in the work tree during the bisect, each with the last
        /// checkpoint that contains what was written.
        pub written: Vec<Holder>,
        /// The files in `written` that stay in the work tree, because they were created during an
        /// agent's tool call.
        #[serde(default)]
        pub kept: Vec<WirePath>,
        /// Reports each state that was only partly checked out, and a work tree that was only
        /// partly restored.
        #[serde(default)]
        pub warnings: Vec<String>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct ExportRequest {
        #[serde(flatten)]
        pub place: Place,
        #[serde(rename = "ref")]
        pub reference: String,
        /// A new or empty directory to write the files to. Rescued files and nested repos are left
        /// out.
        pub to: WirePath,
    }

    /// The facts that are needed, besides the files, to turn a checkpoint into a git commit.
    pub struct ExportReply {
        pub checkpoint: Checkpoint,
        /// Files of the checkpoint's HEAD commit that could not be saved. They are missing from the
        /// directory, but must not be committed as deleted.
        pub not_held: Vec<WirePath>,
        /// Files that were in git's index but not in the HEAD commit. They must be committed even
        /// if ignored.
        pub added: Vec<WirePath>,
        pub nested_repos: Vec<NestedRepo>,
        /// The note that was written for exactly these files, as Markdown.
        pub note: Option<String>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct PurgeRequest {
        #[serde(flatten)]
        pub place: Place,
        #[serde(flatten)]
        pub consent: Consent,
        /// A file or a directory: absolute, or relative to the repo's root.
        pub file: WirePath,
    }

    pub struct PurgeReply {
        pub applied: bool,
        /// The plan's id. It changes whenever the contents to erase change.
        pub id: String,
        #[serde(flatten)]
        pub path: WirePath,
        /// How many checkpoints contain the path.
        pub checkpoints: u64,
        /// How many different contents the path has in them.
        pub versions: u64,
        /// The first 100 other paths that have one of those contents. Such content stays in the
        /// store.
        pub also_held_by: Vec<Holder>,
        /// The saved commits that hold the path. They are dropped, and are not saved again.
        #[serde(default)]
        pub commits: Vec<crate::SavedCommit>,
        pub warnings: Vec<String>,
    }

    /// Erases a text from the whole store, so it names no repo.
    #[derive(Default)]
    #[non_exhaustive]
    pub struct PurgeTextRequest {
        #[serde(flatten)]
        pub consent: Consent,
        /// The text to erase, up to 64 KiB. It never appears in a reply, an error or the log.
        pub text: String,
    }

    #[derive(Default)]
    #[non_exhaustive]
    pub struct PurgeTextReply {
        pub applied: bool,
        /// The plan's id. It changes whenever the set of affected records changes.
        pub id: String,
        /// Where the text is erased.
        pub erased: Vec<TextPlace>,
        /// The first 100 saved files that contain the text. It stays in them until they are purged
        /// by path.
        pub files: Vec<TextHolder>,
        /// Note files, follow-up records and agents' own transcripts that contain the text. They are
        /// not changed.
        pub files_on_disk: Vec<WirePath>,
        pub warnings: Vec<String>,
    }

    #[non_exhaustive]
    pub struct TextPlace {
        /// Null for records that belong to no repo.
        pub repo: Option<RepoRef>,
        /// Such as `journal entry`, `checkpoint`, `note` or `log`.
        pub kind: String,
        /// How many records of that kind contain the text.
        pub count: u64,
    }

    #[non_exhaustive]
    pub struct TextHolder {
        /// The file, and the newest checkpoint in which it contains the text.
        #[serde(flatten)]
        pub file: Holder,
        /// The command that purges the file.
        pub command: String,
    }

    /// A path in one checkpoint of one repo.
    pub struct Holder {
        pub repo: RepoRef,
        pub checkpoint: String,
        #[serde(flatten)]
        pub path: WirePath,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct RevertRequest {
        #[serde(flatten)]
        pub place: Place,
        #[serde(flatten)]
        pub consent: Consent,
        /// A REF, or a range `A..B`. Give either this or `session`.
        #[serde(rename = "ref")]
        pub reference: Option<String>,
        pub session: Option<String>,
        /// Revert only the changes to these paths. Each is absolute, or relative to the repo's
        /// root.
        pub paths: Vec<WirePath>,
        /// Proceed despite conflicts, and write git's conflict markers into text files.
        pub markers: bool,
    }

    /// The parts of a plan that only a revert has.
    #[derive(Default)]
    pub struct RevertFacts {
        pub session: Option<String>,
        /// The turn of that session, if only one is reverted.
        #[serde(default)]
        pub turn: Option<u64>,
        /// For a range: the id of the checkpoint that it starts after.
        #[serde(default)]
        pub since: Option<String>,
        /// How many steps are reverted.
        pub steps: u64,
        pub conflicts: Vec<Snag>,
        /// Whether the revert proceeds despite conflicts.
        pub markers: bool,
        /// Changes that are not reverted, because it is not certain that the session made them.
        pub unattributed: Vec<Snag>,
    }

    /// A path that cannot be reverted cleanly, and the reason.
    pub struct Snag {
        #[serde(flatten)]
        pub path: WirePath,
        pub why: String,
    }
}

impl PurgeTextRequest {
    pub fn new(text: String, consent: Consent) -> Self {
        Self { consent, text }
    }
}

impl TextPlace {
    pub fn new(repo: Option<RepoRef>, kind: &str, count: u64) -> Self {
        Self { repo, kind: kind.into(), count }
    }
}

impl TextHolder {
    pub fn new(file: Holder, command: String) -> Self {
        Self { file, command }
    }
}
