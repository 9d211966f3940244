//! Finds the version of a path to restore, where the user has not named a checkpoint that has it.

use ckpt_api::Code;
use ckpt_core::history::log::versions;
use ckpt_core::model::{Entry, ObjectId, Record, RelPath, RepoId};
use ckpt_core::store::GcGuard;
use ckpt_core::tree::Trees;

use crate::error::{Error, Result};

/// The newest checkpoint in which `path` exists and is not `current`. One from the middle of a
/// command's writes does not count, since it has only a part of a directory. One from another branch
/// than `branch`, or with an empty directory, counts only if there is no other.
pub fn last_different(
    guard: &GcGuard<'_>,
    repo: &RepoId,
    path: &RelPath,
    current: Option<Entry>,
    branch: Option<&str>,
) -> Result<Record> {
    let content = |entry: &Entry| (entry.id, (!entry.is_dir()).then_some(entry.mode));
    let mut was_saved = false;
    let mut second_best = None;
    for version in versions(guard, repo, path.clone(), None) {
        let record = version?.record;
        let before = guard.step_to(&record)?.0;
        let newest = (!was_saved).then_some(record);
        was_saved = true;
        for candidate in newest.into_iter().chain(before) {
            let Some(entry) = entry_at(guard, &candidate, path)? else { continue };
            if Some(content(&entry)) == current.as_ref().map(content) {
                continue;
            }
            let is_empty_dir = entry.is_dir() && entry.size == 0 && !path.is_root();
            if !is_empty_dir && candidate.branch() == branch {
                return Ok(candidate);
            }
            second_best.get_or_insert(candidate);
        }
    }
    if let Some(record) = second_best {
        return Ok(record);
    }
    let (message, hint) = if was_saved {
        (
            format!("no checkpoint has another version of {path}"),
            "`ckptctl log PATH` lists its history.",
        )
    } else {
        let hint = "Check the spelling. `ckptctl log --deleted` lists deleted files, and `ckptctl why PATH` says whether one is saved.";
        (format!("no checkpoint holds {path}"), hint)
    };
    Err(Error::new(Code::NoSuchPath, message, hint))
}

/// If the step to `record` deleted `path`, the checkpoint before that step.
pub fn before_deletion(
    guard: &GcGuard<'_>,
    record: &Record,
    path: &RelPath,
) -> Result<Option<Record>> {
    if entry_at(guard, record, path)?.is_some() {
        return Ok(None);
    }
    match guard.step_to(record)? {
        (Some(before), _) if entry_at(guard, &before, path)?.is_some() => Ok(Some(before)),
        _ => Ok(None),
    }
}

fn entry_at(trees: &impl Trees, record: &Record, path: &RelPath) -> Result<Option<Entry>> {
    entry_in(trees, record.snapshot.tree, path)
}

/// Like [`Trees::entry_at`], for the root too.
pub fn entry_in(trees: &impl Trees, tree: ObjectId, path: &RelPath) -> Result<Option<Entry>> {
    Ok(if path.is_root() { Some(Entry::directory(tree)) } else { trees.entry_at(tree, path)? })
}
