//! Tells that a step did not change a path, without reading its trees.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::change::Change;
use super::id::ObjectId;
use super::path::RelPath;

/// A step with more paths than this has no list.
const MAX_PATHS: usize = 256;

/// The hashes of the paths that a step changed, and of the directories above them. Sorted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangedPaths(Box<[PathHash]>);

/// The start of a path's BLAKE3 hash. It is stored, so it must be the same in every release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PathHash(u32);

impl PathHash {
    pub fn of(path: &RelPath) -> Self {
        let [a, b, c, ..] = ObjectId::of(path.as_bytes()).0;
        Self(u32::from_le_bytes([a, b, c, 0]))
    }
}

impl ChangedPaths {
    pub(crate) fn of(changes: &[Change]) -> Option<Self> {
        let mut hashes = BTreeSet::new();
        for Change { path, .. } in changes {
            hashes.insert(PathHash::of(path));
            hashes.extend(path.ancestors().map(|dir| PathHash::of(&dir)));
            if hashes.len() > MAX_PATHS {
                return None;
            }
        }
        Some(Self(hashes.into_iter().collect()))
    }

    /// Now and then it is true of a path that did not change. The root is never listed.
    pub fn may_contain(&self, path: PathHash) -> bool {
        self.0.binary_search(&path).is_ok()
    }
}
