//! Questions to the history: a path's versions, bisecting, exporting and purging.

use crate::{Checkpoint, Consent, FileDiff, NestedRepo, Place, RepoRef, WirePath};

wire! {
    #[derive(Default)]
    #[serde(default)]
    pub struct LogRequest {
        #[serde(flatten)]
        pub place: Place,
        /// A file or a directory: absolute, or relative to the repo's root.
        pub file: WirePath,
        pub patch: bool,
        /// 100 unless given, and 1000 at most. A page of long patches ends sooner.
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
        /// The first checkpoint that has it.
        pub checkpoint: Checkpoint,
        /// The agent whose tool call made the change. Null for a change outside any.
        pub agent: Option<String>,
        /// Why the change may not be that session's after all.
        pub doubt: Option<String>,
        pub files_changed: u64,
        /// The first 100.
        pub files: Vec<FileDiff>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct BisectStart {
        #[serde(flatten)]
        pub place: Place,
        /// The process that runs the bisection. It ends when that process does.
        pub pid: u32,
        /// A REF; the last `tests-passing` or `verified` checkpoint unless given.
        pub good: Option<String>,
        /// A REF; the files as they are now unless given.
        pub bad: Option<String>,
        /// A new or empty directory for the trees. Without one they go into the work tree.
        pub scratch: Option<WirePath>,
    }

    pub struct BisectRange {
        pub repo: RepoRef,
        /// The id of the first checkpoint of each state, from the good one to the bad one.
        pub states: Vec<String>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct BisectStep {
        #[serde(flatten)]
        pub place: Place,
        pub pid: u32,
        /// The id of the state to put in place.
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
        /// False if the daemon has restarted since, which may have changed the files under the command.
        pub was_under_way: bool,
        /// The files that were written in the work tree meanwhile, each with the last checkpoint that has it so.
        pub written: Vec<Holder>,
        /// Those of them that stay in the work tree: new files, where an agent's tool call was open.
        #[serde(default)]
        pub kept: Vec<WirePath>,
        /// Where a state was not wholly put in place, or the work tree not wholly put back.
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
        /// A new or empty directory. It gets the files, without rescued ones and nested repos.
        pub to: WirePath,
    }

    /// What git needs beside the files, to make a commit of a checkpoint.
    pub struct ExportReply {
        pub checkpoint: Checkpoint,
        /// Files of its commit that it could not hold. They are absent, and not deleted.
        pub not_held: Vec<WirePath>,
        /// Files that were in git's index and not in the commit. They count even if ignored.
        pub added: Vec<WirePath>,
        pub nested_repos: Vec<NestedRepo>,
        /// The note of these very files, as Markdown.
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
        /// Changes whenever the contents to erase do.
        pub id: String,
        #[serde(flatten)]
        pub path: WirePath,
        /// How many checkpoints hold the path, and how many different contents.
        pub checkpoints: u64,
        pub versions: u64,
        /// The first 100 other paths that hold one of those contents, which therefore stays.
        pub also_held_by: Vec<Holder>,
        pub warnings: Vec<String>,
    }

    /// It is about the whole store, so it names no repo.
    #[derive(Default)]
    pub struct PurgeTextRequest {
        #[serde(flatten)]
        pub consent: Consent,
        /// Up to 64 KiB. No reply, error or log repeats it.
        pub text: String,
    }

    pub struct PurgeTextReply {
        pub applied: bool,
        /// Changes whenever the records to change do.
        pub id: String,
        /// Where the text is erased.
        pub erased: Vec<TextPlace>,
        /// The first 100 files in checkpoints that hold it. It stays there until they are purged.
        pub files: Vec<TextHolder>,
        /// Notes and records of follow-ups on disk that hold it. They are left as they are.
        pub files_on_disk: Vec<WirePath>,
        pub warnings: Vec<String>,
    }

    pub struct TextPlace {
        /// Null for what belongs to no repo.
        pub repo: Option<RepoRef>,
        /// Such as `journal entry`, `checkpoint`, `note` or `log`.
        pub kind: String,
        /// How many of those hold it.
        pub count: u64,
    }

    pub struct TextHolder {
        /// With the newest checkpoint in which the file holds it.
        #[serde(flatten)]
        pub file: Holder,
        /// The command that purges the file.
        pub command: String,
    }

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
        /// Give either this or `session`.
        #[serde(rename = "ref")]
        pub reference: Option<String>,
        pub session: Option<String>,
        /// Take back the changes to these only. Each is absolute, or relative to the repo's root.
        pub paths: Vec<WirePath>,
        /// Go ahead despite conflicts, and mark those in text files as git does.
        pub markers: bool,
    }

    /// What a revert's plan has beyond a restore's.
    #[derive(Default)]
    pub struct RevertFacts {
        pub session: Option<String>,
        /// How many steps it takes back.
        pub steps: u64,
        pub conflicts: Vec<Snag>,
        /// Whether it goes ahead despite them.
        pub markers: bool,
        /// Changes that may be the session's, and are left as they are.
        pub unattributed: Vec<Snag>,
    }

    pub struct Snag {
        #[serde(flatten)]
        pub path: WirePath,
        pub why: String,
    }
}
