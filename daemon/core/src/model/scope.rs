//! Limits a command to some paths.

use super::path::RelPath;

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
    pub(crate) fn reaches(&self, dir: &RelPath) -> bool {
        self.covers(dir) || self.0.iter().any(|named| named.is_within(dir))
    }
}
