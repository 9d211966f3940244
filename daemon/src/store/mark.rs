//! Finds the objects that are still needed.

use std::collections::{HashMap, HashSet};

use ckpt_api::{Code, Result};
use sqlx::{FromRow, Row};

use super::{CHUNKED_ABOVE, Store};
use crate::model::{GitState, ObjectId, Snapshot, Tree};

pub(super) struct Marks<'a> {
    store: &'a Store,
    marked: HashSet<ObjectId>,
    /// Kept apart from `marked`, since a file may have the very bytes of a tree.
    opened: HashSet<ObjectId>,
    /// What each object takes on disk, where that is being added up.
    sizes: HashMap<ObjectId, u64>,
    bytes: u64,
    last_checkpoint: i64,
    /// It met a damaged tree or git state, whose contents it cannot know.
    pub is_blind: bool,
}

/// What it costs to keep checkpoints, given that those before them are kept.
pub struct Weights {
    pub base: u64,
    pub each: Vec<u64>,
}

impl<'a> Marks<'a> {
    pub fn new(store: &'a Store) -> Self {
        let (marked, opened, sizes) = Default::default();
        Self { store, marked, opened, sizes, bytes: 0, last_checkpoint: 0, is_blind: false }
    }

    pub fn contains(&self, id: &ObjectId) -> bool {
        self.marked.contains(id)
    }

    /// Marks from every root. A second call costs only what is new.
    pub fn add_roots(&mut self) -> Result<()> {
        // An object passes from a stat cache to a checkpoint, so in this order none slips between.
        self.add_stat_caches()?;
        let sql = "SELECT seq, tree, context, git FROM checkpoints WHERE seq > ? ORDER BY seq";
        let new: Vec<(i64, Snapshot)> = self.store.read(async |db| {
            let rows = sqlx::query(sql).bind(self.last_checkpoint).fetch_all(db).await?;
            rows.iter().map(|row| Ok((row.try_get("seq")?, Snapshot::from_row(row)?))).collect()
        })?;
        for (seq, snapshot) in new {
            self.add_snapshot(&snapshot)?;
            self.last_checkpoint = seq;
        }
        Ok(())
    }

    /// It passes both ways between a persisted cache and a live one.
    fn add_stat_caches(&mut self) -> Result<()> {
        self.add_persisted()?;
        let live: Vec<Snapshot> =
            self.store.retained.lock().iter().filter_map(|kept| Some(*kept.upgrade()?)).collect();
        live.iter().try_for_each(|snapshot| self.add_snapshot(snapshot))?;
        self.add_persisted()
    }

    fn add_persisted(&mut self) -> Result<()> {
        let sql = "SELECT stat_cache, stat_tree FROM repos WHERE stat_cache IS NOT NULL";
        let persisted: Vec<(ObjectId, ObjectId)> =
            self.store.read(async |db| sqlx::query_as(sql).fetch_all(db).await)?;
        for (cache, tree) in persisted {
            self.add_content(cache)?;
            self.add_tree(tree)?;
        }
        Ok(())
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
        let bytes = match self.store.bytes(id) {
            Err(error) if error.code == Code::Damaged => None,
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
            for chunk in self.store.chunks_of(id)? {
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

impl Store {
    /// Weighs `kept` with the stat caches, and then each of `optional` in turn.
    pub fn weigh(&self, kept: &[Snapshot], optional: &[Snapshot]) -> Result<Weights> {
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

        marks.add_stat_caches()?;
        kept.iter().try_for_each(|snapshot| marks.add_snapshot(snapshot))?;
        let base = take(&mut marks);
        let each =
            optional.iter().map(|snapshot| marks.add_snapshot(snapshot).map(|()| take(&mut marks)));
        Ok(Weights { base, each: each.collect::<Result<_>>()? })
    }
}
