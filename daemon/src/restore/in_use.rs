//! Decides which paths a restore goes around, because it cannot replace them safely.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use ckpt_api::Reason;
use ckpt_core::fs::{Folder, Stat};
use ckpt_core::model::{Context, Record, RelPath, Scope, Trees, sqlite};
use ckpt_core::restore::databases::Databases;
use ckpt_core::restore::open_files::open_for_writing;
use ckpt_core::restore::plan::Wishes;
use ckpt_core::store::GcGuard;
use ckpt_core::working_copy::capture::Capture;

use crate::error::Result;
use crate::repos::LockedRepo;

pub type Obstacles = BTreeMap<RelPath, Reason>;

/// The files whose copies in a checkpoint may be inconsistent.
pub fn unstable_copies(guard: &GcGuard<'_>, record: &Record) -> Result<BTreeSet<RelPath>> {
    let context: Context = guard.json(record.snapshot.context)?;
    let mut paths = BTreeSet::from_iter(context.unstable);
    // Release 0.1.0 listed them only here.
    for path in &record.details.unstable {
        paths.insert(RelPath::new(path.to_path()?.as_os_str().as_encoded_bytes()));
    }
    Ok(paths)
}

/// For a restore into another directory: the scope with the rest of each database that it names,
/// and the unstable copies in it that were not named.
pub fn scope_for_copy(
    guard: &GcGuard<'_>,
    record: &Record,
    named: &Scope,
) -> Result<(Scope, BTreeSet<RelPath>)> {
    let tree = record.snapshot.tree;
    let databases = Databases {
        trees: guard,
        now: tree,
        source: tree,
        is_database: &|entry| guard.is_database(entry),
        is_on_disk: &|_| false,
    };
    named.require_in(guard, &[tree])?;
    let held = |paths: Scope| -> Result<Vec<RelPath>> {
        let mut held = Vec::new();
        for path in databases.widen(&paths)?.0 {
            if path.is_root() || guard.entry_at(tree, &path)?.is_some() {
                held.push(path);
            }
        }
        Ok(held)
    };
    let scope = Scope(held(named.clone())?);
    let mut unstable = held(Scope(unstable_copies(guard, record)?.into_iter().collect()))?;
    unstable.retain(|path| scope.covers(path) && !scope.0.contains(path));
    Ok((scope, unstable.into_iter().collect()))
}

/// Takes the obstacles out of the wishes. One file of a database stands for all of them.
pub fn go_around(wishes: &mut Wishes, mut obstacles: Obstacles, databases: &[RelPath]) {
    for database in databases {
        let files = sqlite::files_of(database);
        let reasons: Vec<Reason> = files.iter().filter_map(|path| obstacles.remove(path)).collect();
        if let Some(&reason) = reasons.last() {
            for path in &files {
                wishes.paths.remove(path);
            }
            obstacles.insert(database.clone(), reason);
        }
    }
    for (path, reason) in obstacles {
        wishes.leave_alone(&path, reason);
    }
}

impl LockedRepo<'_> {
    /// Those of `paths` that another process is using.
    pub fn files_in_use(
        &self,
        root: &Folder,
        capture: &Capture,
        paths: &BTreeSet<RelPath>,
    ) -> Obstacles {
        let open = open_for_writing(root, &self.root, paths);
        let mut in_use: Obstacles =
            open.into_iter().map(|path| (path, Reason::OpenForWriting)).collect();
        for path in capture.context.unstable.iter().filter(|path| paths.contains(path)) {
            in_use.entry(path.clone()).or_insert(Reason::KeepsChanging);
        }
        // A writer that opens the file anew each time shows only by its next write.
        let mut expected = self.repo.event_queue.next_writes_due();
        expected.retain(|path, _| paths.contains(path) && !in_use.contains_key(path));
        let mut watched: Vec<_> =
            expected.into_iter().map(|(path, due)| (stat_of(root, &path), path, due)).collect();
        while !watched.is_empty() {
            std::thread::sleep(Duration::from_millis(5));
            watched.retain(|(stat, path, due)| {
                let has_changed = stat_of(root, path) != *stat;
                if has_changed {
                    in_use.insert(path.clone(), Reason::KeepsChanging);
                }
                !has_changed && Instant::now() < *due
            });
        }
        in_use
    }
}

fn stat_of(root: &Folder, path: &RelPath) -> Option<Stat> {
    root.descend(&path.parent()).ok()??.stat(path.name()).ok()?
}
