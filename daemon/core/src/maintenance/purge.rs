//! Takes a path out of trees, and finds where else its contents are.

use std::collections::{HashMap, HashSet};

use crate::error::Result;
use crate::model::edit::Put;
use crate::model::{Entry, ObjectId, RelPath, Tree, Trees};

/// Rewrites many trees that share most of their directories, each directory once.
pub struct Eraser<'a, T> {
    trees: &'a T,
    /// The names that lead to the paths' directory.
    directory: Vec<Vec<u8>>,
    paths: &'a [RelPath],
    done: HashMap<(ObjectId, usize), Option<Erased>>,
}

#[derive(Clone)]
pub struct Erased {
    pub tree: ObjectId,
    pub files: u64,
    /// What was at those of the paths that the tree had.
    pub entries: Vec<(RelPath, Entry)>,
}

impl<'a, T: Trees> Eraser<'a, T> {
    /// The paths must all be in one directory.
    pub fn new(trees: &'a T, paths: &'a [RelPath]) -> Self {
        let parent = paths.first().map(RelPath::parent).unwrap_or_default();
        let directory = parent.names().map(<[u8]>::to_vec).collect();
        Self { trees, directory, paths, done: HashMap::new() }
    }

    /// None if the tree holds none of the paths.
    pub fn without_it(&mut self, root: ObjectId, put: &mut Put<'_>) -> Result<Option<Erased>> {
        self.below(root, 0, put)
    }

    fn below(&mut self, id: ObjectId, depth: usize, put: &mut Put<'_>) -> Result<Option<Erased>> {
        if let Some(known) = self.done.get(&(id, depth)) {
            return Ok(known.clone());
        }
        let mut tree = Tree::clone(&*self.trees.tree(id)?);
        let mut entries = Vec::new();
        if let Some(next) = self.directory.get(depth) {
            if let Some((_, dir)) =
                tree.0.iter_mut().find(|(name, dir)| **name == **next && dir.is_dir())
                && let Some(inner) = self.below(dir.id, depth + 1, put)?
            {
                dir.id = inner.tree;
                dir.size = inner.files;
                entries = inner.entries;
            }
        } else {
            for path in self.paths {
                entries.extend(tree.get(path.name()).map(|entry| (path.clone(), *entry)));
                tree.0.retain(|(name, _)| **name != *path.name());
            }
        }
        let mut erased = None;
        if !entries.is_empty() {
            erased = Some(Erased { tree: put(tree.encode()?)?, files: tree.file_count(), entries });
        }
        self.done.insert((id, depth), erased.clone());
        Ok(erased)
    }
}

/// Visits the files below directories, passing over each directory that it has seen before.
#[derive(Default)]
pub struct Walker(HashSet<(ObjectId, bool)>);

impl Walker {
    /// Leaves out `except` and all below it.
    pub fn files(
        &mut self,
        trees: &impl Trees,
        (dir, id): (&RelPath, ObjectId),
        except: &[RelPath],
        visit: &mut dyn FnMut(&RelPath, &Entry) -> Result<()>,
    ) -> Result<()> {
        if !self.0.insert((id, except.iter().any(|except| except.is_within(dir)))) {
            return Ok(());
        }
        for (name, entry) in &trees.tree(id)?.0 {
            let path = dir.join(name);
            match entry.is_dir() {
                _ if except.contains(&path) => {}
                true => self.files(trees, (&path, entry.id), except, visit)?,
                false => visit(&path, entry)?,
            }
        }
        Ok(())
    }
}
