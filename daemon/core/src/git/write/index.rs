//! Edits a copy of git's index, and puts it in place if nobody has changed the index meanwhile.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;

use super::index_edit::{IndexEdit, SavedIndex, plan_edit};
use super::metadata::Attributes;
use super::writer::{Writer, changed_meanwhile, remove_file};
use crate::error::{Error, IoContext, Result};
use crate::fs::sync::sync;
use crate::git::command::Plumbing;
use crate::git::dirs::GitDirs;
use crate::git::reader::{Reader, files_at};
use crate::model::RelPath;

/// An editor's `git status` rewrites the index whenever files change, as they just have.
const ATTEMPTS: u32 = 8;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

impl Writer<'_> {
    pub(super) fn write_index(&mut self) -> Result<()> {
        self.restore_blobs()?;
        for attempt in 1..=ATTEMPTS {
            if self.try_to_write_index()? {
                return Ok(());
            }
            std::thread::sleep(RETRY_PAUSE * attempt);
        }
        Err(changed_meanwhile("git's index was locked or kept changing"))
    }

    /// Returns false if another git process locked or changed the index meanwhile.
    fn try_to_write_index(&self) -> Result<bool> {
        let (git, dirs) = (&self.git, self.git.dirs);
        let original = read_original(&dirs.own.join("index"))?;

        let files_after = files_at(git, self.after.head.head.as_deref())?;
        let mut files_before = None;
        if self.before.head.head != self.after.head.head {
            files_before = Some(files_at(git, self.before.head.head.as_deref())?);
        }
        let before = SavedIndex::new(&self.before, files_before.as_ref().unwrap_or(&files_after));
        let after = SavedIndex::new(&self.after, &files_after);
        let is_on_disk = |path: &RelPath| path.on_disk(&dirs.worktree).symlink_metadata().is_ok();
        let current = git.index()?.entries;
        let edit = plan_edit(&self.change.index, &current, &before, &after, is_on_disk);
        if let Some(path) = edit.staged_meanwhile.first().filter(|_| !self.change.is_rollback) {
            return Err(changed_meanwhile(&format!("{path} was staged")));
        }
        if edit.is_empty() {
            return Ok(true);
        }
        let draft = dirs.own.join("index.ckpt");
        // A crash may have left them.
        remove_file(&dirs.own.join("index.ckpt.lock"))?;
        remove_file(&draft)?;
        let outcome = write_draft(git, original.as_ref(), &edit, &draft)
            .and_then(|()| replace_if_same(dirs, original.as_ref(), &draft));
        let removed = remove_file(&draft);
        outcome.and_then(|is_replaced| removed.map(|()| is_replaced))
    }

    /// Writes back the staged blobs that `git gc` has deleted, or that a power cut has damaged.
    fn restore_blobs(&mut self) -> Result<()> {
        let dirs = self.git.dirs;
        let mut blobs = Vec::new();
        for staged in self.change.index.iter().filter_map(|path| self.after.staged_at(path)) {
            let entries = staged.entries.iter().filter(|entry| entry.has_blob());
            blobs.extend(entries.map(|entry| (&staged.path, entry)));
        }
        let (copied, uncopied): (Vec<_>, Vec<_>) =
            blobs.into_iter().partition(|(_, entry)| entry.content.is_some());

        let oids: Vec<&str> = uncopied.iter().map(|(_, entry)| entry.oid.as_str()).collect();
        for ((path, _), found) in uncopied.iter().zip(self.git.resolve_all(&oids)?) {
            if found.is_none() && !self.change.is_rollback {
                return Err(Error::StagedVersionLost { path: (*path).clone() });
            }
        }

        let oids: Vec<&str> = copied.iter().map(|(_, entry)| entry.oid.as_str()).collect();
        let mut lost = dirs.lost_blobs(&oids)?;
        for (_, entry) in &copied {
            if let Some(content) = entry.content
                && let Some(file) = dirs.loose_object(&entry.oid)
                && lost.remove(entry.oid.as_str())
            {
                let bytes = self.guard.bytes(content)?;
                self.written.will_write(&file)?;
                // Git writes no object for which it finds a file, even an empty one.
                remove_file(&file)?;
                self.git
                    .run_with_input(&["hash-object", "-w", "--no-filters", "--stdin"], &bytes)?;
            }
        }
        // `git add -N` writes the empty blob.
        for entry in self.after.index.iter().flat_map(|staged| &staged.entries) {
            if let Some(file) = dirs.loose_object(&entry.oid).filter(|_| entry.intent_to_add) {
                self.written.will_write(&file)?;
            }
        }
        Ok(())
    }
}

/// The index as it was when an edit was decided on.
struct Original {
    bytes: Vec<u8>,
    modified: SystemTime,
    attributes: Attributes,
}

fn read_original(index: &Path) -> Result<Option<Original>> {
    let mut file = match File::open(index) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.cannot("open", index)?,
    };
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).cannot("read", index)?;
    let modified = file.metadata().and_then(|found| found.modified()).cannot("inspect", index)?;
    let attributes = Attributes::of(&file).cannot("inspect", index)?;
    Ok(Some(Original { bytes, modified, attributes }))
}

fn write_draft(
    git: &Plumbing<'_>,
    original: Option<&Original>,
    edit: &IndexEdit<'_>,
    draft: &Path,
) -> Result<()> {
    if let Some(original) = original {
        let mut file = File::create_new(draft).cannot("create", draft)?;
        file.write_all(&original.bytes).cannot("write", draft)?;
        // Git trusts only the stat data that is older than the index.
        file.set_modified(original.modified).cannot("write", draft)?;
    }
    run_edit(&git.with_index(draft), edit)?;
    let file = File::open(draft).cannot("open", draft)?;
    if let Some(original) = original {
        original.attributes.give_to(&file).cannot("write", draft)?;
    }
    sync(&file).cannot("sync", draft)
}

/// Git's lock is held only for this, so that a crash is unlikely to leave it behind.
fn replace_if_same(git: &GitDirs, original: Option<&Original>, draft: &Path) -> Result<bool> {
    let (index, lock) = (git.own.join("index"), git.index_lock());
    match File::create_new(&lock) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Ok(false),
        created => drop(created.cannot("create", &lock)?),
    }
    let outcome = read_original(&index).and_then(|current| {
        let is_same = current.as_ref().map(|now| &now.bytes) == original.map(|then| &then.bytes);
        if is_same {
            std::fs::rename(draft, &index).cannot("replace", &index)?;
        }
        Ok(is_same)
    });
    remove_file(&lock).and(outcome)
}

fn run_edit(git: &Plumbing<'_>, edit: &IndexEdit<'_>) -> Result<()> {
    if !edit.removed.is_empty() {
        let no_object = "0".repeat(git.run(&["hash-object", "--stdin"])?.trim().len());
        let mut input = Vec::new();
        for path in &edit.removed {
            let fields = format!("0 {no_object} 0\t");
            input.extend([fields.as_bytes(), path.as_bytes(), b"\0"].concat());
        }
        for (path, (stage, mode, oid, _)) in &edit.added {
            let fields = format!("{mode:o} {oid} {stage}\t");
            input.extend([fields.as_bytes(), path.as_bytes(), b"\0"].concat());
        }
        git.run_with_input(&["update-index", "-z", "--index-info"], &input)?;
    }
    let with_paths = |args: &[&str], paths: &[&RelPath]| {
        let input: Vec<u8> =
            paths.iter().flat_map(|path| [path.as_bytes(), b"\0"].concat()).collect();
        if input.is_empty() { Ok(()) } else { git.run_with_input(args, &input).map(drop) }
    };
    let add = ["add", "-N", "-f", "--pathspec-from-file=-", "--pathspec-file-nul"];
    with_paths(&add, &edit.intent_to_add)?;
    for (option, paths) in &edit.flags {
        with_paths(&["update-index", "-z", option, "--stdin"], paths)?;
    }
    Ok(())
}
