//! Takes the files that the mirror does not have out of pulled trees. Those are the rescued files
//! that stayed behind, and any that were lost.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use crate::error::Result;
use crate::model::{MAX_DEPTH, ObjectId, RelPath};
use crate::store::Batch;
use crate::tree::Tree;

pub(super) struct TreeFilter<'a> {
    batch: &'a Batch<'a>,
    absent: &'a HashSet<ObjectId>,
    done: HashMap<ObjectId, Rc<Filtered>>,
}

pub(super) struct Filtered {
    pub tree: ObjectId,
    pub files: u64,
    /// What was taken out, apart from rescued files. The paths are relative to the tree.
    pub lost: Vec<RelPath>,
    /// How many levels of directories it has.
    height: usize,
}

impl<'a> TreeFilter<'a> {
    pub fn new(batch: &'a Batch<'a>, absent: &'a HashSet<ObjectId>) -> Self {
        Self { batch, absent, done: HashMap::new() }
    }

    /// None if the tree itself is absent.
    pub fn filter(&mut self, root: ObjectId) -> Result<Option<Rc<Filtered>>> {
        self.filter_at(root, 0)
    }

    /// A tree that is deeper than any scan makes counts as absent.
    fn filter_at(&mut self, id: ObjectId, depth: usize) -> Result<Option<Rc<Filtered>>> {
        if self.absent.contains(&id) || depth > MAX_DEPTH {
            return Ok(None);
        }
        if let Some(known) = self.done.get(&id) {
            return Ok((depth + known.height <= MAX_DEPTH).then(|| known.clone()));
        }
        let old = Tree::decode(&self.batch.guard.bytes(id)?)?;
        let mut new = Tree::default();
        let mut lost = Vec::new();
        let mut height = 0;
        for (name, mut entry) in old.0.iter().cloned() {
            let mut is_kept = !self.absent.contains(&entry.id);
            if entry.is_dir() {
                let inner = self.filter_at(entry.id, depth + 1)?;
                is_kept = inner.as_ref().is_some_and(|inner| inner.files > 0 || !entry.rescued);
                if let Some(inner) = inner {
                    (entry.id, entry.size) = (inner.tree, inner.files);
                    height = height.max(inner.height + 1);
                    lost.extend(
                        inner.lost.iter().map(|it| RelPath::new(&*name).join(it.as_bytes())),
                    );
                }
            }
            if is_kept {
                new.0.push((name, entry));
            } else if !entry.rescued {
                lost.push(RelPath::new(&*name));
            }
        }
        let tree = if new == old { id } else { self.batch.put(new.encode()?)? };
        let files =
            new.0.iter().fold(0u64, |sum, (_, entry)| sum.saturating_add(entry.file_count()));
        let filtered = Rc::new(Filtered { tree, files, lost, height });
        self.done.insert(id, filtered.clone());
        Ok(Some(filtered))
    }
}
