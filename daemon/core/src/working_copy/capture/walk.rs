//! Builds a new live tree from the old one and the disk.
//!
//! One routine serves both the fast path and the full walk. A directory is either listed, and then
//! so is everything below it, or only its dirty names are visited.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::Read;
use std::sync::Arc;

use ckpt_api::Reason;
use itertools::Itertools;
use rayon::prelude::*;

use super::databases::{self, changed_database};
use super::live_tree::{Child, Dir, Node};
use super::patterns::Patterns;
use super::placeholders::is_placeholder_file;
use super::read::omit_as_unreadable;
use super::rules::{CACHE_TAG_FILES, GIT_DIR_ENTRIES, IGNORE_FILE, Rules, Verdict};
use super::scanner::{Scanner, Visit};
use super::stat_pass::{listing_stamp, matters_although_left_out};
use crate::error::{IoContext, Result};
use crate::fs::DirHandle;
use crate::git::{GitDirs, GitView, RefreshOptions, is_linked_worktree};
use crate::model::{EntryKind, RelPath, is_git_name};
use crate::working_copy::watch::dirty::{Dirty, Hint, event_time_ns};

const MAX_IGNORE_FILE_SIZE: u64 = 16 << 20;
/// Fewer names than this are not worth starting threads for.
const MIN_PARALLEL_NAMES: usize = 24;

/// A directory whose children are about to be visited.
struct Parent<'a> {
    folder: &'a DirHandle,
    path: &'a RelPath,
    old: Option<&'a Dir>,
    dirty: &'a Dirty,
    /// All of its names, sorted. None if only the dirty ones are to be visited.
    listing: Option<&'a [Box<[u8]>]>,
}

impl Parent<'_> {
    /// The names that are to be visited, sorted.
    fn names(&self) -> Vec<&[u8]> {
        match self.listing {
            Some(names) => names.iter().map(AsRef::as_ref).collect(),
            None => self.dirty.children.keys().map(AsRef::as_ref).collect(),
        }
    }

    fn has_left_out_a_file_that_may_matter(&self, scanned: &Dir) -> bool {
        self.names().into_iter().any(|name| {
            scanned.child(name).is_none() && matters_although_left_out(&self.path.join(name))
        })
    }
}

impl Scanner<'_> {
    /// Scans an open directory. `outer` holds the rules of its parent.
    pub fn scan_dir(
        &self,
        folder: &DirHandle,
        mode: u16,
        visit: Visit<'_>,
        outer: &Rules<'_>,
        excluded_by_parent: Option<Reason>,
    ) -> Result<Node> {
        self.input.cancellation.check()?;
        let path = visit.path;
        let old = visit.old.and_then(Node::as_dir).map(Arc::as_ref);
        let mut dirty = visit.dirty.map(Cow::Borrowed).unwrap_or_default();
        let excluded_because = excluded_by_parent;
        let mut dir = Dir { mode, excluded_because, excluded_by_parent, ..Dir::default() };

        let mut must_list = true;
        if let Some(old) = old
            && !visit.walk
            && old.mode == mode
            && old.excluded_by_parent == excluded_by_parent
            && !needs_listing(&dirty)
        {
            must_list = !self.reuse_rules(&mut dir, path, old, &mut dirty)?;
        }
        let stamp_if_needed = |folder| {
            if self.input.trusts_events { None } else { listing_stamp(folder).map(Box::new) }
        };
        dir.listed = dirty.listed.clone().or_else(|| old?.listed.clone());
        let mut listing = None;
        if must_list {
            if let Some(watcher) = self.input.watcher {
                watcher.watch(path);
            }
            dir.listed = stamp_if_needed(folder);
            let names = match folder.list() {
                Ok(names) => listing.insert(names),
                Err(cause) if path.is_root() => return Err(cause).cannot("list", self.input.root),
                Err(cause) => return omit_as_unreadable(cause, path),
            };
            if excluded_by_parent.is_none() {
                let known_git = dir.git.take().or_else(|| old?.git.clone());
                self.read_rules(&mut dir, folder, path, names, known_git.as_ref())?;
            }
        }
        let parent = Parent { folder, path, old, dirty: &dirty, listing: listing.as_deref() };
        dir.children = self.scan_children(&parent, &outer.enter(path, dir.rules()))?;
        if dir.listed.is_some() && parent.has_left_out_a_file_that_may_matter(&dir) {
            dir.listed = None;
        }
        self.write_tree(&mut dir, path, old)?;
        Ok(Node::Dir(Arc::new(dir)))
    }

    /// Copies a directory's rules from the last scan, and marks the files that git has started or
    /// stopped tracking as dirty. Returns false if the directory has to be listed after all.
    fn reuse_rules(
        &self,
        dir: &mut Dir,
        path: &RelPath,
        old: &Dir,
        dirty: &mut Cow<'_, Dirty>,
    ) -> Result<bool> {
        dir.excluded_because = old.excluded_because;
        dir.ignore_file = old.ignore_file.clone();
        dir.has_empty_git = old.has_empty_git;
        if old.has_empty_git && self.find_git(path).is_some() {
            return Ok(false);
        }
        let Some(before) = &old.git else { return Ok(true) };
        dir.git = self.refresh_git(path, Some(before), false)?;
        let Some(now) = dir.git.as_ref().filter(|now| same_ignores(before, now)) else {
            return Ok(false);
        };
        if Arc::ptr_eq(&before.tracked, &now.tracked) {
            return Ok(true);
        }
        // Only a listing finds a file whose name is spelled differently on disk and in the index.
        if !now.tracked.is_spelled_exactly() {
            return Ok(false);
        }
        for file in before.tracked.differences(&now.tracked) {
            dirty.to_mut().mark(&file, Hint::Stat);
        }
        Ok(true)
    }

    /// Works out a directory's rules from what it contains.
    fn read_rules(
        &self,
        dir: &mut Dir,
        folder: &DirHandle,
        path: &RelPath,
        names: &[Box<[u8]>],
        known_git: Option<&Arc<GitView>>,
    ) -> Result<()> {
        let has = |name: &[u8]| names.binary_search_by(|known| (**known).cmp(name)).is_ok();
        let is_repo = has(b".git") && self.find_git(path).is_some();
        dir.has_empty_git = has(b".git") && !is_repo;
        dir.excluded_because = if path.is_root() {
            None
        } else if is_repo {
            is_linked_worktree(&path.on_disk(self.input.root)).then_some(Reason::Worktree)
        } else if GIT_DIR_ENTRIES.into_iter().all(has) {
            Some(Reason::GitDirectory)
        } else {
            CACHE_TAG_FILES.into_iter().any(has).then_some(Reason::Cache)
        };
        if dir.excluded_because.is_none() {
            dir.git = if is_repo { self.refresh_git(path, known_git, true)? } else { None };
            dir.ignore_file = if has(IGNORE_FILE) { read_ignore_file(folder) } else { None };
        }
        Ok(())
    }

    fn find_git(&self, path: &RelPath) -> Option<GitDirs> {
        GitDirs::find(&path.on_disk(self.input.root))
    }

    fn refresh_git(
        &self,
        path: &RelPath,
        old: Option<&Arc<GitView>>,
        reread_config: bool,
    ) -> Result<Option<Arc<GitView>>> {
        let Some(dirs) = self.find_git(path) else { return Ok(None) };
        let options = RefreshOptions {
            batch: self.input.batch,
            max_staged_size: path.is_root().then_some(self.input.settings.max_file_size),
            reread_config,
            git_timed_out: &self.shared.git_timed_out,
        };
        GitView::refresh(dirs, old.filter(|_| !self.input.healing), options).map(Some)
    }

    fn scan_children(&self, parent: &Parent<'_>, rules: &Rules<'_>) -> Result<Vec<Child>> {
        let &Parent { folder, old, dirty, listing, .. } = parent;
        let names = parent.names();
        let scan = |name: &&[u8]| {
            let path = &parent.path.join(name);
            let old = old.and_then(|old| old.child(name));
            let visit =
                Visit { path, old, dirty: dirty.children.get(*name), walk: listing.is_some() };
            self.scan_child(folder, visit, rules)
        };
        let pool = if names.len() < MIN_PARALLEL_NAMES {
            self.shared.threads.get().and_then(Option::as_ref).filter(|_| listing.is_some())
        } else {
            self.threads()
        };
        let nodes: Vec<Option<Node>> = match pool {
            Some(pool) => pool.install(|| names.par_iter().map(scan).collect::<Result<_>>())?,
            None => names.iter().map(scan).collect::<Result<_>>()?,
        };
        let mut changed_databases = BTreeSet::new();
        for (name, node) in names.iter().zip(&nodes) {
            changed_databases.extend(changed_database(name, node.as_ref(), old));
        }

        let mut children = self.merge_children(parent, &names, nodes);
        let rescan = |path: &RelPath, old: Option<&Node>| {
            self.scan_child(folder, Visit { path, old, dirty: None, walk: false }, rules)
        };
        for name in changed_databases {
            databases::make_consistent(folder, &parent.path.join(name), &mut children, rescan)?;
        }
        children.shrink_to_fit();
        Ok(children)
    }

    /// Merges the nodes of the visited names into the old children.
    fn merge_children(
        &self,
        parent: &Parent<'_>,
        names: &[&[u8]],
        nodes: Vec<Option<Node>>,
    ) -> Vec<Child> {
        let old = parent.old.map_or(&[][..], |old| &old.children);
        let visited = names.iter().zip(nodes);
        let mut children = Vec::with_capacity(old.len().max(names.len()));
        for pair in old.iter().merge_join_by(visited, |(a, _), (b, _)| (**a).cmp(b)) {
            let (before, visited) = pair.left_and_right();
            let now = match (before, visited) {
                (Some((name, _)), Some((_, Some(node)))) => Some((name.clone(), node)),
                (None, Some((&name, Some(node)))) => Some((name.into(), node)),
                (Some(unvisited), None) if parent.listing.is_none() => Some(unvisited.clone()),
                _ => None,
            };
            if let (Some(watcher), Some((name, Node::Dir(_)))) = (self.input.watcher, before)
                && !matches!(now, Some((_, Node::Dir(_))))
            {
                watcher.unwatch(&parent.path.join(name));
            }
            self.record_removal_or_arrival(parent, before, now.as_ref());
            children.extend(now);
        }
        children
    }

    /// Files that were removed, or moved here with their directory, have no timestamp that shows
    /// when. The time of the event is used instead.
    fn record_removal_or_arrival(
        &self,
        parent: &Parent<'_>,
        before: Option<&Child>,
        now: Option<&Child>,
    ) {
        let Some((name, _)) = before.or(now) else { return };
        let event = || parent.dirty.children.get(name.as_slice());
        let entry = |child: Option<&Child>| child?.1.entry();
        let is_edit = match (entry(before), entry(now)) {
            (Some(old), new) => {
                old.file_count() > 0 && new.is_none_or(|new| new.is_dir() != old.is_dir())
            }
            (None, Some(new)) => new.is_dir() && new.file_count() > 0 && event().is_some(),
            (None, None) => false,
        };
        if is_edit {
            let at_ns = event().and_then(|event| event.replaced_at_ns);
            self.record_edit(&parent.path.join(name), at_ns.unwrap_or_else(event_time_ns));
        }
    }

    fn scan_child(
        &self,
        folder: &DirHandle,
        visit: Visit<'_>,
        rules: &Rules<'_>,
    ) -> Result<Option<Node>> {
        let path = visit.path;
        let stat = match folder.stat(path.name()) {
            Ok(Some(stat)) => stat,
            Ok(None) => return Ok(None),
            Err(_) if matches!(rules.judge(path, false), Verdict::LeaveOut(_)) => return Ok(None),
            Err(cause) => return omit_as_unreadable(cause, path).map(Some),
        };
        if is_placeholder_file(path, &stat) && !rules.is_always_saved(path, false) {
            return Ok(None);
        }
        let is_file = stat.kind == Some(EntryKind::File);
        let mut verdict = rules.judge(path, stat.is_dir());
        if is_file {
            verdict = databases::verdict_for_file(self, folder, path, verdict, rules);
        }
        let excluded_because = match verdict {
            Verdict::LeaveOut(_) if is_file && self.input.policy.observed.matches(path) => {
                return Ok(Some(Node::Observed(stat)));
            }
            Verdict::LeaveOut(reason) => return Ok(self.leave_out(visit, reason, rules)),
            _ if !stat.is_dir() => {
                return self.scan_file(folder, visit, stat, verdict == Verdict::Rescue);
            }
            Verdict::Descend(reason) => Some(reason),
            Verdict::Capture | Verdict::Rescue => None,
        };
        match folder.open(path.name()) {
            Ok(Some(inner)) => {
                self.scan_dir(&inner, stat.mode, visit, rules, excluded_because).map(Some)
            }
            Ok(None) => Ok(None),
            Err(cause) => omit_as_unreadable(cause, path).map(Some),
        }
    }

    /// Returns a node only if the checkpoint should list the path as left out.
    fn leave_out(&self, visit: Visit<'_>, reason: Reason, rules: &Rules<'_>) -> Option<Node> {
        use Reason::{Cache, OwnDirectory, PartOfDatabase, TooDeep, VersionControl};
        if visit.dirty.is_some() && reason != Reason::GitDirectory {
            self.shared.ignored.lock().push(visit.path.clone());
        }
        let is_listed =
            matches!(reason, Cache | OwnDirectory | TooDeep | VersionControl | PartOfDatabase);
        let is_parent_listed = rules.excluded_because() == Some(reason);
        (is_listed && !is_parent_listed).then_some(Node::Omitted(reason))
    }
}

/// Whether the directory itself was replaced, or a file that decides its rules has changed.
fn needs_listing(dirty: &Dirty) -> bool {
    dirty.hint == Hint::Replaced
        || dirty.children.iter().any(|(name, child)| {
            **name == *IGNORE_FILE
                || CACHE_TAG_FILES.contains(&&**name)
                || (is_git_name(name) && child.hint > Hint::Stat)
                || (GIT_DIR_ENTRIES.contains(&&**name) && child.hint == Hint::Replaced)
        })
}

fn same_ignores(a: &GitView, b: &GitView) -> bool {
    a.rules.excludes == b.rules.excludes && a.rules.ignore_case == b.rules.ignore_case
}

/// Like git, takes no rules from a symlink, or from a file that it cannot read.
fn read_ignore_file(folder: &DirHandle) -> Option<Arc<Patterns>> {
    folder.stat(IGNORE_FILE).ok()?.filter(|stat| stat.kind == Some(EntryKind::File))?;
    let mut text = Vec::new();
    folder.open_file(IGNORE_FILE).ok()??.take(MAX_IGNORE_FILE_SIZE).read_to_end(&mut text).ok()?;
    Some(Arc::new(Patterns::parse(text)))
}
