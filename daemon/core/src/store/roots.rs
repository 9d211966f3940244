//! What keeps objects from being swept: checkpoints, stat caches, and work that is under way.

use std::collections::HashSet;
use std::sync::Arc;

use sqlx::{FromRow, Row};

use super::Store;
use crate::error::Result;
use crate::model::{ObjectId, RepoId, Snapshot};

/// Everything that a root refers to, directly or not, is needed.
#[derive(Clone, Copy)]
pub(super) enum Root {
    Snapshot(Snapshot),
    StatCache { cache: ObjectId, tree: ObjectId },
}

/// What has come into use since a sweep began, and so is not that sweep's to delete.
#[derive(Default)]
pub(super) struct Spared {
    pub objects: HashSet<ObjectId>,
    pub roots: Vec<Root>,
}

/// While it lives, nothing that its owner has read of, or put, is swept. Sweeps wait for it, so it
/// must not be kept while waiting for a client. [`Store::retain`] is for that.
pub struct GcGuard {
    _token: Arc<()>,
}

impl Store {
    pub fn gc_guard(&self) -> GcGuard {
        let token = Arc::new(());
        let mut holds = self.holds.lock();
        holds.retain(|other| other.strong_count() > 0);
        holds.push(Arc::downgrade(&token));
        GcGuard { _token: token }
    }

    /// Keeps a snapshot's objects from being swept for as long as the result lives. They must
    /// all be committed, and the hold that they were written or found under still held.
    pub fn retain(&self, repo: &RepoId, snapshot: Snapshot) -> Arc<Snapshot> {
        self.spare_from_sweep(snapshot);
        let snapshot = Arc::new(snapshot);
        let mut retained = self.retained.lock();
        retained.retain(|(_, other)| other.strong_count() > 0);
        retained.push((repo.clone(), Arc::downgrade(&snapshot)));
        snapshot
    }

    /// Ends every [`Store::retain`] of a repo, so that no slow reader keeps purged bytes in the store.
    pub fn release_retained(&self, repo: &RepoId) {
        self.retained.lock().retain(|(owner, _)| owner != repo);
    }

    /// A root may come and go between a sweep's two listings, and still be read after the second.
    pub(super) fn spare_from_sweep(&self, snapshot: Snapshot) {
        if let Some(spared) = &mut *self.spared.lock() {
            spared.roots.push(Root::Snapshot(snapshot));
        }
    }

    pub(super) fn all_roots(&self) -> Result<Vec<Root>> {
        // An object passes from a stat cache to a checkpoint, so in this order none slips between.
        let mut roots: Vec<Root> =
            self.roots_besides_checkpoints()?.into_iter().map(|(_, root)| root).collect();
        let sql = "SELECT tree, context, git FROM checkpoints";
        let rows = self.read(async |db| sqlx::query(sql).fetch_all(db).await)?;
        for row in &rows {
            let snapshot = Snapshot::from_row(row).map_err(|cause| self.failure(cause))?;
            roots.push(Root::Snapshot(snapshot));
        }
        Ok(roots)
    }

    pub(super) fn roots_besides_checkpoints(&self) -> Result<Vec<(RepoId, Root)>> {
        // An object passes both ways between a stored stat cache and a live tree, so the stored
        // ones are listed before and after.
        let mut roots = self.stat_caches()?;
        for (repo, snapshot) in self.retained.lock().iter() {
            if let Some(snapshot) = snapshot.upgrade() {
                roots.push((repo.clone(), Root::Snapshot(*snapshot)));
            }
        }
        roots.extend(self.stat_caches()?);
        Ok(roots)
    }

    fn stat_caches(&self) -> Result<Vec<(RepoId, Root)>> {
        let sql = "SELECT id, stat_cache, stat_tree FROM repos WHERE stat_cache IS NOT NULL";
        self.read(async |db| {
            let mut roots = Vec::new();
            for row in sqlx::query(sql).fetch_all(db).await? {
                let root = Root::StatCache { cache: row.try_get(1)?, tree: row.try_get(2)? };
                roots.push((row.try_get(0)?, root));
            }
            Ok(roots)
        })
    }
}
