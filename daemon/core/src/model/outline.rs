//! The part of a checkpoint that passes over a whole history need.

use chrono::{DateTime, Utc};
use ckpt_api::Kind;

use super::changed_paths::ChangedPaths;
use super::id::CheckpointId;
use super::order::Order;
use super::record::Record;
use super::snapshot::Snapshot;

/// It is small enough to stay in memory for every checkpoint. Its fields mean what they do in [`Record`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outline {
    pub id: CheckpointId,
    pub parent: Option<CheckpointId>,
    pub order: Order,
    pub name: Box<str>,
    pub kind: Kind,
    pub created_at: DateTime<Utc>,
    pub pinned: bool,
    pub before_mass_deletion: bool,
    pub needed_by_session: bool,
    pub snapshot: Snapshot,
    pub files: u64,
    pub refs_digest: Option<Box<str>>,
    pub drops_commits: bool,
    pub has_commits: bool,
    pub is_bisect_checkout: bool,
    pub step: StepOutline,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepOutline {
    pub is_empty: bool,
    pub merged: u64,
    pub only_busy_files: bool,
    pub paths: Option<ChangedPaths>,
}

impl From<Record> for Outline {
    fn from(record: Record) -> Self {
        Self {
            has_commits: record.has_commits(),
            is_bisect_checkout: record.is_bisect_checkout(),
            id: record.id,
            parent: record.parent,
            order: record.order,
            name: record.name.into(),
            kind: record.kind,
            created_at: record.created_at,
            pinned: record.pinned,
            before_mass_deletion: record.before_mass_deletion,
            needed_by_session: record.needed_by_session,
            snapshot: record.snapshot,
            files: record.details.files,
            refs_digest: record.details.refs_digest.map(Into::into),
            drops_commits: record.details.drops_commits,
            step: StepOutline {
                is_empty: record.details.step.preview.is_empty(),
                merged: record.details.step.merged,
                only_busy_files: record.details.step.only_busy_files,
                paths: record.details.step.paths,
            },
        }
    }
}
