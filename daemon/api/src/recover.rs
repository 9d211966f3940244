//! Getting back what git has lost.

use chrono::{DateTime, Utc};

use crate::{Checkpoint, Consent, Place, WirePath};

wire! {
    #[derive(Default)]
    #[non_exhaustive]
    pub struct RecoverRequest {
        #[serde(flatten)]
        pub place: Place,
        #[serde(flatten)]
        pub consent: Consent,
        /// Recover only these: names from `lost`, the starts of commit ids, or `stash`.
        #[serde(default)]
        pub names: Vec<String>,
        /// What the caller has fetched for the plan's `fetch`. The daemon itself fetches nothing.
        #[serde(default)]
        pub fetched: Vec<Fetched>,
    }

    #[non_exhaustive]
    pub struct Fetched {
        /// The `repo` of the plan's `fetch`.
        pub repo: WirePath,
        /// The absolute path of the `objects` directory of a repo that has the commits. It is only read.
        pub objects: WirePath,
    }

    pub struct RecoverReply {
        /// False for a dry run, and when nothing could be put back.
        pub applied: bool,
        /// The plan's id. It changes whenever `lost` does.
        pub id: String,
        pub lost: Vec<Lost>,
        /// Commits that are needed, and that neither git nor the store has.
        pub fetch: Vec<Fetch>,
        /// If the repo's directory is gone or empty, the checkpoint whose files are restored too.
        pub files: Option<Checkpoint>,
        /// The refs and stashes that a rebuilt repository lacks, because a part of their history is missing.
        pub left_out: Vec<String>,
        pub warnings: Vec<String>,
    }

    pub struct Lost {
        pub kind: LostKind,
        /// A commit has the name of the branch that it gets, and a stash the place that it had.
        pub name: String,
        /// Git's id of the commit, or of an annotated tag. Empty for a repository without commits.
        pub commit: String,
        /// The first line of the commit's message. For a repository, where its HEAD was.
        pub subject: Option<String>,
        /// The directory of its git repo, which is `.` unless that is a nested one.
        pub repo: WirePath,
        /// The newest checkpoint that has it, and when that was made.
        pub checkpoint: String,
        pub last_seen: DateTime<Utc>,
        /// A part of its history is missing, so it cannot be put back without a fetch.
        pub incomplete: bool,
    }

    #[derive(Copy)]
    #[serde(rename_all = "kebab-case")]
    pub enum LostKind {
        Branch,
        Tag,
        Stash,
        /// A commit that no branch, tag or stash reaches.
        Commit,
        /// The whole git directory.
        Repository,
        #[serde(other)]
        Other,
    }

    pub struct Fetch {
        /// The directory of the git repo, relative to `root`.
        pub repo: WirePath,
        /// The watched directory. A URL that is a relative path starts from the git repo in it.
        pub root: WirePath,
        /// The remotes that may have the commits. It is empty if there was none.
        pub remotes: Vec<Remote>,
        /// The first 100 of the commits.
        pub commits: Vec<String>,
        /// `sha1` or `sha256`.
        pub object_format: String,
        /// The filter of a partial clone.
        pub filter: Option<String>,
    }

    pub struct Remote {
        pub name: String,
        /// Without credentials.
        pub url: String,
    }

    /// A saved commit that a purge drops.
    pub struct SavedCommit {
        /// The directory of its git repo, which is `.` unless that is a nested one.
        pub repo: WirePath,
        pub commit: String,
        /// Only the first 100 have one.
        pub subject: Option<String>,
    }
}

impl RecoverRequest {
    pub fn new(place: Place, consent: Consent, names: Vec<String>) -> Self {
        Self { place, consent, names, fetched: Vec::new() }
    }
}

impl Fetched {
    pub fn new(repo: WirePath, objects: WirePath) -> Self {
        Self { repo, objects }
    }
}
