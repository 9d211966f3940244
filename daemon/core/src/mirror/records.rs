//! The records in a mirror's index. They are part of its format, which `docs/mirror.md` describes.

use chrono::{DateTime, Utc};
use ckpt_api::{JournalEntry, Kind, Note, SessionState, WirePath};
use serde::{Deserialize, Serialize};

use crate::model::{CheckpointId, Details, GitRepoKey, ObjectId, PackBase, Record, Snapshot};

/// An import adds them in the order of these variants, so that each finds what it refers to.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum MirrorRecord {
    Pack(PackRecord),
    Checkpoint(Box<CheckpointRecord>),
    Note { checkpoint: CheckpointId, rank: i64, derived: bool, note: Box<Note> },
    Session(Box<SessionRecord>),
    Journal { session: String, seq: i64, entry: Box<JournalEntry> },
    Transcript(TranscriptRecord),
}

#[derive(Serialize, Deserialize)]
pub(super) struct CheckpointRecord {
    pub id: CheckpointId,
    pub parent: Option<CheckpointId>,
    pub position: i64,
    pub seq: i64,
    pub name: String,
    pub kind: Kind,
    pub created_at: DateTime<Utc>,
    pub session: Option<String>,
    pub pinned: bool,
    pub before_mass_deletion: bool,
    pub needed_by_session: bool,
    pub tree: ObjectId,
    pub context: ObjectId,
    pub git: Option<ObjectId>,
    pub refs: Option<ObjectId>,
    pub details: Details,
}

/// A pack of git's objects.
#[derive(Serialize, Deserialize)]
pub(super) struct PackRecord {
    pub seq: i64,
    pub git_repo: GitRepoKey,
    pub data: ObjectId,
    /// An object with the id of each of its commits and tags on a line.
    pub commits: ObjectId,
    pub first_commit: String,
    pub bases: Vec<PackBase>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SessionRecord {
    pub id: String,
    pub agent: String,
    pub started_at: DateTime<Utc>,
    pub active_at: DateTime<Utc>,
    pub ended_at: Option<DateTime<Utc>>,
    pub state: SessionState,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TranscriptRecord {
    pub session: String,
    pub seq: i64,
    pub file: WirePath,
    pub dir: WirePath,
    pub start: u64,
    pub length: u64,
    pub turn: Option<u64>,
    /// An object with its lines, compressed with zstd. None if they were purged.
    pub text: Option<ObjectId>,
}

impl MirrorRecord {
    /// Unique in its project.
    pub fn key(&self) -> String {
        match self {
            Self::Pack(pack) => format!("pack/{}", pack.seq),
            Self::Checkpoint(checkpoint) => format!("checkpoint/{}", checkpoint.id),
            Self::Note { checkpoint, .. } => format!("note/{checkpoint}"),
            Self::Session(session) => format!("session/{}", session.id),
            Self::Journal { session, seq, .. } => format!("journal/{session}/{seq}"),
            Self::Transcript(piece) => format!("transcript/{}/{}", piece.session, piece.seq),
        }
    }

    pub fn import_order(&self) -> (u8, i64, i64) {
        match self {
            Self::Pack(pack) => (0, pack.seq, 0),
            Self::Checkpoint(checkpoint) => (1, checkpoint.position, checkpoint.seq),
            Self::Note { .. } => (2, 0, 0),
            Self::Session(_) => (3, 0, 0),
            Self::Journal { seq, .. } => (4, *seq, 0),
            Self::Transcript(piece) => (5, piece.seq, 0),
        }
    }
}

impl CheckpointRecord {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot { tree: self.tree, context: self.context, git: self.git, refs: self.refs }
    }
}

impl From<Record> for CheckpointRecord {
    fn from(record: Record) -> Self {
        let Snapshot { tree, context, git, refs } = record.snapshot;
        Self {
            id: record.id,
            parent: record.parent,
            position: record.order.position,
            seq: record.order.seq,
            name: record.name,
            kind: record.kind,
            created_at: record.created_at,
            session: record.session,
            pinned: record.pinned,
            before_mass_deletion: record.before_mass_deletion,
            needed_by_session: record.needed_by_session,
            tree,
            context,
            git,
            refs,
            details: record.details,
        }
    }
}
