//! The routes over which a client copies the store to a mirror, and back.
//!
//! The daemon says what there is to copy, and checks what comes back. The client encrypts and
//! transfers it. A *record* is a checkpoint, a note or the like, as JSON. An *object* is a content
//! that records refer to by its hash.

mod frame;

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
pub use frame::{Frame, FrameKind, Hash};

use crate::{Head, Place, WirePath};

wire! {
    /// A repo, as the mirror's index describes it.
    #[derive(Default)]
    #[serde(default)]
    #[non_exhaustive]
    pub struct Project {
        /// The repo's id on its own machine.
        pub id: String,
        /// The name of its directory.
        pub name: String,
        pub root: WirePath,
        /// The projects that it has pulled from.
        pub sources: Vec<Source>,
        /// Commits that any clone of it is likely to have, and a hash of its `origin` URL.
        pub lineage: Vec<String>,
        pub checkpoints: u64,
        pub newest: Option<Newest>,
        /// Its last change, unless it has restored another machine's checkpoint since.
        pub last_work: Option<Work>,
    }

    pub struct Newest {
        pub id: String,
        pub at: DateTime<Utc>,
        pub git: Option<Head>,
    }

    #[derive(Copy)]
    pub struct Work {
        /// Its place in that machine's history. Unlike the time, it does not depend on a clock.
        pub position: i64,
        pub at: DateTime<Utc>,
    }

    pub struct Source {
        pub machine: String,
        pub project: String,
        /// Whether its checkpoints got other ids. See [`changed_id`].
        pub changes_ids: bool,
        /// The position of the newest of its checkpoints that was restored, or 0.
        pub restored: i64,
    }

    /// Says which prefix of which mirror a store writes to, and how far it has come.
    pub struct Mark {
        pub mirror: String,
        pub machine: String,
        /// The number and the random name of the last index that it began to write.
        pub number: u64,
        pub nonce: String,
    }

    #[derive(Default)]
    pub struct MarkRequest {
        /// Without it, the mark is only read.
        #[serde(default)]
        pub set: Option<Mark>,
    }

    pub struct MarkReply {
        pub mark: Option<Mark>,
    }

    #[derive(Default)]
    pub struct InventoryRequest {}

    /// A message in an inventory. Between them come the objects that the store does not hold as
    /// such: transcripts, and lists of commits.
    #[serde(rename_all = "snake_case")]
    pub enum InventoryPart {
        /// The records that follow are this project's.
        Project(Box<Project>),
        /// The key and the JSON text of each.
        Records(Vec<(String, String)>),
        /// Objects that refer to others, or describe files.
        Metadata(Vec<Hash>),
        /// The contents of files, and git's packs.
        Data(Vec<Hash>),
        End(InventoryEnd),
    }

    #[derive(Default)]
    pub struct InventoryEnd {
        /// It changes whenever something has been purged.
        pub purges: u64,
        pub with_secrets: bool,
        /// The store is damaged, so its records may need objects that are not listed.
        pub is_incomplete: bool,
        pub warnings: Vec<String>,
    }

    pub struct ObjectsRequest {
        pub ids: Vec<Hash>,
    }

    pub struct NewRepoRequest {
        /// The absolute path of a new or empty directory.
        pub dir: WirePath,
    }

    /// Asks for another machine's history to be added to a repo. Send it until nothing is `wanted`,
    /// or nothing more can be had, and then once more with `finish`.
    #[derive(Default)]
    pub struct ImportRequest {
        pub place: Place,
        /// The client's process. What it has sent is kept from being swept while it lives.
        pub pid: u32,
        pub machine: String,
        pub machine_name: String,
        pub project: Project,
        /// All of the project's records, as JSON text, by their keys.
        pub records: BTreeMap<String, String>,
        pub step: ImportStep,
        /// Also take the checkpoints that lack some files, without those.
        pub partial: bool,
        /// Where each agent keeps its files on this machine, by its name.
        pub agent_dirs: BTreeMap<String, WirePath>,
    }

    #[derive(Default)]
    #[serde(rename_all = "snake_case")]
    pub enum ImportStep {
        /// Only say which objects are wanted.
        #[default]
        Look,
        Finish,
        /// Add nothing, and say what the loss of these objects affects. No `place` is needed.
        Assess { lost: Vec<Hash> },
    }

    #[derive(Default)]
    pub struct ImportReply {
        pub wanted: Vec<Hash>,
        /// How many checkpoints were added.
        pub added: u64,
        /// The id here of the project's newest checkpoint, if the repo has it.
        pub newest: Option<String>,
        pub affected: Vec<Affected>,
    }

    /// Something that checkpoints need, and that is missing or is not valid.
    pub struct Affected {
        /// A path, or else a description.
        pub what: String,
        pub checkpoints: u64,
    }

    pub struct Stored {
        pub objects: u64,
    }
}

/// The id that a pulled checkpoint gets in a repo whose source [changes ids](Source::changes_ids).
pub fn changed_id(repo: &str, id: &str) -> String {
    format!("{:.12}", Hash::of(format!("{repo} {id}").as_bytes()))
}
