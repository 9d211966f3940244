//! Rebuilds what each worktree has for itself: HEAD, the index and the operation in progress.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ckpt_api::{Head, without_dots};

use crate::commits::recover::objects::write_file;
use crate::commits::recover::put_back::{Adder, REFLOG_MESSAGE};
use crate::error::{Error, Result};
use crate::git::{self, GitDirs, Reader, sync_new_tree};
use crate::model::{
    BRANCH_PREFIX, Bytes, GitChange, GitSetup, GitState, IndexFlags, ObjectId, OperationFacts,
    Worktree, is_safe_name,
};
use crate::store::GcGuard;

/// A stored [`GitState`], and where to read it.
pub type SavedState<'a> = Option<(&'a GcGuard<'a>, ObjectId)>;

/// Sets HEAD if `head` is given. If there is no index, it makes one.
pub fn set_up(
    git: &GitDirs,
    head: Option<&Head>,
    setup: Option<&GitSetup>,
    saved: SavedState<'_>,
) -> Result<()> {
    let has_index = git.own.join("index").exists();
    let mut now = Head::default();
    Adder::run(git, |adder| {
        adder.written.will_write(&git.own.join("logs/HEAD"))?;
        let set_head = |command, args: &[&str]| {
            adder.git.run(&[&[command, "-m", REFLOG_MESSAGE], args].concat())
        };
        match head {
            Some(Head { branch: Some(branch), .. }) => {
                set_head("symbolic-ref", &["HEAD", &format!("{BRANCH_PREFIX}{branch}")])?;
            }
            Some(Head { head: Some(commit), .. }) => {
                drop(set_head("update-ref", &["--no-deref", "HEAD", commit])?)
            }
            _ => {}
        }
        let patterns = git.own.join("info/sparse-checkout");
        if let Some(setup) = setup.filter(|setup| !setup.sparse.is_empty() && !patterns.exists()) {
            adder.written.will_write(&patterns)?;
            write_file(&patterns, &setup.sparse)?;
        }
        now = adder.git.head()?;
        if !has_index && now.head.is_some() {
            adder.git.run(&["read-tree", "--no-recurse-submodules", "HEAD"])?;
        }
        Ok(())
    })?;
    match saved {
        Some((guard, id)) if has_index => restore_staged_blobs(guard, git, id),
        Some((guard, id)) => restore_state(guard, git, id, now),
        None => Ok(()),
    }
}

/// An index that has survived needs the contents of its staged files, which may not have.
fn restore_staged_blobs(guard: &GcGuard<'_>, git: &GitDirs, id: ObjectId) -> Result<()> {
    let saved: GitState = guard.json(id)?;
    Adder::run(git, |adder| {
        for entry in saved.index.iter().flat_map(|staged| &staged.entries) {
            if let Some(content) = entry.content
                && let Some(file) = git.loose_object(&entry.oid)
            {
                adder.written.will_write(&file)?;
                let write = ["hash-object", "-w", "--no-filters", "--stdin"];
                adder.git.run_with_input(&write, &guard.bytes(content)?)?;
            }
        }
        Ok(())
    })
}

/// Stages what was staged, and resumes the operation. The index must match HEAD.
fn restore_state(guard: &GcGuard<'_>, git: &GitDirs, id: ObjectId, head: Head) -> Result<()> {
    let mut saved: GitState = guard.json(id)?;
    if saved.head != head {
        return Ok(());
    }
    // A staged file that was too large to save is gone, and must not keep the rest from returning.
    saved.index.retain(|staged| {
        staged.entries.iter().all(|entry| !entry.has_blob() || entry.content.is_some())
    });
    let mut paths: Vec<_> = saved.index.iter().map(|staged| staged.path.clone()).collect();
    let flags = saved.flags.clone().unwrap_or_default();
    if !flags.assume_unchanged.is_empty() || !flags.skip_worktree.is_empty() {
        let all = git.read(|git| git.index())?.entries.into_iter().map(|entry| entry.path);
        paths.extend(all.filter(|path| {
            flags.assume_unchanged.contains(path) || flags.skip_worktree.contains(path)
        }));
        paths.sort();
        paths.dedup();
    }
    let clean = GitState {
        head: head.clone(),
        flags: Some(IndexFlags { sparse: flags.sparse, ..IndexFlags::default() }),
        ..GitState::default()
    };
    let batch = guard.batch();
    let change = GitChange {
        after: batch.put_json(&saved)?,
        index: paths,
        merge: !saved.merge.is_empty()
            && git.has_commits(OperationFacts(&saved.merge).commits())?,
        ..GitChange::none(batch.put_json(&clean)?, head)
    };
    batch.flush()?;
    git::apply_in(guard, git, &change)
}

/// Makes `dir`, which has its files already, a worktree of `main` with a detached HEAD.
/// `state` has that HEAD, and what to stage there.
pub(crate) fn add_worktree(
    guard: &GcGuard<'_>,
    main: &GitDirs,
    dir: &Path,
    state: &GitState,
) -> Result<()> {
    // The name becomes a part of ref names, which allow few characters.
    let dir_name = dir.file_name().unwrap_or_default().to_string_lossy();
    let base = dir_name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let is_free = |name: &String| !main.common.join("worktrees").join(name).exists();
    let numbered = (1..).map(|n| format!("{base}{n}"));
    let name = [base.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default();
    let git_file = dir.join(".git");
    let linked = link(main, name.as_bytes(), &git_file)?;
    write_file(&git_file, &[b"gitdir: ", linked.own.as_os_str().as_bytes(), b"\n"].concat())?;
    let batch = guard.batch();
    let state_id = batch.put_json(state)?;
    batch.flush()?;
    set_up(&linked, Some(&state.head), None, Some((guard, state_id)))
}

/// Makes the directory through which `main` knows a linked worktree. `git_file` is its `.git`.
pub fn link(main: &GitDirs, name: &[u8], git_file: &Path) -> Result<GitDirs> {
    if !is_safe_name(name) {
        return Err(Error::git("a saved worktree has a name that is not valid"));
    }
    let own = main.common.join("worktrees").join(OsStr::from_bytes(name));
    let linked =
        GitDirs { worktree: git_file.with_file_name(""), own, common: main.common.clone() };
    if !linked.own.join("HEAD").exists() {
        write_file(&linked.own.join("commondir"), b"../..\n")?;
        write_file(&linked.own.join("gitdir"), &[git_file.as_os_str().as_bytes(), b"\n"].concat())?;
        if main.uses_reftable() {
            write_file(&linked.own.join("reftable/tables.list"), b"")?;
            write_file(
                &linked.own.join("refs/heads"),
                b"this repository uses the reftable format\n",
            )?;
        }
        // Git itself starts with this placeholder.
        write_file(&linked.own.join("HEAD"), b"ref: refs/heads/.invalid\n")?;
        sync_new_tree(&main.common.join("worktrees"))?;
    } else if std::fs::read(linked.own.join("gitdir")).is_ok_and(|text| {
        without_dots(&linked.own.join(OsStr::from_bytes(text.trim_ascii()))) != git_file
    }) {
        return Err(Error::git(format!(
            "{} belongs to another worktree now",
            linked.own.display()
        )));
    }
    Ok(linked)
}

/// HEAD is detached if another worktree has taken the branch.
pub fn set_up_linked(
    main: &GitDirs,
    linked: &GitDirs,
    head: &Head,
    setup: Option<&GitSetup>,
    saved: SavedState<'_>,
) -> Result<()> {
    if linked.own.join("index").exists() {
        return Ok(());
    }
    let mut head = head.clone();
    if let Some(branch) = &head.branch
        && linked.read(|git| git.head()).is_ok_and(|now| now.branch.as_ref() != Some(branch))
        && git::branch_is_checked_out_elsewhere(main, branch)?
    {
        head.branch = None;
    }
    set_up(linked, Some(&head), setup, saved)
}

/// Links a worktree again if it is still on disk. `real_common` is where `main` will be.
pub fn link_if_present(
    main: &GitDirs,
    real_common: &Path,
    name: &Bytes,
    tree: &Worktree,
) -> Result<()> {
    let real_own = real_common.join("worktrees").join(OsStr::from_bytes(name));
    let git_file = without_dots(&real_own.join(OsStr::from_bytes(tree.gitdir.trim_ascii())));
    let points_here = GitDirs::find(&git_file.with_file_name(""))
        .is_some_and(|found| without_dots(&found.own) == real_own);
    if !points_here || !main.has_commits(tree.head.head.as_deref())? {
        return Ok(());
    }
    set_up(
        &link(main, name, &git_file)?,
        Some(&tree.head).filter(|_| !real_own.join("index").exists()),
        None,
        None,
    )
}
