//! Finds the files that a restore cannot replace safely, and leaves them out of its plan.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use ckpt_api::Reason;

use super::desired::DesiredState;
use super::open_files::open_for_writing;
use crate::error::{Error, Result};
use crate::model::{Context, Record, RelPath, sqlite};
use crate::restore::work_tree::WorkTree;
use crate::store::GcGuard;
use crate::working_copy::watch::EventQueue;

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The files whose copies in a checkpoint may be inconsistent.
pub fn unstable_copies(guard: &GcGuard<'_>, record: &Record) -> Result<BTreeSet<RelPath>> {
    let context: Context = guard.json(record.snapshot.context)?;
    let mut paths = BTreeSet::from_iter(context.unstable);
    // Release 0.1.0 listed them only here.
    for path in &record.details.unstable {
        let path = path.to_path().map_err(Error::internal)?;
        paths.insert(RelPath::new(path.as_os_str().as_encoded_bytes()));
    }
    Ok(paths)
}

/// Those of `paths` that another process is using.
pub fn files_in_use(
    work_tree: WorkTree<'_>,
    events: &EventQueue,
    paths: &BTreeSet<RelPath>,
) -> BTreeMap<RelPath, Reason> {
    let mut in_use = BTreeMap::new();
    let Some(root) = work_tree.root else { return in_use };
    for path in open_for_writing(root, work_tree.path, paths) {
        in_use.insert(path, Reason::OpenForWriting);
    }
    for path in work_tree.capture.context.unstable.iter().filter(|path| paths.contains(path)) {
        in_use.entry(path.clone()).or_insert(Reason::KeepsChanging);
    }
    // A writer that reopens its file each time shows only when it writes. So a file that was
    // written lately is polled until its next write is overdue.
    let stat_of = |path: &RelPath| root.descend(&path.parent()).ok()??.stat(path.name()).ok()?;
    let mut due = events.next_writes_due();
    due.retain(|path, _| paths.contains(path) && !in_use.contains_key(path));
    let mut polled: Vec<_> =
        due.into_iter().map(|(path, due)| (stat_of(&path), path, due)).collect();
    while !polled.is_empty() {
        std::thread::sleep(POLL_INTERVAL);
        polled.retain(|(stat, path, due)| {
            let has_changed = stat_of(path) != *stat;
            if has_changed {
                in_use.insert(path.clone(), Reason::KeepsChanging);
            }
            !has_changed && Instant::now() < *due
        });
    }
    in_use
}

/// Takes the blocked paths out of `desired`. If one file of a database is blocked, all of them are.
pub fn leave_out(
    desired: &mut DesiredState,
    mut blocked: BTreeMap<RelPath, Reason>,
    databases: &[RelPath],
) {
    for database in databases {
        let files = sqlite::files_of(database);
        let reasons: Vec<Reason> = files.iter().filter_map(|path| blocked.remove(path)).collect();
        if let Some(&reason) = reasons.last() {
            for path in &files {
                desired.paths.remove(path);
            }
            blocked.insert(database.clone(), reason);
        }
    }
    for (path, reason) in blocked {
        desired.leave_alone(&path, reason);
    }
}
