//! Turns the files on disk into a snapshot in the store.

mod databases;
mod live;
mod patterns;
mod read;
pub mod rules;
mod scan;
mod scan_file;
pub mod stat_cache;
mod why;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use chrono::{DateTime, Utc};
use ckpt_api::Reason;
use ckpt_api::config::Capture as Settings;
pub use databases::{database_stat, is_database_on_disk};
pub use live::{Dir, LiveTrees, Node};
pub use patterns::Patterns;
pub use read::{CLOCK_TICK, read_node};
use rules::{Policy, Rules};
pub use scan::Site;
use scan::{Scan, Visit};
pub use scan_file::MAX_RESCUED_SIZE;
pub use why::{LeftOut, Protection, why};

use super::watch::{BusyFiles, Dirty, Hint};
use crate::error::{Error, IoContext, Result};
use crate::fs::{Folder, Stat};
use crate::git::GitView;
use crate::model::{Context, GitState, RelPath, Snapshot};

/// A repo as one scan found it.
pub struct Capture {
    pub root: Arc<Dir>,
    pub snapshot: Snapshot,
    pub context: Context,
    pub files: u64,
    /// The files that never settle, whether or not they changed while they were read.
    pub busy: Vec<RelPath>,
    /// The files that are named as test reports are, captured or not.
    pub observed: Vec<(RelPath, Stat)>,
    /// The latest edit among the changes since the last capture. A test run's own files are no edits.
    pub last_edit: DateTime<Utc>,
    /// What could not be read of each git repo, the outermost first.
    pub git_problems: Vec<Error>,
    /// Paths that can change without an event: nested repos, and files with other links.
    unwatched: Vec<RelPath>,
}

/// What to scan, and what is known already.
pub struct Request<'a> {
    pub settings: &'a Settings,
    pub policy: &'a Policy,
    /// The last capture; or, after a restart, only its stat cache.
    pub last: Option<&'a Capture>,
    pub stat_cache: Option<&'a Arc<Dir>>,
    pub dirty: &'a mut Dirty,
    /// Stat every path, and not just the dirty ones.
    pub walk: bool,
    pub healing: bool,
    pub busy: BusyFiles,
}

/// Scans a repo, and also returns the dirty paths that are ignored. Without a
/// `folder`, the root is gone and the capture is empty.
pub fn capture(
    site: Site<'_>,
    folder: Option<&Folder>,
    request: Request<'_>,
) -> Result<(Capture, Vec<RelPath>)> {
    let scan = Scan {
        site,
        max_file_size: request.settings.max_file_size,
        max_files: request.settings.max_files,
        files_seen: Default::default(),
        healing: request.healing,
        not_to_read: &request.busy.not_to_read,
        observed: &request.policy.observed,
        last_edit: Default::default(),
        ignored: Default::default(),
        found_new_link: Default::default(),
        git_timed_out: Default::default(),
        threads: Default::default(),
    };
    for path in request.last.iter().flat_map(|last| &last.unwatched) {
        request.dirty.mark(path, Hint::Look);
    }
    let old = request.last.map(|last| &last.root).or(request.stat_cache).cloned().map(Node::Dir);
    let walk = request.walk || request.healing || request.last.is_none();
    let root = match folder {
        Some(folder) => {
            let mode = Stat::of(&folder.0).cannot("inspect", site.root)?.mode;
            let pass = |old: Option<&Node>, dirty, deep| {
                scan.files_seen.store(0, Ordering::Relaxed);
                let visit = Visit { path: &RelPath::root(), old, dirty, deep };
                scan.dir(folder, mode, visit, &Rules::new(request.policy), None)
            };
            let mut root = pass(old.as_ref(), Some(&*request.dirty), walk)?;
            if !walk && scan.found_new_link.load(Ordering::Relaxed) {
                root = pass(Some(&root), None, true)?;
            }
            root.as_dir().cloned().ok_or_else(|| Error::internal("the root is no directory"))?
        }
        None => {
            let mut empty = Dir::default();
            scan.seal(&mut empty, None)?;
            Arc::new(empty)
        }
    };
    scan.check_count(root.entry.map_or(0, |entry| entry.size))?;
    let last_edit = DateTime::from_timestamp_nanos(scan.last_edit.into_inner());
    let mut capture = describe(root, site, request.settings, last_edit)?;
    capture.busy.extend(request.busy.all);
    Ok((capture, scan.ignored.into_inner()))
}

fn describe(
    root: Arc<Dir>,
    site: Site<'_>,
    settings: &Settings,
    last_edit: DateTime<Utc>,
) -> Result<Capture> {
    let mut context = Context {
        root_mode: Some(root.mode).filter(|&mode| mode != 0),
        exclude: settings.exclude.clone(),
        context_files: settings.context_files.clone(),
        ..Context::default()
    };
    let (mut unwatched, mut observed) = (Vec::new(), Vec::new());
    let mut git_problems = Vec::new();
    let mut note = |path: &RelPath, node: &Node| match node {
        Node::Omitted(reason) => context.omitted.push((path.clone(), *reason)),
        Node::File(file) => {
            context.unstable.extend(file.unstable.then(|| path.clone()));
            unwatched.extend((file.unstable || file.stat.has_other_links).then(|| path.clone()));
            observed.extend(file.is_observed.then(|| (path.clone(), file.stat)));
        }
        Node::Observed(stat) => observed.push((path.clone(), *stat)),
        Node::Dir(dir) => {
            context.omitted.extend(
                dir.excluded_because
                    .filter(|&why| why != Reason::Ignored)
                    .map(|why| (path.clone(), why)),
            );
            context
                .unsaved_ignores
                .extend(dir.unsaved_ignore_file().map(|file| (path.clone(), file.text.clone())));
            if let Some(git) = &dir.git {
                context.repos.push((path.clone(), git.rules.clone()));
                git_problems.extend(git.problem.clone().map(|error| match &git.state {
                    _ if !path.is_root() => error.within(format_args!("in the nested repo {path}")),
                    None => error.within("only files are saved"),
                    Some(_) => error,
                }));
            }
            if dir.git.is_some() || dir.has_empty_git {
                unwatched.push(path.clone());
            }
        }
    };
    note(&RelPath::root(), &Node::Dir(root.clone()));
    root.each_notable(&RelPath::root(), &mut note);

    let entry = root.entry.ok_or_else(|| Error::internal("the root has no tree"))?;
    let git = root.git.as_ref().and_then(|git| git.state.as_ref()).map(|(_, id)| *id);
    let snapshot = Snapshot { tree: entry.id, context: site.batch.put_json(&context)?, git };
    Ok(Capture {
        root,
        snapshot,
        busy: context.unstable.clone(),
        context,
        files: entry.size,
        observed,
        last_edit,
        git_problems,
        unwatched,
    })
}

impl Capture {
    pub fn git(&self) -> Option<&GitView> {
        self.root.git.as_deref()
    }

    /// Whether these bytes of a tracked file are the ones in the index of the repo around it.
    pub fn is_as_checked_out(&self, path: &RelPath, bytes: &[u8]) -> bool {
        let mut tops = path.ancestors().chain([RelPath::root()]);
        let inside =
            tops.find_map(|top| Some((self.root.dir_at(&top)?.git.as_ref()?, path.strip(&top)?)));
        inside.is_some_and(|(git, path)| {
            git.tracked.contains(path) && git.dirs.index_holds(path, bytes)
        })
    }

    pub fn git_state(&self) -> Option<&GitState> {
        self.git()?.state.as_ref().map(|(state, _)| state.as_ref())
    }
}
