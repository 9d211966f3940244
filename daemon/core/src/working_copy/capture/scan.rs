//! Builds a new live tree from the old one and the disk.
//!
//! One routine serves both the fast path and the walk. A directory is either
//! listed, and then so is everything below it, or only its dirty names are visited.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use ckpt_api::Reason;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::databases::changed_database;
use super::live::{Dir, Name, Node};
use super::patterns::Patterns;
use super::read::unreadable;
use super::rules::{CACHE_MARKERS, GIT_DIR_MARKERS, IGNORE_FILE, Rules, Verdict};
use crate::cancellation::Cancellation;
use crate::error::{Error, IoContext, Result};
use crate::fs::Folder;
use crate::git::{GitDirs, GitView, Reading, is_linked_worktree};
use crate::model::diff::merge_join;
use crate::model::{Entry, EntryKind, ObjectId, RelPath, Tree, is_git_name};
use crate::progress::Progress;
use crate::store::Batch;
use crate::working_copy::ObservedPaths;
use crate::working_copy::watch::{Dirty, Hint, Watcher, event_time_ns};

const MAX_IGNORE_FILE_SIZE: u64 = 16 << 20;
/// Fewer names than this are not worth starting threads for.
const PARALLEL_FROM: usize = 24;

/// What a scan works with.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub root: &'a Path,
    pub batch: &'a Batch<'a>,
    pub watcher: Option<&'a Watcher>,
    pub progress: &'a Progress,
    pub cancellation: &'a Cancellation,
}

pub(super) struct Scan<'a> {
    pub site: Site<'a>,
    pub max_file_size: u64,
    pub max_files: u64,
    pub files_seen: AtomicU64,
    pub observed: &'a ObservedPaths,
    /// The latest time, in nanoseconds, at which a file that this scan found changed was edited.
    pub last_edit: AtomicI64,
    /// Objects were found damaged, so whatever refers to one is read again.
    pub healing: bool,
    /// Busy files that keep their last copy.
    pub not_to_read: &'a [RelPath],
    /// Dirty paths that turned out to be ignored.
    pub ignored: Mutex<Vec<RelPath>>,
    /// A file gained a link. Its other names, which got no event, may be in this tree.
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
    pub deep: bool,
}

impl Scan<'_> {
    /// Scans an open directory. `excluded_because` is why the rules from above leave it out, if they do.
    pub fn dir(
        &self,
        folder: &Folder,
        mode: u16,
        visit: Visit<'_>,
        outer: &Rules<'_>,
        excluded_because: Option<Reason>,
    ) -> Result<Node> {
        self.site.cancellation.check()?;
        let (path, old) = (visit.path, visit.old.and_then(Node::as_dir).map(Arc::as_ref));
        let mut dirty = visit.dirty.map_or_else(|| Cow::Owned(Dirty::default()), Cow::Borrowed);
        let mut dir =
            Dir { mode, excluded_because, excluded_by_parent: excluded_because, ..Dir::default() };

        let intact = old.filter(|old| {
            !visit.deep
                && old.mode == mode
                && old.excluded_by_parent == excluded_because
                && !needs_listing(&dirty)
        });
        let mut listing = None;
        if let Some(old) = intact {
            (dir.excluded_because, dir.ignore_file) =
                (old.excluded_because, old.ignore_file.clone());
            dir.has_empty_git = old.has_empty_git;
            if old.has_empty_git && self.is_repo(path) {
                listing = Some(self.list(folder, path));
            } else if let Some(before) = &old.git {
                dir.git = self.git(path, Some(before), false)?;
                match dir.git.as_ref().filter(|now| same_ignores(before, now)) {
                    Some(now) if Arc::ptr_eq(&before.tracked, &now.tracked) => {}
                    // Where the disk may spell a name otherwise than the index, only a listing finds it.
                    Some(now) if now.tracked.is_spelled_exactly() => {
                        before.tracked.differences(&now.tracked).for_each(|file| {
                            dirty.to_mut().mark(&file, Hint::Look);
                        })
                    }
                    _ => listing = Some(self.list(folder, path)),
                }
            }
        } else {
            listing = Some(self.list(folder, path));
        }

        let listing = match listing.transpose() {
            Ok(listing) => listing,
            Err(cause) if path.is_root() => return Err(cause).cannot("list", self.site.root),
            Err(cause) => return unreadable(cause, path),
        };
        if let Some(names) = listing.as_deref().filter(|_| excluded_because.is_none()) {
            let known_git = dir.git.take().or_else(|| old?.git.clone());
            self.learn_rules(&mut dir, folder, path, names, known_git.as_ref())?;
        }
        dir.children = self.children(
            folder,
            path,
            old,
            &dirty,
            listing.as_deref(),
            &outer.enter(path, dir.facts()),
        )?;
        self.seal(&mut dir, old)?;
        Ok(Node::Dir(Arc::new(dir)))
    }

    fn list(&self, folder: &Folder, path: &RelPath) -> std::io::Result<Vec<Box<[u8]>>> {
        if let Some(watcher) = self.site.watcher {
            watcher.watch(path);
        }
        folder.list()
    }

    fn is_repo(&self, path: &RelPath) -> bool {
        GitDirs::find(&path.on_disk(self.site.root)).is_some()
    }

    fn git(
        &self,
        path: &RelPath,
        old: Option<&Arc<GitView>>,
        thorough: bool,
    ) -> Result<Option<Arc<GitView>>> {
        let staged_up_to = path.is_root().then_some(self.max_file_size);
        let reading = Reading { batch: self.site.batch, staged_up_to, thorough };
        let dirs = GitDirs::find(&path.on_disk(self.site.root));
        dirs.map(|dirs| {
            GitView::refresh(dirs, old.filter(|_| !self.healing), reading, &self.git_timed_out)
        })
        .transpose()
    }

    /// Reads what a directory's own contents say about the rules in it.
    fn learn_rules(
        &self,
        dir: &mut Dir,
        folder: &Folder,
        path: &RelPath,
        names: &[Box<[u8]>],
        known_git: Option<&Arc<GitView>>,
    ) -> Result<()> {
        let has = |name: &[u8]| names.binary_search_by(|known| (**known).cmp(name)).is_ok();
        let is_repo = has(b".git") && self.is_repo(path);
        dir.has_empty_git = has(b".git") && !is_repo;
        dir.excluded_because = if path.is_root() {
            None
        } else if is_repo {
            is_linked_worktree(&path.on_disk(self.site.root)).then_some(Reason::Worktree)
        } else if GIT_DIR_MARKERS.into_iter().all(has) {
            Some(Reason::GitDirectory)
        } else {
            CACHE_MARKERS.into_iter().any(has).then_some(Reason::Cache)
        };
        if dir.excluded_because.is_none() {
            dir.git = if is_repo { self.git(path, known_git, true)? } else { None };
            dir.ignore_file = has(IGNORE_FILE).then(|| read_ignore_file(folder)).flatten();
        }
        Ok(())
    }

    fn children(
        &self,
        folder: &Folder,
        path: &RelPath,
        old: Option<&Dir>,
        dirty: &Dirty,
        listing: Option<&[Box<[u8]>]>,
        rules: &Rules<'_>,
    ) -> Result<Vec<(Name, Node)>> {
        let names: Vec<&[u8]> = match listing {
            Some(names) => names.iter().map(AsRef::as_ref).collect(),
            None => dirty.below.keys().map(AsRef::as_ref).collect(),
        };
        let visit = |name: &&[u8]| {
            let (path, old) = (&path.join(name), old.and_then(|old| old.child(name)));
            self.child(
                folder,
                Visit { path, old, dirty: dirty.below.get(*name), deep: listing.is_some() },
                rules,
            )
        };
        let pool = if names.len() < PARALLEL_FROM {
            self.threads.get()
        } else {
            Some(self.threads.get_or_init(start_threads))
        };
        let nodes: Vec<Option<Node>> = match pool.and_then(Option::as_ref) {
            Some(pool) => pool.install(|| names.par_iter().map(visit).collect::<Result<_>>())?,
            None => names.iter().map(visit).collect::<Result<_>>()?,
        };

        let databases: BTreeSet<&[u8]> = (names.iter().zip(&nodes))
            .filter_map(|(name, node)| changed_database(name, node.as_ref(), old))
            .collect();

        let before = old.map_or(&[][..], |old| &old.children);
        let mut children = Vec::with_capacity(before.len().max(names.len()));
        for (before, visited) in merge_join(before, names.iter().zip(nodes), |a, b| (*a.0).cmp(b.0))
        {
            let now = match visited {
                Some((&name, node)) => {
                    node.map(|node| (before.map_or_else(|| name.into(), |b| b.0.clone()), node))
                }
                None => before.filter(|_| listing.is_none()).cloned(),
            };
            if let (Some(watcher), Some((name, Node::Dir(_)))) = (self.site.watcher, before)
                && !matches!(now, Some((_, Node::Dir(_))))
            {
                watcher.release(&path.join(name));
            }
            // What is gone, or came with its directory, has no timestamp to tell of it. The event has.
            let files = |child: Option<&(Name, Node)>| {
                child
                    .and_then(|(_, node)| node.entry())
                    .map(|entry| (entry.is_dir(), entry.file_count() > 0))
            };
            if let Some((name, _)) = before.or(now.as_ref())
                && let (had, has) = (files(before), files(now.as_ref()))
                && (had.is_some_and(|had| had.1 && has.is_none_or(|has| has.0 != had.0))
                    || (had.is_none() && has == Some((true, true))))
                && (had.is_some() || dirty.below.contains_key(&**name))
            {
                self.note_edit(
                    &path.join(name),
                    dirty
                        .below
                        .get(&**name)
                        .and_then(|below| below.at_ns)
                        .unwrap_or_else(event_time_ns),
                );
            }
            children.extend(now);
        }
        for name in databases {
            self.settle_database(folder, &path.join(name), &mut children, rules)?;
        }
        children.shrink_to_fit();
        Ok(children)
    }

    pub fn child(
        &self,
        folder: &Folder,
        visit: Visit<'_>,
        rules: &Rules<'_>,
    ) -> Result<Option<Node>> {
        let path = visit.path;
        let stat = match folder.stat(path.name()) {
            Ok(Some(stat)) => stat,
            Ok(None) => return Ok(None),
            Err(_) if matches!(rules.judge(path, false), Verdict::LeaveOut(_)) => return Ok(None),
            Err(cause) => return unreadable(cause, path).map(Some),
        };
        let mut verdict = rules.judge(path, stat.is_dir());
        if stat.kind == Some(EntryKind::File) {
            verdict = self.follow_database(folder, path, verdict, rules);
        }
        let excluded_because = match verdict {
            Verdict::LeaveOut(_)
                if stat.kind == Some(EntryKind::File) && self.observed.matches(path) =>
            {
                return Ok(Some(Node::Observed(stat)));
            }
            Verdict::LeaveOut(reason) => return Ok(self.leave(visit, reason, rules)),
            _ if !stat.is_dir() => {
                return self.file(folder, visit, stat, verdict == Verdict::Rescue);
            }
            Verdict::Descend(reason) => Some(reason),
            _ => None,
        };
        match folder.open(path.name()) {
            Ok(inner) => inner
                .map(|inner| self.dir(&inner, stat.mode, visit, rules, excluded_because))
                .transpose(),
            Err(cause) => unreadable(cause, path).map(Some),
        }
    }

    fn leave(&self, visit: Visit<'_>, reason: Reason, rules: &Rules<'_>) -> Option<Node> {
        if visit.dirty.is_some() && reason != Reason::GitDirectory {
            self.ignored.lock().push(visit.path.clone());
        }
        let is_news = matches!(
            reason,
            Reason::Cache
                | Reason::OwnDirectory
                | Reason::TooDeep
                | Reason::VersionControl
                | Reason::PartOfDatabase
        );
        (is_news && rules.excluded_because() != Some(reason)).then_some(Node::Omitted(reason))
    }

    pub fn check_count(&self, files: u64) -> Result<()> {
        if files <= self.max_files {
            return Ok(());
        }
        Err(Error::TooManyFiles { root: self.site.root.to_owned(), limit: self.max_files })
    }

    pub fn note_edit(&self, path: &RelPath, at_ns: i64) {
        if at_ns > self.last_edit.load(Ordering::Relaxed) && !self.observed.is_byproduct(path) {
            self.last_edit.fetch_max(at_ns, Ordering::Relaxed);
        }
    }

    pub fn is_damaged(&self, id: ObjectId) -> bool {
        self.healing && self.site.batch.store.is_damaged(id)
    }

    /// Stores a directory's tree, and works out what its parent needs to know.
    pub fn seal(&self, dir: &mut Dir, old: Option<&Dir>) -> Result<()> {
        dir.notable = dir.git.is_some()
            || dir.has_empty_git
            || dir.excluded_because.is_some_and(|reason| reason != Reason::Ignored)
            || dir.unsaved_ignore_file().is_some()
            || dir.children.iter().any(|(_, node)| node.is_notable());
        let mut entries = Vec::with_capacity(dir.children.len());
        entries.extend(dir.entries());
        if dir.excluded_because.is_some() && entries.is_empty() {
            return Ok(());
        }
        let bytes = Tree::encode_entries(&entries)?;
        let id = ObjectId::of(&bytes);
        if old.and_then(|old| old.entry).is_none_or(|old| old.id != id) || self.is_damaged(id) {
            self.site.batch.put(bytes)?;
        }
        let rescued =
            dir.excluded_because.is_some() && entries.iter().all(|(_, entry)| entry.rescued);
        dir.entry = Some(Entry {
            kind: EntryKind::Dir,
            mode: dir.mode,
            rescued,
            size: entries.iter().map(|(_, entry)| entry.file_count()).sum(),
            id,
        });
        Ok(())
    }
}

/// Whether the directory itself, or a file that decides its rules, came, went or changed.
fn needs_listing(dirty: &Dirty) -> bool {
    dirty.hint == Hint::Replaced
        || dirty.below.iter().any(|(name, below)| {
            **name == *IGNORE_FILE
                || CACHE_MARKERS.contains(&&**name)
                || (is_git_name(name) && below.hint > Hint::Look)
                || (GIT_DIR_MARKERS.contains(&&**name) && below.hint == Hint::Replaced)
        })
}

fn same_ignores(a: &GitView, b: &GitView) -> bool {
    (&a.rules.excludes, a.rules.ignore_case) == (&b.rules.excludes, b.rules.ignore_case)
}

/// Like git, takes no rules from a symlink, or from a file that it cannot read.
fn read_ignore_file(folder: &Folder) -> Option<Arc<Patterns>> {
    folder.stat(IGNORE_FILE).ok()?.filter(|stat| stat.kind == Some(EntryKind::File))?;
    let mut text = Vec::new();
    folder.open_file(IGNORE_FILE).ok()??.take(MAX_IGNORE_FILE_SIZE).read_to_end(&mut text).ok()?;
    Some(Arc::new(Patterns::parse(text)))
}

fn start_threads() -> Option<rayon::ThreadPool> {
    // One more than there are cores, since one is often waiting for the store.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    rayon::ThreadPoolBuilder::new()
        .num_threads(cores.min(8) + 1)
        .stack_size(crate::STACK_SIZE)
        .build()
        .ok()
}
