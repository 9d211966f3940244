//! Finds the objects that are still needed, and what they take on disk.

use std::collections::HashSet;

use super::GcGuard;
use super::graph::{Object, Role};
use super::sizes::Sizes;
use crate::error::Result;
use crate::model::{GitRepoKey, ObjectId, RepoId, Snapshot, Usage};

/// The objects that can be reached from the roots so far.
#[derive(Default)]
pub(super) struct Marks {
    marked: HashSet<ObjectId>,
    /// The objects whose references have been followed.
    followed: HashSet<Object>,
    /// What each object takes on disk. Empty unless usage is being measured.
    sizes: Sizes,
    /// The trees and git states that could not be read. What only they refer to has no mark.
    pub unreadable: HashSet<ObjectId>,
}

/// One repo's checkpoints, as the size cap sees them.
pub(crate) struct RepoSnapshots<'a> {
    pub repo: &'a RepoId,
    pub required: Vec<Snapshot>,
    /// The one that is most worth keeping comes first.
    pub optional: Vec<Snapshot>,
}

impl Marks {
    pub fn contains(&self, id: &ObjectId) -> bool {
        self.marked.contains(id)
    }

    pub fn into_ids(self) -> HashSet<ObjectId> {
        self.marked
    }

    /// Whether an object that refers to others was reached in this role.
    pub fn has_followed(&self, object: Object) -> bool {
        self.followed.contains(&object)
    }

    /// The git repos whose refs were reached.
    pub fn git_repos(&self) -> HashSet<GitRepoKey> {
        let key = |object: &Object| match object.role {
            Role::RefList(key) => Some(key),
            _ => None,
        };
        self.followed.iter().filter_map(key).collect()
    }

    /// Marks all that the roots reach. Returns the size of what had no mark before.
    pub fn add(&mut self, guard: &GcGuard<'_>, roots: Vec<Object>) -> Result<u64> {
        let mut bytes = 0;
        let mut pending = roots;
        while let Some(object) = pending.pop() {
            if self.marked.insert(object.id) {
                bytes += self.sizes.count(object.id);
            }
            if object.is_leaf() || !self.followed.insert(object) {
                continue;
            }
            pending.extend(guard.readable_references(object, &mut self.unreadable)?);
        }
        Ok(bytes)
    }
}

impl GcGuard<'_> {
    /// Measures what each repo takes. A shared object counts once, for the first that needs it.
    pub(crate) fn measure_usage(&self, repos: &[RepoSnapshots<'_>]) -> Result<Vec<Usage>> {
        let mut marks = Marks { sizes: self.sizes()?, ..Marks::default() };
        // Half-empty pages and the other tables are shared out in proportion.
        let scale = self.used_bytes()? as f64 / marks.sizes.total().max(1) as f64;
        let mut measure = |roots| marks.add(self, roots).map(|bytes| (bytes as f64 * scale) as u64);

        let mut other_roots = self.roots_besides_checkpoints()?;
        let mut usages = Vec::new();
        for repo in repos {
            let mut roots = other_roots.remove(repo.repo).unwrap_or_default();
            roots.extend(repo.required.iter().flat_map(Snapshot::roots));
            usages.push(Usage { required: measure(roots)?, optional: Vec::new() });
        }
        for (repo, usage) in repos.iter().zip(&mut usages) {
            for snapshot in &repo.optional {
                usage.optional.push(measure(snapshot.roots())?);
            }
        }
        Ok(usages)
    }
}
