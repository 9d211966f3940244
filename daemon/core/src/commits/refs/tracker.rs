//! Follows the refs of all git repos in one work tree, from scan to scan.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::action::GitAction;
use super::reader::RefsReader;
use super::state::RefsState;
use crate::commits::copy::{CopyQueue, Limits, Source};
use crate::error::{Error, Result};
use crate::git::{GitDirs, GitView, ReflogEntry};
use crate::model::{
    GitRepoKey, ObjectId, OperationFacts, RelPath, RepoId, RepoRefs, SnapshotRefs, is_git_id,
};
use crate::store::{Batch, Filter, GcGuard};

/// Where new commits are sent to be copied.
#[derive(Clone)]
pub(crate) struct CopySettings {
    pub queue: Arc<CopyQueue>,
    pub limits: Limits,
}

/// What a scan records of all its git repos.
#[derive(Default)]
pub(crate) struct RecordedRefs {
    /// A stored [`SnapshotRefs`].
    pub id: Option<ObjectId>,
    /// Changes whenever the refs change enough to call for a checkpoint. A fetch does not.
    pub digest: Option<String>,
    pub action: GitAction,
    pub problems: Vec<Error>,
}

pub(crate) struct RefsTracker {
    repo: RepoId,
    copies: Option<CopySettings>,
    git_repos: BTreeMap<RelPath, Tracked>,
    /// What the last scan recorded, with its id.
    recorded: Option<(SnapshotRefs, ObjectId)>,
    /// False from the start of a scan until its batch has been committed.
    is_stored: bool,
}

struct Tracked {
    reader: RefsReader,
    /// The refs at the last checkpoint, and how far HEAD's reflog went then.
    at_checkpoint: Option<RefsState>,
    reflog_position: ReflogPosition,
    /// The refs whose commits have been sent to be copied.
    submitted: Option<RefsState>,
    needs_full_copy: bool,
    /// The stored form of the reader's state. None if that has changed since.
    current: Option<(RepoRefs, ObjectId)>,
    /// The last one that is known to be in the store.
    stored: Option<RepoRefs>,
}

/// Tells the entries of a reflog that are new from those that are not.
enum ReflogPosition {
    After(ReflogEntry),
    /// In seconds since 1970.
    Since(i64),
}

impl ReflogPosition {
    fn newer<'a>(&self, newest_first: &'a [ReflogEntry]) -> &'a [ReflogEntry] {
        let is_new = |entry: &&ReflogEntry| match self {
            Self::After(last) => *entry != last && entry.at >= last.at,
            Self::Since(time) => entry.at >= *time,
        };
        &newest_first[..newest_first.iter().take_while(is_new).count()]
    }
}

impl RefsTracker {
    pub fn new(repo: RepoId) -> Self {
        Self { repo, copies: None, git_repos: BTreeMap::new(), recorded: None, is_stored: true }
    }

    pub fn configure(&mut self, copies: Option<CopySettings>) {
        let limits = |copies: &Option<CopySettings>| copies.as_ref().map(|copies| copies.limits);
        if limits(&self.copies) != limits(&copies) {
            self.forget();
        }
        self.copies = copies;
    }

    /// Makes the next scan read, store and copy everything again.
    pub fn forget(&mut self) {
        self.git_repos.clear();
        self.recorded = None;
    }

    pub fn keys(&self) -> Vec<(RelPath, GitRepoKey)> {
        self.git_repos.iter().map(|(dir, git)| (dir.clone(), git.reader.state.key)).collect()
    }

    /// Starts to copy new commits, so that this runs beside the scan and not after it.
    pub fn before_scan(&mut self, is_thorough: bool, watch: &dyn Fn(&Path)) {
        // The objects of a scan that failed were not stored, and nothing keeps its commits.
        if !std::mem::replace(&mut self.is_stored, false) {
            self.forget();
        }
        // `after_scan` reads a repo that fails afresh, and reports why it does.
        self.git_repos.retain(|_, tracked| tracked.update(is_thorough, watch).is_ok());
        for tracked in self.git_repos.values_mut().filter(|tracked| tracked.current.is_none()) {
            tracked.submit(self.copies.as_ref());
        }
    }

    /// Puts the refs of the repos that the scan found into the batch.
    pub fn after_scan<'a>(
        &mut self,
        batch: &Batch<'_>,
        found: impl Iterator<Item = (&'a RelPath, &'a GitView)>,
        watch: &dyn Fn(&Path),
    ) -> Result<RecordedRefs> {
        let mut earlier = std::mem::take(&mut self.git_repos);
        let mut recorded = RecordedRefs::default();
        let mut refs = SnapshotRefs::default();
        let mut digest = blake3::Hasher::new();
        // The scan has reported the repos whose HEAD it could not read.
        for (dir, view) in found.filter(|(_, view)| view.rules.head != Default::default()) {
            let mut tracked =
                match earlier.remove(dir).filter(|known| known.reader.git == view.dirs) {
                    Some(known) => known,
                    None => Tracked::new(&batch.guard, &self.repo, dir, view.dirs.clone())?,
                };
            if let Err(error) = tracked.update(false, watch) {
                recorded
                    .problems
                    .push(error.context(format_args!("the commits in {dir} are not saved")));
                continue;
            }
            tracked.name_other_commits(view);
            let (repo_refs, id) = match tracked.current.take() {
                Some(unchanged) => unchanged,
                None => {
                    tracked.submit(self.copies.as_ref());
                    let repo_refs = tracked.reader.state.store(batch, tracked.stored.as_ref())?;
                    let id = batch.put_json(&repo_refs)?;
                    (repo_refs, id)
                }
            };
            refs.0.push((dir.clone(), id));
            add_to_digest(&mut digest, dir, &repo_refs, &tracked.reader.state)?;
            recorded.action.extend(dir, tracked.action());
            tracked.current = Some((repo_refs, id));
            self.git_repos.insert(dir.clone(), tracked);
        }
        self.recorded = match self.recorded.take() {
            _ if refs.0.is_empty() => None,
            Some(unchanged) if unchanged.0 == refs => Some(unchanged),
            _ => Some((refs.clone(), batch.put_json(&refs)?)),
        };
        recorded.id = self.recorded.as_ref().map(|(_, id)| *id);
        recorded.digest = recorded.id.map(|_| digest.finalize().to_hex()[..16].into());
        Ok(recorded)
    }

    /// The batch of the last scan has been committed.
    pub fn mark_stored(&mut self) {
        self.is_stored = true;
        for tracked in self.git_repos.values_mut() {
            tracked.stored = tracked.current.as_ref().map(|(refs, _)| refs.clone());
        }
    }

    /// The newest checkpoint has the refs of the last scan.
    pub fn mark_saved(&mut self) {
        for tracked in self.git_repos.values_mut() {
            tracked.at_checkpoint = Some(tracked.reader.state.clone());
            tracked.reflog_position = match tracked.reader.head_moves.first() {
                Some(newest) => ReflogPosition::After(newest.clone()),
                None => ReflogPosition::Since(0),
            };
        }
    }
}

impl Tracked {
    /// Goes on from the newest checkpoint that has refs, as after a restart.
    fn new(guard: &GcGuard<'_>, repo: &RepoId, dir: &RelPath, git: GitDirs) -> Result<Self> {
        let last = guard.newest(Filter { with_refs: true, ..Filter::own(repo) })?;
        // Damaged refs must not keep the current ones from being saved.
        let at_checkpoint = last.as_ref().and_then(|last| {
            let refs: SnapshotRefs = guard.json(last.snapshot.refs?).ok()?;
            RefsState::load(guard, refs.of(dir)?).ok()
        });
        let since =
            last.filter(|_| at_checkpoint.is_some()).map(|last| last.created_at.timestamp() + 1);
        Ok(Self {
            reader: RefsReader::new(git),
            reflog_position: ReflogPosition::Since(since.unwrap_or(i64::MAX)),
            submitted: at_checkpoint.clone(),
            at_checkpoint,
            needs_full_copy: true,
            current: None,
            stored: None,
        })
    }

    fn update(&mut self, is_thorough: bool, watch: &dyn Fn(&Path)) -> Result<()> {
        if self.reader.update(is_thorough, watch)? {
            self.current = None;
        }
        Ok(())
    }

    fn new_moves(&self) -> &[ReflogEntry] {
        self.reflog_position.newer(&self.reader.head_moves)
    }

    fn name_other_commits(&mut self, view: &GitView) {
        let state = &self.reader.state;
        let made = self.new_moves().iter().filter(|entry| entry.made_a_commit());
        let mut commits: BTreeSet<&str> = made.map(|entry| entry.to.as_str()).collect();
        // The scan read HEAD at another moment than the reader did.
        commits.extend(view.rules.head.head.as_deref());
        if let Some((git_state, _)) = &view.state {
            commits.extend(OperationFacts(&git_state.merge).commits());
        }
        commits.retain(|commit| is_git_id(commit) && state.head.head.as_deref() != Some(commit));
        let commits: Vec<String> = commits.into_iter().map(String::from).collect();
        if commits != state.other_commits {
            self.reader.state.other_commits = commits;
            self.current = None;
        }
    }

    fn submit(&mut self, copies: Option<&CopySettings>) {
        let Some(CopySettings { queue, limits }) = copies else { return };
        let state = self.reader.state.clone();
        // A clone that was deepened, or that lost a remote, needs commits that no ref has moved to.
        let is_comparable = |earlier: &RefsState| {
            earlier.setup.shallow == state.setup.shallow
                && earlier.setup.remotes() == state.setup.remotes()
        };
        let earlier =
            self.submitted.replace(state.clone()).filter(|earlier| earlier.key == state.key);
        let is_full = std::mem::take(&mut self.needs_full_copy)
            || !earlier.as_ref().is_some_and(is_comparable);
        let source =
            Source { objects: self.reader.git.common.join("objects"), state, limits: *limits };
        queue.submit(source, earlier.as_ref(), is_full);
    }

    fn action(&self) -> GitAction {
        let Some(before) = &self.at_checkpoint else { return GitAction::default() };
        GitAction::between(before, &self.reader.state, self.new_moves())
    }
}

fn add_to_digest(
    digest: &mut blake3::Hasher,
    dir: &RelPath,
    refs: &RepoRefs,
    state: &RefsState,
) -> Result<()> {
    for list in &refs.local {
        digest.update(&list.0);
    }
    let detached: Vec<_> =
        refs.worktrees.iter().filter(|tree| tree.head.branch.is_none()).collect();
    let facts = (dir, refs.key, &refs.head, &refs.stashes, detached, &state.setup.config);
    serde_json::to_writer(digest, &facts).map_err(Error::internal)
}
