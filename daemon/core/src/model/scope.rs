//! Limits a command to some paths.

use std::collections::HashSet;

use super::id::ObjectId;
use super::path::{RelPath, folded};
use super::tree::Trees;
use crate::error::{Error, Result};

/// The paths that a command is limited to. With none, it is the whole repo.
#[derive(Clone, Debug, Default)]
pub struct Scope(pub Vec<RelPath>);

impl Scope {
    pub fn is_whole(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, path: &RelPath) -> bool {
        self.is_whole() || self.0.iter().any(|named| path.is_within(named))
    }

    /// Whether anything that it covers is, or lies under, `dir`.
    pub fn reaches(&self, dir: &RelPath) -> bool {
        self.covers(dir) || self.0.iter().any(|named| named.is_within(dir))
    }

    /// Fails on a path that none of the trees has, which is most likely a typo. Of several
    /// spellings of one path, one is enough.
    pub fn require_in(&self, trees: &impl Trees, roots: &[ObjectId]) -> Result<()> {
        let mut held = HashSet::new();
        for path in &self.0 {
            for &root in roots {
                if path.is_root() || trees.entry_at(root, path)?.is_some() {
                    held.insert(folded(path.as_bytes()));
                }
            }
        }
        match self.0.iter().find(|path| !held.contains(&folded(path.as_bytes()))) {
            Some(path) => Err(Error::NotInCheckpoint { path: path.clone() }),
            None => Ok(()),
        }
    }
}
