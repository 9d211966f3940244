//! The index as a difference from HEAD.

use itertools::Itertools;

use super::index::IndexEntry;
use crate::model::{RelPath, Staged, StagedEntry};

/// Drops the entries under `dirs`, which must not contain each other.
pub fn without_dirs(mut index: Vec<IndexEntry>, dirs: &[RelPath]) -> Vec<IndexEntry> {
    if dirs.iter().any(RelPath::is_root) {
        return Vec::new();
    }
    let mut prefixes: Vec<_> = dirs.iter().map(|dir| [dir.as_bytes(), b"/"].concat()).collect();
    prefixes.sort();
    index.retain(|entry| {
        let path = entry.path.as_bytes();
        let earlier = &prefixes[..prefixes.partition_point(|prefix| prefix.as_slice() <= path)];
        !earlier.last().is_some_and(|prefix| path.starts_with(prefix))
    });
    index
}

pub fn index_delta(mut head: Vec<IndexEntry>, mut index: Vec<IndexEntry>) -> Vec<Staged> {
    for listing in [&mut head, &mut index] {
        listing.sort_by(|a, b| (&a.path, a.stage).cmp(&(&b.path, b.stage)));
    }
    let by_path = index.chunk_by(|a, b| a.path == b.path);
    let pairs = head.iter().merge_join_by(by_path, |file, stages| file.path.cmp(&stages[0].path));
    let staged = pairs.filter_map(|pair| {
        let (committed, stages) = pair.left_and_right();
        let stages = stages.unwrap_or_default();
        if let (Some(committed), [only]) = (committed, stages)
            && only.stage == 0
            && !only.intent_to_add
            && only.mode == committed.mode
            && only.oid == committed.oid
        {
            return None;
        }
        let entries = stages.iter().map(|entry| StagedEntry {
            stage: entry.stage,
            mode: entry.mode,
            oid: hex::encode(&entry.oid),
            intent_to_add: entry.intent_to_add,
            content: None,
        });
        let path = committed.or(stages.first())?.path.clone();
        Some(Staged { path, in_head: committed.is_some(), entries: entries.collect() })
    });
    staged.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_is_not_confused_with_names_that_begin_alike() {
        let paths = ["a", "a-b/c", "a.c", "a/b", "a/c/d", "a0", "b/a/c", "b/c"];
        let index =
            paths.map(|path| IndexEntry { path: RelPath::new(path), ..IndexEntry::default() });
        let left = without_dirs(index.to_vec(), &["b/a", "a"].map(RelPath::new));
        let left: Vec<_> = left.iter().map(|entry| entry.path.to_string()).collect();
        assert_eq!(left, ["a", "a-b/c", "a.c", "a0", "b/c"]);
        assert_eq!(without_dirs(index.to_vec(), &[RelPath::root()]), []);
    }

    #[test]
    fn holds_only_what_differs_from_head() {
        let entry = |(path, stage, oid)| {
            let path = RelPath::new(path);
            IndexEntry { path, stage, oid: vec![oid], ..IndexEntry::default() }
        };
        let head = [("same", 0, 1), ("edited", 0, 1), ("gone", 0, 1), ("both", 0, 1)];
        let index =
            [("same", 0, 1), ("edited", 0, 2), ("new", 0, 1), ("both", 3, 2), ("both", 2, 1)];
        let delta = index_delta(head.map(entry).into(), index.map(entry).into());
        let shown: Vec<_> =
            delta.iter().map(|s| format!("{} {}", s.to_wire().status.letter(), s.path)).collect();
        assert_eq!(shown, ["U both", "M edited", "D gone", "A new"]);
    }
}
