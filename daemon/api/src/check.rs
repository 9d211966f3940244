//! Checking and repairing the store.

use crate::{Consent, RepoRef, WirePath};

wire! {
    #[derive(Default)]
    #[serde(default)]
    pub struct CheckRequest {
        /// Read every object and verify its hash, and not only see that it is there.
        pub deep: bool,
        /// Store damaged files afresh, from a work tree or from git.
        pub repair: bool,
        /// Take the paths that stay damaged out of their checkpoints, so that the rest can be restored.
        pub drop_lost: Option<Consent>,
    }

    #[derive(Default)]
    pub struct CheckReply {
        pub ok: bool,
        pub deep: bool,
        pub checkpoints: u64,
        pub objects: u64,
        /// What SQLite finds wrong with the file. `ckptd --salvage` mends that.
        pub database: Vec<String>,
        pub damaged: Vec<Damage>,
        pub healed: Vec<Damage>,
        pub dropped: Vec<Damage>,
        /// Names the set in `damaged`.
        pub id: String,
    }

    pub struct Damage {
        pub repo: RepoRef,
        pub part: Part,
        /// `.` for a part that is the whole checkpoint's.
        #[serde(flatten)]
        pub path: WirePath,
        /// The ids of those that need it, newest first.
        pub checkpoints: Vec<String>,
    }

    #[derive(Copy, PartialOrd, Ord)]
    #[serde(rename_all = "kebab-case")]
    pub enum Part {
        File,
        /// A directory's listing, and so all that is in it.
        Directory,
        /// What git's index held for the path.
        Staged,
        /// The record of git's state, or of what the checkpoint left out.
        Record,
        #[serde(other)]
        Other,
    }

    /// What `ckptd --salvage` prints.
    pub struct Salvaged {
        /// Where the damaged database is now.
        pub kept: String,
        pub checkpoints: u64,
        /// The tables of which some rows could not be read.
        pub incomplete: Vec<String>,
    }
}
