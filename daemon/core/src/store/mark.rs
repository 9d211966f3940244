//! Finds the objects that are still needed.

use std::collections::{HashMap, HashSet};

use super::roots::Root;
use super::{CHUNKED_ABOVE, GcGuard};
use crate::error::Result;
use crate::model::{GitState, ObjectId, RepoId, Snapshot, Tree, Usage};

pub(super) struct Marks<'a> {
    guard: &'a GcGuard<'a>,
    marked: HashSet<ObjectId>,
    /// Kept apart from `marked`, since a file may have the very bytes of a tree.
    opened: HashSet<ObjectId>,
    /// What each object takes on disk, where that is being added up.
    sizes: HashMap<ObjectId, u64>,
    bytes: u64,
    /// It met a damaged tree or git state, whose contents it cannot know.
    pub is_blind: bool,
}

/// One repo's checkpoints, as the size cap sees them.
pub struct ToWeigh {
    pub repo: RepoId,
    pub required: Vec<Snapshot>,
    /// The one that is most worth keeping comes first.
    pub optional: Vec<Snapshot>,
}

impl<'a> Marks<'a> {
    pub fn new(guard: &'a GcGuard<'a>) -> Self {
        let (marked, opened, sizes) = Default::default();
        Self { guard, marked, opened, sizes, bytes: 0, is_blind: false }
    }

    pub fn contains(&self, id: &ObjectId) -> bool {
        self.marked.contains(id)
    }

    pub fn add_root(&mut self, root: Root) -> Result<()> {
        match root {
            Root::Snapshot(snapshot) => self.add_snapshot(&snapshot),
            Root::StatCache { cache, tree } => {
                self.add_content(cache)?;
                self.add_tree(tree)
            }
        }
    }

    fn add_snapshot(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.add_tree(snapshot.tree)?;
        self.add_content(snapshot.context)?;
        if let Some(git) = snapshot.git.filter(|&git| self.opened.insert(git)) {
            let decode = |bytes: &[u8]| serde_json::from_slice(bytes).ok();
            let state: GitState = self.open(git, decode)?;
            state.staged_contents().try_for_each(|id| self.add_content(id))?;
        }
        Ok(())
    }

    fn add_tree(&mut self, root: ObjectId) -> Result<()> {
        let mut unopened = vec![root];
        while let Some(id) = unopened.pop() {
            if !self.opened.insert(id) {
                continue;
            }
            for (_, entry) in self.open(id, |bytes| Tree::decode(bytes).ok())?.0 {
                if entry.is_dir() {
                    unopened.push(entry.id);
                } else if entry.size > CHUNKED_ABOVE {
                    self.add_content(entry.id)?;
                } else {
                    self.mark(entry.id);
                }
            }
        }
        Ok(())
    }

    /// Marks an object that refers to others, and reads it. A damaged one is taken for empty.
    fn open<T: Default>(&mut self, id: ObjectId, decode: impl Fn(&[u8]) -> Option<T>) -> Result<T> {
        let bytes = match self.guard.bytes(id) {
            Err(error) if error.is_lost() => None,
            read => Some(read?),
        };
        if bytes.as_ref().is_some_and(|bytes| bytes.len() as u64 <= CHUNKED_ABOVE) {
            self.mark(id);
        } else {
            self.add_content(id)?;
        }
        let value = bytes.and_then(|bytes| decode(&bytes));
        self.is_blind |= value.is_none();
        Ok(value.unwrap_or_default())
    }

    /// Marks an object that may be cut into chunks.
    fn add_content(&mut self, id: ObjectId) -> Result<()> {
        if self.mark(id) {
            for chunk in self.guard.chunks_of(id)? {
                self.mark(chunk);
            }
        }
        Ok(())
    }

    fn mark(&mut self, id: ObjectId) -> bool {
        let is_new = self.marked.insert(id);
        if is_new {
            self.bytes += self.sizes.get(&id).unwrap_or(&0);
        }
        is_new
    }
}

impl GcGuard<'_> {
    /// Finds what each repo takes. An object that is shared counts once, for the first that needs it.
    pub fn weigh(&self, repos: &[ToWeigh]) -> Result<Vec<Usage>> {
        /// A row's header, its hash and that hash's index entry.
        const ROW_OVERHEAD: u64 = 90;

        let sql = "SELECT hash, length(data) FROM objects";
        let sizes: Vec<(ObjectId, u64)> =
            self.read(async |db| sqlx::query_as(sql).fetch_all(db).await)?;
        let mut marks = Marks::new(self);
        marks.sizes = sizes.into_iter().map(|(id, size)| (id, size + ROW_OVERHEAD)).collect();
        // Half-empty pages and the other tables are shared out in proportion.
        let scale = self.used_bytes()? as f64 / marks.sizes.values().sum::<u64>().max(1) as f64;
        let take = |marks: &mut Marks<'_>| (std::mem::take(&mut marks.bytes) as f64 * scale) as u64;

        let other_roots = self.roots_besides_checkpoints()?;
        let mut usages = Vec::new();
        for repo in repos {
            for (_, root) in other_roots.iter().filter(|(owner, _)| *owner == repo.repo) {
                marks.add_root(*root)?;
            }
            for snapshot in &repo.required {
                marks.add_snapshot(snapshot)?;
            }
            usages.push(Usage { required: take(&mut marks), optional: Vec::new() });
        }
        for (repo, usage) in repos.iter().zip(&mut usages) {
            for snapshot in &repo.optional {
                marks.add_snapshot(snapshot)?;
                usage.optional.push(take(&mut marks));
            }
        }
        Ok(usages)
    }
}
