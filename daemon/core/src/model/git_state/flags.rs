//! The assume-unchanged and skip-worktree flags of git's index.

use std::collections::{BTreeSet, HashSet};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::model::path::RelPath;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct IndexFlags {
    #[serde(skip_serializing_if = "Flagged::is_empty")]
    pub assume_unchanged: Flagged,
    #[serde(skip_serializing_if = "Flagged::is_empty")]
    pub skip_worktree: Flagged,
    /// A hash of the sparse checkout's patterns, from which git derives skip-worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sparse: Option<String>,
}

/// The index entries that have one flag. A directory stands for all the entries below it, which
/// keeps the list short in a sparse checkout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Flagged(BTreeSet<RelPath>);

impl Flagged {
    /// Takes every path in the index, with whether it has the flag.
    pub(crate) fn new<'a>(entries: impl Iterator<Item = (&'a RelPath, bool)> + Clone) -> Self {
        if entries.clone().all(|(_, is_set)| !is_set) {
            return Self::default();
        }
        let mut has_unflagged = HashSet::new();
        for (path, _) in entries.clone().filter(|(_, is_set)| !is_set) {
            has_unflagged.extend(directories_of(path));
        }
        let mut tops = BTreeSet::new();
        for (path, _) in entries.filter(|(_, is_set)| *is_set) {
            let top = directories_of(path).find(|dir| !has_unflagged.contains(dir));
            tops.insert(top.unwrap_or(path.as_bytes()));
        }
        Self(tops.into_iter().map(RelPath::new).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Only meaningful for a path that was in the index.
    pub(crate) fn contains(&self, path: &RelPath) -> bool {
        !self.is_empty()
            && (self.0.contains(path) || path.ancestors().any(|dir| self.0.contains(&dir)))
    }

    pub(super) fn remove_within(&mut self, dir: &RelPath) {
        self.0.retain(|path| !path.is_within(dir));
    }
}

/// Outermost first, without the root.
fn directories_of(path: &RelPath) -> impl Iterator<Item = &[u8]> {
    let bytes = path.as_bytes();
    bytes.find_iter("/").map(|slash| &bytes[..slash])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_stands_for_its_entries_if_all_have_the_flag() {
        let entries =
            [("far/a", true), ("far/b/c", true), ("near/a", true), ("near/b", false), ("x", false)]
                .map(|(path, is_set)| (RelPath::new(path), is_set));
        let flagged = Flagged::new(entries.iter().map(|(path, is_set)| (path, *is_set)));
        assert_eq!(serde_json::to_string(&flagged).unwrap(), r#"["far","near/a"]"#);
        for (path, is_set) in &entries {
            assert_eq!(flagged.contains(path), *is_set, "{path}");
        }
    }
}
