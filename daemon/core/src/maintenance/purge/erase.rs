//! Takes paths out of trees.

use std::collections::HashMap;

use ckpt_api::Reason;

use crate::error::Result;
use crate::model::{Context, Entry, ObjectId, RelPath};
use crate::store::Batch;
use crate::tree::Tree;
use crate::working_copy::capture::rules::IGNORE_FILE;

/// Rewrites many trees that share most of their directories, and each directory only once.
pub struct Eraser<'a> {
    batch: &'a Batch<'a>,
    /// The names that lead to the paths' directory.
    directory: Vec<Vec<u8>>,
    paths: &'a [RelPath],
    /// The result for each tree, at each depth.
    done: HashMap<(ObjectId, usize), Option<Erased>>,
}

/// A tree without the paths.
#[derive(Clone)]
pub struct Erased {
    pub tree: ObjectId,
    pub files: u64,
    /// The entries that were taken out.
    pub entries: Vec<(RelPath, Entry)>,
}

impl<'a> Eraser<'a> {
    /// The paths must all be in one directory.
    pub fn new(batch: &'a Batch<'a>, paths: &'a [RelPath]) -> Self {
        let parent = paths.first().map(RelPath::parent).unwrap_or_default();
        let directory = parent.names().map(<[u8]>::to_vec).collect();
        Self { batch, directory, paths, done: HashMap::new() }
    }

    /// None if the tree holds none of the paths.
    pub fn erase(&mut self, root: ObjectId) -> Result<Option<Erased>> {
        self.erase_below(root, 0)
    }

    fn erase_below(&mut self, id: ObjectId, depth: usize) -> Result<Option<Erased>> {
        if let Some(known) = self.done.get(&(id, depth)) {
            return Ok(known.clone());
        }
        let mut tree = Tree::decode(&self.batch.guard.bytes(id)?)?;
        let mut entries = Vec::new();
        if let Some(next) = self.directory.get(depth) {
            if let Some((_, dir)) =
                tree.0.iter_mut().find(|(name, dir)| **name == **next && dir.is_dir())
                && let Some(inner) = self.erase_below(dir.id, depth + 1)?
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
            let files = tree.file_count();
            erased = Some(Erased { tree: self.batch.put(tree.encode()?)?, files, entries });
        }
        self.done.insert((id, depth), erased.clone());
        Ok(erased)
    }
}

impl Erased {
    /// Stores a copy of a context that lists the erased paths as omitted. Without that, a restore
    /// would take them for deleted, and delete them on disk.
    pub fn omit_in(&self, batch: &Batch<'_>, id: ObjectId, reason: Reason) -> Result<ObjectId> {
        let mut context: Context = batch.guard.json(id)?;
        for (path, _) in &self.entries {
            context.omitted.retain(|(omitted, _)| !omitted.is_within(path));
            context.omitted.push((path.clone(), reason));
            context.unsaved_ignores.retain(|(dir, _)| !dir.join(IGNORE_FILE).is_within(path));
        }
        batch.put_json(&context)
    }
}
