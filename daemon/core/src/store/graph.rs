//! Which objects refer to which.
//!
//! Sweeps, the size cap, `check` and `purge` all follow the edges that are listed here. A new kind
//! of stored data needs a [`Role`], and an edge in [`Snapshot::roots`] or [`GcGuard::references`].
//!
//! A delta also needs the row of its base, but nothing that the base refers to. That edge comes with
//! the listings of rows, through `encoding::base_sql`.

use std::collections::HashSet;

use super::{CHUNKED_ABOVE, GcGuard, PackId};
use crate::error::Result;
use crate::model::{
    Bytes, Entry, GitRepoKey, GitState, ObjectId, RefList, RelPath, RepoRefs, Snapshot,
    SnapshotRefs,
};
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
    SnapshotRefs,
    RepoRefs,
    RefList(GitRepoKey),
    /// A pack of git's objects. It refers to the packs that hold the parents of its commits.
    GitPack(PackId),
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
    /// The path of `object`, relative to the object that refers to it. Empty if it has none.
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
    pub(crate) fn is_leaf(self) -> bool {
        matches!(self.role, Role::Chunk | Role::File { size: ..=CHUNKED_ABOVE })
    }
}

impl Snapshot {
    /// The objects through which all the others of the snapshot are reached.
    pub fn roots(&self) -> Vec<Object> {
        let mut roots = self.roots_of_files();
        roots.extend(self.refs.map(|refs| Object::new(refs, Role::SnapshotRefs)));
        roots
    }

    /// The roots that lead to files. Those in saved commits are inside packs, and are left out.
    pub fn roots_of_files(&self) -> Vec<Object> {
        let Self { tree, context, git, refs: _ } = *self;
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
            Role::SnapshotRefs | Role::RepoRefs | Role::RefList(_) | Role::GitPack(_) => {
                references = self.references_towards_commits(object)?;
                true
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

    /// Like [`Self::references`], but an object that is lost is only added to `unreadable`.
    pub(super) fn readable_references(
        &self,
        object: Object,
        unreadable: &mut HashSet<ObjectId>,
    ) -> Result<impl Iterator<Item = Object> + use<>> {
        let references = match self.references(object) {
            Err(error) if error.is_lost() => {
                unreadable.insert(object.id);
                // Its own chunks can still be found.
                self.references(Object::new(object.id, Role::Opaque))?
            }
            references => references?,
        };
        Ok(references.into_iter().map(|reference| reference.object))
    }

    fn references_towards_commits(&self, object: Object) -> Result<Vec<Reference>> {
        let mut objects = Vec::new();
        match object.role {
            Role::SnapshotRefs => {
                let reference = |(dir, id): (RelPath, ObjectId)| Reference {
                    path: dir.join(b".git").as_bytes().into(),
                    object: Object::new(id, Role::RepoRefs),
                };
                return Ok(self
                    .json::<SnapshotRefs>(object.id)?
                    .0
                    .into_iter()
                    .map(reference)
                    .collect());
            }
            Role::RepoRefs => {
                let refs: RepoRefs = self.json(object.id)?;
                objects = self.packs_holding(refs.key, refs.unlisted_commits())?;
                let lists = refs.local.iter().chain(&refs.remote);
                objects.extend(lists.map(|&id| Object::new(id, Role::RefList(refs.key))));
                objects.push(Object::new(refs.setup, Role::Opaque));
            }
            Role::RefList(key) => {
                let list: RefList = self.json(object.id)?;
                let tips = list.iter().filter_map(|(_, target)| target.object());
                objects = self.packs_holding(key, tips)?;
            }
            Role::GitPack(id) => {
                if let Some(pack) = self.pack(id)? {
                    let bases = pack.bases.iter().map(|base| base.id.as_str());
                    objects = self.packs_holding(pack.key, bases)?;
                }
            }
            _ => {}
        }
        Ok(objects.into_iter().map(|object| Reference { path: Bytes::default(), object }).collect())
    }

    /// A file's own id, after those of its chunks if it has any.
    pub(crate) fn pieces(&self, file: Object) -> Result<Vec<ObjectId>> {
        let chunks = self.references(file)?.into_iter().map(|chunk| chunk.object.id);
        Ok(chunks.chain([file.id]).collect())
    }
}
