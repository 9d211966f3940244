//! Puts git's index, merge state and HEAD back.
//!
//! Git itself does the writing, whatever the repo's format: it keeps the index
//! extensions that libgit2 would drop, and takes its own locks.

use std::collections::{HashMap, HashSet};
use std::io::Write;

use bstr::ByteSlice;
use ckpt_api::{IoContext, Result};

use super::command::Plumbing;
use super::{GitDirs, Listed, MERGE_EXTRAS, MERGE_HEADS, Reader, failure, files_at};
use crate::model::{GITLINK, GitChange, GitState, RelPath, StagedEntry};
use crate::store::Store;

const REFLOG_MESSAGE: &str = "ckpt: restore";

/// Whether git can be run on this repo.
pub fn can_write(git: &GitDirs) -> Result<()> {
    Plumbing::new(git).run(&["rev-parse", "--git-dir"]).map(drop)
}

pub fn branch_is_checked_out_elsewhere(git: &GitDirs, branch: &str) -> Result<bool> {
    let listing = Plumbing::new(git).run(&["worktree", "list", "--porcelain"])?;
    Ok(listing.lines().any(|line| line == format!("branch refs/heads/{branch}").as_bytes()))
}

/// Makes `change.after` git's state, as far as `change` reaches. Doing it twice is harmless.
pub fn apply(store: &Store, dirs: &GitDirs, change: &GitChange) -> Result<()> {
    let git = Plumbing::without_filters(dirs)?;
    let state: GitState = store.json(change.after)?;
    if !change.index.is_empty() {
        write_index(store, dirs, &git, &state, &change.index)?;
        crate::abort::point("restore-index");
    }
    if change.merge {
        write_merge_files(dirs, &state)?;
        crate::abort::point("restore-merge");
    }
    move_head(&git, change)
}

fn write_index(
    store: &Store,
    dirs: &GitDirs,
    git: &Plumbing<'_>,
    state: &GitState,
    paths: &[RelPath],
) -> Result<()> {
    let committed = files_at(git, state.head.head.as_deref())?;
    let committed: HashMap<_, _> = committed.iter().map(|file| (&file.path, file)).collect();
    let current = git.index()?.entries;
    let mut held: HashMap<_, Vec<_>> = HashMap::new();
    for entry in &current {
        held.entry(&entry.path).or_default().push(entry);
    }
    let is_in_place = |path: &RelPath| {
        let essence = |entry: &Listed| {
            (entry.stage, entry.mode, hex::encode(&entry.oid), entry.intent_to_add)
        };
        let wanted: Vec<_> = match state.staged_at(path) {
            Some(staged) => staged.entries.iter().map(StagedEntry::essence).collect(),
            None => committed.get(path).map(|file| essence(file)).into_iter().collect(),
        };
        held.get(path).into_iter().flatten().map(|entry| essence(entry)).eq(wanted)
    };
    let paths: Vec<&RelPath> = paths.iter().filter(|path| !is_in_place(path)).collect();
    if paths.is_empty() {
        return Ok(());
    }
    let oid_length = git.run(&["hash-object", "--stdin"])?.trim().len();
    let (mut removals, mut additions, mut intended) = (Vec::new(), Vec::new(), Vec::new());
    let mut blobs = Vec::new();
    for &path in &paths {
        index_line(&mut removals, 0, &"0".repeat(oid_length), 0, path);
        match (state.staged_at(path), committed.get(path)) {
            (Some(staged), _) if staged.entries.iter().any(|entry| entry.intent_to_add) => {
                intended.push(path)
            }
            (Some(staged), _) => {
                for entry in &staged.entries {
                    index_line(&mut additions, entry.mode, &entry.oid, entry.stage, path);
                    blobs.extend((entry.mode != GITLINK).then_some((path, entry)));
                }
            }
            (None, Some(file)) => {
                index_line(&mut additions, file.mode, &hex::encode(&file.oid), 0, path)
            }
            (None, None) => {}
        }
    }
    return_blobs(store, git, &blobs)?;
    git.feed(&["update-index", "-z", "--index-info"], &[removals, additions].concat())?;

    let on_disk = |path: &RelPath| path.on_disk(&dirs.worktree).symlink_metadata().is_ok();
    let with_paths = |args: &[&str], paths: Vec<&RelPath>| {
        let input: Vec<u8> =
            paths.iter().flat_map(|path| [path.as_bytes(), b"\0"].concat()).collect();
        if input.is_empty() { Ok(()) } else { git.feed(args, &input).map(drop) }
    };
    intended.retain(|path| on_disk(path));
    with_paths(&["add", "-N", "-f", "--pathspec-from-file=-", "--pathspec-file-nul"], intended)?;

    // A new entry starts without flags, and outside a sparse checkout it would read as deleted.
    let was_skipped: HashSet<_> =
        current.iter().filter(|entry| entry.skip_worktree).map(|entry| &entry.path).collect();
    let is_sparse = git.settings()?.sparse;
    let skipped = paths
        .into_iter()
        .filter(|path| state.staged_at(path).is_none() && committed.contains_key(path));
    let skipped =
        skipped.filter(|path| if is_sparse { !on_disk(path) } else { was_skipped.contains(path) });
    with_paths(&["update-index", "-z", "--skip-worktree", "--stdin"], skipped.collect())
}

fn index_line(out: &mut Vec<u8>, mode: u32, oid: &str, stage: u8, path: &RelPath) {
    out.extend([format!("{mode:o} {oid} {stage}\t").as_bytes(), path.as_bytes(), b"\0"].concat());
}

/// Gives git back the staged blobs that `git gc` has taken.
fn return_blobs(
    store: &Store,
    git: &Plumbing<'_>,
    blobs: &[(&RelPath, &StagedEntry)],
) -> Result<()> {
    let question: String = blobs.iter().flat_map(|(_, entry)| [&entry.oid, "\n"]).collect();
    let answers = git.feed(&["cat-file", "--batch-check"], question.as_bytes())?;
    for ((path, entry), _) in
        blobs.iter().zip(answers.lines()).filter(|(_, answer)| answer.ends_with(b" missing"))
    {
        let content = entry.content.ok_or_else(|| ckpt_api::Error {
            hint: "Add --keep-index to restore the files alone.".into(),
            ..failure(format!(
                "the staged version of {path} was too large to keep, and git has dropped it"
            ))
        })?;
        git.feed(&["hash-object", "-w", "--no-filters", "--stdin"], &store.bytes(content)?)?;
    }
    Ok(())
}

fn write_merge_files(dirs: &GitDirs, state: &GitState) -> Result<()> {
    for name in MERGE_EXTRAS.into_iter().chain(MERGE_HEADS) {
        let path = dirs.own.join(name);
        match std::fs::remove_file(&path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {}
            removed => removed.cannot("remove", &path)?,
        }
        if let Some(content) = state.merge.get(name) {
            let mut file = std::fs::File::create_new(&path).cannot("create", &path)?;
            file.write_all(content).and_then(|()| file.sync_all()).cannot("write", &path)?;
        }
    }
    Ok(())
}

fn move_head(git: &Plumbing<'_>, change: &GitChange) -> Result<()> {
    let logged = |command, args: &[&str]| {
        git.run(&[&[command, "-m", REFLOG_MESSAGE], args].concat()).map(drop)
    };
    for branch in &change.branches {
        if git.branch_tip(&branch.name)? == branch.to {
            continue;
        }
        // Naming the old value makes git refuse if somebody has committed meanwhile.
        let (name, from) =
            (format!("refs/heads/{}", branch.name), branch.from.as_deref().unwrap_or(""));
        match &branch.to {
            Some(to) => logged("update-ref", &["--create-reflog", &name, to, from])?,
            None => logged("update-ref", &["-d", &name, from])?,
        }
    }
    match (&change.to.branch, &change.to.head) {
        (Some(branch), _) if change.from.branch.as_ref() != Some(branch) => {
            logged("symbolic-ref", &["HEAD", &format!("refs/heads/{branch}")])
        }
        (None, Some(commit)) if change.from != change.to => {
            logged("update-ref", &["--no-deref", "HEAD", commit])
        }
        _ => Ok(()),
    }
}
