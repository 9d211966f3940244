//! What keeps objects from being swept: checkpoints, stat caches, and work that is under way.

use std::collections::HashSet;
use std::ops::Deref;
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

/// The only way to read objects. It keeps sweeps from deleting them, and derefs to the store.
///
/// One from [`Store::gc_guard`] protects every object that is put, or found through a row that is
/// read, after it was taken. Sweeps wait for it, so drop it before waiting for a client. A slow
/// reader uses [`Store::guard_retained`] instead.
#[must_use]
pub struct GcGuard<'a> {
    store: &'a Store,
    /// A sweep waits until the tokens that are older than itself are dropped.
    _token: Option<Arc<()>>,
    _retained: Vec<Retained>,
}

/// A snapshot whose objects no sweep deletes while it lives. No sweep waits for it either.
#[derive(Clone)]
pub struct Retained(Arc<Snapshot>);

impl Deref for GcGuard<'_> {
    type Target = Store;

    fn deref(&self) -> &Store {
        self.store
    }
}

impl Deref for Retained {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.0
    }
}

impl GcGuard<'_> {
    /// The snapshot's objects must all be committed, and be protected by this guard.
    pub fn retain(&self, repo: &RepoId, snapshot: Snapshot) -> Retained {
        self.spare_from_sweep(snapshot);
        let snapshot = Arc::new(snapshot);
        let mut retained = self.store.retained.lock();
        retained.retain(|(_, other)| other.strong_count() > 0);
        retained.push((repo.clone(), Arc::downgrade(&snapshot)));
        Retained(snapshot)
    }
}

impl Store {
    /// Take it before reading the checkpoints whose objects it is to protect.
    pub fn gc_guard(&self) -> GcGuard<'_> {
        let token = Arc::new(());
        let mut guards = self.guards.lock();
        guards.retain(|other| other.strong_count() > 0);
        guards.push(Arc::downgrade(&token));
        GcGuard { store: self, _token: Some(token), _retained: Vec::new() }
    }

    /// A guard that protects only these snapshots, and delays no sweep.
    pub fn guard_retained(&self, retained: Vec<Retained>) -> GcGuard<'_> {
        GcGuard { store: self, _token: None, _retained: retained }
    }

    /// Ends every [`GcGuard::retain`] of a repo, so that no slow reader keeps purged bytes in the store.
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
