//! Keeps one repo's [`RefsState`] up to date.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use ckpt_api::config::read_small_file;
use ckpt_api::{Head, real_path};

use super::files::{Pass, RefFiles, SAVED_PREFIXES, parse_target};
use super::state::RefsState;
use super::{reflog, setup};
use crate::error::{Error, Result};
use crate::git::{FileHasher, Fingerprint, GitDirs, Plumbing, Reader, ReflogEntry, TimeBudget};
use crate::model::{BRANCH_PREFIX, Bytes, GitRepoKey, RefTarget, STASH_REF, Stash, Worktree};

const MAX_STASHES: usize = 10_000;
/// How many of the newest entries of HEAD's reflog are read.
const MAX_MOVES: usize = 200;

pub(crate) struct RefsReader {
    pub git: GitDirs,
    pub state: RefsState,
    /// The newest entries of HEAD's reflog, newest first.
    pub head_moves: Vec<ReflogEntry>,
    files: RefFiles,
    /// These are none until their parts have been read.
    setup_fingerprint: Option<Fingerprint>,
    heads_fingerprint: Option<Fingerprint>,
}

impl RefsReader {
    /// Call [`Self::update`] before using its state.
    pub fn new(git: GitDirs) -> Self {
        let state = RefsState {
            key: GitRepoKey(0),
            head: Head::default(),
            local: Default::default(),
            remote: Default::default(),
            stashes: Vec::new(),
            worktrees: Vec::new(),
            other_commits: Vec::new(),
            setup: Arc::default(),
        };
        Self {
            git,
            state,
            head_moves: Vec::new(),
            files: RefFiles::default(),
            setup_fingerprint: None,
            heads_fingerprint: None,
        }
    }

    /// For a recovery, to which a stash that `git stash list` does not show counts as lost.
    pub fn read_once(git: &GitDirs) -> Result<RefsState> {
        let mut reader = Self::new(git.clone());
        reader.update(false, &|_| {})?;
        reader.state.stashes.retain(|stash| !stash.message.is_empty());
        Ok(reader.state)
    }

    /// Returns whether anything may have changed. `watch` gets each directory in which a change to
    /// the refs would show. After an error, the reader must not be used again.
    pub fn update(&mut self, is_thorough: bool, watch: &dyn Fn(&Path)) -> Result<bool> {
        if !self.git.is_whole() {
            return Err(Error::git(format!("{} is damaged", self.git.own.display())));
        }
        let is_thorough = is_thorough || self.heads_fingerprint.is_none();
        if is_thorough {
            self.watched_dirs().iter().for_each(|dir| watch(dir));
        }
        // Taken before the reads, so that a change during them is read at the next call.
        let heads_fingerprint = Some(self.fingerprint_heads());
        let mut has_changed = self.update_setup()? || heads_fingerprint != self.heads_fingerprint;
        if !self.state.setup.reftable {
            let changed =
                self.files.update(&Pass { common: &self.git.common, is_thorough, watch })?;
            has_changed |= !changed.is_empty();
            for name in changed {
                let target = self.files.get(&name).cloned();
                self.state.set(name, target);
            }
        } else if has_changed {
            self.read_reftable()?;
        }
        if has_changed {
            self.watched_dirs().iter().for_each(|dir| watch(dir));
            self.read_heads()?;
            self.heads_fingerprint = heads_fingerprint;
        }
        Ok(has_changed)
    }

    fn update_setup(&mut self) -> Result<bool> {
        let mut hasher = FileHasher::default();
        setup::files(&self.git).iter().for_each(|file| hasher.metadata(file));
        let fingerprint = Some(hasher.finish());
        if fingerprint == self.setup_fingerprint {
            return Ok(false);
        }
        let setup = setup::read(&self.git)?;
        if self.setup_fingerprint.is_some() && setup.reftable != self.state.setup.reftable {
            *self = Self::new(self.git.clone());
        }
        self.state.key = GitRepoKey::new(&real_path(&self.git.common), &setup);
        self.state.setup = Arc::new(setup);
        self.setup_fingerprint = fingerprint;
        Ok(true)
    }

    /// The git directory of each worktree, the main one first.
    fn worktree_dirs(&self) -> Vec<PathBuf> {
        let listing = self.git.common.join("worktrees").read_dir().into_iter().flatten();
        let mut dirs: Vec<PathBuf> = listing.flatten().map(|entry| entry.path()).collect();
        dirs.sort();
        dirs.insert(0, self.git.common.clone());
        dirs
    }

    fn watched_dirs(&self) -> Vec<PathBuf> {
        let mut dirs = self.worktree_dirs();
        if self.git.uses_reftable() {
            dirs.extend(dirs.clone().iter().map(|dir| dir.join("reftable")));
        }
        // Dropping an older stash changes only the stash's reflog.
        dirs.extend(["refs", "logs/refs", "worktrees"].map(|name| self.git.common.join(name)));
        dirs
    }

    /// Covers every HEAD and the stash. In a reftable repo it covers all refs.
    fn fingerprint_heads(&self) -> Fingerprint {
        let mut hasher = FileHasher::default();
        for dir in self.worktree_dirs() {
            hasher.content(&dir.join("HEAD"));
            hasher.content(&dir.join("reftable/tables.list"));
        }
        hasher.metadata(&self.git.own.join("logs/HEAD"));
        hasher.metadata(&self.git.common.join(STASH_REF));
        hasher.metadata(&self.git.common.join("logs").join(STASH_REF));
        hasher.finish()
    }

    fn read_reftable(&mut self) -> Result<()> {
        let budget = TimeBudget::for_reading(&self.git);
        let list = ["for-each-ref", "--format=%(refname) %(objectname) %(symref)"];
        let listing =
            Plumbing::new(&self.git, &budget).run(&[&list[..], &SAVED_PREFIXES].concat())?;
        let refs: BTreeMap<Bytes, RefTarget> =
            listing.lines().filter_map(parse_listed_ref).collect();
        let known = self.state.local.iter().chain(self.state.remote.iter()).map(|(name, _)| name);
        let deleted: Vec<Bytes> = known.filter(|name| !refs.contains_key(name)).cloned().collect();
        deleted.into_iter().for_each(|name| self.state.set(name, None));
        refs.into_iter().for_each(|(name, target)| self.state.set(name, Some(target)));
        Ok(())
    }

    fn read_heads(&mut self) -> Result<()> {
        let git = &self.git;
        self.state.head = self.head_in(&git.own)?;
        self.head_moves = reflog::read(git, &git.own, "HEAD", MAX_MOVES)?;
        self.state.stashes = self.read_stashes()?;

        let mut worktrees = Vec::new();
        let dirs = self.worktree_dirs();
        for dir in dirs.iter().filter(|_| dirs.len() > 1) {
            // One that is being added or removed has no HEAD for a moment.
            let Ok(head) = self.head_in(dir) else { continue };
            worktrees.push(Worktree {
                name: dir
                    .file_name()
                    .filter(|_| *dir != git.common)
                    .map(|name| name.as_bytes().into()),
                gitdir: read_small_file(&dir.join("gitdir")).unwrap_or_default().into(),
                head,
            });
        }
        self.state.worktrees = worktrees;
        Ok(())
    }

    fn read_stashes(&self) -> Result<Vec<Stash>> {
        let git = &self.git;
        let top = if self.state.setup.reftable {
            Plumbing::new(git, &TimeBudget::for_reading(git)).resolve(STASH_REF)?
        } else {
            self.files.stash(&git.common)
        };
        // The list is read even without the ref, which is all that a damaged repo may have lost.
        let entries = reflog::read(git, &git.common, STASH_REF, MAX_STASHES)?.into_iter();
        let mut stashes: Vec<Stash> = entries.map(to_stash).collect();
        if stashes.is_empty() {
            stashes.extend(top.map(|commit| Stash { commit, message: String::new() }));
        }
        Ok(stashes)
    }

    fn head_in(&self, dir: &Path) -> Result<Head> {
        if self.state.setup.reftable {
            let git = GitDirs { own: dir.to_owned(), ..self.git.clone() };
            return Plumbing::new(&git, &TimeBudget::for_reading(&self.git)).head();
        }
        let file = dir.join("HEAD");
        match parse_target(&read_small_file(&file).unwrap_or_default()) {
            Some(RefTarget::Object(commit)) => Ok(Head { branch: None, head: Some(commit) }),
            Some(RefTarget::Symbolic { to }) => Ok(Head {
                branch: to.to_str_lossy().strip_prefix(BRANCH_PREFIX).map(String::from),
                head: self.state.local.object(&to).map(String::from),
            }),
            None => Err(Error::git(format!("{} is damaged", file.display()))),
        }
    }
}

/// An empty message would mean that the stash is not in the list.
fn to_stash(ReflogEntry { to, message, .. }: ReflogEntry) -> Stash {
    Stash { commit: to, message: if message.is_empty() { "(no message)".into() } else { message } }
}

/// Parses `NAME ID SYMBOLIC_TARGET`, of which the last may be empty.
fn parse_listed_ref(line: &[u8]) -> Option<(Bytes, RefTarget)> {
    let (name, rest) = line.split_once_str(" ")?;
    let target = match rest.split_once_str(" ")? {
        (id, b"") => parse_target(id)?,
        (_, to) => RefTarget::Symbolic { to: to.into() },
    };
    Some((name.into(), target))
}
