//! Which objects refer to which.
//!
//! Sweeps, the size cap, `check` and `purge` all follow the edges that are listed here. A new kind
//! of stored data needs a [`Role`], and an edge in [`Snapshot::roots`] or [`GcGuard::references`].

use super::{CHUNKED_ABOVE, GcGuard};
use crate::error::Result;
use crate::model::{Bytes, Entry, GitState, ObjectId, Snapshot};
use crate::tree::Tree;

/// An object, with what it is used as. The id alone does not say, since a file may have the same
/// bytes as a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Object {
    pub id: ObjectId,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    Tree,
    Context,
    GitState,
    /// A file's bytes or a symlink's target.
    File {
        size: u64,
    },
    /// The version of a file that was in git's index.
    Staged,
    /// Bytes that refer to nothing but their chunks, such as a stat cache.
    Opaque,
    /// A piece of a large object.
    Chunk,
}

#[non_exhaustive]
pub struct Reference {
    /// The path of `object`, relative to the object that refers to it. Empty for a chunk.
    pub path: Bytes,
    pub object: Object,
}

impl Object {
    pub(crate) fn new(id: ObjectId, role: Role) -> Self {
        Self { id, role }
    }

    pub(crate) fn of_entry(entry: &Entry) -> Self {
        let role = if entry.is_dir() { Role::Tree } else { Role::File { size: entry.size } };
        Self::new(entry.id, role)
    }

    /// Whether it is the content of one of the user's files.
    pub fn is_file(self) -> bool {
        matches!(self.role, Role::File { .. } | Role::Staged)
    }

    /// Whether it is known, without a query, to refer to nothing.
    pub(super) fn is_leaf(self) -> bool {
        matches!(self.role, Role::Chunk | Role::File { size: ..=CHUNKED_ABOVE })
    }
}

impl Snapshot {
    /// The objects through which all the others of the snapshot are reached.
    pub fn roots(&self) -> Vec<Object> {
        let Self { tree, context, git } = *self;
        let mut roots = vec![Object::new(tree, Role::Tree), Object::new(context, Role::Context)];
        roots.extend(git.map(|git| Object::new(git, Role::GitState)));
        roots
    }
}

impl GcGuard<'_> {
    /// The objects that `object` refers to directly. It fails on a tree or a git state that is lost.
    pub fn references(&self, object: Object) -> Result<Vec<Reference>> {
        let mut references = Vec::new();
        let may_have_chunks = match object.role {
            Role::Tree => {
                let bytes = self.bytes(object.id)?;
                let entries = Tree::decode(&bytes)?.0;
                references.reserve(entries.len());
                for (path, entry) in entries {
                    references.push(Reference { path, object: Object::of_entry(&entry) });
                }
                bytes.len() as u64 > CHUNKED_ABOVE
            }
            Role::GitState => {
                let bytes = self.bytes(object.id)?;
                for staged in self.parse_json::<GitState>(object.id, &bytes)?.index {
                    for id in staged.entries.iter().filter_map(|entry| entry.content) {
                        let path = staged.path.as_bytes().into();
                        references.push(Reference { path, object: Object::new(id, Role::Staged) });
                    }
                }
                bytes.len() as u64 > CHUNKED_ABOVE
            }
            Role::Context | Role::File { .. } | Role::Staged | Role::Opaque | Role::Chunk => {
                !object.is_leaf()
            }
        };
        if may_have_chunks {
            for id in self.chunks_of(object.id)? {
                let object = Object::new(id, Role::Chunk);
                references.push(Reference { path: Bytes::default(), object });
            }
        }
        Ok(references)
    }

    /// A file's own id, after those of its chunks if it has any.
    pub(crate) fn pieces(&self, file: Object) -> Result<Vec<ObjectId>> {
        let chunks = self.references(file)?.into_iter().map(|chunk| chunk.object.id);
        Ok(chunks.chain([file.id]).collect())
    }
}
