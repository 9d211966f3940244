//! Reads and splits the output of `git rev-list --parents`: a line for each commit and its parents.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::commits::ancestry::Children;

pub(super) fn commits(listing: &str) -> impl Iterator<Item = &str> {
    listing.lines().filter_map(|line| line.split(' ').next())
}

/// Each parent, with its child.
pub(super) fn links(listing: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = listing.lines().filter_map(|line| line.split_once(' '));
    lines.flat_map(|(child, parents)| parents.split_whitespace().map(move |parent| (parent, child)))
}

/// The parents that are not listed themselves.
pub(super) fn bases(listing: &str) -> BTreeSet<&str> {
    let listed: HashSet<&str> = commits(listing).collect();
    links(listing).map(|(parent, _)| parent).filter(|parent| !listed.contains(parent)).collect()
}

/// Groups the commits by which of `bases` they descend from. A parent is never in a later part
/// than its child.
pub(super) fn split_by_ancestors(listing: &str, bases: &[&str]) -> Vec<String> {
    let children = Children::new(links(listing));
    let descendants: Vec<_> = bases.iter().map(|base| children.descendants([*base])).collect();
    // A child descends from all that its parent does, so its key never sorts before the parent's.
    let mut parts: BTreeMap<Vec<bool>, String> = BTreeMap::new();
    for (line, commit) in listing.lines().zip(commits(listing)) {
        let key = descendants.iter().map(|of_base| of_base.contains(commit)).collect();
        parts.entry(key).or_default().extend([line, "\n"]);
    }
    parts.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sides_of_a_merge_come_apart_and_before_it() {
        let listing = "merge left right\nleft a\nright root b\nroot \n";
        assert_eq!(bases(listing), ["a", "b"].into());
        assert_eq!(
            split_by_ancestors(listing, &["a", "b"]),
            ["root \n", "right root b\n", "left a\n", "merge left right\n"]
        );
        assert_eq!(split_by_ancestors(listing, &[]), [listing]);
    }
}
