//! Reads the files and refs of an operation in progress, such as a merge or rebase.

use ckpt_api::config::read_small_file;

use super::dirs::GitDirs;
use super::reader::Reader;
use crate::error::Result;
use crate::model::{Operation, OperationFiles, is_safe_name};

/// Git keeps these as refs. They are files too, except in a reftable repo.
pub const REFS: [&str; 7] = [
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
    "MERGE_AUTOSTASH",
    "BISECT_HEAD",
    "BISECT_EXPECTED_REV",
    ORIG_HEAD,
];
/// `git am --abort` returns to it. At other times it belongs to no operation.
pub const ORIG_HEAD: &str = "ORIG_HEAD";
pub const REF_DIRS: [&str; 2] = ["refs/rewritten", "refs/bisect"];
pub const DIRS: [&str; 3] = ["sequencer", "rebase-merge", "rebase-apply"];
const FILES: [&str; 11] = [
    "MERGE_HEAD",
    "MERGE_MSG",
    "MERGE_MODE",
    "MERGE_RR",
    "SQUASH_MSG",
    "BISECT_START",
    "BISECT_LOG",
    "BISECT_TERMS",
    "BISECT_NAMES",
    "BISECT_ANCESTORS_OK",
    "BISECT_FIRST_PARENT",
];
/// An operation is in progress only if one of these or of [`DIRS`] exists.
const IN_PROGRESS_FILES: [&str; 5] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "SQUASH_MSG", "BISECT_START"];
/// A copy of the commit at which a rebase stopped. It can be large, and git never reads it.
const STOPPED_PATCH: &str = "rebase-merge/patch";

/// The files are stored inside every git state of the operation, so they must stay small.
const MAX_FILES: usize = 2000;
const MAX_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 8;

#[derive(Default)]
pub struct CurrentOperation {
    pub files: OperationFiles,
    /// The operation, if its files were too large or could not be read. `files` is empty then.
    pub unsaved: Option<Operation>,
}

pub fn read(dirs: &GitDirs, git: &dyn Reader) -> Result<CurrentOperation> {
    let mut files = git.operation_refs()?;
    let has_in_progress_ref = IN_PROGRESS_FILES.iter().any(|name| files.contains_key(*name));
    let names = if has_in_progress_ref { names_on_disk(dirs) } else { names_in_progress(dirs) };
    let mut is_complete = names.len() <= MAX_FILES;
    let mut bytes = 0;
    for name in names {
        let mut content = Vec::new();
        if is_complete {
            match read_small_file(&dirs.own.join(&name)) {
                Ok(text) => content = text,
                Err(_) => is_complete = false,
            }
            bytes += content.len();
            is_complete &= bytes <= MAX_BYTES && is_restorable(&name);
        }
        files.insert(name, content.into());
    }
    if !files.keys().any(|name| name.starts_with("rebase-apply/")) {
        files.remove(ORIG_HEAD);
    }
    Ok(match Operation::of(&files) {
        None => CurrentOperation::default(),
        Some(_) if is_complete => CurrentOperation { files, unsaved: None },
        unsaved => CurrentOperation { files: OperationFiles::new(), unsaved },
    })
}

/// The files of the operation in progress. With none, it costs eight calls of `stat`.
pub fn names_in_progress(git: &GitDirs) -> Vec<String> {
    let is_in_progress =
        IN_PROGRESS_FILES.iter().chain(&DIRS).any(|name| git.own.join(name).exists());
    if is_in_progress { names_on_disk(git) } else { Vec::new() }
}

/// The files that an operation would use, leftovers included.
pub fn names_on_disk(git: &GitDirs) -> Vec<String> {
    let plain = FILES.iter().chain(&REFS).filter(|name| git.own.join(name).exists());
    let mut names: Vec<String> = plain.map(|name| name.to_string()).collect();
    // It tells `am` from a rebase, so it must be listed even if there are too many other files.
    let applying = "rebase-apply/applying";
    names.extend(git.own.join(applying).exists().then(|| applying.into()));
    for dir in DIRS.iter().chain(&REF_DIRS).filter(|dir| git.own.join(dir).is_dir()) {
        list(git, dir, &mut names);
    }
    names.sort();
    names.dedup();
    names
}

/// A directory that cannot be listed is added itself, so that the later read of it fails.
fn list(git: &GitDirs, dir: &str, names: &mut Vec<String>) {
    let path = git.own.join(dir);
    let entries = match path.read_dir() {
        Ok(entries) if !path.is_symlink() && dir.split('/').count() < MAX_DEPTH => entries,
        _ => return names.push(format!("{dir}/")),
    };
    for entry in entries {
        let Ok(entry) = entry else { return names.push(format!("{dir}/")) };
        if names.len() > 2 * MAX_FILES {
            return;
        }
        let name = format!("{dir}/{}", entry.file_name().to_string_lossy());
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            list(git, &name, names);
        } else if name != STOPPED_PATCH && !name.ends_with(".lock") {
            names.push(name);
        }
    }
}

/// Whether it is one of the numbered mails of `am`, which do not change once they are written.
pub fn is_patch(name: &str) -> bool {
    let number = name.strip_prefix("rebase-apply/");
    number.is_some_and(|number| number.bytes().all(|digit| digit.is_ascii_digit()))
}

pub fn is_ref(name: &str) -> bool {
    REFS.contains(&name) || name.starts_with("refs/")
}

/// Whether a restore may write this name. A stored name must never reach git's hooks or settings.
pub fn is_restorable(name: &str) -> bool {
    let is_below = |dir: &&str| {
        let rest = name.strip_prefix(dir).and_then(|rest| rest.strip_prefix('/'));
        rest.is_some_and(|rest| rest.split('/').all(|part| is_safe_name(part.as_bytes())))
    };
    let is_known = FILES.contains(&name) || REFS.contains(&name);
    (is_known || DIRS.iter().chain(&REF_DIRS).any(is_below))
        && !name.contains(char::REPLACEMENT_CHARACTER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_operations_own_names_are_restorable() {
        for name in ["MERGE_HEAD", "sequencer/todo", "refs/rewritten/topic/x"] {
            assert!(is_restorable(name), "{name}");
        }
        let foreign =
            ["config", "sequencer/../config", "sequencer/", "/sequencer/x", "sequencers/x"];
        for name in foreign.into_iter().chain(["refs/heads/main", "hooks/pre-commit"]) {
            assert!(!is_restorable(name), "{name}");
        }
    }
}
