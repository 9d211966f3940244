//! Checking and repairing the store.

use crate::{Consent, RepoRef, WirePath};

wire! {
    #[derive(Default)]
    #[serde(default)]
    pub struct CheckRequest {
        /// Read every object and verify its hash. Otherwise only its presence is checked.
        pub deep: bool,
        /// Replace damaged contents with intact copies from a work tree or from git.
        pub repair: bool,
        /// Remove the paths that cannot be repaired from their checkpoints, so that the rest can be
        /// restored.
        pub drop_lost: Option<Consent>,
    }

    #[derive(Default)]
    pub struct CheckReply {
        pub ok: bool,
        pub deep: bool,
        pub checkpoints: u64,
        pub objects: u64,
        /// The problems that SQLite finds in the database file. `ckptd --salvage` repairs those.
        pub database: Vec<String>,
        pub damaged: Vec<Damage>,
        pub healed: Vec<Damage>,
        pub dropped: Vec<Damage>,
        /// Identifies the set in `damaged`. Pass it as `approved` in `drop_lost`.
        pub id: String,
    }

    pub struct Damage {
        pub repo: RepoRef,
        pub part: Part,
        /// `.` if the damaged part belongs to the checkpoint as a whole.
        #[serde(flatten)]
        pub path: WirePath,
        /// The ids of the affected checkpoints, newest first.
        pub checkpoints: Vec<String>,
    }

    /// The part of a checkpoint that is damaged.
    #[derive(Copy, PartialOrd, Ord)]
    #[serde(rename_all = "kebab-case")]
    pub enum Part {
        File,
        /// A directory's listing. Without it, nothing in that directory can be read.
        Directory,
        /// What git's index held for the path.
        Staged,
        /// Saved commits of the git repo at the path.
        Commits,
        /// The record of git's state, or of what the checkpoint left out.
        Record,
        #[serde(other)]
        Other,
    }

    /// What `ckptd --salvage` prints.
    pub struct Salvaged {
        /// The path to which the damaged database was moved.
        pub kept: String,
        pub checkpoints: u64,
        /// The tables in which some rows could not be read.
        pub incomplete: Vec<String>,
    }
}
