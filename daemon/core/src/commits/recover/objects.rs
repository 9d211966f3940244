//! Brings saved commits together in a scratch repo, where they can be checked before git gets any.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::commits::pack_graph::PackGraph;
use crate::commits::refs::{RefsReader, RefsState};
use crate::commits::scratch::{PackInput, ScratchRepo, lines, range};
use crate::error::{Error, IoContext, Result};
use crate::git::{GitDirs, WrittenPaths};
use crate::model::{GitRepoKey, GitSetup, PackBase, RelPath, RepoRefs, Snapshot, SnapshotRefs};
use crate::store::GcGuard;

/// The objects of a git repo, those of a fetch, and those of saved packs.
pub struct SavedObjects {
    pub(super) git: ScratchRepo,
    /// The commits at which the history ends, as in a shallow clone.
    shallow: BTreeSet<String>,
    /// Parents and tagged commits that are nowhere.
    broken_links: Vec<PackBase>,
    /// The commits that are needed and are nowhere.
    pub(super) missing: BTreeSet<String>,
    pub(super) purged: BTreeSet<String>,
    pub(super) below_purged: BTreeSet<String>,
    /// Commits whose whole history git or the fetch has.
    complete: BTreeSet<String>,
}

/// Commits that a restore needs, and that git has dropped.
pub(crate) struct DroppedCommits {
    pub objects: SavedObjects,
    pub commits: Vec<String>,
}

impl SavedObjects {
    /// `borrowed` are `objects` directories.
    pub(super) fn new(guard: &GcGuard<'_>, setup: &GitSetup, borrowed: &[PathBuf]) -> Result<Self> {
        Ok(Self {
            git: ScratchRepo::new(guard, setup, borrowed)?,
            shallow: setup.shallow.iter().cloned().collect(),
            broken_links: Vec::new(),
            missing: BTreeSet::new(),
            purged: BTreeSet::new(),
            below_purged: BTreeSet::new(),
            complete: BTreeSet::new(),
        })
    }

    /// Gets the commits of a snapshot that the repo at `git` lacks. None if it lacks none, or if one
    /// of them cannot be had with all its history.
    pub(crate) fn for_restore(
        guard: &GcGuard<'_>,
        git: &GitDirs,
        snapshot: &Snapshot,
        commits: &BTreeSet<&str>,
    ) -> Result<Option<DroppedCommits>> {
        let Some(refs) = snapshot.refs.filter(|_| !commits.is_empty()) else { return Ok(None) };
        let Some(refs) = guard.json::<SnapshotRefs>(refs)?.of(&RelPath::root()) else {
            return Ok(None);
        };
        if git.has_commits(commits.iter().copied())? {
            return Ok(None);
        }
        let key = guard.json::<RepoRefs>(refs)?.key;
        let setup = RefsReader::read_once(git)?.setup;
        let mut objects = Self::new(guard, &setup, &[git.common.join("objects")])?;
        let commits: Vec<&str> =
            commits.iter().copied().filter(|id| crate::model::is_git_id(id)).collect();
        objects.gather(guard, commits.iter().map(|id| (key, *id)), true)?;
        if !objects.incomplete(&commits)?.is_empty() {
            return Ok(None);
        }
        Ok(Some(DroppedCommits {
            objects,
            commits: commits.into_iter().map(String::from).collect(),
        }))
    }

    /// A repo that can answer questions about these objects.
    pub(crate) fn dirs(&self) -> &GitDirs {
        &self.git.dirs
    }

    /// Imports the packs that `tips` need. With `trusts_git`, a commit that git has is taken to
    /// have its history too, which is not so in a damaged repo.
    pub(super) fn gather<'a>(
        &mut self,
        guard: &GcGuard<'_>,
        tips: impl IntoIterator<Item = (GitRepoKey, &'a str)>,
        trusts_git: bool,
    ) -> Result<()> {
        let mut by_key: BTreeMap<GitRepoKey, BTreeSet<&str>> = BTreeMap::new();
        for (key, id) in tips {
            by_key.entry(key).or_default().insert(id);
        }
        for (key, tips) in by_key {
            let tips = || tips.iter().copied();
            let graph = PackGraph::load(guard, key, tips())?;
            let present = self.git.present(tips().chain(graph.bases()))?;
            let needs =
                graph.needs(tips(), if trusts_git { &present } else { const { &BTreeSet::new() } });
            self.git.import(guard, &graph.data_of(&needs))?;
            for base in needs.open_bases {
                if present.contains(&base.id) {
                    self.complete.insert(base.id);
                } else if base.is_optional {
                    self.shallow.insert(base.child);
                } else {
                    self.broken_links.push(base);
                }
            }
            self.below_purged.extend(needs.below_purged);
            self.missing.extend(needs.missing.difference(&present).cloned());
            self.purged.extend(needs.purged.difference(&present).cloned());
        }
        // So that git can walk all of it. `install` takes this back.
        let ends = self.broken_links.iter().map(|link| &link.child);
        self.git.set_shallow(self.git.commits_among(ends.chain(&self.shallow))?)
    }

    /// Those of `tips` that are absent, or that have an ancestor or a file which is.
    pub(super) fn incomplete(&self, tips: &[&str]) -> Result<BTreeSet<String>> {
        let peeled = self.git.look_up(tips.iter().map(|id| format!("{id}^{{}}")))?;
        let commits = peeled.iter().flatten().filter(|found| found.is_commit);
        let broken = self.incomplete_history(commits.map(|found| &found.id))?;
        let (mut incomplete, mut others) = (BTreeSet::new(), Vec::new());
        for (tip, peeled) in tips.iter().zip(peeled) {
            if peeled.is_none_or(|found| broken.contains(&found.id)) {
                incomplete.insert(tip.to_string());
            } else {
                others.push(*tip);
            }
        }
        if self.lacks_files(&others)? {
            for tip in others {
                if self.lacks_files(&[tip])? {
                    incomplete.insert(tip.into());
                }
            }
        }
        Ok(incomplete)
    }

    /// A pack leaves out the files of its bases, also for a commit that does not descend from them.
    fn lacks_files(&self, tips: &[&str]) -> Result<bool> {
        if self.broken_links.is_empty() || self.git.allows_missing {
            return Ok(false);
        }
        let list = ["rev-list", "--objects", "--quiet", "--missing=print", "--stdin"];
        Ok(!tips.is_empty() && !self.git.run(&list, &range(tips, &self.complete))?.is_empty())
    }

    /// The newest commits below incomplete `tips` that do have their whole history, such as one
    /// side of a merge whose other side was purged.
    pub(super) fn complete_parents(&self, tips: &BTreeSet<String>) -> Result<BTreeSet<String>> {
        let peeled = self.git.look_up(tips.iter().map(|id| format!("{id}^{{commit}}")))?;
        let tips: Vec<String> = peeled.into_iter().flatten().map(|found| found.id).collect();
        let mut broken = self.incomplete_history(&tips)?;
        // Git's walk stops at a commit that lacks a parent, so it misses that commit's other parents.
        loop {
            let links = self.git.parents_of(&broken)?;
            let parents = self.git.present(links.iter().map(|link| link.id.as_str()))?;
            let further = self.incomplete_history(&parents)?;
            if further.is_subset(&broken) {
                return Ok(parents.into_iter().filter(|id| !broken.contains(id)).collect());
            }
            broken.extend(further);
        }
    }

    /// Those of `commits` and of their ancestors that lack some of their history.
    fn incomplete_history<'a>(
        &self,
        commits: impl IntoIterator<Item = &'a String>,
    ) -> Result<HashSet<String>> {
        let mut broken = HashSet::new();
        if self.broken_links.is_empty() {
            return Ok(broken);
        }
        let ends: HashSet<&str> =
            self.broken_links.iter().map(|link| link.child.as_str()).collect();
        let list =
            ["rev-list", "--parents", "--topo-order", "--reverse", "--ignore-missing", "--stdin"];
        for line in self.git.run(&list, &range(commits, &self.complete))?.to_str_lossy().lines() {
            if line.split(' ').any(|id| ends.contains(id) || broken.contains(id)) {
                broken.extend(line.split(' ').next().map(String::from));
            }
        }
        Ok(broken)
    }

    /// Writes all that `tips` reach into a repo, except what its refs in `existing` reach. It fails
    /// if any object is absent.
    pub(super) fn install(
        &self,
        git: &GitDirs,
        tips: &[&str],
        existing: Option<&RefsState>,
        written: &mut WrittenPaths<'_>,
    ) -> Result<()> {
        let ends = self.git.commits_among(&self.shallow)?;
        self.git.set_shallow(&ends)?;
        // Before the pack, since a second run trusts the commits that it finds.
        let known = &RefsReader::read_once(git)?.setup.shallow;
        if ends.iter().any(|commit| !known.contains(commit)) {
            let file = git.common.join("shallow");
            written.will_write(&file)?;
            write_file(&file, &lines(BTreeSet::from_iter(ends.iter().chain(known))))?;
        }
        let excluded = self.git.present(existing.into_iter().flat_map(RefsState::all_tips))?;
        let objects = git.common.join("objects");
        written.will_write_in(&objects.join("pack"))?;
        for pack in self.git.send_pack(PackInput::Range(range(tips, excluded)), &objects)? {
            // Git accepts that objects are absent only if such a pack refers to them.
            if self.git.allows_missing {
                write_file(&pack.with_extension("promisor"), b"")?;
            }
        }
        Ok(())
    }

    /// The error for a commit that cannot be had.
    pub(super) fn missing_error(&self) -> Error {
        Error::CommitsMissing {
            commits: self.missing.iter().cloned().collect(),
            are_purged: !self.purged.is_empty(),
        }
    }
}

impl DroppedCommits {
    pub fn install(&self, root: &Path) -> Result<()> {
        let git = GitDirs::find(root).ok_or_else(|| Error::git(".git is gone"))?;
        let commits: Vec<&str> = self.commits.iter().map(String::as_str).collect();
        let mut written = WrittenPaths::begin(&git)?;
        let outcome =
            self.objects.install(&git, &commits, Some(&RefsReader::read_once(&git)?), &mut written);
        outcome.and(written.finish())
    }
}

/// Replaces a file in one step, and makes its directory if need be.
pub(super) fn write_file(path: &Path, content: &[u8]) -> Result<()> {
    let draft = path.with_added_extension("ckpt");
    fs::create_dir_all(path.with_file_name(""))
        .and_then(|()| fs::write(&draft, content))
        .and_then(|()| fs::rename(&draft, path))
        .cannot("write", path)
}
