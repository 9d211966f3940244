//! Finds paths in stored trees, under any of their spellings.

use std::collections::{BTreeSet, HashSet};

use super::listing::Trees;
use crate::error::{Error, Result};
use crate::model::{ObjectId, RelPath, Scope, folded};

/// Collects the spellings that trees have for a path: those that are the same when [`folded`].
pub struct Spellings {
    names: Vec<Vec<u8>>,
    /// Trees share most of their directories, and each is searched once.
    searched: HashSet<(RelPath, ObjectId)>,
    pub found: BTreeSet<RelPath>,
}

impl Spellings {
    pub fn of(path: &RelPath) -> Self {
        let names = path.names().map(folded).collect();
        Self { names, searched: HashSet::new(), found: BTreeSet::new() }
    }

    pub fn search(&mut self, trees: &impl Trees, root: ObjectId) -> Result<()> {
        let mut pending = vec![(RelPath::root(), root)];
        while let Some((dir, id)) = pending.pop() {
            let depth = dir.names().count();
            let Some(wanted) = self.names.get(depth) else { continue };
            if !self.searched.insert((dir.clone(), id)) {
                continue;
            }
            for (name, entry) in &trees.tree(id)?.0 {
                if folded(name) != *wanted {
                    continue;
                }
                if depth + 1 == self.names.len() {
                    self.found.insert(dir.join(name));
                } else if entry.is_dir() {
                    pending.push((dir.join(name), entry.id));
                }
            }
        }
        Ok(())
    }
}

/// Fails on a path that none of the trees has, which is most likely a typo. Of several
/// spellings of one path, one is enough.
pub fn require_paths(trees: &impl Trees, scope: &Scope, roots: &[ObjectId]) -> Result<()> {
    let mut held = HashSet::new();
    for path in &scope.0 {
        for &root in roots {
            if path.is_root() || trees.entry_at(root, path)?.is_some() {
                held.insert(folded(path.as_bytes()));
            }
        }
    }
    match scope.0.iter().find(|path| !held.contains(&folded(path.as_bytes()))) {
        Some(path) => Err(Error::NotInCheckpoint { path: path.clone() }),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_differ_only_in_case_and_unicode_form() {
        let trees = crate::tree::testing::Memory::default();
        let mut spellings = Spellings::of(&RelPath::new("src/\u{e9}"));
        let first = trees.build(&[("Src/e\u{301}", ""), ("Src/e", ""), ("src", "")]);
        let second = trees.build(&[("SRC/\u{c9}/x", ""), ("lib/\u{e9}", "")]);
        spellings.search(&trees, first).unwrap();
        spellings.search(&trees, second).unwrap();
        let expected = ["SRC/\u{c9}", "Src/e\u{301}"].map(RelPath::new);
        assert_eq!(spellings.found, BTreeSet::from(expected));
    }
}
