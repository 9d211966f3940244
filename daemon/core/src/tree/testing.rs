//! Trees held in memory, for tests of the pure code.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::edit::overlay;
use super::listing::{Tree, Trees};
use crate::error::Result;
use crate::model::{Entry, EntryKind, ObjectId, RelPath};

#[derive(Default)]
pub struct Memory(pub RefCell<HashMap<ObjectId, Vec<u8>>>);

impl Memory {
    pub fn put(&self, bytes: Vec<u8>) -> ObjectId {
        let id = ObjectId::of(&bytes);
        self.0.borrow_mut().insert(id, bytes);
        id
    }

    /// Builds a tree from paths and contents. A path that ends in `/` is a directory.
    pub fn build(&self, files: &[(&str, &str)]) -> ObjectId {
        let mut entries = BTreeMap::new();
        for (text, content) in files {
            let path = RelPath::new(text.trim_end_matches('/'));
            let id = self.put(content.as_bytes().to_vec());
            let file = Entry { kind: EntryKind::File, mode: 0o644, rescued: false, size: 1, id };
            let dir = Entry { kind: EntryKind::Dir, mode: 0o755, ..file };
            entries.extend(path.ancestors().map(|above| (above, dir)));
            entries.insert(path, if text.ends_with('/') { dir } else { file });
        }
        let empty = self.put(Tree::default().encode().unwrap());
        overlay(self, empty, &entries, &mut |bytes| Ok(self.put(bytes))).unwrap().0
    }
}

impl Trees for Memory {
    fn tree(&self, id: ObjectId) -> Result<Arc<Tree>> {
        Tree::decode(&self.0.borrow()[&id]).map(Arc::new)
    }
}
