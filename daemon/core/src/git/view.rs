//! What a capture needs to know of one git repo, kept until that repo changes.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use super::config::{RuleFiles, Settings, config_files, require_readable_config};
use super::dirs::GitDirs;
use super::fingerprint::{Fingerprint, fingerprint};
use super::index::{self, Index, IndexEntry};
use super::plain_index::KnownPaths;
use super::reader::Reader;
use super::time_budget::TimeBudget;
use super::tracked::{Spelling, Tracked};
use super::worker::read_with_timeout;
use super::{delta, libgit, operation};
use crate::error::{Error, Result};
use crate::model::{
    Flagged, GITLINK, GitState, IndexFlags, ObjectId, Operation, RepoRules, Staged, StagedEntry,
};
use crate::store::Batch;

/// How many of the staged blobs that could not be copied are checked again at each capture.
const MAX_UNCOPIED_WATCHED: usize = 16;

pub struct GitView {
    pub dirs: GitDirs,
    pub(crate) rules: RepoRules,
    pub(crate) tracked: Arc<Tracked>,
    /// The state and its stored copy. Nested repos have none.
    pub state: Option<(Arc<GitState>, ObjectId)>,
    /// Why git's state or its ignore rules could not be read. Files are saved all the same.
    pub(crate) problem: Option<Error>,
    settings: Settings,
    rule_files: RuleFiles,
    /// None where the repo changed while it was read, or git did not answer.
    fingerprint: Option<Fingerprint>,
    /// A hash of the index without its stat data, which `git status` keeps rewriting.
    index_digest: Option<u64>,
    /// Staged blobs that could not be copied, with their mtimes. Git may repair a damaged one.
    uncopied: Vec<(String, Option<SystemTime>)>,
}

#[derive(Clone, Copy)]
pub(crate) struct RefreshOptions<'a> {
    pub batch: &'a Batch<'a>,
    /// If set, the staged state is recorded too, with blobs up to this size.
    pub max_staged_size: Option<u64>,
    /// Read the configuration even if the fingerprint is the same. That does not cover includes.
    pub reread_config: bool,
    /// Shared by the repos of one capture, so that only one of them waits for a full timeout.
    pub git_timed_out: &'a AtomicBool,
}

impl GitView {
    /// Returns `old` if the repo has not changed, and reads the repo otherwise.
    pub(crate) fn refresh(
        dirs: GitDirs,
        old: Option<&Arc<Self>>,
        options: RefreshOptions<'_>,
    ) -> Result<Arc<Self>> {
        let old = old.filter(|old| old.dirs == dirs);
        let unchanged = old.filter(|old| old.is_current());
        if let Some(old) = unchanged.filter(|_| !options.reread_config) {
            return Ok(old.clone());
        }
        let budget = if options.git_timed_out.load(Relaxed) {
            TimeBudget::short(&dirs)
        } else {
            TimeBudget::for_reading(&dirs)
        };
        let read_settings = require_readable_config(&dirs)
            .and_then(|()| dirs.read_with_budget(&budget, |git| git.settings()));
        if let Some(old) = unchanged
            && old.problem.is_none()
            && read_settings.as_ref().is_ok_and(|settings| *settings == old.settings)
        {
            return Ok(old.clone());
        }
        let (settings, settings_problem) = match (read_settings, old) {
            (Ok(settings), _) => (settings, None),
            (Err(error), Some(old)) => (old.settings.clone(), Some(error)),
            (Err(error), None) => (settings_without_git(&dirs), Some(error)),
        };

        let before = fingerprint(&dirs, &settings);
        let mut rule_files = old.map(|old| old.rule_files.clone()).unwrap_or_default();
        let rules_problem = rule_files.update(&dirs, &settings).err();
        let mut view = Self {
            rules: rule_files.to_rules(&settings),
            // If the index is unreadable, its last known paths are the best guess.
            tracked: old.map(|old| old.tracked.clone()).unwrap_or_default(),
            state: None,
            problem: settings_problem.or(rules_problem),
            fingerprint: None,
            index_digest: None,
            uncopied: Vec::new(),
            dirs: dirs.clone(),
            settings,
            rule_files,
        };
        match dirs.read_with_budget(&budget, |git| view.read(git, old.map(Arc::as_ref), options)) {
            Ok(()) => budget.record_recovery(),
            Err(error) if error.is_from_git() => {
                view.problem = Some(error);
                view.track_without_git();
            }
            Err(error) => return Err(error),
        }
        if budget.is_spent() {
            options.git_timed_out.store(true, Relaxed);
        } else if before == fingerprint(&dirs, &view.settings) {
            view.fingerprint = Some(before);
        }
        Ok(Arc::new(view))
    }

    fn is_current(&self) -> bool {
        self.fingerprint.is_some_and(|known| known == fingerprint(&self.dirs, &self.settings))
            && self
                .uncopied
                .iter()
                .all(|(oid, written)| self.dirs.loose_object_mtime(oid) == *written)
    }

    /// Most indexes can be read even when the rest of the repo cannot.
    fn track_without_git(&mut self) {
        let file = self.dirs.own.join("index");
        if self.index_digest.is_none()
            && file.is_file()
            && let Ok(index) =
                read_with_timeout(&self.dirs, &TimeBudget::short(&self.dirs), move || {
                    index::read(&file)
                })
        {
            self.tracked = Arc::new(Tracked::new(&index.entries, Spelling::of(&self.settings)));
        }
    }

    fn read(
        &mut self,
        git: &dyn Reader,
        old: Option<&Self>,
        options: RefreshOptions<'_>,
    ) -> Result<()> {
        let head = git.head()?;
        self.rules.head = head.clone();
        let Some(max_size) = options.max_staged_size else {
            let index = self.read_whole_index(git, old)?;
            let current = operation::read(&self.dirs, git)?;
            self.rules.operation = current.unsaved.or_else(|| Operation::of(&current.files));
            self.rules.index_digest = Some(stable_digest(&index));
            return Ok(());
        };

        let earlier = old.and_then(|old| old.state.as_ref()).map(|(state, _)| state.as_ref());
        let (mut staged, flags) = self.read_staged(git, old)?;
        copy_staged_blobs(git, &mut staged, earlier, options.batch, max_size)?;
        let entries = staged.iter().flat_map(|staged| &staged.entries);
        let uncopied = entries.filter(|entry| entry.has_blob() && entry.content.is_none());
        let with_mtime =
            |entry: &StagedEntry| (entry.oid.clone(), self.dirs.loose_object_mtime(&entry.oid));
        self.uncopied = uncopied.take(MAX_UNCOPIED_WATCHED).map(with_mtime).collect();

        let current = operation::read(&self.dirs, git)?;
        let state = GitState {
            head,
            index: staged,
            merge: current.files,
            unsaved_operation: current.unsaved,
            flags: Some(flags),
        };
        let id = options.batch.put_json(&state)?;
        self.state = Some((Arc::new(state), id));
        Ok(())
    }

    /// How the index differs from HEAD, and its flags.
    fn read_staged(
        &mut self,
        git: &dyn Reader,
        old: Option<&Self>,
    ) -> Result<(Vec<Staged>, IndexFlags)> {
        let commit = self.rules.head.head.clone();
        let known =
            KnownPaths { tracked: self.tracked.clone(), spelling: Spelling::of(&self.settings) };
        if let Some(commit) = &commit
            && let Some(index) = git.plain_index(known)?
        {
            self.tracked = index.tracked.clone();
            self.index_digest = Some(index.digest());
            let staged =
                self.staged_as_in(old).map_or_else(|| git.staged_in_plain(commit, index), Ok)?;
            return Ok((staged, flags_of(&Index::default(), &self.rules)));
        }
        let index = self.read_whole_index(git, old)?;
        let flags = flags_of(&index, &self.rules);
        let staged = match (self.staged_as_in(old), commit) {
            (Some(staged), _) => staged,
            (None, Some(commit)) => git.staged(&commit, index)?,
            (None, None) => delta::index_delta(Vec::new(), index.entries),
        };
        Ok((staged, flags))
    }

    fn read_whole_index(&mut self, git: &dyn Reader, old: Option<&Self>) -> Result<Index> {
        let index = git.index()?;
        let spelling = Spelling::of(&self.settings);
        let mut hasher = DefaultHasher::new();
        (&index.entries, spelling).hash(&mut hasher);
        self.index_digest = Some(hasher.finish());
        if old.is_none_or(|old| old.index_digest != self.index_digest) {
            self.tracked = Arc::new(Tracked::new(&index.entries, spelling));
        }
        Ok(index)
    }

    /// What was staged then, if neither the index nor HEAD has changed since.
    fn staged_as_in(&self, old: Option<&Self>) -> Option<Vec<Staged>> {
        let old = old.filter(|old| {
            old.index_digest == self.index_digest && Arc::ptr_eq(&old.tracked, &self.tracked)
        })?;
        let (state, _) = old.state.as_ref()?;
        (state.head.head == self.rules.head.head).then(|| state.index.clone())
    }
}

/// The best guess where git has never answered. The caller reports why it has not.
fn settings_without_git(dirs: &GitDirs) -> Settings {
    let files = config_files(dirs);
    read_with_timeout(dirs, &TimeBudget::short(dirs), move || libgit::settings_in_files(&files))
        .unwrap_or_default()
}

/// It is stored, so it must be the same in every release.
fn stable_digest(index: &Index) -> ObjectId {
    let mut hasher = blake3::Hasher::new();
    for entry in &index.entries {
        hasher.update(entry.path.as_bytes()).update(&[0, entry.stage]);
        hasher.update(&entry.mode.to_le_bytes()).update(&entry.oid);
    }
    hasher.finalize().into()
}

fn flags_of(index: &Index, rules: &RepoRules) -> IndexFlags {
    let flagged = |is_set: fn(&IndexEntry) -> bool| {
        Flagged::new(index.entries.iter().map(|entry| (&entry.path, is_set(entry))))
    };
    IndexFlags {
        assume_unchanged: flagged(|entry| entry.assume_unchanged),
        skip_worktree: flagged(|entry| entry.skip_worktree),
        sparse: rules.sparse.as_ref().map(|patterns| blake3::hash(patterns).to_string()),
    }
}

fn copy_staged_blobs(
    git: &dyn Reader,
    staged: &mut [Staged],
    earlier: Option<&GitState>,
    batch: &Batch<'_>,
    max_size: u64,
) -> Result<()> {
    let known = earlier.iter().flat_map(|state| &state.index).flat_map(|staged| &staged.entries);
    let mut copies: HashMap<String, ObjectId> =
        known.filter_map(|entry| Some((entry.oid.clone(), entry.content?))).collect();
    let blobs =
        staged.iter().flat_map(|staged| &staged.entries).filter(|entry| entry.mode != GITLINK);
    let wanted: Vec<&str> =
        blobs.map(|entry| entry.oid.as_str()).filter(|oid| !copies.contains_key(*oid)).collect();
    if !wanted.is_empty() {
        git.blobs(&wanted, max_size, &mut |oid, content| {
            copies.insert(oid.into(), batch.put(content)?);
            Ok(())
        })?;
    }
    for entry in staged.iter_mut().flat_map(|staged| &mut staged.entries) {
        entry.content = copies.get(&entry.oid).copied();
    }
    Ok(())
}
