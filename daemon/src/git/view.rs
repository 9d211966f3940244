//! What a capture needs to know of one git repo, kept until that repo changes.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use ckpt_api::config::read_file;
use ckpt_api::{Code, Error, Result};

use super::fingerprint::{Fingerprint, excludes_file, fingerprint};
use super::{GitDirs, MERGE_EXTRAS, MERGE_HEADS, Reader, Settings, Tracked, delta};
use crate::model::{Bytes, GITLINK, GitState, ObjectId, RepoRules, Staged};
use crate::store::Batch;

pub struct GitView {
    pub dirs: GitDirs,
    pub rules: RepoRules,
    pub tracked: Arc<Tracked>,
    /// The state and its stored copy. Nested repos have none.
    pub state: Option<(Arc<GitState>, ObjectId)>,
    /// Why git's state could not be read. Files are saved all the same.
    pub problem: Option<Error>,
    settings: Settings,
    /// None where the repo changed while it was read.
    fingerprint: Option<Fingerprint>,
    /// Of the index without its stat data, which `git status` keeps rewriting.
    index_digest: u64,
}

/// How much to read.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub batch: &'a Batch<'a>,
    /// Record the staged state too, with blobs up to this size.
    pub staged_up_to: Option<u64>,
    /// Read the configuration even if the fingerprint, which cannot see included files, holds.
    pub thorough: bool,
}

impl GitView {
    pub fn refresh(
        dirs: GitDirs,
        old: Option<&Arc<Self>>,
        reading: Reading<'_>,
    ) -> Result<Arc<Self>> {
        let old = old.filter(|old| old.dirs == dirs);
        let before = fingerprint(&dirs, old.map_or(&Settings::default(), |old| &old.settings));
        let unchanged = old.filter(|old| old.fingerprint == Some(before));
        if let Some(old) = unchanged.filter(|_| !reading.thorough) {
            return Ok(old.clone());
        }
        let settings = dirs.read(|git| git.settings()).unwrap_or_default();
        if let Some(old) = unchanged.filter(|old| old.settings == settings && old.problem.is_none())
        {
            return Ok(old.clone());
        }

        let before = fingerprint(&dirs, &settings);
        let mut view = Self {
            rules: rules(&dirs, &settings),
            // Should the index be unreadable, its last known paths are the best guess.
            tracked: old.map(|old| old.tracked.clone()).unwrap_or_default(),
            state: None,
            problem: None,
            fingerprint: None,
            index_digest: 0,
            dirs: dirs.clone(),
            settings,
        };
        match dirs.read(|git| view.read(git, old.map(Arc::as_ref), reading)) {
            Err(error) if error.code == Code::Git => view.problem = Some(error),
            outcome => outcome?,
        }
        view.fingerprint = (before == fingerprint(&dirs, &view.settings)).then_some(before);
        Ok(Arc::new(view))
    }

    fn read(&mut self, git: &dyn Reader, old: Option<&Self>, reading: Reading<'_>) -> Result<()> {
        let head = git.head()?;
        self.rules.head = head.clone();
        let index = git.index()?;
        let mut hasher = DefaultHasher::new();
        index.entries.hash(&mut hasher);
        self.index_digest = hasher.finish();
        let same_index = old.is_some_and(|old| old.index_digest == self.index_digest);
        if !same_index {
            self.tracked = Arc::new(Tracked::new(&index.entries));
        }

        let Some(max_size) = reading.staged_up_to else { return Ok(()) };
        let earlier = old.and_then(|old| old.state.as_ref()).map(|(state, _)| state.as_ref());
        let staged = match earlier.filter(|earlier| same_index && earlier.head.head == head.head) {
            Some(earlier) => earlier.index.clone(),
            None => {
                let mut staged = match &head.head {
                    Some(commit) => git.staged(commit, index)?,
                    None => delta::index_delta(Vec::new(), index.entries),
                };
                copy_contents(git, &mut staged, earlier, reading.batch, max_size)?;
                staged
            }
        };
        let state = GitState { head, index: staged, merge: merge_files(&self.dirs) };
        let id = reading.batch.put_json(&state)?;
        self.state = Some((Arc::new(state), id));
        Ok(())
    }
}

fn rules(git: &GitDirs, settings: &Settings) -> RepoRules {
    let read = |path: &std::path::Path| {
        let bytes = read_file(path).unwrap_or_default();
        bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec()
    };
    RepoRules {
        head: Default::default(),
        excludes: [read(&excludes_file(git, settings)), read(&git.common.join("info/exclude"))]
            .join(&b'\n')
            .into(),
        ignore_case: settings.ignore_case,
        sparse: settings.sparse.then(|| read(&git.own.join("info/sparse-checkout")).into()),
    }
}

fn merge_files(git: &GitDirs) -> BTreeMap<String, Bytes> {
    let read = |name: &&str| {
        let path = git.own.join(name);
        path.exists().then(|| Some((name.to_string(), read_file(&path).ok()?.into())))?
    };
    let mut files: BTreeMap<_, _> = MERGE_HEADS.iter().filter_map(read).collect();
    if !files.is_empty() {
        files.extend(MERGE_EXTRAS.iter().filter_map(read));
    }
    files
}

fn copy_contents(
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
