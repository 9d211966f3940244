//! The index as a difference from HEAD.

use super::Listed;
use crate::model::diff::pair_up;
use crate::model::{Staged, StagedEntry};

pub fn index_delta(mut head: Vec<Listed>, mut index: Vec<Listed>) -> Vec<Staged> {
    for listing in [&mut head, &mut index] {
        listing.sort_by(|a, b| (&a.path, a.stage).cmp(&(&b.path, b.stage)));
    }
    let by_path = index.chunk_by(|a, b| a.path == b.path);
    let pairs = pair_up(&head, by_path, |committed, stages| committed.path.cmp(&stages[0].path));
    let staged = pairs.filter_map(|(committed, stages)| {
        let stages = stages.unwrap_or_default();
        if let (Some(committed), [only]) = (committed, stages)
            && (only.stage, only.intent_to_add, only.mode, &only.oid)
                == (0, false, committed.mode, &committed.oid)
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
    use crate::model::RelPath;

    #[test]
    fn holds_only_what_differs_from_head() {
        let entry = |path, stage, oid| Listed {
            path: RelPath::new(path),
            stage,
            oid: vec![oid],
            ..Listed::default()
        };
        let head = vec![
            entry("same", 0, 1),
            entry("edited", 0, 1),
            entry("gone", 0, 1),
            entry("both", 0, 1),
        ];
        let index = vec![
            entry("same", 0, 1),
            entry("edited", 0, 2),
            entry("new", 0, 1),
            entry("both", 3, 2),
            entry("both", 2, 1),
        ];
        let delta = index_delta(head, index);
        let shown: Vec<_> =
            delta.iter().map(|s| format!("{} {}", s.to_wire().status.letter(), s.path)).collect();
        assert_eq!(shown, ["U both", "M edited", "D gone", "A new"]);
    }
}
