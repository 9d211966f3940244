//! Rebuilds what all worktrees of a repo share: its objects, refs, stashes and settings.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::commits::recover::objects::{SavedObjects, write_file};
use crate::commits::recover::put_back::Adder;
use crate::commits::recover::{empty_files, stashes};
use crate::commits::refs::{RefsReader, RefsState};
use crate::error::{Error, IoContext, Result};
use crate::git::{GitDirs, Plumbing, TimeBudget};
use crate::model::{BRANCH_PREFIX, Bytes, GitSetup, RefTarget, STASH_REF};

/// Gives `git` what it lacks of `saved`. `real` says where it will be, if it is a draft. Returns
/// the names of the refs and stashes that are left out, because their history is not complete.
pub fn fill(
    git: &GitDirs,
    real: &GitDirs,
    saved: &RefsState,
    objects: &SavedObjects,
) -> Result<Vec<String>> {
    empty_files::remove(git)?;
    if !git.is_whole() {
        init(git, real, &saved.setup)?;
    }
    let now = RefsReader::read_once(git)?;
    if now.setup.sha256 != saved.setup.sha256 {
        let path = git.common.display();
        return Err(Error::git(format!(
            "{path} uses another hash function than the saved commits; move it aside"
        )));
    }
    let mut tips: Vec<&str> = saved.all_tips().collect();
    let incomplete = objects.incomplete(&tips)?;
    tips.retain(|id| !incomplete.contains(*id));

    let mut direct = Vec::new();
    let mut symbolic = Vec::new();
    let mut left_out = Vec::new();
    for (table, existing) in [(&saved.local, &now.local), (&saved.remote, &now.remote)] {
        for (name, target) in table.iter().filter(|(name, _)| existing.get(name).is_none()) {
            match target {
                RefTarget::Object(id) if !incomplete.contains(id) => {
                    direct.push((name, id.as_str()))
                }
                RefTarget::Symbolic { to }
                    if table.object(to).is_some_and(|id| !incomplete.contains(id)) =>
                {
                    symbolic.push((name, to));
                }
                // A fetch brings back a remote-tracking branch, if the remote still has it.
                _ if saved.local.get(name).is_none() => {}
                _ => left_out.push(name.to_str_lossy().into_owned()),
            }
        }
    }
    let mut wanted_stashes = now.stashes.clone();
    for (n, stash) in saved.stashes.iter().enumerate() {
        if incomplete.contains(&stash.commit) {
            left_out.push(format!("stash@{{{n}}}"));
        } else {
            stashes::insert(&mut wanted_stashes, &stash.commit, &saved.stashes);
        }
    }

    Adder::run(git, |adder| {
        adder.add_settings(saved.setup.config.iter(), &now.setup)?;
        if now.setup.exclude.find(&*saved.setup.exclude).is_none() {
            let file = git.common.join("info/exclude");
            adder.written.will_write(&file)?;
            write_file(&file, &[&now.setup.exclude[..], &saved.setup.exclude].concat())?;
        }
        // The refs that exist may have lost their objects, so none of them counts as complete.
        objects.install(git, &tips, None, &mut adder.written)?;
        crate::test_hooks::point("recover-objects");
        adder.will_write_ref(STASH_REF.as_bytes())?;
        stashes::write(&adder.git, &now.stashes, &wanted_stashes)?;
        adder.create_refs(&direct)?;
        for (name, to) in symbolic {
            adder.will_write_ref(name)?;
            adder.git.run(&["symbolic-ref", "--", &name.to_str_lossy(), &to.to_str_lossy()])?;
        }
        Ok(())
    })?;
    left_out.sort();
    Ok(left_out)
}

/// For a worktree that was removed: its commits may have been dropped, and its branch deleted.
pub fn add_head_commit(git: &GitDirs, saved: &RefsState, objects: &SavedObjects) -> Result<()> {
    let now = RefsReader::read_once(git)?;
    let mut tips: Vec<&str> =
        saved.head.head.iter().chain(&saved.other_commits).map(String::as_str).collect();
    let incomplete = objects.incomplete(&tips)?;
    tips.retain(|id| !incomplete.contains(*id));
    Adder::run(git, |adder| {
        objects.install(git, &tips, Some(&now), &mut adder.written)?;
        match (&saved.head.branch, &saved.head.head) {
            (Some(branch), Some(commit)) if now.branch_tip(branch).is_none() => {
                adder.create_refs(&[(&Bytes::from(format!("{BRANCH_PREFIX}{branch}")), commit)])
            }
            _ => Ok(()),
        }
    })
}

/// Without a template, so that the repo gets no hooks.
fn init(git: &GitDirs, real: &GitDirs, setup: &GitSetup) -> Result<()> {
    std::fs::create_dir_all(&git.common).cannot("create", &git.common)?;
    let had_config = git.common.join("config").exists();
    let budget = TimeBudget::for_writing(git);
    // Unlike the options, these variables do no harm in a git that is too old to know them.
    let plumbing = Plumbing::new(git, &budget)
        .with_env("GIT_DEFAULT_HASH", if setup.sha256 { "sha256" } else { "sha1" })
        .with_env("GIT_DEFAULT_REF_FORMAT", if setup.reftable { "reftable" } else { "files" });
    plumbing.run(&["init", "--quiet", "--template="])?;
    if had_config {
        return Ok(());
    }
    // Git has noted where the work tree is, unless the directory is called `.git`.
    if setup.git_file.is_some() && !setup.is_linked_worktree {
        let worktree = relative_path(&real.common, &real.worktree);
        plumbing.run(&["config", "--local", "core.worktree", &worktree.to_string_lossy()]).map(drop)
    } else {
        let unset = ["config", "--local", "--unset", "core.worktree"];
        match plumbing.try_run(&["config", "--local", "core.worktree"])? {
            Some(_) => plumbing.run(&unset).map(drop),
            None => Ok(()),
        }
    }
}

/// The way from one absolute directory to another.
fn relative_path(from: &Path, to: &Path) -> PathBuf {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    from.iter().skip(shared).map(|_| "..".as_ref()).chain(to.iter().skip(shared)).collect()
}
