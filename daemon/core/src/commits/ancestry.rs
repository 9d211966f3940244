//! Finds which commits descend from which.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

/// The children of each commit.
pub(crate) struct Children<'a>(HashMap<&'a str, Vec<&'a str>>);

impl<'a> Children<'a> {
    /// Each link is a parent and its child.
    pub fn new(links: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        Self(links.into_group_map())
    }

    pub fn descendants<'b>(&self, commits: impl IntoIterator<Item = &'b str>) -> HashSet<&'a str> {
        let children_of = |commit: &str| self.0.get(commit).into_iter().flatten().copied();
        let mut descendants = HashSet::new();
        let mut pending: Vec<&str> = commits.into_iter().flat_map(children_of).collect();
        while let Some(commit) = pending.pop() {
            if descendants.insert(commit) {
                pending.extend(children_of(commit));
            }
        }
        descendants
    }
}
