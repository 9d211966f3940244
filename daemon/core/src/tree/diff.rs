//! Compares two trees, skipping whatever their hashes show to be equal.

use std::sync::Arc;

use itertools::Itertools;

use super::listing::Trees;
use crate::error::Result;
use crate::model::{Change, Entry, ObjectId, RelPath, Scope, same_on_disk};

/// Lists every path that differs, directories too, each before its contents.
/// The directories that lead to the scope are included.
pub fn diff(
    trees: &impl Trees,
    old: Option<ObjectId>,
    new: Option<ObjectId>,
    scope: &Scope,
) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    diff_dir(trees, &RelPath::root(), old, new, scope, &mut changes)?;
    Ok(changes)
}

fn diff_dir(
    trees: &impl Trees,
    dir: &RelPath,
    old: Option<ObjectId>,
    new: Option<ObjectId>,
    scope: &Scope,
    changes: &mut Vec<Change>,
) -> Result<()> {
    if old == new {
        return Ok(());
    }
    let load = |id: Option<ObjectId>| id.map_or(Ok(Arc::default()), |id| trees.tree(id));
    let both = match old.zip(new) {
        Some((old, new)) => trees.to_compare(old, new),
        None => load(old).and_then(|old| Ok([old, load(new)?])),
    };
    let [old, new] = both.map_err(|error| error.context(dir))?;
    for pair in old.0.iter().merge_join_by(&new.0, |(a, _), (b, _)| a.cmp(b)) {
        let (old, new) = pair.left_and_right();
        let before = old.map(|(_, entry)| *entry);
        let after = new.map(|(_, entry)| *entry);
        let Some((name, _)) = old.or(new).filter(|_| before != after) else { continue };
        let path = dir.join(name);
        if !scope.reaches(&path) {
            continue;
        }
        if !same_on_disk(before.as_ref(), after.as_ref()) {
            changes.push(Change { path: path.clone(), before, after });
        }
        let subtree = |entry: Option<Entry>| entry.filter(Entry::is_dir).map(|entry| entry.id);
        diff_dir(trees, &path, subtree(before), subtree(after), scope, changes)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Context, show};
    use crate::tree::testing::Memory;

    fn summary(old: &[(&str, &str)], new: &[(&str, &str)], scope: &[&str]) -> Vec<String> {
        let trees = Memory::default();
        let scope = Scope(scope.iter().map(RelPath::new).collect());
        let changes = diff(&trees, Some(trees.build(old)), Some(trees.build(new)), &scope).unwrap();
        let files = show(&changes, &Context::default()).into_iter().map(|shown| shown.to_wire());
        files.map(|file| format!("{} {}", file.status.letter(), file.path)).collect()
    }

    #[test]
    fn shows_files_renames_and_only_empty_directories() {
        let old = [("a", "1"), ("d/x", "moved"), ("swap", "f")];
        let new = [("a", "2"), ("e/y", "moved"), ("empty/", ""), ("swap/in", "g")];
        assert_eq!(summary(&old, &new, &[]), ["M a", "R e/y", "A empty", "T swap", "A swap/in"]);
    }

    #[test]
    fn a_scope_takes_names_literally() {
        let shown = summary(&[("[x]", "1"), ("x", "1")], &[("[x]", "2"), ("x", "2")], &["[x]"]);
        assert_eq!(shown, ["M [x]"]);
    }
}
