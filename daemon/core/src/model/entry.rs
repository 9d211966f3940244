//! What a tree holds for one name.

use serde::{Deserialize, Serialize};

use super::id::ObjectId;

/// The order of these variants is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntryKind {
    File,
    Symlink,
    Dir,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub kind: EntryKind,
    /// Permission bits; 0 for a symlink.
    pub mode: u16,
    /// Ignored by git, and held only because of a `rescue` pattern.
    pub rescued: bool,
    /// In bytes; for a directory, how many files lie under it.
    pub size: u64,
    /// A file's bytes, a symlink's target or a directory's tree.
    pub id: ObjectId,
}

impl Entry {
    /// An entry for a tree, with no mode or size.
    pub fn directory(id: ObjectId) -> Self {
        Self { kind: EntryKind::Dir, mode: 0, rescued: false, size: 0, id }
    }

    pub fn is_dir(&self) -> bool {
        self.kind == EntryKind::Dir
    }

    pub(crate) fn file_count(&self) -> u64 {
        if self.is_dir() { self.size } else { 1 }
    }

    /// Whether the path itself is the same on disk. A directory's contents are not compared.
    pub fn same_on_disk(&self, other: &Self) -> bool {
        self.kind == other.kind && self.mode == other.mode && (self.is_dir() || self.id == other.id)
    }
}

/// [`Entry::same_on_disk`], where either side may be absent.
pub fn same_on_disk(a: Option<&Entry>, b: Option<&Entry>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => a.same_on_disk(b),
        (a, b) => a.is_none() && b.is_none(),
    }
}
