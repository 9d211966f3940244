//! The outcome of a scan.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use ckpt_api::Reason;
use ckpt_api::config::Capture as CaptureSettings;

use super::live_tree::{Dir, Node};
use crate::commits::refs::{GitAction, RecordedRefs};
use crate::error::{Error, Result};
use crate::fs::{DirHandle, Stat};
use crate::git::GitView;
use crate::model::{Context, GitState, RelPath, Snapshot};
use crate::store::Batch;

/// A repo as one scan found it.
#[non_exhaustive]
pub struct Capture {
    pub root: Arc<Dir>,
    pub snapshot: Snapshot,
    pub context: Context,
    pub files: u64,
    /// The files that never settle, whether or not they changed while they were read.
    pub busy: Vec<RelPath>,
    /// The files that the `ObservedPaths` match, whether or not they are captured.
    pub observed: Vec<(RelPath, Stat)>,
    /// The time of the latest change since the last capture, not counting byproducts of tools.
    pub last_edit: DateTime<Utc>,
    /// What could not be read of each git repo, the outermost first.
    pub git_problems: Vec<Error>,
    /// What git has done since the last checkpoint.
    pub git_action: GitAction,
    /// See [`crate::model::Details::refs_digest`].
    pub refs_digest: Option<String>,
    /// Paths that every scan must look at, since they can change without an event: git repos, and
    /// files that are unstable or have other hard links.
    pub(super) unwatched: Vec<RelPath>,
}

/// What the notable nodes of a live tree add to its capture.
#[derive(Default)]
struct Findings {
    context: Context,
    observed: Vec<(RelPath, Stat)>,
    git_problems: Vec<Error>,
    unwatched: Vec<RelPath>,
}

impl Capture {
    /// Works out the context of a live tree, and puts it into `batch`.
    pub(super) fn new(
        root: Arc<Dir>,
        batch: &Batch<'_>,
        settings: &CaptureSettings,
        last_edit: DateTime<Utc>,
    ) -> Result<Self> {
        let mut findings = Findings::default();
        findings.add_dir(&RelPath::root(), &root);
        root.for_each_notable(&RelPath::root(), &mut |path, node| findings.add(path, node));
        let Findings { mut context, observed, git_problems, unwatched } = findings;
        context.root_mode = Some(root.mode).filter(|&mode| mode != 0);
        context.exclude.clone_from(&settings.exclude);
        context.context_files.clone_from(&settings.context_files);

        let entry = root.entry.ok_or_else(|| Error::internal("the root has no tree"))?;
        let git = root.git.as_ref().and_then(|git| git.state.as_ref()).map(|(_, id)| *id);
        Ok(Self {
            root,
            snapshot: Snapshot {
                tree: entry.id,
                context: batch.put_json(&context)?,
                git,
                refs: None,
            },
            busy: context.unstable.clone(),
            context,
            files: entry.size,
            observed,
            last_edit,
            git_problems,
            git_action: GitAction::default(),
            refs_digest: None,
            unwatched,
        })
    }

    pub(crate) fn add_refs(&mut self, refs: RecordedRefs) {
        self.snapshot.refs = refs.id;
        self.refs_digest = refs.digest;
        self.git_action = refs.action;
        self.git_problems.extend(refs.problems);
    }

    pub fn git(&self) -> Option<&GitView> {
        self.root.git.as_deref()
    }

    /// The git repo at the root, if there is one, and those nested in it.
    pub(crate) fn git_repos(&self) -> impl Iterator<Item = (&RelPath, &GitView)> {
        let view = |path| self.root.dir_at(path)?.git.as_deref();
        self.context.repos.iter().filter_map(move |(path, _)| Some((path, view(path)?)))
    }

    pub fn git_state(&self) -> Option<&GitState> {
        self.git()?.state.as_ref().map(|(state, _)| state.as_ref())
    }

    /// Whether the disk still has at `path` what the scan found there, going by its metadata.
    pub fn is_current_at(&self, root: &DirHandle, path: &RelPath) -> bool {
        let on_disk = root.descend(&path.parent()).and_then(|folder| match folder {
            Some(folder) => folder.stat(path.name()),
            None => Ok(None),
        });
        let scanned = self.root.dir_at(&path.parent()).and_then(|dir| dir.child(path.name()));
        match (scanned, on_disk) {
            (Some(Node::File(file)), Ok(Some(stat))) => file.stat == stat,
            (Some(Node::Dir(dir)), Ok(Some(stat))) => stat.is_dir() && dir.mode == stat.mode,
            (None, Ok(None)) => true,
            _ => false,
        }
    }

    /// Whether any captured file's path meets the condition.
    pub fn has_file(&self, condition: impl Fn(&RelPath) -> bool) -> bool {
        self.root.has_file(&RelPath::root(), &condition)
    }

    /// Whether the innermost repo around `path` has exactly these bytes for it in its index.
    pub fn is_as_checked_out(&self, path: &RelPath, bytes: &[u8]) -> bool {
        for top in path.ancestors().chain([RelPath::root()]) {
            if let Some(git) = self.root.dir_at(&top).and_then(|dir| dir.git.as_ref())
                && let Some(path) = path.strip(&top)
            {
                return git.tracked.contains(path) && git.dirs.index_holds(path, bytes);
            }
        }
        false
    }
}

impl Findings {
    fn add(&mut self, path: &RelPath, node: &Node) {
        match node {
            Node::Omitted(reason) => self.context.omitted.push((path.clone(), *reason)),
            Node::Observed(stat) => self.observed.push((path.clone(), *stat)),
            Node::Dir(dir) => self.add_dir(path, dir),
            Node::File(file) => {
                if file.unstable {
                    self.context.unstable.push(path.clone());
                }
                if file.unstable || file.stat.has_other_links {
                    self.unwatched.push(path.clone());
                }
                if file.is_observed {
                    self.observed.push((path.clone(), file.stat));
                }
            }
        }
    }

    fn add_dir(&mut self, path: &RelPath, dir: &Dir) {
        if let Some(reason) = dir.excluded_because.filter(|&reason| reason != Reason::Ignored) {
            self.context.omitted.push((path.clone(), reason));
        }
        if let Some(file) = dir.unsaved_ignore_file() {
            self.context.unsaved_ignores.push((path.clone(), file.text.clone()));
        }
        if dir.git.is_some() || dir.has_empty_git {
            self.unwatched.push(path.clone());
        }
        let Some(git) = &dir.git else { return };
        self.context.repos.push((path.clone(), git.rules.clone()));
        if let Some(error) = git.problem.clone() {
            self.git_problems.push(match &git.state {
                _ if !path.is_root() => error.context(format_args!("in the nested repo {path}")),
                None => error.context("only files are saved"),
                Some(_) => error,
            });
        }
    }
}
