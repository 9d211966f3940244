//! What keeps objects from being swept: checkpoints, stat caches, and work that is under way.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::graph::{Object, Role};
use super::sweep::LastSweep;
use super::{Outlines, Store};
use crate::error::Result;
use crate::model::{ObjectId, RepoId, Snapshot};

/// What a sweep shares with the work that goes on beside it.
#[derive(Default)]
pub(super) struct GcState {
    /// A token for each [`GcGuard`] that sweeps wait for.
    pub guards: Mutex<Vec<Weak<()>>>,
    /// Set during a sweep, which locks it while it deletes a group of objects.
    pub used_during_sweep: Mutex<Option<UsedDuringSweep>>,
    pub known_damage: Mutex<KnownDamage>,
    pub last_sweep: Mutex<Option<LastSweep>>,
    /// Snapshots that may have no checkpoint: those of live trees, test runs and slow readers.
    retained: Mutex<Vec<(RepoId, Weak<Snapshot>)>>,
}

/// The trees and git states that the last sweep could not read.
#[derive(Default)]
pub(super) struct KnownDamage {
    pub objects: HashSet<ObjectId>,
    /// The store's last row when the latest of them was found. They may refer to any row up to it.
    pub last_row: i64,
}

/// What has come into use since a sweep began, and must not be deleted by it.
#[derive(Default)]
pub(super) struct UsedDuringSweep {
    pub objects: HashSet<ObjectId>,
    pub roots: Vec<Object>,
    /// The packs in which commits were found, so that those were not copied again.
    pub packs: HashSet<Object>,
    pub is_after_purge: bool,
}

/// Every object that is needed can be reached from one of these.
#[derive(Clone, Default)]
pub(super) struct Roots {
    pub checkpoints: HashMap<RepoId, Outlines>,
    pub others: Vec<Object>,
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
        self.protect_from_running_sweep(snapshot);
        let snapshot = Arc::new(snapshot);
        let mut retained = self.gc.retained.lock();
        retained.retain(|(_, other)| other.strong_count() > 0);
        retained.push((repo.clone(), Arc::downgrade(&snapshot)));
        Retained(snapshot)
    }
}

impl Store {
    /// Take it before reading the checkpoints whose objects it is to protect.
    pub fn gc_guard(&self) -> GcGuard<'_> {
        let token = Arc::new(());
        let mut guards = self.gc.guards.lock();
        guards.retain(|other| other.strong_count() > 0);
        guards.push(Arc::downgrade(&token));
        GcGuard { store: self, _token: Some(token), _retained: Vec::new() }
    }

    /// A guard that protects only these snapshots, and delays no sweep.
    pub fn guard_retained(&self, retained: Vec<Retained>) -> GcGuard<'_> {
        GcGuard { store: self, _token: None, _retained: retained }
    }

    /// Ends every [`GcGuard::retain`] of a repo, so that no slow reader keeps purged bytes stored.
    pub(crate) fn release_retained(&self, repo: &RepoId) {
        self.gc.retained.lock().retain(|(owner, _)| owner != repo);
    }

    /// A sweep lists the roots twice. A snapshot may be added and deleted between the two, and
    /// still be read afterwards.
    pub(super) fn protect_from_running_sweep(&self, snapshot: Snapshot) {
        if let Some(used) = &mut *self.gc.used_during_sweep.lock() {
            used.roots.extend(snapshot.roots());
        }
    }

    pub(super) fn roots(&self) -> Result<Roots> {
        // An object passes from a stat cache to a checkpoint, so in this order none is missed.
        let others = self.roots_besides_checkpoints()?.into_values().flatten().collect();
        Ok(Roots { others, checkpoints: self.all_outlines()? })
    }

    pub(super) fn roots_besides_checkpoints(&self) -> Result<RootsByRepo> {
        let mut roots = RootsByRepo::new();
        // An object passes both ways between a stored stat cache and a live tree, so the stat
        // caches are listed before and after.
        self.add_stat_caches(&mut roots)?;
        for (repo, snapshot) in self.gc.retained.lock().iter() {
            if let Some(snapshot) = snapshot.upgrade() {
                roots.entry(repo.clone()).or_default().extend(snapshot.roots());
            }
        }
        self.add_stat_caches(&mut roots)?;
        Ok(roots)
    }

    fn add_stat_caches(&self, roots: &mut RootsByRepo) -> Result<()> {
        let sql = "SELECT id, stat_cache, stat_tree FROM repos WHERE stat_cache IS NOT NULL";
        for (repo, cache, tree) in self.read(async |db| sqlx::query_as(sql).fetch_all(db).await)? {
            let objects = [Object::new(cache, Role::Opaque), Object::new(tree, Role::Tree)];
            roots.entry(repo).or_default().extend(objects);
        }
        Ok(())
    }
}

type RootsByRepo = HashMap<RepoId, Vec<Object>>;
