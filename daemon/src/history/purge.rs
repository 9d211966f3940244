//! Takes a path out of trees, and finds where else its contents are.

use std::collections::{HashMap, HashSet};

use ckpt_api::Result;

use crate::model::edit::Put;
use crate::model::{Entry, ObjectId, RelPath, Tree, Trees};

/// Rewrites many trees that share most of their directories, each directory once.
pub struct Eraser<'a, T> {
    trees: &'a T,
    names: Vec<&'a [u8]>,
    done: HashMap<(ObjectId, usize), Option<Erased>>,
}

#[derive(Clone, Copy)]
pub struct Erased {
    pub tree: ObjectId,
    pub files: u64,
    /// What was at the path.
    pub entry: Entry,
}

impl<'a, T: Trees> Eraser<'a, T> {
    pub fn new(trees: &'a T, path: &'a RelPath) -> Self {
        Self { trees, names: path.names().collect(), done: HashMap::new() }
    }

    /// None if the tree does not hold the path.
    pub fn without_it(&mut self, root: ObjectId, put: &mut Put<'_>) -> Result<Option<Erased>> {
        self.below(root, 0, put)
    }

    fn below(&mut self, id: ObjectId, depth: usize, put: &mut Put<'_>) -> Result<Option<Erased>> {
        if let Some(known) = self.done.get(&(id, depth)) {
            return Ok(*known);
        }
        let mut tree = Tree::clone(&*self.trees.tree(id)?);
        let at = tree.0.iter().position(|(name, _)| Some(&&**name) == self.names.get(depth));
        let entry = match at {
            Some(at) if depth + 1 == self.names.len() => Some(tree.0.remove(at).1),
            Some(at) if tree.0[at].1.is_dir() => {
                self.below(tree.0[at].1.id, depth + 1, put)?.map(|inner| {
                    (tree.0[at].1.id, tree.0[at].1.size) = (inner.tree, inner.files);
                    inner.entry
                })
            }
            _ => None,
        };
        let erased = entry
            .map(|entry| {
                put(tree.encode()?).map(|id| Erased { tree: id, files: tree.file_count(), entry })
            })
            .transpose()?;
        self.done.insert((id, depth), erased);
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
        except: Option<&RelPath>,
        visit: &mut dyn FnMut(&RelPath, &Entry) -> Result<()>,
    ) -> Result<()> {
        let except = except.filter(|except| except.is_within(dir));
        if !self.0.insert((id, except.is_some())) {
            return Ok(());
        }
        for (name, entry) in &trees.tree(id)?.0 {
            let path = dir.join(name);
            match entry.is_dir() {
                _ if except == Some(&path) => {}
                true => self.files(trees, (&path, entry.id), except, visit)?,
                false => visit(&path, entry)?,
            }
        }
        Ok(())
    }
}
