//! Makes a git directory again. Whatever is left of it stays as it is, and only gets what it lacks.

mod common_dir;
mod work_tree;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use ckpt_api::{Head, real_path};

pub(crate) use work_tree::add_worktree;

use super::objects::{SavedObjects, write_file};
use crate::commits::pack_graph::PackGraph;
use crate::commits::refs::{RefsReader, RefsState};
use crate::error::{Error, IoContext, Result};
use crate::git::{GitDirs, sync_new_tree};
use crate::model::{GitState, ObjectId, Record, RelPath};
use crate::store::GcGuard;
use crate::test_hooks;

/// The plan to make one git repo as a checkpoint saw it.
pub struct Rebuild {
    /// Its directory in the tree.
    pub dir: RelPath,
    pub head: Head,
    pub(super) state: RefsState,
    /// The stored [`GitState`]. Only the repo at the root has one.
    git_state: Option<ObjectId>,
    /// The commits that it needs, and that are neither saved nor in what is left of the repo.
    pub(super) missing: BTreeSet<String>,
    /// Where its work tree and its git directories are to be.
    pub(super) dirs: GitDirs,
}

impl Rebuild {
    /// `refs` is the stored `RepoRefs` that `record` has for `dir`.
    pub(crate) fn plan(
        guard: &GcGuard<'_>,
        root: &Path,
        dir: &RelPath,
        record: &Record,
        refs: ObjectId,
    ) -> Result<Self> {
        let mut state = RefsState::load(guard, refs)?;
        let git_state = record.snapshot.git.filter(|_| dir.is_root());
        if let Some(id) = git_state {
            // The saved index is a difference from this HEAD.
            state.head = guard.json::<GitState>(id)?.head;
        }
        let top = dir.on_disk(root);
        let dirs = match GitDirs::find(&top).filter(|found| found.own.is_dir()) {
            Some(found) => found,
            None => GitDirs {
                own: state.setup.own_dir(&top),
                common: state.setup.common_dir(&top),
                worktree: top,
            },
        };
        let graph = PackGraph::load(guard, state.key, state.own_tips())?;
        let mut missing = graph.needs(state.own_tips(), &BTreeSet::new()).missing;
        let left = dirs.common.join("objects");
        if !missing.is_empty() && left.is_dir() {
            let objects = SavedObjects::new(guard, &state.setup, &[left])?;
            missing = &missing - &objects.git.present(missing.iter().map(String::as_str))?;
        }
        Ok(Self { dir: dir.clone(), head: state.head.clone(), state, git_state, missing, dirs })
    }

    /// Whether it can be carried out without a fetch.
    pub fn is_complete(&self) -> bool {
        self.missing.is_empty()
    }

    /// The git directory that it would make outside `root`. That may only have been moved.
    pub(crate) fn made_outside(&self, root: &Path) -> Option<&Path> {
        let common = self.dirs.common.as_path();
        (!common.starts_with(root) && !common.exists()).then_some(common)
    }

    pub(crate) fn git_dir_exists(&self) -> bool {
        self.dirs.own.is_dir()
    }

    /// Brings the objects together, and changes nothing. `fetched` is an `objects` directory. It
    /// fails if HEAD's history cannot be had.
    pub fn gather(&self, guard: &GcGuard<'_>, fetched: Option<&Path>) -> Result<SavedObjects> {
        let borrowed: Vec<PathBuf> = fetched
            .map(Path::to_owned)
            .into_iter()
            .chain([self.dirs.common.join("objects")])
            .collect();
        let mut objects = SavedObjects::new(guard, &self.state.setup, &borrowed)?;
        let key = self.state.key;
        objects.gather(
            guard,
            self.state.all_tips().map(|id| (key, id)),
            self.only_links_a_worktree(),
        )?;
        if !objects.incomplete(self.head.head.as_deref().as_slice())?.is_empty() {
            objects.missing.retain(|id| self.missing.contains(id));
            return Err(objects.missing_error());
        }
        Ok(objects)
    }

    /// Returns the names of the branches, tags and stashes whose history could not be had.
    pub fn apply(&self, guard: &GcGuard<'_>, objects: &SavedObjects) -> Result<Vec<String>> {
        let GitDirs { worktree: top, common, .. } = &self.dirs;
        if real_path(top) != *top {
            return Err(Error::git(format!("{} is reached through a symlink", top.display())));
        }
        fs::create_dir_all(top).cannot("create", top)?;
        let is_new = common.read_dir().map_or(true, |mut entries| entries.next().is_none());
        // A new directory gets its name last, so that git never sees half of it.
        let draft =
            if is_new { common.with_added_extension("ckpt-partial") } else { common.clone() };
        if is_new && draft.exists() {
            fs::remove_dir_all(&draft).cannot("remove", &draft)?;
        }
        let left_out = self.fill(guard, objects, &draft).inspect_err(|_| {
            if is_new {
                let _ = fs::remove_dir_all(&draft);
            }
        })?;
        if is_new {
            sync_new_tree(&draft)?;
            test_hooks::point("recover-drafted");
            fs::rename(&draft, common).cannot("create", common)?;
            let _ = fs::File::open(common.with_file_name("")).and_then(|parent| parent.sync_all());
        }
        let git_file = top.join(".git");
        if let Some(text) =
            self.state.setup.git_file.as_ref().filter(|_| git_file.symlink_metadata().is_err())
        {
            write_file(&git_file, text)?;
            sync_new_tree(&git_file)?;
        }
        Ok(left_out)
    }

    /// Whether it is a linked worktree whose main repo is intact.
    fn only_links_a_worktree(&self) -> bool {
        let GitDirs { worktree, own, common } = self.dirs.clone();
        own != common && GitDirs { worktree, own: common.clone(), common }.is_whole()
    }

    /// Fills `common`, which may be a draft of the real directory.
    fn fill(
        &self,
        guard: &GcGuard<'_>,
        objects: &SavedObjects,
        common: &Path,
    ) -> Result<Vec<String>> {
        let worktree = self.dirs.worktree.clone();
        let main =
            GitDirs { worktree: worktree.clone(), own: common.into(), common: common.into() };
        let had_head = main.is_whole()
            && RefsReader::read_once(&main).is_ok_and(|now| now.head.head.is_some());
        let left_out = if self.only_links_a_worktree() {
            common_dir::add_head_commit(&main, &self.state, objects)?;
            Vec::new()
        } else {
            common_dir::fill(&main, &self.dirs, &self.state, objects)?
        };
        test_hooks::point("recover-refs");

        let saved = self.git_state.map(|id| (guard, id));
        let own_name = self.dirs.own.file_name().filter(|_| self.dirs.own != self.dirs.common);
        if own_name.is_none() {
            work_tree::set_up(
                &main,
                Some(&self.head).filter(|_| !had_head),
                Some(&self.state.setup),
                saved,
            )?;
        }
        for tree in &self.state.worktrees {
            match &tree.name {
                Some(name) if own_name.is_some_and(|own| own.as_encoded_bytes() == &name[..]) => {
                    let linked = work_tree::link(&main, name, &worktree.join(".git"))?;
                    work_tree::set_up_linked(
                        &main,
                        &linked,
                        &self.head,
                        Some(&self.state.setup),
                        saved,
                    )?;
                }
                _ if self.only_links_a_worktree() && had_head => {}
                Some(name) => work_tree::link_if_present(&main, &self.dirs.common, name, tree)?,
                None if own_name.is_some() => {
                    work_tree::set_up(&main, Some(&tree.head).filter(|_| !had_head), None, None)?
                }
                None => {}
            }
        }
        Ok(left_out)
    }
}
