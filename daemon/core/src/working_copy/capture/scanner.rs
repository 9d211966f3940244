//! The state of a scan, and the two steps that store objects: reading a file, and writing a tree.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::sync::{Arc, OnceLock};

use ckpt_api::Reason;
use ckpt_api::config::Capture as CaptureSettings;
use parking_lot::Mutex;

use super::captured::Capture;
use super::live_tree::{Dir, File, Node};
use super::placeholders::has_placeholder_dir_name;
use super::read::read_node;
use super::rules::Policy;
use crate::cancellation::Cancellation;
use crate::error::{Error, Result};
use crate::fs::{DirHandle, Stat};
use crate::model::{Entry, EntryKind, ObjectId, RelPath};
use crate::progress::Progress;
use crate::store::Batch;
use crate::tree::Tree;
use crate::working_copy::watch::dirty::{Dirty, Hint};
use crate::working_copy::watch::{BusyFiles, Watcher};

pub const MAX_RESCUED_SIZE: u64 = 1 << 20;

pub struct ScanInput<'a> {
    pub root: &'a Path,
    pub settings: &'a CaptureSettings,
    pub policy: &'a Policy,
    pub batch: &'a Batch<'a>,
    pub watcher: Option<&'a Watcher>,
    pub progress: &'a Progress,
    pub cancellation: &'a Cancellation,
    pub last_capture: Option<&'a Capture>,
    /// Stands in for `last_capture` after a restart.
    pub stat_cache: Option<&'a Arc<Dir>>,
    /// Stat every path, and not just the dirty ones.
    pub must_walk: bool,
    /// If not, the dirty paths are found by comparing metadata.
    pub trusts_events: bool,
    /// Objects were found damaged, so whatever refers to one is read again.
    pub healing: bool,
    pub busy: BusyFiles,
}

pub(super) struct Scanner<'a> {
    pub input: ScanInput<'a>,
    pub shared: SharedState,
}

/// What the threads of a scan update as they go.
#[derive(Default)]
pub(super) struct SharedState {
    pub files_seen: AtomicU64,
    /// The time of the latest change that the scan has found.
    pub last_edit_ns: AtomicI64,
    /// Dirty paths that turned out to be ignored.
    pub ignored: Mutex<Vec<RelPath>>,
    /// A file gained a hard link. Its other names, which got no event, may be in this tree.
    pub found_new_link: AtomicBool,
    pub git_timed_out: AtomicBool,
    /// A scan has threads of its own, so that a first capture cannot hold up another repo's.
    pub threads: OnceLock<Option<rayon::ThreadPool>>,
}

/// One path to look at.
#[derive(Clone, Copy)]
pub(super) struct Visit<'a> {
    pub path: &'a RelPath,
    pub old: Option<&'a Node>,
    pub dirty: Option<&'a Dirty>,
    /// Whether to list every directory from here down.
    pub walk: bool,
}

impl Scanner<'_> {
    /// Reads a file or symlink, unless its metadata proves that the old node is still right.
    pub fn scan_file(
        &self,
        folder: &DirHandle,
        visit: Visit<'_>,
        stat: Stat,
        rescued: bool,
    ) -> Result<Option<Node>> {
        let ScanInput { batch, progress, cancellation, policy, busy, .. } = &self.input;
        cancellation.check()?;
        progress.advance(1);
        self.check_file_count(self.shared.files_seen.fetch_add(1, Relaxed) + 1)?;
        let old = visit.old.and_then(Node::as_file);
        let had_links =
            old.is_some_and(|old| old.stat.has_other_links && old.stat.inode == stat.inode);
        if stat.has_other_links && !had_links {
            self.shared.found_new_link.store(true, Relaxed);
        }
        let limit = self.size_limit(rescued);
        let was_written = visit.dirty.is_some_and(|dirty| dirty.hint >= Hint::Written);
        let reusable = old.filter(|old| stat.size <= limit && !self.is_damaged(old.entry.id));
        let mut file = match reusable {
            Some(old) if old.stat == stat && !old.racy && !was_written => {
                File { unstable: false, ..*old }
            }
            // The copy is out of date, so it is flagged, and a later scan reads the file.
            Some(old) if busy.recently_read.contains(visit.path) => {
                File { unstable: true, racy: true, ..*old }
            }
            _ => match read_node(
                batch,
                folder,
                visit.path,
                stat,
                limit,
                old.map(|old| old.entry.id),
            )? {
                Some(Node::File(file)) => {
                    progress.count_read();
                    file
                }
                other => return Ok(other),
            },
        };
        if old.is_none_or(|old| old.stat != file.stat || old.entry.id != file.entry.id) {
            self.record_edit(visit.path, file.stat.ctime_ns);
        }
        file.entry.rescued = rescued;
        file.is_observed =
            file.entry.kind == EntryKind::File && policy.observed.matches(visit.path);
        Ok(Some(Node::File(file)))
    }

    /// Stores a directory's tree, and fills in the fields that its parent reads.
    pub fn write_tree(&self, dir: &mut Dir, path: &RelPath, old: Option<&Dir>) -> Result<()> {
        dir.notable = dir.git.is_some()
            || dir.has_empty_git
            || dir.excluded_because.is_some_and(|reason| reason != Reason::Ignored)
            || dir.unsaved_ignore_file().is_some()
            || dir.children.iter().any(|(_, node)| node.is_notable());
        let is_excluded = dir.excluded_because.is_some();
        let mut entries = Vec::with_capacity(dir.children.len());
        entries.extend(dir.entries());
        let may_be_placeholder = dir.git.is_none() && has_placeholder_dir_name(path);
        if entries.is_empty() && (is_excluded || may_be_placeholder) {
            return Ok(());
        }
        let bytes = Tree::encode_entries(&entries)?;
        let id = ObjectId::of(&bytes);
        let previous = old.and_then(|old| old.entry).map(|entry| entry.id);
        if previous != Some(id) || self.is_damaged(id) {
            self.input.batch.put_version(bytes, previous)?;
        }
        let rescued = is_excluded && entries.iter().all(|(_, entry)| entry.rescued);
        let size = entries.iter().map(|(_, entry)| entry.file_count()).sum();
        dir.entry = Some(Entry { kind: EntryKind::Dir, mode: dir.mode, rescued, size, id });
        Ok(())
    }

    /// Starts the scan's threads, unless they run already. None if they cannot be started.
    pub fn threads(&self) -> Option<&rayon::ThreadPool> {
        let start = || {
            // One more than there are cores, since one is often waiting for the store.
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let pool = rayon::ThreadPoolBuilder::new().num_threads(cores.min(8) + 1);
            pool.stack_size(crate::STACK_SIZE).build().ok()
        };
        self.shared.threads.get_or_init(start).as_ref()
    }

    pub fn size_limit(&self, rescued: bool) -> u64 {
        let limit = self.input.settings.max_file_size;
        if rescued { limit.min(MAX_RESCUED_SIZE) } else { limit }
    }

    pub fn check_file_count(&self, files: u64) -> Result<()> {
        let limit = self.input.settings.max_files;
        if files > limit {
            return Err(Error::TooManyFiles { root: self.input.root.to_owned(), limit });
        }
        Ok(())
    }

    pub fn record_edit(&self, path: &RelPath, at_ns: i64) {
        let latest = &self.shared.last_edit_ns;
        if at_ns > latest.load(Relaxed) && !self.input.policy.observed.is_byproduct(path) {
            latest.fetch_max(at_ns, Relaxed);
        }
    }

    fn is_damaged(&self, id: ObjectId) -> bool {
        self.input.healing && self.input.batch.store.is_damaged(id)
    }
}
