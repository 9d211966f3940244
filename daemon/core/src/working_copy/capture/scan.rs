//! Runs one scan, from the last live tree to a new capture.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chrono::DateTime;

use super::captured::Capture;
use super::live_tree::{Dir, Node};
use super::rules::Rules;
use super::scanner::{ScanInput, Scanner, Visit};
use super::stat_pass::find_dirty;
use crate::error::{Error, IoContext, Result};
use crate::fs::{DirHandle, Stat};
use crate::model::RelPath;
use crate::working_copy::watch::dirty::{Dirty, Hint};

/// Scans a repo, and also returns the dirty paths that turned out to be ignored. Without a
/// `folder`, the root is gone and the capture is empty.
pub fn scan(
    input: ScanInput<'_>,
    folder: Option<&DirHandle>,
    dirty: &mut Dirty,
) -> Result<(Capture, Vec<RelPath>)> {
    let scanner = Scanner { input, shared: Default::default() };
    let root = match folder {
        Some(folder) => scan_root(&scanner, folder, dirty)?,
        None => {
            let mut empty = Dir::default();
            scanner.write_tree(&mut empty, &RelPath::root(), None)?;
            Arc::new(empty)
        }
    };
    scanner.check_file_count(root.entry.map_or(0, |entry| entry.size))?;
    let Scanner { input, shared } = scanner;
    let last_edit = DateTime::from_timestamp_nanos(shared.last_edit_ns.into_inner());
    let mut capture = Capture::new(root, input.batch, input.settings, last_edit)?;
    capture.busy.extend(input.busy.all);
    Ok((capture, shared.ignored.into_inner()))
}

fn scan_root(scanner: &Scanner<'_>, folder: &DirHandle, dirty: &mut Dirty) -> Result<Arc<Dir>> {
    let Scanner { input, shared } = scanner;
    let mode = Stat::of(&folder.0).cannot("inspect", input.root)?.mode;
    let pass = |old: Option<&Node>, dirty, walk| {
        shared.files_seen.store(0, Relaxed);
        let visit = Visit { path: &RelPath::root(), old, dirty, walk };
        scanner.scan_dir(folder, mode, visit, &Rules::new(input.policy), None)
    };
    let old = input.last_capture.map(|last| &last.root).or(input.stat_cache);
    let mut walk = input.must_walk || input.healing || input.last_capture.is_none();
    let mut found = None;
    if let Some(old) = old.filter(|_| !walk && !input.trusts_events) {
        found = scanner.threads().map(|threads| {
            threads.install(|| find_dirty(folder, old, Some(dirty)).unwrap_or_default())
        });
        walk = found.is_none();
    }
    let dirty = found.as_mut().unwrap_or(dirty);
    for path in input.last_capture.iter().flat_map(|last| &last.unwatched) {
        dirty.mark(path, Hint::Stat);
    }

    let mut root = pass(old.cloned().map(Node::Dir).as_ref(), Some(dirty), walk)?;
    if !walk && shared.found_new_link.load(Relaxed) {
        root = pass(Some(&root), None, true)?;
    }
    root.as_dir().cloned().ok_or_else(|| Error::internal("the root is not a directory"))
}
